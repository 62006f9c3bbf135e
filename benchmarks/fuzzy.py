"""FARC-HD beside the farc-hd package, and AC-FFP

On the sets whose columns are all numeric and complete, trained on the first fold's rows. Both FARC-HDs get the same
settings. The peer is slow, so it runs once, and not at all on sets of over MOST_CELLS cells.
"""

import contextlib
import io
import time
import warnings
from functools import partial

from sklearn.utils.validation import validate_data

import rulewise as rw
from benchmarks.common import best_time, data_sets, folds, geometric_mean, print_table

MOST_CELLS = 2_000


def peer(max_evaluations=15_000):
    from farc_hd.FarcHDClassifier import FarcHDClassifier

    class Peer(FarcHDClassifier):
        def _validate_data(self, *arrays, force_all_finite=True, **options):  # it expects scikit-learn 1.5
            return validate_data(self, *arrays, ensure_all_finite=force_all_finite, **options)

    return Peer(max_trials=max_evaluations, alpha=0.15)


def run_peer(X, y, X_test, y_test, **options):
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        model = peer(**options).fit(X.to_numpy(float), y.to_numpy())
        seconds = time.perf_counter() - start
        return seconds, 100 * model.score(X_test.to_numpy(float), y_test.to_numpy())


def run_ours(model, X, y, X_test, y_test):
    return best_time(partial(model.fit, X, y), 3, 0.5), 100 * model.score(X_test, y_test)


def run(folder):
    numeric = {
        name: next(folds(X, y))
        for name, X, y in data_sets(folder)
        if X.select_dtypes("number").shape == X.shape and X.notna().all(axis=None)
    }
    run_peer(*min(numeric.values(), key=lambda fold: fold[0].size), max_evaluations=200)  # it compiles with Numba too
    rows, ratios = [], []
    for name, fold in numeric.items():
        ours, theirs, ratio = run_ours(rw.FARCHD(), *fold), ("", ""), ""
        if fold[0].size <= MOST_CELLS:
            theirs = run_peer(*fold)
            ratios.append(ratio := theirs[0] / ours[0])
        rows.append([name, *theirs, *ours, ratio, *run_ours(rw.ACFFP(), *fold)])
    header = ["Data", "farc-hd s", "%", "`FARCHD` s", "%", "Times faster", "`ACFFP` s", "%"]
    print_table(header, [*rows, ["Geometric mean", *[""] * 4, geometric_mean(ratios) if ratios else "", "", ""]])
