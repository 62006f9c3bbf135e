"""Accuracy against size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from rulewise.report.evaluation import cross_validate, evaluate


@dataclass(frozen=True, repr=False)
class SizeCurve:
    """`frame` has a row for each `max_conditions`, with the size and the held-out accuracy that it gave."""

    name: str
    frame: pd.DataFrame

    def plot(self, ax: Any = None, measure: str = "accuracy") -> Any:
        """Draw the curve, on new Matplotlib axes unless some are given, and return them."""
        from matplotlib import pyplot, ticker

        ax = ax or pyplot.subplots(layout="constrained")[1]
        points = self.frame.sort_values("conditions")
        ax.plot(points["conditions"], points[measure], marker="o", label=self.name)
        ax.set(xlabel="Conditions", ylabel=f"Held-out {measure.replace('_', ' ')}")
        if measure != "cost":
            ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.grid(alpha=0.3)
        ax.legend()
        return ax

    def __repr__(self) -> str:
        return self.frame.to_string(index=False, float_format="{:.3f}".format)


def size_curve(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    sizes: Sequence[int] | None = None,
    folds: int = 5,
    test: tuple[Any, Any] | None = None,
    sample_weight: Any = None,
) -> SizeCurve:
    """Fit copies of a classifier under several limits on its conditions, and score each on rows that it has not seen.

    Parameters
    ----------
    sizes : the values of `max_conditions`; by default about eight, up to the size that it chooses by itself.
    folds : of the cross-validation.
    test : held-out `(X, y)` to score on instead, as a scan needs.
    """
    if sizes is None:
        largest = clone(classifier).fit(X, y, sample_weight).rules_.n_conditions
        sizes = sorted({0, *np.geomspace(1, max(largest, 1), 8).round().astype(int).tolist()})
    rows = []
    for size in sizes:
        model = clone(classifier).set_params(max_conditions=size)
        if test is None:
            result = cross_validate(model, X, y, sample_weight, folds=folds)
            rules, conditions = pd.DataFrame(result.folds)[["rules", "conditions"]].mean()
        else:
            result = evaluate(model.fit(X, y, sample_weight), *test)
            rules, conditions = len(model.rules_), model.rules_.n_conditions
        scores = {"accuracy": result.accuracy, "balanced_accuracy": result.balanced_accuracy}
        costs = {} if result.cost is None else {"cost": result.cost}
        rows.append({"max_conditions": size, "rules": rules, "conditions": conditions, **scores, **costs})
    return SizeCurve(type(classifier).__name__, pd.DataFrame(rows))
