"""A model as a JSON value and back, whatever its way of deciding."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from rulewise.model.base import Model
from rulewise.model.stored import read_array, read_rules, read_schema, require, store_array, store_rules, store_schema

WAYS = {
    "first match": "rulewise.model.first_match:FirstMatch",
    "vote": "rulewise.model.vote:Vote",
    "scorecard": "rulewise.model.scorecard:Scorecard",
    "fuzzy vote": "rulewise.model.fuzzy_vote:FuzzyVote",
    "tree": "rulewise.model.tree:Tree",
    "lazy": "rulewise.model.lazy:Lazy",
}


def store_model(model: Model) -> dict[str, Any]:
    return {
        "schema": store_schema(model.schema),
        "rules": store_rules(model.table),
        "way": model.way,
        "decision": model.state(),
        "costs": None if model.costs is None else store_array(model.costs),
    }


def read_model(stored: dict[str, Any]) -> Model:
    require(stored["way"] in WAYS, f"it decides by {stored['way']!r}, which this version does not know")
    table = read_rules(stored["rules"], read_schema(stored["schema"]))
    model: Model = resolve_name(WAYS[stored["way"]]).restore(table, stored["decision"])
    if stored["costs"] is None:
        return model
    costs = read_array(stored["costs"], np.float64, (len(table.class_counts),) * 2, 0, 2.0**63)
    require(costs.any(), "all costs are zero")
    return replace(model, costs=costs)
