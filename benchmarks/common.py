"""Data sets, timing and tables for the benchmarks."""

import time
from itertools import chain

import numpy as np
import pandas as pd


def data_sets(folder):
    """Each CSV file of a folder as (name, X, y). The class is the last column."""
    for path in sorted(folder.glob("*.csv*")):
        table = pd.read_csv(path, keep_default_na=False, na_values=[""])
        yield path.name.split(".csv")[0], table.iloc[:, :-1], table.iloc[:, -1]


def folds(X, y):
    """Five (X_train, y_train, X_test, y_test): fold f tests on the rows whose number mod 5 is f."""
    for fold in range(5):
        test = np.arange(len(X)) % 5 == fold
        yield X[~test], y[~test], X[test], y[test]


def best_time(work, repeats=5, enough=3.0):
    """The least wall time of up to `repeats` calls after one to warm up, stopping once they took `enough` seconds."""
    work()
    times = []
    while len(times) < repeats and sum(times) < enough:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def print_table(header, rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
    print()
