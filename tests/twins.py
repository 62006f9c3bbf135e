"""Slow, obvious versions of the shared steps, on Python sets and exact fractions."""

import math
from collections import Counter, namedtuple
from fractions import Fraction
from itertools import combinations, product

import pandas as pd

Rule = namedtuple("Rule", "items label rows hits")


def levels(column):
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [value for value in column.cat.categories if (column == value).any()]
    return sorted(column.dropna().unique())


class Data:
    """An item is (column position, value position); a class is its position."""

    def __init__(self, X, y):
        self.names, self.n = list(X.columns), len(X)
        self.values = [levels(X[name]) for name in X]
        self.classes = levels(y)
        self.y = [self.classes.index(label) for label in y]
        self.size = Counter(self.y)
        self.rows = {
            (j, v): frozenset(i for i, cell in enumerate(X[name]) if cell == value)
            for j, name in enumerate(X)
            for v, value in enumerate(self.values[j])
        }

    def rule(self, items, label):
        rows = frozenset(range(self.n)).intersection(*(self.rows[item] for item in items))
        return Rule(tuple(items), label, rows, sum(self.y[i] == label for i in rows))

    def antecedents(self, max_length=None):
        for length in range(1, (max_length or len(self.names)) + 1):
            for columns in combinations(range(len(self.names)), length):
                yield from product(*([(j, v) for v in range(len(self.values[j]))] for j in columns))

    def threshold(self, support, label=None):
        return max(1, math.ceil(Fraction(str(support)) * (self.n if label is None else self.size[label])))

    def mine(self, support, min_confidence, max_length=None, per_class=False):
        rules = (self.rule(items, c) for items in self.antecedents(max_length) for c in range(len(self.classes)))
        found = [
            rule
            for rule in rules
            if rule.hits >= self.threshold(support, rule.label if per_class else None)
            and confidence(rule) >= Fraction(str(min_confidence))
        ]
        return sorted(found, key=lambda rule: (len(rule.items), rule.items, rule.label))

    def majority(self, rows=()):
        counts = Counter(self.y[i] for i in rows)
        return min(range(len(self.classes)), key=lambda c: (-counts[c], -self.size[c], c))

    def cover(self, rules, times=1, need_correct=True):
        covered, kept = Counter(), []
        for rule in rules:
            live = [i for i in rule.rows if covered[i] < times]
            if any(self.y[i] == rule.label or not need_correct for i in live):
                kept.append(rule)
                covered.update(live)
        return kept

    def left(self, rules):
        return set(range(self.n)).difference(*(rule.rows for rule in rules))

    def listed(self, rules):
        def words(items):
            return tuple(f"{self.names[j]} {'!=' if no else '='} {self.values[j][v]}" for j, v, *no in items)

        return [(words(rule.items), self.classes[rule.label], rule.hits, len(rule.rows)) for rule in rules]


def confidence(rule):
    return Fraction(rule.hits, len(rule.rows))


def standard_rank(rules):
    return sorted(rules, key=lambda r: (-confidence(r), -r.hits, len(r.items), r.items, r.label))


def drop_specific(rules):
    return [r for i, r in enumerate(rules) if not any(set(other.items) <= set(r.items) for other in rules[:i])]


def pessimistic(n, errors):
    if errors == n:
        return 1.0
    if errors == 0:
        return 1 - 0.25 ** (1 / n)
    h, z = errors + 0.5, 0.6925
    return (h + z * z / 2 + z * math.sqrt(h * (1 - h / n) + z * z / 4)) / (n + z * z)


def cba(data, support, min_confidence, prune=False, per_class=False):
    """The rules and the default class."""
    best = {}
    for rule in standard_rank(data.mine(support, min_confidence, per_class=per_class)):
        best.setdefault(rule.items, rule)

    def error(rule):
        return pessimistic(len(rule.rows), len(rule.rows) - rule.hits)

    def pruned(rule):
        shorter = combinations(rule.items, len(rule.items) - 1)
        return len(rule.items) > 1 and any(error(rule) > error(data.rule(items, rule.label)) for items in shorter)

    kept = data.cover([rule for rule in best.values() if not (prune and pruned(rule))])

    def errors(rules):
        default = data.majority(data.left(rules))
        return sum(next((r.label for r in rules if i in r.rows), default) != data.y[i] for i in range(data.n))

    rules = min((kept[:n] for n in range(1, len(kept) + 1)), key=errors, default=[])
    return rules, data.majority(data.left(rules))


def mdl_cuts(values, labels):
    def entropy(part):
        return -sum(n / len(part) * math.log2(n / len(part)) for n in Counter(c for _, c in part).values())

    def kinds(part):
        return len({c for _, c in part})

    def split(part):
        n, best = len(part), None
        for i in range(1, n):
            if part[i - 1][0] < part[i][0]:
                e = (i * entropy(part[:i]) + (n - i) * entropy(part[i:])) / n
                if best is None or e < best[0] - 1e-12:
                    best = e, i
        if best is None:
            return []
        e, i = best
        a, b = part[:i], part[i:]
        delta = math.log2(3 ** kinds(part) - 2) - sum(
            sign * kinds(p) * entropy(p) for sign, p in ((1, part), (-1, a), (-1, b))
        )
        if entropy(part) - e <= (math.log2(n - 1) + delta) / n:
            return []
        return [*split(a), (a[-1][0] + b[0][0]) / 2, *split(b)]

    return split(sorted((v, c) for v, c in zip(values, labels, strict=True) if v == v))
