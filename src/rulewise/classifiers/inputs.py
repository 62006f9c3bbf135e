"""Getting the rows to predict into the cells that a model reads."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from rulewise import threads
from rulewise.data.schema import Schema
from rulewise.data.table import WEIGHT, Table, as_table, is_one_row
from rulewise.errors import RulewiseError, listing
from rulewise.model.base import Cells, Model

T = TypeVar("T")
MOST_ROWS = 2**16  # of one piece of work
MOST_CELLS = 2**22


def over_rows(model: Model, X: Any, work: Callable[[Cells], T], owner: str, width: int = 1) -> list[T]:
    """`work` on successive pieces of the rows. `width` is the number of values that it holds for each row."""
    schema, columns = model.schema, model.columns
    if is_one_row(X):
        values = np.zeros((len(columns), 64))
        values[:, 0] = [schema.features[j].cell(X[k]) for j, k in zip(columns, schema.locate(columns, X), strict=True)]
        return [work(Cells(values, 1))]
    table = as_table(X)
    names = column_names(schema, columns, table, owner)
    for name in names:
        table.raw(name)  # before the threads would each do it
    step = min(MOST_ROWS, max(64, MOST_CELLS // max(width, len(columns), 1) // 64 * 64))
    step = min(step, max(1024, 2**31 // (len(model) + 1)))

    def piece(start: int) -> T:
        part = table.slice(start, start + step)
        return work(Cells(schema.matrix(part, columns, names), part.n_rows))

    return threads.each(piece, range(0, max(table.n_rows, 1), step))


def column_names(schema: Schema, columns: Sequence[int], table: Table, owner: str) -> list[str]:
    """A file's columns are found by name. Other frames and arrays must be as in training, as scikit-learn has it."""
    if schema.named and table.named and table.from_file:
        return schema.locate(columns, table.names)
    names = [name for name in table.names if name in schema.names or name not in (schema.target.name, WEIGHT)]
    if schema.named and table.named and names != schema.names:
        raise RulewiseError(_mismatch(names, schema.names))
    if len(names) != len(schema.names):
        raise RulewiseError(
            f"X has {len(names)} features, but {owner} is expecting {len(schema.names)} features as input"
        )
    return [names[j] for j in columns]


def _mismatch(names: list[str], expected: list[str]) -> str:
    """In scikit-learn's words, which other libraries look for."""
    message = "The feature names should match those that were passed during fit.\n"
    differences = {
        "Feature names unseen at fit time": sorted(set(names) - set(expected)),
        "Feature names seen at fit time, yet now missing": sorted(set(expected) - set(names)),
    }
    for title, found in differences.items():
        if found:
            message += f"{title}:\n" + "".join(f"- {name}\n" for name in found[:5]) + "- ...\n" * (len(found) > 5)
    if not any(differences.values()):
        message += "Feature names must be in the same order as they were in fit.\n"
    return message + f"Select them with X[model.feature_names_in_]: {listing(expected)}"
