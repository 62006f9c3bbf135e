"""Average precision for the smallest class, beside gradient boosting

Means over the five fixed folds, for the sets of the folder whose smallest class has under 5% of the rows.
"""

import numpy as np
from sklearn.metrics import average_precision_score

import rulewise as rw
from benchmarks.common import data_sets, print_table
from benchmarks.readable import boosting, categorical, fitted


def average_precision(kind, X, y):
    scores = (
        average_precision_score(y_test, model.predict_proba(X_test)[:, 1])
        for model, X_test, y_test, _ in fitted(kind, X, y)
    )
    return float(np.mean(list(scores)))


def run(folder):
    rows = []
    for name, X, y in data_sets(folder):
        shares = y.value_counts(normalize=True)
        if len(shares) == 2 and shares.min() < 0.05:
            kinds = boosting, rw.RuleVote, rw.RuleList
            rows.append([name, *(average_precision(kind, categorical(X), y == shares.idxmin()) for kind in kinds)])
    if rows:
        print_table(
            ["Data", "Boosting", "RuleVote", "RuleList"], [*rows, ["Mean", *np.mean([r[1:] for r in rows], axis=0)]]
        )
