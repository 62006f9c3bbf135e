"""The exhaustive miner. It goes length by length, with one round of counting for each."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rulewise import threads
from rulewise.engines.block import Block, Layout
from rulewise.engines.dataset import Dataset
from rulewise.kernels import lattice
from rulewise.rules.measures import Counts
from rulewise.rules.table import Rules


@dataclass
class Level:
    """The counted candidates of one length: (antecedent, class) pairs, sorted by items and then class.

    The next level is made from the pairs left in `extend`, at first the frequent ones. A value stored in `carry` is
    passed on with them, as are "hits" and "covered"; `below` reads these for a pair's subsets.
    """

    data: Dataset
    layout: Layout
    prefixes: np.ndarray
    start: np.ndarray
    last: np.ndarray
    label: np.ndarray
    subs: np.ndarray
    before: dict[str, np.ndarray]
    min_counts: np.ndarray
    min_confidence: float
    carry: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        query = self.prefixes, self.start, self.last, self.label
        self.hits, self.covered = self.data.rows(self.data.run(self.layout, _count, *query))
        same = self.min_counts.min() == self.min_counts.max()
        self.frequent = self.hits >= (self.min_counts[0] if same else self.min_counts.take(self.label))
        self.extend = self.frequent

    @property
    def length(self) -> int:
        return self.subs.shape[1]

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.hits / np.maximum(self.covered, 1e-300)

    @cached_property
    def qualified(self) -> np.ndarray:
        """Whether each pair meets both thresholds."""
        return self.frequent & (self.confidence >= self.min_confidence)

    @property
    def counts(self) -> Counts:
        data = self.data
        return Counts(self.hits, self.covered, data.class_counts.take(self.label), data.n, data.n_classes)

    def below(self, name: str) -> np.ndarray:
        """A carried value of each pair less each of its items, in an array of pairs by length."""
        return self.before[name].take(self.subs)

    def largest_below(self, values: np.ndarray | None) -> np.ndarray:
        """For each pair, the largest of `values`, given like those in `before`, among its subsets one item shorter."""
        if values is None:
            return np.full(len(self.label), -np.inf)
        out = np.empty(len(self.label))
        threads.spread(lambda low, high: lattice.largest_below(self.subs, values, low, high, out), len(out), out.size)
        return out

    def best_sibling(self, values: np.ndarray) -> np.ndarray:
        """For each pair, the position of the first pair with the same antecedent that has the largest value."""
        where = np.empty(len(self.label), np.intp)
        lattice.largest_per_antecedent(self.start, self.last, values.astype(np.float64, copy=False), where)
        return where

    def rules(self, which: np.ndarray) -> Rules:
        """The pairs of a mask as rules."""
        chosen = np.flatnonzero(which)
        items = np.empty((len(chosen), self.length), np.int32)
        lattice.spell(chosen, self.prefixes, self.start, self.last, items)
        counts = self.label.take(chosen), self.hits.take(chosen), self.covered.take(chosen)
        return Rules(self.data.schema, self.layout.conditions, self.data.class_counts, items, *counts)


class Search:
    """Iterates over the levels. Afterwards `length` is the last one, and `stopped` says if the budget ended it.

    `min_counts` gives each class's threshold in rows; an infinite one leaves the class out.
    """

    def __init__(
        self,
        data: Dataset,
        min_counts: np.ndarray,
        min_confidence: float = 0.0,
        max_length: int | None = None,
        max_candidates: int | None = None,
    ) -> None:
        self.data, self.layout = data, data.items(min_counts.min())
        self.length, self.stopped = 0, False
        self._thresholds = min_counts, min_confidence
        self._max_length, self._max_candidates = max_length, max_candidates

    def __iter__(self) -> Iterator[Level]:
        data, n_classes = self.data, self.data.n_classes
        item_column = np.array([condition.column for condition in self.layout.conditions], np.int32)
        classes = np.flatnonzero(np.isfinite(self._thresholds[0])).astype(np.int32)
        last = np.repeat(np.arange(len(item_column), dtype=np.int32), len(classes))
        label = np.tile(classes, len(item_column))
        pairs = np.empty((1, 0), np.int32), np.array([0, len(last)]), last, label, label[:, None].copy()
        before = {"hits": data.class_counts, "covered": np.full(n_classes, data.n)}
        old_node, spent = np.zeros(n_classes, np.int32), 0
        while True:
            self.length += 1
            data.progress.start(f"Counting {len(pairs[2]):,} candidates of length {self.length}")
            level = Level(data, self.layout, *pairs, before, *self._thresholds)
            spent += len(level.last)
            yield level
            if self.length == self._max_length:
                return

            chosen = np.flatnonzero(level.extend)
            key, node = np.empty(len(chosen), np.int64), np.empty(len(chosen), np.int32)
            node_start, child_start = np.empty(len(chosen) + 1, np.int64), np.empty(len(level.start), np.int64)
            prefixes = np.empty((len(chosen), self.length), np.int32)
            found = chosen, level.prefixes, level.start, level.last, level.label, n_classes
            prefixes = prefixes[: lattice.pass_on(*found, key, node, node_start, child_start, prefixes)]
            known = level.subs, old_node, level.last.take(chosen), level.label.take(chosen), key, item_column
            room = self._room(spent)
            siblings = np.diff(child_start)
            start, bound = np.empty(len(prefixes) + 1, np.int64), int(siblings @ (siblings - 1)) // 2
            # Pages that the bound leaves unused cost nothing. Past the budget, count first to save the writing.
            for size in [bound] if bound <= room else [0, room]:
                last, label = np.empty(size, np.int32), np.empty(size, np.int32)
                subs = np.empty((size, self.length + 1), np.int32)
                made = start, last, label, subs
                n = lattice.join(prefixes, node_start, child_start, chosen, *known, n_classes, room, *made)
                if not 0 < n <= room:
                    self.stopped = n > 0
                    return
            pairs, old_node = (prefixes, start, last[:n], label[:n], subs[:n]), node
            carried = {"hits": level.hits, "covered": level.covered, **level.carry}
            before = {name: values.take(chosen) for name, values in carried.items()}

    def _room(self, spent: int) -> int:
        """The candidates that the next level may have: the rest of the budget, and never more than memory holds."""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**33
        fits = min(memory // (4 * (128 + 24 * self.length)), 2**31 - 1)
        return max(0, min(fits, self._max_candidates or fits) - spent)


def _count(block: Block, prefixes: np.ndarray, start: np.ndarray, last: np.ndarray, label: np.ndarray) -> np.ndarray:
    counts = np.empty((2, len(last)), np.int64)

    def count(low: int, high: int) -> None:
        pairs = prefixes, start, last, label, low, high
        lattice.count_pairs(block.bits, block.valid, *block.weighing, *pairs, counts[0], counts[1])

    per_word = 3 if block.weights.size else 0.2
    threads.spread(count, len(prefixes), len(last) * (10 + per_word * block.valid.size), start)
    return counts
