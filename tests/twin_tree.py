"""C4.5 written for plainness: recursion over lists of (row, weight)."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist

import pandas as pd

EPS = 1e-6


def spread(counts):
    return sum(sign * v * math.log2(v) for sign, v in [(1, sum(counts)), *((-1, v) for v in counts)] if v >= EPS)


def upper_errors(n, e, cf):
    def excess(e):
        if e == 0:
            return n * (1 - cf ** (1 / n))
        if e < 1:
            return excess(0) + e * (excess(1) - excess(0))
        if e + 0.5 >= n:
            return max(n - e, 0)
        f, z = (e + 0.5) / n, NormalDist().inv_cdf(1 - cf)
        return n * (f + z**2 / (2 * n) + z * math.sqrt(f * (1 - f) / n + z**2 / (4 * n**2))) / (1 + z**2 / n) - e

    return e + excess(e) if n > EPS else 0


@dataclass
class Node:
    rows: list
    column: int | None = None
    cut: float | None = None
    children: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]


class Twin:
    """The tree of a frame of categorical and float columns."""

    def __init__(self, X, y, min_leaf=2, confidence=0.25, prune=True, subtree_raising=True):
        X = X.loc[:, X.notna().any()]
        self.names, self.min_leaf, self.cf, self.raising = list(X), min_leaf, confidence, subtree_raising
        self.values = [list(X[name].cat.categories) if X[name].dtype == "category" else None for name in X]
        self.cells = [[None if pd.isna(cell) else cell for cell in X[name]] for name in X]
        self.y, self.classes = list(y), sorted(set(y))
        self.root = self.grow([(i, 1.0) for i in range(len(y))])
        self.collapse(self.root)
        if prune:
            self.prune(self.root)

    def counts(self, rows):
        return [sum(w for i, w in rows if self.y[i] == label) for label in self.classes]

    def errors(self, rows):
        return sum(self.counts(rows)) - max(self.counts(rows))

    def known_parts(self, rows, j, cut):
        known = [(self.cells[j][i], (i, w)) for i, w in rows if self.cells[j][i] is not None]
        if cut is None:
            return [[row for cell, row in known if cell == value] for value in self.values[j]]
        return [[row for cell, row in known if cell <= cut], [row for cell, row in known if cell > cut]]

    def route(self, rows, j, cut):
        parts, missed = self.known_parts(rows, j, cut), [(i, w) for i, w in rows if self.cells[j][i] is None]
        sizes = [sum(self.counts(part)) for part in parts]
        shares = [size / sum(sizes) for size in sizes]
        return [part + [(i, w * s) for i, w in missed if s > EPS] for part, s in zip(parts, shares, strict=True)]

    def measure(self, rows, j, cut):
        """The gain, the split information and the branches' weights."""
        counts, total = [self.counts(part) for part in self.known_parts(rows, j, cut)], sum(self.counts(rows))
        sizes = [sum(part) for part in counts]
        gain = spread([sum(column) for column in zip(*counts, strict=True)]) - sum(map(spread, counts))
        return gain / total, spread([*sizes, total - sum(sizes)]) / total, sizes

    def offer(self, rows, j):
        """The column's (gain, ratio, cut), if it has a valid split."""
        if self.values[j]:
            gain, information, sizes = self.measure(rows, j, None)
            valid = sum(size >= self.min_leaf - EPS for size in sizes) >= 2
            return (gain, gain / information, None) if valid else None
        side = 0.1 * sum(w for i, w in rows if self.cells[j][i] is not None) / len(self.classes)
        side = self.min_leaf if side <= self.min_leaf else min(side, 25)
        seen = sorted({self.cells[j][i] for i, _ in rows} - {None})
        middles = [(a + b) / 2 for a, b in pairwise(seen) if a + 1e-5 < b]
        allowed = [(middle, *self.measure(rows, j, middle)) for middle in middles]
        allowed = [cut for cut in allowed if min(cut[3]) >= side - EPS]
        best = (None, 0)
        for cut in allowed:
            best = cut if cut[1] > best[1] + EPS else best
        gain = best[1] - math.log2(len(allowed) or 1) / sum(self.counts(rows))
        if gain <= EPS:
            return None
        return gain, gain / best[2], max(cell for cell in self.cells[j] if cell is not None and cell <= best[0] + EPS)

    def grow(self, rows):
        node = Node(rows)
        if sum(self.counts(rows)) < 2 * self.min_leaf - EPS or self.errors(rows) <= EPS:
            return node
        offers = {j: offer for j in range(len(self.names)) if (offer := self.offer(rows, j))}
        crowded = [bool(values) and len(values) >= 0.3 * len(self.y) - EPS for values in self.values]
        gains, best = [gain for j, (gain, _, _) in offers.items() if all(crowded) or not crowded[j]], 0
        for j, (gain, ratio, cut) in offers.items():
            if gains and gain >= sum(gains) / len(gains) - 1e-3 and ratio > best + EPS:
                node.column, node.cut, best = j, cut, ratio
        if node.column is not None:
            node.children = [self.grow(part) for part in self.route(rows, node.column, node.cut)]
        return node

    def collapse(self, node):
        if sum(self.errors(leaf.rows) for leaf in node.leaves()) >= self.errors(node.rows) - 1e-3:
            node.children = []
        for child in node.children:
            self.collapse(child)

    def refilled(self, node, rows):
        parts = self.route(rows, node.column, node.cut) if node.children else []
        return Node(rows, node.column, node.cut, list(map(self.refilled, node.children, parts)))

    def estimate(self, node):
        return sum(upper_errors(sum(self.counts(n.rows)), self.errors(n.rows), self.cf) for n in node.leaves())

    def prune(self, node):
        if not node.children:
            return
        for child in node.children:
            self.prune(child)
        most = max(sum(self.counts(child.rows)) for child in node.children)
        raised = self.refilled([c for c in node.children if sum(self.counts(c.rows)) >= most - EPS][-1], node.rows)
        as_tree, as_branch = self.estimate(node), self.estimate(raised) if self.raising else math.inf
        if self.estimate(Node(node.rows)) <= min(as_tree, as_branch) + 0.1 + EPS:
            node.children = []
        elif as_branch <= as_tree + 0.1 + EPS:
            node.column, node.cut, node.children = raised.column, raised.cut, raised.children
            self.prune(node)

    def nodes(self, node=None):
        """Depth first: each node's (column, cut), or None for a leaf, and its class counts."""
        node = node or self.root
        yield (self.names[node.column], node.cut) if node.children else None, self.counts(node.rows)
        for child in node.children:
            yield from self.nodes(child)

    def probabilities(self, row, node=None, parent=None):
        node = node or self.root
        if not node.children:
            counts = self.counts(node.rows or parent.rows)
            return [count / sum(counts) for count in counts]
        cell = row[self.names[node.column]]
        if not pd.isna(cell):
            branch = self.values[node.column].index(cell) if node.cut is None else int(cell > node.cut)
            return self.probabilities(row, node.children[branch], node)
        total = sum(self.counts(node.rows))
        answers = [(sum(self.counts(c.rows)) / total, self.probabilities(row, c, node)) for c in node.children]
        return [sum(share * answer[c] for share, answer in answers) for c in range(len(self.classes))]
