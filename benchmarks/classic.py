"""The classic classifiers at their defaults beside Weka's J48

Times are for fitting all rows of each set, from raw columns, summed over the sets.
"""

from functools import partial

import numpy as np

import rulewise as rw
from benchmarks.common import best_time, data_sets, print_table
from benchmarks.weka import weka_times

NAMES = ["CBA", "CBA2", "CMAR", "CPAR", "PRM", "FOIL", "MAC", "ACCF", "L3", "ACN", "ACAC", "ADT", "CAEP", "GARC"]


def run(folder):
    sets, peer = list(data_sets(folder)), sum(weka_times(folder, "J48").values())
    seconds = {name: sum(best_time(partial(getattr(rw, name)().fit, X, y), 1) for _, X, y in sets) for name in NAMES}
    seconds |= {"Median": float(np.median(list(seconds.values()))), "J48": peer}
    print_table(["Classifier", "Seconds", "Share of J48's"], [[name, s, s / peer] for name, s in seconds.items()])
