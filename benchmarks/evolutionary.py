"""G3P-LSC's evaluations a second beside niaarm's

Both mine general rules from all raw columns of the complete sets, with populations of 50. Ours is a whole fit, and
counts only the rules that met the rows; niaarm's is its search alone, and counts every candidate, legal or not.
"""

import time
import warnings

import rulewise as rw
from benchmarks.common import best_time, data_sets, geometric_mean, print_table

PEER_EVALUATIONS = 250


def peer_rate(table):
    from niaarm import Dataset, get_rules
    from niapy.algorithms.basic import DifferentialEvolution

    with warnings.catch_warnings(action="ignore"):
        dataset = Dataset(table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category")))
        algorithm = DifferentialEvolution(population_size=50, seed=0)
        start = time.perf_counter()
        get_rules(dataset, algorithm, ("support", "confidence"), max_evals=PEER_EVALUATIONS)
    return PEER_EVALUATIONS / (time.perf_counter() - start)


def own_rate(table):
    miner = rw.G3PLSC()
    seconds = best_time(lambda: miner.fit(table), 2, 0.2)
    return miner.n_evaluations_ / seconds, seconds


def run(folder):
    rows = []
    for name, X, y in data_sets(folder):
        if X.notna().all(axis=None):
            table = X.assign(**{y.name: y.astype(str)})
            theirs, (ours, seconds) = peer_rate(table), own_rate(table)
            rows.append([name, len(table), theirs, ours, seconds, ours / theirs])
    header = ["Data", "Rows", "niaarm a second", "`G3PLSC` a second", "`G3PLSC` fit s", "Times faster"]
    print_table(header, [*rows, ["Geometric mean", *[""] * 4, geometric_mean([row[-1] for row in rows])]])
