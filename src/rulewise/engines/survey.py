"""The first rounds of a fit, which decide what each column and class is."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rulewise.data.histogram import Histogram
from rulewise.data.roles import TARGET, UNIT, Roles, continuous_target
from rulewise.data.schema import Feature, Schema
from rulewise.data.summary import Summary, Tally, count_hashes, count_suspects, summarize
from rulewise.data.table import MAX_VALUES, Table, Value
from rulewise.engines.base import Engine
from rulewise.errors import RulewiseError, RulewiseWarning

FEWEST_IDENTIFIERS = 20  # in a smaller table, values that all differ may well be categories
MAX_WEIGHT = 2**62 // UNIT
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|idx|row|rowid|rownames?)$|^id[\W_]|^unnamed: \d+$|^$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Survey:
    """The schema, and each column's counts with classes in the schema's order. `unit` is the count of one row."""

    schema: Schema
    roles: Roles
    n_rows: int
    unit: int
    class_totals: np.ndarray
    columns: list[Tally | Histogram | None]
    declared_classes: Sequence[Value] | None


@dataclass(frozen=True)
class _Weights:
    largest: float
    ceilings: int

    def __add__(self, other: "_Weights") -> "_Weights":
        return _Weights(max(self.largest, other.largest), self.ceilings + other.ceilings)


def _weigh(table: Table, roles: Roles) -> _Weights:
    weights = roles.weights(table)
    return _Weights(float(weights.max(initial=0)), int(np.ceil(weights.clip(max=MAX_WEIGHT + 1)).sum()))


def survey(engine: Engine, roles: Roles, target_name: str, named: bool) -> Survey:
    if roles.weight and (weights := engine.read(partial(_weigh, roles=roles))):
        if weights.largest == 0:
            raise RulewiseError("every sample_weight is zero")
        if weights.ceilings > MAX_WEIGHT:
            raise RulewiseError(f"sample_weight adds up to over {MAX_WEIGHT:.1e}, which is the limit; scale it down")
        # Weights are repeats. Shares of 1 would leave less than one row to learn from.
        roles = replace(roles, weight_scale=min(1.0, weights.largest))
    summary = engine.read(partial(summarize, roles=roles))
    if summary is None or not summary.n_rows + summary.n_unlabelled:
        raise RulewiseError("the data has no rows")
    if not summary.n_rows:
        raise RulewiseError(f"no row has a class: {target_name!r} is missing (NaN) in all of them")
    if summary.n_unlabelled:
        warnings.warn(f"left out {summary.n_unlabelled:,} row(s) without a class", RulewiseWarning, stacklevel=2)
    unit = UNIT if roles.weight else 1
    classes = summary.classes.values()
    class_totals = np.array([(summary.classes.counts or {})[label] for label in classes], np.int64)
    _refuse_measurements(summary, class_totals / unit, target_name)
    columns = _frequent_values(engine, summary, summary.with_classes(classes), int(class_totals.sum()), unit)
    features = tuple(_feature(name, column) for name, column in zip(roles.features, columns, strict=True))
    schema = Schema(features, Feature(target_name, "nominal", classes), named)
    return Survey(schema, roles, summary.n_rows, unit, class_totals, columns, summary.classes.declared)


def _refuse_measurements(summary: Summary, class_rows: np.ndarray, name: str) -> None:
    """Whole numbers, many of which occur just once, are prices or counts and not labels."""
    numbers = summary.classes.declared is None and all(type(label) is int for label in summary.classes.counts or ())
    if numbers and len(class_rows) > FEWEST_IDENTIFIERS and np.mean(class_rows == 1) > 0.4:
        raise continuous_target(name or TARGET)


def _frequent_values(
    engine: Engine, summary: Summary, columns: list[Tally | Histogram | None], total: int, unit: int
) -> list[Tally | Histogram | None]:
    """Of a column with too many values, keep those with over 1/MAX_VALUES of the rows. Memory stays bounded."""
    crowded = {j: c for j, c in enumerate(columns) if isinstance(c, Tally) and c.counts is None}
    if not crowded:
        return columns
    roles, names = summary.roles, [summary.roles.features[j] for j in crowded]
    floor = max(total // MAX_VALUES, 9 * unit)
    suspect = np.asarray(engine.read(partial(count_hashes, roles=roles, names=names))) > floor
    if suspect.any():
        counters = engine.read(partial(count_suspects, roles=roles, names=names, suspect=suspect)) or []
        for (j, tally), counter in zip(crowded.items(), counters, strict=True):
            columns[j] = replace(tally, counts={value: n for value, n in counter.items() if n > floor})
    return columns


def _feature(name: str, column: Tally | Histogram | None) -> Feature:
    if isinstance(column, Tally):
        values = column.values()
        if values and not FEWEST_IDENTIFIERS < column.n_known == len(values):
            return Feature(name, "nominal", values)
    elif column is not None and not _is_key(name, column):
        return Feature(name, "date" if column.kind == "date" else "number")
    return Feature(name, "unused")


def _is_key(name: str, column: Histogram) -> bool:
    """Whole numbers that all differ may be a measurement, so the name must say that they are a key."""
    if not column.whole_numbers or column.n_known <= FEWEST_IDENTIFIERS or not _KEY_NAME.search(name):
        return False
    return bool((column.high - column.low + 1).sum() >= column.n_known)
