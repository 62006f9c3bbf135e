"""Fits on 100 million rows of Parquet beside one PyArrow read of them

For other sizes and classifiers, or files that are already there: python -m benchmarks.big_data --help
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

import rulewise as rw
from benchmarks.common import print_table
from benchmarks.generate import generate, group

SMALL = 100_000


def peak_megabytes():
    """Of this program alone: `ru_maxrss` starts from the size of the process that launched it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1000


def read_once(paths):
    """File by file, so that the rows need not fit in memory."""
    start = time.perf_counter()
    for path in paths:
        pq.read_table(path)
    return time.perf_counter() - start


def fit(name, paths):
    """Seconds, peak memory, rounds, rules, and accuracy on a million other rows beside that from SMALL rows."""
    small = getattr(rw, name)().fit(rw.scan(group(0, SMALL)), "class")  # this loads the kernels too
    start = time.perf_counter()
    model = getattr(rw, name)().fit(rw.scan(paths), "class")
    seconds, peak, test = time.perf_counter() - start, peak_megabytes(), rw.scan(group(0, seed=1))
    scores = [f"{100 * fitted.score(test, 'class'):.2f}" for fitted in (model, small)]
    return model.n_rows_, seconds, peak, model.n_rounds_, len(model.rules_), *scores


def alone(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def compare(paths, names=("CBA",), times=1, repeats=3):
    """Medians of `repeats` runs. The files are listed `times` times, and PyArrow's time is multiplied by that."""
    read = times * sorted(alone(read_once, paths) for _ in range(repeats))[repeats // 2]
    lines = []
    for name in names:
        runs = sorted(alone(fit, name, paths * times) for _ in range(repeats))
        n_rows, seconds, *rest = runs[repeats // 2]
        lines.append([name, n_rows, read, seconds, seconds / read, *rest])
    header = ["Classifier", "Rows", "PyArrow read s", "Fit s", "Fit / read", "Peak MB", "Rounds", "Rules", "Accuracy %"]
    print_table([*header, f"From {SMALL:,} rows %"], lines)


def run(folder):
    with tempfile.TemporaryDirectory() as scratch:
        compare(generate(scratch, 10**8))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.big_data", description=__doc__.split("\n")[0])
    parser.add_argument("folder", type=Path, help="written by benchmarks.generate")
    parser.add_argument("classifiers", nargs="*", default=["CBA"])
    parser.add_argument("--files", type=int, help="use only the first so many files")
    parser.add_argument("--times", type=int, default=1, help="list the files this many times")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    compare(sorted(given.folder.glob("*.parquet"))[: given.files], given.classifiers, given.times, given.repeats)
