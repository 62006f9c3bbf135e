"""Mining and a whole CBA fit beside PyFIM's mining

Each set is cut by MDL first, and constant columns are dropped. Support is 1% and confidence 50%.
"""

from functools import partial

import pandas as pd

import rulewise as rw
from benchmarks.common import best_time, data_sets, geometric_mean, print_table
from benchmarks.peers import pyfim_mine, pyfim_rules, transactions

# (data set, longest rule, repeats of its rows) for the headline figure. Every other set runs once at length 3.
HEADLINE = [
    ("adult", 4, 1),
    ("mushroom", 4, 1),
    ("chess", 4, 1),
    ("spambase", 3, 1),
    ("credit-g", 5, 1),
    ("adult", 4, 30),
]


def categorical(X, y):
    X = rw.Discretizer(max_bins=None).fit_transform(X, y).astype("category")
    return X.loc[:, X.nunique(dropna=False) > 1], y.astype("category")


def compare(name, X, y, length, repeats):
    X, y = pd.concat([X] * repeats, ignore_index=True), pd.concat([y] * repeats, ignore_index=True)
    options = {"min_support": 0.01, "min_confidence": 0.5, "max_length": length, "max_candidates": None}
    rows, appear, meanings = transactions(X, y)
    ours = {(frozenset(r.conditions), r.label, r.correct) for r in rw.mine_rules(X, y, **options)}
    theirs = {(frozenset(body), head, hits) for head, body, hits in pyfim_rules(rows, appear, meanings, length)}
    n_rules, same = len(ours), "yes" if ours == theirs else f"NO: {len(ours ^ theirs)} differ"
    del ours, theirs
    peer = min(
        best_time(partial(pyfim_mine, rows, appear, length, how), 3, 1) for how in ("fpgrowth", "eclat", "apriori")
    )
    mining = best_time(lambda: rw.mine_rules(X, y, **options), 20)
    fit = best_time(lambda: rw.CBA(**options).fit(X, y), 20)
    label = f"{name}{f' x {repeats}' if repeats > 1 else ''}, {length}"
    return [label, n_rules, same, 1e3 * peer, 1e3 * mining, 1e3 * fit, peer / mining, peer / fit]


def run(folder):
    frames = {name: categorical(X, y) for name, X, y in data_sets(folder)}
    headline = [case for case in HEADLINE if case[0] in frames]
    others = [(name, 3, 1) for name in frames if name not in {case[0] for case in headline}]
    for cases in filter(None, (headline, others)):
        rows = [compare(name, *frames[name], length, repeats) for name, length, repeats in cases]
        means = [geometric_mean([row[i] for row in rows]) for i in (-2, -1)]
        header = [
            "Data, longest rule",
            "Rules",
            "Same",
            "PyFIM ms",
            "`mine_rules` ms",
            "`CBA.fit` ms",
            "Mining x",
            "Fit x",
        ]
        print_table(header, [*rows, ["Geometric mean", *[""] * 5, *means]])
