"""FARC-HD beside the farc-hd package, and AC-FFP

On the sets whose columns are all numeric and complete, trained on the first fold's rows. Whatever it is asked for,
the peer stops after 500 evaluations, and at two conditions if there are over ten columns. So `FARCHD` runs once with
those limits, for the ratio, and once at its defaults.
"""

import time
import warnings

from sklearn.utils.validation import validate_data

import rulewise as rw
from benchmarks.common import data_sets, folds, geometric_mean, print_table

PEER_EVALUATIONS = 500
PEER_SIZE = 100_000  # rows times classes, past which the peer is left out to keep the run short


def peer():
    from farc_hd.FarcHDClassifier import FarcHDClassifier

    class Peer(FarcHDClassifier):
        def _validate_data(self, *arrays, force_all_finite=True, **options):  # it expects scikit-learn 1.5
            return validate_data(self, *arrays, ensure_all_finite=force_all_finite, **options)

    return Peer(max_trials=PEER_EVALUATIONS, alpha=0.15)


def measure(model, X, y, X_test, y_test):
    """The least seconds of up to three fits, and the test accuracy."""
    times = []
    with warnings.catch_warnings(action="ignore"):
        while len(times) < 3 and sum(times) < 0.5:
            start = time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - start)
        return min(times), 100 * model.score(X_test, y_test)


def run(folder):
    numeric = {
        name: [part.to_numpy(float if part.ndim == 2 else str) for part in next(folds(X, y))]
        for name, X, y in data_sets(folder)
        if X.select_dtypes("number").shape == X.shape and X.notna().all(axis=None)
    }
    for model in (peer(), rw.FARCHD(), rw.ACFFP()) if numeric else ():  # all three compile with Numba
        measure(model, *min(numeric.values(), key=lambda fold: fold[0].size))
    rows, ratios = [], []
    for name, fold in numeric.items():
        same_work = [""] * 5
        if len(fold[1]) * len(set(fold[1])) <= PEER_SIZE:
            limited = rw.FARCHD(max_evaluations=PEER_EVALUATIONS, max_length=2 if fold[0].shape[1] > 10 else 3)
            theirs, ours = measure(peer(), *fold), measure(limited, *fold)
            ratios.append(theirs[0] / ours[0])
            same_work = [*theirs, *ours, ratios[-1]]
        rows.append([name, *same_work, *measure(rw.FARCHD(), *fold), *measure(rw.ACFFP(), *fold)])
    header = [
        "Data",
        "farc-hd s",
        "%",
        "`FARCHD`, same limits s",
        "%",
        "Times faster",
        "`FARCHD` s",
        "%",
        "`ACFFP` s",
        "%",
    ]
    print_table(header, [*rows, ["Geometric mean", *[""] * 4, geometric_mean(ratios) if ratios else "", *[""] * 4]])
