"""The `costs` parameter as a matrix."""

from collections.abc import Mapping

import numpy as np

from rulewise.data.schema import Schema
from rulewise.errors import RulewiseError
from rulewise.parameters import Costs


def cost_matrix(costs: Costs, schema: Schema) -> np.ndarray | None:
    """The cost of each (true class, predicted class), in the schema's order. An error that is not given costs 1."""
    if costs is None:
        return None
    n_classes = len(schema.classes)
    matrix = 1 - np.eye(n_classes)
    if isinstance(costs, Mapping):
        for label, cost in costs.items():
            true = schema.class_index(label)
            if isinstance(cost, Mapping):
                matrix[true, [schema.class_index(predicted) for predicted in cost]] = list(cost.values())
            else:
                matrix[true] *= cost
    elif len(costs) == n_classes and all(len(row) == n_classes for row in costs):
        matrix[np.ix_(schema.sorted_classes, schema.sorted_classes)] = costs
    else:
        raise RulewiseError(f"costs must be {n_classes} by {n_classes}: true classes down, predictions across, sorted")
    if n_classes > 1 and not matrix.any():
        raise RulewiseError("costs are all zero, so they prefer no class")
    return matrix if n_classes > 1 else None
