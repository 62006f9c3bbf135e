"""Dropping, reordering and adding a model's rules, and counting them again on rows that may be new."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from rulewise.classifiers.base import RuleClassifier
from rulewise.classifiers.costs import cost_matrix
from rulewise.data.histogram import Histogram
from rulewise.data.schema import UNSEEN, Feature, Schema
from rulewise.data.summary import Tally
from rulewise.engines.dataset import Dataset
from rulewise.errors import RulewiseError, listing
from rulewise.model.base import Model
from rulewise.model.first_match import FirstMatch
from rulewise.model.vote import Vote
from rulewise.rules.counting import recount
from rulewise.rules.table import Rules, concatenate
from rulewise.rules.text import parse_rules

C = TypeVar("C", bound=RuleClassifier)
Additions = str | Sequence[str] | Mapping[int, str]


def edited(
    classifier: C,
    X: Any,
    y: Any,
    *,
    drop: Sequence[int] = (),
    order: Sequence[int] | None = None,
    add: Additions = (),
    sample_weight: Any = None,
) -> C:
    """See `RuleClassifier.edit`."""
    model = classifier._model
    positions = _arranged(len(model), drop, () if order is None else order)
    unweighted = copy.copy(classifier)
    unweighted.class_weight = None  # it may name a class that these rows lack
    with unweighted._open(X, y, sample_weight) as rows:
        data = _as_in(model.schema, rows, classifier)
        kept = replace(model.table.take(positions), schema=data.schema, class_counts=data.class_counts)
        rules, default = _with_additions(kept, add, model)
        tested = [data.schema.names[condition.column] for condition in rules.conditions]
        if absent := [name for name in dict.fromkeys(tested) if name not in rows.schema.names]:
            raise RulewiseError(
                f"the rules need the column {listing(absent)}; the data has {listing(rows.schema.names)}"
            )
        try:
            new = classifier.rebuild(model, recount(rules, data), data)
        except NotImplementedError:
            raise RulewiseError(f"a model of {type(classifier).__name__} cannot be edited") from None
    if default is not None:
        if not isinstance(new, FirstMatch | Vote):
            raise RulewiseError(f"a model of {type(classifier).__name__} has no default rule for ELSE to set")
        new = replace(new, default=default)
    # A model whose plug-in is not installed has its costs but no parameters.
    own_costs = classifier.costs is None and data.n_classes == len(model.schema.classes)
    costs = model.costs if own_costs else cost_matrix(classifier.costs, data.schema)
    # What the search found out, such as a proof that the list is the best, no longer holds.
    facts = {name: value for name, value in classifier.facts_.items() if name == "cuts_"} | data.notes
    facts |= {"n_rows_": data.survey.n_rows, "remarks_": ["Edited after fitting, and counted again on these rows"]}
    return copy.copy(classifier).adopt(replace(new, costs=costs), facts)


def _arranged(n_rules: int, drop: Sequence[int], order: Sequence[int]) -> np.ndarray:
    """The positions that stay: first those in `order`, then the others as they were."""
    drop, order = _positions("drop", drop, n_rules), _positions("order", order, n_rules)
    if len(set(order)) < len(order) or set(order) & set(drop):
        raise RulewiseError("order names a rule twice, or one that is dropped")
    return np.append(np.array(order, np.intp), np.delete(np.arange(n_rules), np.array(drop + order, np.intp)))


def _positions(name: str, given: Any, n: int) -> list[int]:
    positions = list(given) if np.iterable(given) else [given]
    for position in positions:
        if not isinstance(position, Integral) or isinstance(position, bool) or not 0 <= int(position) < n:
            limits = f"positions from 0 to {n - 1:,}" if n else "positions, but there are no rules to edit"
            raise RulewiseError(f"{name} takes {limits}; got {position!r}")
    return positions


def _with_additions(rules: Rules, add: Additions, model: Model) -> tuple[Rules, int | None]:
    """The table with the new rules in their places, and the default class if the text gives one."""
    texts = list(
        add.values() if isinstance(add, Mapping) else [add] if isinstance(add, str) or not np.iterable(add) else add
    )
    if not all(isinstance(text, str) for text in texts):
        raise RulewiseError('add takes rules as text, such as "IF age > 30 THEN good"')
    parsed = [parse_rules(text, rules.schema) for text in texts]
    antecedents = [antecedent for part in parsed for antecedent in part.antecedents]
    if model.way != "fuzzy vote" and any(condition.label for tests in antecedents for condition in tests):
        raise RulewiseError("IS names a fuzzy set, and this model has none; compare with =, <= or >")
    total, places = len(rules) + len(antecedents), list(range(len(antecedents)))
    if isinstance(add, Mapping):
        starts = _positions("add", add, total)
        places = [start + i for start, part in zip(starts, parsed, strict=True) for i in range(len(part.labels))]
        if len(set(_positions("add", places, total))) < len(places):
            raise RulewiseError("add gives two rules the same position")
    new = Rules.of(rules.schema, rules.class_counts, antecedents, [c for part in parsed for c in part.labels])
    place = np.append(np.delete(np.arange(total), np.array(places, np.intp)), places)
    defaults = [part.default for part in parsed if part.default is not None]
    return concatenate([rules, new]).take(place.argsort(kind="stable")).compact(), defaults[-1] if defaults else None


def _as_in(schema: Schema, rows: Dataset, classifier: RuleClassifier) -> Dataset:
    """The rows under the model's schema. Values and classes that are new go last, so the rules' codes still hold."""
    survey = rows.survey
    found = {f.name: (f, summary) for f, summary in zip(rows.schema.features, survey.columns, strict=True)}
    target = _extended(schema.target, rows.schema.target)
    codes = [target.code(label) for label in rows.schema.classes]
    totals = np.zeros(len(target.values), np.int64)
    np.add.at(totals, codes, survey.class_totals)
    features: list[Feature] = []
    summaries: list[Tally | Histogram | None] = []
    for feature in schema.features:
        new, summary = found.get(feature.name, (feature, None))
        features.append(_extended(feature, new))
        summary = summary if new.kind == feature.kind else None
        summaries.append(summary.with_classes(codes, len(totals)) if isinstance(summary, Histogram) else summary)
    survey = replace(
        survey, schema=Schema(tuple(features), target, schema.named), class_totals=totals, columns=summaries
    )
    class_weight = classifier.class_weight
    if class_weight == "balanced":
        class_weight = {target.values[c]: totals.sum() / (len(codes) * totals[c]) for c in codes}
    with np.errstate(invalid="ignore"):  # a class without rows has no weight per row
        return Dataset(rows.engine, survey, class_weight, classifier.discretization(), rows.progress)


def _extended(feature: Feature, new: Feature) -> Feature:
    if feature.kind != "nominal":
        return feature
    return replace(feature, values=(*feature.values, *(value for value in new.values if feature.code(value) == UNSEEN)))
