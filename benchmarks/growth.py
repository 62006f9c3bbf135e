"""How each classifier's fit grows at ten times the rows, columns and classes

It makes its own data. Each size is fitted once for the time, and once for the peak of what Python, NumPy and the
kernels allocate. CLASSIFIERS (comma-separated names) narrows it.
"""

import os
import time
import tracemalloc

import numpy as np

import rulewise as rw
from benchmarks.common import print_table
from benchmarks.everywhere import many_classes, wide
from benchmarks.predicting import frame


def fewer_classes(table):
    return table.assign(**{"class": table["class"] // 10})


PAIRS = {
    "Rows": lambda rng: [frame(500_000), frame(5_000_000)],
    "Columns": lambda rng: [wide(rng, 200), wide(rng, 2000)],
    "Classes": lambda rng: [fewer_classes(table := many_classes(rng)), table],
}


def cost(name, table):
    """Seconds and bytes."""
    start = time.perf_counter()
    rw.algorithms()[name]().fit(table, "class")
    seconds = time.perf_counter() - start
    tracemalloc.start()
    rw.algorithms()[name]().fit(table, "class")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def run(folder):
    names = os.environ.get("CLASSIFIERS", ",".join(rw.algorithms())).split(",")
    ratios = {name: [] for name in names}
    for make in PAIRS.values():
        small, large = make(np.random.default_rng(0))
        for name in names:
            rw.algorithms()[name]().fit(small, "class")  # loads the kernels
            ratios[name] += (cost(name, large) / cost(name, small)).tolist()
    print("500,000 to 5 million rows; 200 to 2,000 columns; 30 to 300 classes. Each figure is a factor.\n")
    header = [f"{kind}: {what}" for kind in PAIRS for what in ("time", "memory")]
    lines = [[name, *found] for name, found in ratios.items()]
    print_table(["Classifier", *header], [*lines, ["Median", *np.median(list(ratios.values()), axis=0).tolist()]])
