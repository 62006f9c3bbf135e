"""RuleVote and RuleList beside gradient boosting and RIPPER

Accuracy, size and log loss are means over the five fixed folds. Times are of one fit on the first fold.
"""

import time
import warnings

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import rulewise as rw
from benchmarks.common import data_sets, folds, print_table
from benchmarks.weka import fit_times


def categorical(X):
    return X.astype({name: "category" for name in X if not pd.api.types.is_numeric_dtype(X[name])})


def fitted(kind, X, y):
    """Each fold's model, test rows and fit time."""
    for X_train, y_train, X_test, y_test in folds(X, y):
        start = time.perf_counter()
        model = kind().fit(X_train, y_train)
        yield model, X_test, y_test, time.perf_counter() - start


def boosting():
    return HistGradientBoostingClassifier(random_state=0)


def scores(kind, X, y):
    rows = []
    for model, X_test, y_test, seconds in fitted(kind, X, y):
        rules = getattr(model, "rules_", ())
        rows.append(
            {
                "accuracy": 100 * model.score(X_test, y_test),
                "loss": log_loss(y_test, model.predict_proba(X_test), labels=model.classes_),
                "rules": len(rules),
                "conditions": getattr(rules, "n_conditions", 0),
                "points": getattr(rules, "n_points", 0),
                "seconds": seconds,
            }
        )
    return {**pd.DataFrame(rows).mean(), "seconds": rows[0]["seconds"]}


def run(folder):
    warnings.simplefilter("ignore", UserWarning)
    sets = [(name, categorical(X), y) for name, X, y in data_sets(folder)]
    for kind in (rw.RuleVote, rw.RuleList):
        kind(max_rules=3).fit(*sets[-1][1:])  # loads the kernels
    ripper = fit_times([(name, *next(folds(X, y))[:2]) for name, X, y in sets], "JRip")
    table = {}
    for name, X, y in sets:
        vote, chain, peer = (scores(kind, X, y) for kind in (rw.RuleVote, rw.RuleList, boosting))
        table[name] = {
            "Boosting %": peer["accuracy"],
            "Boosting log loss": peer["loss"],
            "Vote %": vote["accuracy"],
            "Vote log loss": vote["loss"],
            "Vote rules": vote["rules"],
            "Vote conditions": vote["conditions"],
            "Vote points": vote["points"],
            "List %": chain["accuracy"],
            "List conditions": chain["conditions"],
            "Vote s": vote["seconds"],
            "List s": chain["seconds"],
            "RIPPER s": ripper[name],
        }
    frame = pd.DataFrame(table).T
    frame.loc["Mean"] = frame.mean()
    print_table(["Data", *frame.columns], list(frame.itertuples()))
    mean = frame.loc["Mean"]
    for name in ("Vote", "List"):
        print(
            f"Rule{name}: {mean[f'{name} %']:.2f}%, {mean['RIPPER s'] / mean[f'{name} s']:.1f} times as fast as RIPPER."
        )
