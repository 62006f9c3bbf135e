"""Each matching rule adds points to classes, and the highest total wins."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rulewise import threads
from rulewise.engines.dataset import Dataset
from rulewise.kernels.decide import add_points
from rulewise.mining.priced.bins import Matcher
from rulewise.mining.priced.softmax import RIDGE, Fitter
from rulewise.model.base import DEFAULT, Cells, Model, Reasons
from rulewise.model.stored import read_array, read_number, store_array
from rulewise.rules.counting import class_counts
from rulewise.rules.table import Rules, evidence


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard(Model):
    """`points` (rules by classes) and `base` are whole numbers, exactly as printed.

    Probabilities are the softmax of the totals over `scale`. A tie goes to the first class in sorted order.
    """

    points: np.ndarray
    base: np.ndarray
    scale: float

    way = "scorecard"

    @classmethod
    def fit(
        cls, rules: Rules, data: Dataset, weights: np.ndarray, intercept: np.ndarray, scale: float, keep: bool = False
    ) -> Self:
        """The scorecard of a softmax model, with its log odds times `scale` rounded to points.

        A rule's class becomes the one that it favours most, and a rule left without points is dropped, unless `keep`.
        """
        points = np.rint(weights * scale).astype(np.int64)
        if data.n_classes == 2:  # only the difference counts, so one class gets it all
            points -= points.min(axis=1, keepdims=True)
        base = np.rint((intercept - intercept.min()) * scale).astype(np.int64)
        kept = points.any(axis=1) | keep
        rules, points = rules[kept], points[kept]
        counts = class_counts(rules, data)
        label = np.where(points == points.max(axis=1, keepdims=True), counts, -1).argmax(axis=1).astype(np.int32)
        counted = {"label": label, "hits": counts[np.arange(len(label)), label], "covered": counts.sum(axis=1)}
        return cls(replace(rules, class_counts=data.class_counts, **counted).compact(), points, base, scale)

    def rebuilt(self, rules: Rules, data: Dataset, ridge: float = RIDGE) -> Self:
        """All points are fitted anew. A rule gives them to its own class, and to those that it gave them to before."""
        given = {frozenset(rule.conditions): points for rule, points in zip(self.table, self.points, strict=True)}
        free = np.eye(data.n_classes, dtype=np.bool_)[rules.label] | (data.n_classes == 2)
        for row, rule in zip(free, rules, strict=True):
            before = {self.schema.classes[c] for c in np.flatnonzero(given.get(frozenset(rule.conditions), 0))}
            row |= np.array([label in before for label in data.schema.classes])
        layout, items = data.bitmaps(rules.conditions, rules.items)
        fitter, always = Fitter(data, layout, ridge), np.full((1, items.shape[1]), -1, np.int32)
        with threads.one_blas_thread():
            values = fitter.fit(fitter.start(Matcher(np.vstack([always, items])), free), 1e-4)[0].values
        return self.fit(rules, data, values[1:], values[0], self.scale, keep=True)

    @property
    def n_points(self) -> int:
        """How many points the rules give that are not zero."""
        return int(np.count_nonzero(self.points))

    def _added(self, cells: Cells, totals: np.ndarray) -> np.ndarray:
        winner = np.zeros(64 * cells.valid.size, np.int64)
        card = self.table.items, self.points, self.base, self.schema.sorted_classes
        add_points(self.bits(cells), cells.valid, *card, totals, winner)
        return winner[: cells.n]

    def totals(self, cells: Cells) -> np.ndarray:
        """Rows by classes."""
        totals = np.empty((len(self.base), 64 * cells.valid.size), np.int64)
        self._added(cells, totals)
        return totals[:, : cells.n].T

    def decide(self, cells: Cells) -> np.ndarray:
        return self._added(cells, np.empty((0, 0), np.int64)) if self.costs is None else super().decide(cells)

    def probabilities(self, cells: Cells) -> np.ndarray:
        totals = self.totals(cells)
        odds = np.exp((totals - totals.max(axis=1, keepdims=True)) / self.scale)
        return odds / odds.sum(axis=1, keepdims=True)

    def reasons(self, cells: Cells) -> Reasons:
        row, rule = self.matches(cells)
        at = row.searchsorted(np.arange(cells.n))
        row, rule = np.insert(row, at, np.arange(cells.n)), np.insert(rule, at, DEFAULT)
        return Reasons(self.table, row, rule, self._by_class(np.vstack([self.points, self.base])[rule]))

    def _by_class(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return {f"points {self.schema.classes[c]}": points[:, c] for c in self.schema.sorted_classes}

    def _award(self, points: np.ndarray) -> str:
        given = sorted(np.flatnonzero(points).tolist(), key=lambda c: -points[c])
        return ", ".join(f"{self.class_name(c)} {points[c]:+d}" for c in given) or "no points"

    def lines(self, most: int | None) -> list[str]:
        shown = self.table[:most]
        lines = [
            f"Add up each class's points; the highest total wins. {self.scale * np.log(2):.3g} points double the odds.",
            f"START {self._award(self.base)}",
        ]
        for r, text in enumerate(shown.texts()):
            why = f"{evidence(shown.covered[r], shown.hits[r])} {self.class_name(shown.label[r])}"
            lines.append(f"IF {text} THEN {self._award(self.points[r])} ({why})")
        return lines + self._more(most)

    def to_frame(self) -> pd.DataFrame:
        return pd.concat([self.table.to_frame(), pd.DataFrame(self._by_class(self.points))], axis=1)

    def state(self) -> dict[str, Any]:
        return {"scale": self.scale, "base": store_array(self.base), "points": store_array(self.points)}

    @classmethod
    def restore(cls, table: Rules, state: dict[str, Any]) -> Self:
        n_classes, most = len(table.class_counts), 2**40
        points = read_array(state["points"], np.int64, (len(table), n_classes), -most, most)
        base = read_array(state["base"], np.int64, (n_classes,), -most, most)
        return cls(table, points, base, read_number(state["scale"], float, 1e-9, most))
