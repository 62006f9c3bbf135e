"""A list of rules in which the first that matches decides."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from rulewise.engines.dataset import Dataset
from rulewise.kernels.decide import first_match
from rulewise.model.base import ABSTAIN, DEFAULT, Cells, Model, Reasons, put_first
from rulewise.model.stored import read_array, read_number, store_array
from rulewise.rules.counting import captured, majority
from rulewise.rules.pruning import coverage_scan
from rulewise.rules.table import Rules, concatenate, evidence, whole


@dataclass(frozen=True, eq=False, repr=False)
class FirstMatch(Model):
    """`captured` counts, by class, the training rows that each rule is the first to match, and last the default's.

    Rules past those counted are *spare*: they decide no training row. With `overlap`, a row that matches no rule
    goes to the first rule of which it passes any one condition. `prior` is added to the counts for probabilities.
    A `chained` list was learned as a whole, so each rule prints as ELSE IF, with the rows that it captures.
    """

    captured: np.ndarray
    default: int
    prior: np.ndarray
    overlap: bool = False
    chained: bool = field(default=False, kw_only=True)

    way = "first match"

    @classmethod
    def fit(
        cls,
        rules: Rules,
        data: Dataset,
        default: int | None = None,
        *,
        spare: Rules | None = None,
        prior: float | np.ndarray = 1.0,
        overlap: bool = False,
        chained: bool = False,
    ) -> Self:
        """The list of these rules. Unless given, the default is the majority of the rows that they leave."""
        counts = captured(rules, data)
        default = int(majority(counts[-1], data.class_counts)) if default is None else default
        table = rules if spare is None else concatenate([rules, spare])
        return cls(
            table.compact(), counts, default, np.full(data.n_classes, prior, np.float64), overlap, chained=chained
        )

    def rebuilt(self, rules: Rules, data: Dataset) -> Self:
        default = ABSTAIN if self.default == ABSTAIN else None
        prior = self.prior if len(self.prior) == data.n_classes else self.prior.mean()
        spare = None
        if self.n_spare:  # those after the last rule that decides a row stay spare
            n_used = np.flatnonzero(coverage_scan(rules, data, min_share=-1).kept).max(initial=-1) + 1
            rules, spare = rules[:n_used], rules[n_used:]
        return self.fit(rules, data, default, spare=spare, prior=prior, overlap=self.overlap, chained=self.chained)

    @property
    def n_spare(self) -> int:
        return len(self.table) + 1 - len(self.captured)

    @cached_property
    def tests(self) -> tuple[np.ndarray, np.ndarray]:
        """The antecedents to try in turn, and the rule that each stands for: with `overlap`, single items follow."""
        items, owner = self.table.items, np.arange(len(self.table))
        if not self.overlap or not items.size:
            return items, owner
        item, where = np.unique(items, return_index=True)
        where = np.sort(where[item >= 0])
        singles = np.full((len(where), items.shape[1]), -1, np.int32)
        singles[:, 0] = items.ravel()[where]
        return np.vstack([items, singles]), np.concatenate([owner, where // items.shape[1]])

    def deciding(self, cells: Cells) -> np.ndarray:
        """The rule that decides each row, or DEFAULT."""
        items, owner = self.tests
        first = np.full(64 * cells.valid.size, DEFAULT, np.int32)
        first_match(self.bits(cells), cells.valid, items, first)
        return np.append(owner, DEFAULT)[first[: cells.n]] if self.overlap else first[: cells.n]

    def rule_probabilities(self, positions: np.ndarray) -> np.ndarray:
        """The probabilities that these rules, or DEFAULT, give: smoothed counts, with the rule's own class first."""
        spare = positions >= len(self.captured) - 1
        counts = self.captured[np.where(spare, DEFAULT, positions)]
        label = self._labels[positions]
        if spare.any():  # their own rows, with the wrong ones shared out as the other classes are
            rules, rows = self.table.take(positions[spare]), np.arange(spare.sum())
            others = np.tile(rules.class_counts, (len(rows), 1))
            others[rows, rules.label] = 0
            others *= ((rules.covered - rules.hits) / np.maximum(others.sum(axis=1), 1e-300))[:, None]
            others[rows, rules.label] = rules.hits
            counts[spare] = others
        smoothed = counts + self.prior
        smoothed /= smoothed.sum(axis=1, keepdims=True)
        return put_first(smoothed, np.where(label == ABSTAIN, smoothed.argmax(axis=1), label))

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.append(self.table.label, self.default)

    @cached_property
    def _usual_probabilities(self) -> np.ndarray:
        return self.rule_probabilities(np.append(np.arange(len(self.captured) - 1), DEFAULT))

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The class that each rule predicts, then the default's. With costs it may differ from the rule's own."""
        if self.costs is None:
            return self._labels
        positions = np.append(np.arange(len(self.table)), DEFAULT)
        parts = np.array_split(positions, len(positions) * len(self.costs) // 2**22 + 1)
        cheapest = np.concatenate([self.choose(self.rule_probabilities(part)) for part in parts])
        return np.where(self._labels == ABSTAIN, ABSTAIN, cheapest)

    def decide(self, cells: Cells) -> np.ndarray:
        return self.outcomes.take(self.deciding(cells))

    def probabilities(self, cells: Cells) -> np.ndarray:
        positions = self.deciding(cells)
        return self.rule_probabilities(positions) if self.n_spare else self._usual_probabilities.take(positions, axis=0)

    def reasons(self, cells: Cells) -> Reasons:
        return Reasons(self.table, np.arange(cells.n), self.deciding(cells))

    def _conclusion(self, r: int, rows: float, correct: float) -> str:
        own, outcome = self._labels[r], self.outcomes[r]
        if own == ABSTAIN:
            return f"{self.class_name(own)} ({evidence(rows, 0).split(', ')[0]})"
        note = "" if own == outcome else f" {self.class_name(own)}, but this costs less"
        return f"{self.class_name(outcome)} ({evidence(rows, correct)}{note})"

    def lines(self, most: int | None) -> list[str]:
        shown = self.table[:most]
        lines = []
        for r, (text, rows, hits) in enumerate(zip(shown.texts(), shown.covered, shown.hits, strict=True)):
            if self.chained and r < len(self.captured) - 1:
                rows, hits = self.captured[r].sum(), self.captured[r, shown.label[r]]
            conclusion = self._conclusion(r, float(rows), float(hits))
            lines.append(f"{'ELSE IF' if self.chained and r else 'IF'} {text} THEN {conclusion}")
        if self.n_spare and len(self.captured) <= len(lines):
            lines.insert(len(self.captured) - 1, f"Spare rules, which decide no training row ({self.n_spare:,}):")
        lines += self._more(most)
        if self.overlap and len(self):
            lines.append("ELSE the class of the first rule above of which any one condition holds")
        rest = self.captured[-1]
        return [*lines, f"ELSE {self._conclusion(DEFAULT, rest.sum(), rest[self.default])}"]

    def to_frame(self) -> pd.DataFrame:
        frame = self.table.to_frame()
        frame["captured"] = whole(np.append(self.captured[:-1].sum(axis=1), np.zeros(self.n_spare)))
        if self.costs is not None:
            frame["decision"] = [self.schema.classes[c] for c in self.outcomes[:-1]]
        return frame

    def state(self) -> dict[str, Any]:
        arrays = {"captured": store_array(self.captured), "prior": store_array(self.prior)}
        return {"default": self.default, "overlap": self.overlap, "chained": self.chained, **arrays}

    @classmethod
    def restore(cls, table: Rules, state: dict[str, Any]) -> Self:
        n_classes = len(table.class_counts)
        counts = read_array(state["captured"], np.float64, (-1, n_classes), 0, 2.0**63)
        read_number(len(counts), int, 1, len(table) + 1)
        default = read_number(state["default"], int, ABSTAIN, n_classes - 1)
        prior = read_array(state["prior"], np.float64, (n_classes,), 1e-100, 2.0**63)
        return cls(table, counts, default, prior, bool(state["overlap"]), chained=bool(state["chained"]))
