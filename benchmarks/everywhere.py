"""Every classifier's every path, on five awkward shapes

It makes its own data. Each classifier and shape runs in a forked process, step by step, until the time is up. The
command line runs in that process too, so its times leave out the imports. Environment variables narrow it: SHAPES and
CLASSIFIERS (comma-separated names) and TIME_LIMIT (the time for each, 60 by default).
"""

import contextlib
import gc
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import rulewise as rw
from benchmarks.common import best_time, print_table
from benchmarks.predicting import frame
from rulewise import cli

STEPS = ["fit", "predict", "explain", "one row", "save", "load", "export", "cli fit", "cli predict", "peak GB"]
MOST_PREDICTED, MOST_EXPLAINED = 100_000, 1000


def wide(rng, n_columns=2000):
    X = pd.DataFrame(rng.normal(size=(2000, n_columns)).round(3)).add_prefix("x")
    return X.assign(**{"class": (X.x0 + X.x1 > 0) ^ (rng.random(len(X)) < 0.1)})


def many_classes(rng):
    table = frame(20_000)
    group = pd.factorize(table.c0 + table.c1, sort=True)[0] % 30 * 10 + np.clip(table.x0 * 3 + 5, 0, 9).astype(int)
    return table.assign(**{"class": np.where(rng.random(len(table)) < 0.1, rng.integers(0, 300, len(table)), group)})


def many_values(rng):
    table = frame(1_100_000)
    return table.assign(user="u" + pd.Series(rng.permutation(len(table)) % 10**6).astype(str))


SHAPES = {
    "small": ("100 rows", lambda rng: frame(100)),
    "tall": ("10 million rows", lambda rng: frame(10**7)),
    "wide": ("2,000 rows of 2,000 columns", wide),
    "classes": ("20,000 rows in 300 classes", many_classes),
    "values": ("1.1 million rows with a million distinct values in one column", many_values),
}


def measure(name, table, folder, report):
    """Report each step's seconds, or that it was refused."""
    data, saved, model = str(folder / "data.parquet"), str(folder / "model.json"), rw.algorithms()[name]()
    X = table.head(MOST_PREDICTED).drop(columns="class")
    row = X.iloc[0].to_dict()

    def command(*words):
        if cli.run([*words, "--quiet"]):
            raise rw.RulewiseError(words[0])

    steps = {
        "fit": lambda: model.fit(table, "class"),
        "predict": lambda: model.predict(X),
        "explain": lambda: model.explain(X.head(MOST_EXPLAINED)),
        "one row": lambda: model.predict(row),
        "save": lambda: model.save(saved),
        "load": lambda: rw.load(saved),
        "export": lambda: model.to_sql(),
        "cli fit": lambda: command("fit", data, "--algorithm", name),
        "cli predict": lambda: command("predict", saved, str(folder / "new.parquet")),
    }
    with (
        Path(os.devnull).open("w") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        for step, work in steps.items():
            start = time.perf_counter()
            try:
                work()
                report(step, best_time(work, 20, 0.2) if step == "one row" else time.perf_counter() - start)
            except rw.RulewiseError:
                report(step, "refused")
                if step == "fit":
                    return
            report("peak GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def limited(name, table, folder, seconds):
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=measure, args=(name, table, folder, lambda *result: queue.put(result)))
    gc.freeze()  # else the child's first collection copies every page
    child.start()
    child.join(seconds)
    ending = {None: "time up", 0: ""}.get(child.exitcode, "FAILED")
    child.kill()
    child.join()
    results = {}
    while not queue.empty():
        results.update([queue.get()])
    results.setdefault(next((step for step in STEPS if step not in results), ""), ending)
    return [results.get(step, "") for step in STEPS]


def write(table, folder):
    table.to_parquet(folder / "data.parquet")
    table.head(MOST_PREDICTED).to_parquet(folder / "new.parquet")


def run(folder):
    names = os.environ.get("CLASSIFIERS", ",".join(rw.algorithms())).split(",")
    seconds = float(os.environ.get("TIME_LIMIT", 60))
    with tempfile.TemporaryDirectory() as scratch:
        folder, small = Path(scratch), frame(60)
        write(small, folder)
        for name in names:  # loads the kernels
            measure(name, small, folder, lambda *result: None)
        for shape in os.environ.get("SHAPES", ",".join(SHAPES)).split(","):
            title, make = SHAPES[shape]
            table = make(np.random.default_rng(0))
            write(table, folder)
            print(f"{title}. Seconds; up to {MOST_PREDICTED:,} rows are predicted and {MOST_EXPLAINED:,} explained.\n")
            print_table(["Classifier", *STEPS], ([name, *limited(name, table, folder, seconds)] for name in names))
