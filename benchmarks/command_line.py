"""The command line: help, a small fit beside its imports, the very first fit, and Ctrl-C

Each figure is the wall time of a new process. The small fit is on the folder's first set with under 2,000 rows.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import best_time, data_sets, print_table

PROGRAM = [sys.executable, "-m", "rulewise"]


def call(command):
    subprocess.run(command, check=True, capture_output=True)


def cold(command, cache, interrupt=False):
    """With no compiled kernel: the seconds to finish, or to stop after a Ctrl-C in the middle of compiling."""
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    start = time.perf_counter()
    with subprocess.Popen(command, env={**os.environ, "NUMBA_CACHE_DIR": str(cache)}, **pipes) as process:
        assert any(line.startswith(b"Compiling") for line in process.stderr)
        if interrupt:
            time.sleep(1)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == (130 if interrupt else 0)
    return time.perf_counter() - start


def run(folder):
    name, X, y = next(found for found in data_sets(folder) if len(found[1]) < 2000)
    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch, "data.csv"), Path(scratch, "model.json")
        X.assign(**{"class": y}).to_csv(data, index=False)
        fit = [*PROGRAM, "fit", data, "--output", model]
        commands = {
            "`--help`": [*PROGRAM, "--help"],
            "Importing Numba, pandas and scikit-learn": [sys.executable, "-c", "import numba, pandas, sklearn.base"],
            f"`fit` on {name}": fit,
            "`predict`": [*PROGRAM, "predict", model, data],
        }
        rows = [[what, best_time(partial(call, command), 3)] for what, command in commands.items()]
        rows.append(["The first `fit`, which compiles", cold(fit, Path(scratch, "first"))])
        rows.append(["Ctrl-C while compiling", cold(fit, Path(scratch, "stopped"), interrupt=True)])
    print_table(["What", "Seconds"], rows)
