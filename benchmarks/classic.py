"""The classic classifiers at their defaults beside Weka's J48

Times are for fitting all rows of each set, from raw columns, summed over the sets. Accuracy and size are means over
five folds and then over the sets.
"""

from functools import partial

import numpy as np

import rulewise as rw
from benchmarks.common import best_time, data_sets, folds, print_table
from benchmarks.weka import weka_times

NAMES = ["CBA", "CBA2", "CMAR", "CPAR", "PRM", "FOIL", "MAC", "ACCF", "L3", "ACN", "ACAC", "ADT", "CAEP", "GARC"]


def times(folder):
    sets, peer = list(data_sets(folder)), sum(weka_times(folder, "J48").values())
    seconds = {name: sum(best_time(partial(getattr(rw, name)().fit, X, y), 1) for _, X, y in sets) for name in NAMES}
    seconds |= {"Median": float(np.median(list(seconds.values()))), "J48": peer}
    print_table(["Classifier", "Seconds", "Share of J48's"], [[name, s, s / peer] for name, s in seconds.items()])


def quality(folder):
    def scores(name, X, y, X_test, y_test):
        model = getattr(rw, name)().fit(X, y)
        return 100 * model.score(X_test, y_test), len(model.rules_), model.rules_.n_conditions

    sets = list(data_sets(folder))
    means = {n: np.mean([scores(n, *fold) for _, X, y in sets for fold in folds(X, y)], axis=0) for n in NAMES}
    print_table(["Classifier", "Accuracy %", "Rules", "Conditions"], [[n, *m.tolist()] for n, m in means.items()])


def run(folder):
    times(folder)
    quality(folder)
