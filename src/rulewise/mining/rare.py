"""Rare rules: reliable ones that few rows follow, and the outlier score that they give a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import hypergeom

from rulewise.data.conditions import Marker, leading_bits
from rulewise.data.table import as_table
from rulewise.engines.base import Source
from rulewise.errors import RulewiseError
from rulewise.kernels.breeding import EQUAL, FORM, TOP
from rulewise.kernels.decide import first_match
from rulewise.kernels.genes import ANTECEDENT, NONE, pack, unpack
from rulewise.mining.evaluation import COVERED, HITS, Evaluator
from rulewise.mining.rule_search import Found, Goal, RuleSearches
from rulewise.rules.measures import Counts, measure
from rulewise.rules.table import Rules

SIGNIFICANCE = 0.05
USUAL_CONFIDENCE = 0.8
MOST_ROWS = 2**16  # scored at a time


@dataclass(frozen=True)
class RareGoal(Goal):
    """Rules that hold in `min_count` rows to `max_support` of them.

    Any few rows fit some rule perfectly, so the fitness also asks for rows and for surprise.
    """

    min_count: float = 5
    max_support: float = 0.05

    thin = True

    def fitness(self, c: Counts) -> np.ndarray:
        support = measure("support", c)
        evidence = np.sqrt(support) * np.log(np.maximum(measure("lift", c), 1))
        band = np.minimum(c.hits / self.min_count, 1) * (self.max_support / np.maximum(support, self.max_support)) ** 2
        return np.maximum(measure("certainty_factor", c), 0) * evidence * band

    def eligible(self, c: Counts) -> np.ndarray:
        return super().eligible(c) & (c.hits >= self.min_count) & (c.hits / c.n <= self.max_support)


def significant(found: Found, goal: RareGoal, n_tried: int) -> Found:
    """The rules that pass a one-sided Fisher exact test, corrected for the number of rules tried."""
    c = goal.counts(found.counted, found.label)
    p = hypergeom.sf(np.rint(c.hits) - 1, round(c.n), np.rint(c.total), np.rint(c.covered))
    return found.take(p <= SIGNIFICANCE / max(n_tried, 1))


def not_slices(found: Found, goal: RareGoal, searches: RuleSearches) -> Found:
    """The rules that are no thin slice of a frequent one, which would show on dropping or widening a condition."""
    owner, wider = _widened(found.rules, searches.evaluator)
    if not len(owner):
        return found
    counted = searches.evaluator.rules(wider, found.label[owner], searches.settled)
    hits, covered, own = counted[:, HITS], counted[:, COVERED], found.counted[owner]
    # Only the rows that the wider rule adds can show that the narrower one is nothing special.
    as_good = hits - own[:, HITS] >= max(goal.min_confidence, 0.5) * (covered - own[:, COVERED])
    return found.take(~np.isin(np.arange(len(found.rules)), owner[as_good & (hits / goal.n > goal.max_support)]))


def _widened(rules: np.ndarray, evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray]:
    """Each rule with one condition of its antecedent dropped, or with one or all bounds moved out; and its number."""
    side, variable, low, high = unpack(rules)
    variables = evaluator.space.limits.variables[variable]
    numeric, top = (variables[..., FORM] < EQUAL) & (side == ANTECEDENT), variables[..., TOP]
    owner, at = np.nonzero((side == ANTECEDENT) & (variable < len(evaluator.space.scales)))
    choices = [np.full_like(rules, NONE)]
    for step in (top // 16 + 1, top // 4 + 1):
        lower, higher = np.maximum(low - step, 0), np.minimum(high + step, top)
        choices += [np.where(numeric, pack(side, variable, *ends), rules) for ends in ((lower, high), (low, higher))]
    single = np.arange(rules.shape[1]) == at[:, None]
    parts = [np.where(single, choice[owner], rules[owner]) for choice in choices]
    return np.tile(owner, len(parts)), np.concatenate(parts)


def outlier_scores(rules: Rules, X: Any) -> np.ndarray:
    """For each row, the highest confidence among the rules whose conditions it passes, or 0."""
    if isinstance(X, Source):
        raise RulewiseError("outlier_score needs the rows in memory; pass a frame, or one part of the data at a time")
    rules, table = rules.ranked_by("-confidence"), as_table(X)
    schema, marker = rules.schema, Marker(rules.conditions)
    if schema.named and table.named:
        names = schema.locate(marker.columns, table.names)
    elif len(table.names) == len(schema.names):
        names = [table.names[j] for j in marker.columns]
    else:
        raise RulewiseError(
            f"the rules were found in {len(schema.names)} columns, and these rows have {len(table.names)}"
        )
    scores, confidence = np.empty(table.n_rows), np.append(rules.measure("confidence"), 0.0)
    for start in range(0, table.n_rows, MOST_ROWS):
        part = table.slice(start, start + MOST_ROWS)
        valid = leading_bits(part.n_rows)
        first = np.full(64 * valid.size, -1, np.int32)
        first_match(marker(schema.matrix(part, marker.columns, names), valid), valid, rules.items, first)
        scores[start : start + MOST_ROWS] = confidence[first[: part.n_rows]]
    return scores
