"""Write seeded benchmark data of any size: python -m benchmarks.generate FOLDER ROWS

Five normal columns, five text columns of six values, and a class that depends on four of them and is flipped in 10%
of the rows. Each million rows has a random stream of its own, so a smaller set is the start of a larger one.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

GROUP_ROWS = 1_000_000
FILE_ROWS = 10_000_000
NOISE = 0.1


def group(number, n_rows=GROUP_ROWS, seed=0):
    """The first `n_rows` rows of the `number`-th million."""
    streams = np.random.default_rng([seed, number]).spawn(11)
    x = [stream.standard_normal(n_rows) for stream in streams[:5]]
    c = [stream.integers(0, 6, n_rows, np.int32) for stream in streams[5:10]]
    label = ((x[0] > 0.3) & (c[0] < 3) | (x[1] < -0.5) & (c[1] >= 2)) ^ (streams[10].random(n_rows) < NOISE)
    columns = {f"x{j}": cells for j, cells in enumerate(x)}
    columns |= {f"c{j}": pa.array(list("abcdef")).take(codes) for j, codes in enumerate(c)}
    return pa.table(columns | {"class": pa.array(["no", "yes"]).take(label.astype(np.int8))})


def generate(folder, n_rows, seed=0, kind="parquet", file_rows=FILE_ROWS):
    """Write the files, each of whole millions of rows but the last, and return their paths."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty")

    def write(start):
        path = folder / f"part-{start // file_rows:05}.{kind}"
        with (pq.ParquetWriter if kind == "parquet" else pyarrow.csv.CSVWriter)(path, group(0, 0).schema) as writer:
            for first in range(start, min(start + file_rows, n_rows), GROUP_ROWS):
                writer.write_table(group(first // GROUP_ROWS, min(GROUP_ROWS, n_rows - first), seed))
        return path

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(write, range(0, n_rows, file_rows)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.generate", description=__doc__.split("\n\n")[1])
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", type=lambda text: int(float(text)), help="such as 1e8")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    arguments = parser.parse_args()
    try:
        generate(arguments.folder, arguments.rows, arguments.seed, arguments.format)
    except FileExistsError as error:
        parser.error(str(error))
