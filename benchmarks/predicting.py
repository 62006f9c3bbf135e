"""Predicting a million raw rows beside a 32-leaf tree, and CBA from 100,000 to 10 million rows

The tree is scikit-learn's, with its OrdinalEncoder for text columns. Each set's rows are drawn up to a million.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import rulewise as rw
from benchmarks.common import best_time, data_sets, print_table
from benchmarks.generate import group


def tree(X):
    text = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    plain = DecisionTreeClassifier(max_leaf_nodes=32, random_state=0)
    return (
        make_pipeline(make_column_transformer((OrdinalEncoder(), text), remainder="passthrough"), plain)
        if text
        else plain
    )


def frame(n_rows, seed=0):
    return pa.concat_tables(group(i, min(n_rows, 10**6), seed) for i in range(-(-n_rows // 10**6))).to_pandas()


def run(folder):
    rows = []
    for name, X, y in sorted(data_sets(folder), key=lambda found: -len(found[1]))[:5]:
        many = X.iloc[np.random.default_rng(0).integers(0, len(X), 10**6)].reset_index(drop=True)
        models = tree(X), rw.CBA(max_rules=100), rw.RuleList(max_rules=40), rw.RuleVote(max_rules=40)
        times = [1e3 * best_time(partial(model.fit(X, y).predict, many), 3, 1) for model in models]
        rows.append([name, *times])
    print_table(["Data", "Tree ms", "CBA ms", "RuleList ms", "RuleVote ms"], rows)

    held_out, rows = frame(200_000, seed=1), []
    for n_rows in (10**5, 10**6, 10**7):
        table, model = frame(n_rows), rw.CBA()
        seconds = best_time(partial(model.fit, table, "class"), 2)
        accuracy = model.score(held_out.drop(columns="class"), held_out["class"])
        rows.append([n_rows, seconds, 1e9 * seconds / n_rows, f"{accuracy:.2%}", len(model.rules_)])
    print_table(["Rows", "`CBA.fit` s", "ns a row", "Held-out accuracy", "Rules"], rows)
