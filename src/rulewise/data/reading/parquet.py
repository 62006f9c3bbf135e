"""A Parquet file as columns, with the categories that the frame had when it was written."""

import pyarrow as pa
import pyarrow.compute as pc

from rulewise.data.reading.streams import require_memory
from rulewise.errors import RulewiseError


def read_parquet(content: bytes) -> dict[str, pa.ChunkedArray]:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        require_memory(8 * file.metadata.num_rows * file.metadata.num_columns)
        written = file.schema_arrow.pandas_metadata or {}
        table = pa.Table.from_batches(file.iter_batches(2**18), file.schema_arrow)  # in steps, for Ctrl-C
    except RulewiseError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        problem = str(error).partition("\n")[0]
        raise RulewiseError(f"it is not a Parquet file, or is damaged ({problem})") from None
    if len(set(table.column_names)) < table.num_columns:
        raise RulewiseError("the names of its columns must differ")
    categories = {
        column["field_name"] for column in written.get("columns", ()) if column["pandas_type"] == "categorical"
    }
    columns = {}
    for field, cells in zip(table.schema, table.columns, strict=True):
        # Parquet keeps only a dictionary of text, and that of a Polars Categorical is in no chosen order.
        lost = field.name in categories and not pa.types.is_dictionary(field.type)
        if lost or any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
            cells = _sorted_categories(cells)
        if not field.name.startswith("__index_level_"):
            columns[field.name] = cells
    return columns


def _sorted_categories(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    levels = cells.unique().drop_null().sort()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(pc.index_in(cells, levels).combine_chunks(), levels)])
