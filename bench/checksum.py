"""A checksum over whole rows that depends on neither their order nor their layout.

Where an order is asked for, `ordered` names the columns that it fixes, and their rows' positions count too.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.data.store import without_runs
from bench.model import Answer

BATCH_ROWS = 1 << 20


def of_result(result: object, ordered: Sequence[str] = ()) -> Answer:
    if isinstance(result, pl.DataFrame):
        return _of_frames(result.iter_slices(BATCH_ROWS), ordered)
    table = pa.table(result)
    return _of_tables((table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS)), ordered)


def of_file(path: Path, ordered: Sequence[str] = (), types: pa.Schema | None = None) -> Answer:
    """`types` are those of a CSV file's columns, where its values may be too few to show them."""
    if path.suffix == ".csv":
        options = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
        return of_result(pyarrow.csv.read_csv(path, convert_options=options), ordered)
    if path.suffix == ".parquet":
        return _of_tables(map(pa.table, pyarrow.parquet.ParquetFile(path).iter_batches(BATCH_ROWS)), ordered)
    with pa.memory_map(str(path)) as mapped:
        return of_result(pa.ipc.open_file(mapped).read_all(), ordered)


def _of_tables(tables: Iterable[pa.Table], ordered: Sequence[str]) -> Answer:
    def frame(encoded: pa.Table) -> pl.DataFrame:
        table = without_runs(encoded)
        return pl.DataFrame(pa.table(list(map(_without_codes, table.columns)), table.column_names))

    return _of_frames(map(frame, tables), ordered)


def _without_codes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Polars would convert a whole dictionary again for each batch."""
    if not pa.types.is_dictionary(column.type):
        return column
    # Arrow cannot gather views, which are what Polars' dictionaries hold.
    plain = pa.large_string() if pa.types.is_string_view(column.type.value_type) else column.type.value_type
    return pa.chunked_array(
        [chunk.dictionary.cast(plain).take(chunk.indices) for chunk in column.chunks], plain
    )


def _of_frames(frames: Iterable[pl.DataFrame], ordered: Sequence[str]) -> Answer:
    rows = checksum = 0
    for frame in frames:
        values = frame.select(_comparable(name, frame.schema[name]) for name in sorted(frame.columns))
        placed = [values.select(ordered).with_row_index(offset=rows)] if ordered else []
        checksum += sum(int(part.hash_rows().cast(pl.Int128).sum()) for part in (values, *placed))
        rows += frame.height
    return Answer(rows, checksum % (1 << 64))


def _comparable(name: str, dtype: pl.DataType) -> pl.Expr:
    """Engines differ in the width of what they write, but must not in its value."""
    if isinstance(dtype, pl.Datetime):
        return pl.col(name).dt.epoch("ns")
    if isinstance(dtype, pl.Categorical | pl.Binary):
        return pl.col(name).cast(pl.String)
    return pl.col(name).cast(pl.Int64) if dtype.is_integer() else pl.col(name)
