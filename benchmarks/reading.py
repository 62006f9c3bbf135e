"""Reading ARFF, KEEL and CSV beside PyArrow's CSV reader on the same rows

The largest set of the folder is written in each format, once as it is and once repeated to about 100 MB.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

import rulewise as rw
from benchmarks.common import best_time, data_sets, print_table

LARGE = 10**8


def texts(table):
    """The table as (header, rows) in each format. ARFF quotes every value, and KEEL has a space after each comma."""
    nominal = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]

    def declared(quote, separator):
        cells = table.astype(object).where(table.notna(), None)
        kinds = dict.fromkeys(table, "real")
        for name in nominal:
            cells[name] = cells[name].map(lambda value: quote + value + quote, na_action="ignore")
            kinds[name] = "{" + ",".join(cells[name].dropna().unique()) + "}"
        header = "@relation r\n" + "".join(f"@attribute '{name}' {kind}\n" for name, kind in kinds.items()) + "@data\n"
        rows = (separator.join("?" if pd.isna(cell) else str(cell) for cell in row) for row in cells.to_numpy())
        return header, "\n".join(rows) + "\n"

    first, _, rest = table.to_csv(index=False, lineterminator="\n").partition("\n")
    return {"csv": (first + "\n", rest), "arff": declared("'", ","), "dat": declared("", ", ")}


def compare(name, table, folder):
    formats = texts(table)
    for repeats in (1, LARGE // len(formats["csv"][1])):
        for suffix, (header, rows) in formats.items():
            (folder / f"t.{suffix}").write_text(header + rows * repeats, encoding="utf-8")
        peer = best_time(partial(pyarrow.csv.read_csv, folder / "t.csv"), 3 if repeats > 1 else 20)
        times = []
        for suffix in ("arff", "dat", "csv"):
            read = partial(rw.read_table, folder / f"t.{suffix}")
            assert read().shape == (repeats * len(table), table.shape[1])
            times.append(best_time(read, 3 if repeats > 1 else 20))
        yield [name, (folder / "t.csv").stat().st_size / 1e6, 1e3 * peer, *(time / peer for time in times)]


def run(folder):
    name, X, y = max(data_sets(folder), key=lambda found: found[1].size)
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 20)).round(5)).add_prefix("x")
    tables = {name: X.assign(label=y), "20 floats": numbers.assign(label=np.where(numbers.x0 > 0, "yes", "no"))}
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name, table in tables.items() for row in compare(name, table, Path(scratch))]
    print_table(["Data", "MB as CSV", "PyArrow ms", "ARFF, times PyArrow's", "KEEL", "CSV"], rows)
