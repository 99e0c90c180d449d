"""A checksum over whole rows that depends on neither their order nor their layout."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.data.store import without_runs
from bench.model import Answer

BATCH_ROWS = 1 << 20


def of_result(result: object) -> Answer:
    if isinstance(result, pl.DataFrame):
        return _of_frames(result.iter_slices(BATCH_ROWS))
    return _of_batches(pa.table(result).to_batches(BATCH_ROWS))


def of_file(path: Path) -> Answer:
    if path.suffix == ".csv":
        return _of_batches(pyarrow.csv.read_csv(path).to_batches())
    return _of_batches(pyarrow.parquet.ParquetFile(path).iter_batches(BATCH_ROWS))


def _of_batches(batches: Iterable[pa.RecordBatch]) -> Answer:
    def frame(batch: pa.RecordBatch) -> pl.DataFrame:
        table = without_runs(pa.Table.from_batches([batch]))
        # Polars would convert a whole dictionary again for each batch.
        columns = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table.columns]
        return pl.DataFrame(pa.table(columns, table.column_names))

    return _of_frames(map(frame, batches))


def _of_frames(frames: Iterable[pl.DataFrame]) -> Answer:
    rows = checksum = 0
    for frame in frames:
        hashes = frame.select(
            _comparable(name, frame.schema[name]) for name in sorted(frame.columns)
        ).hash_rows()
        rows += frame.height
        checksum += int(hashes.cast(pl.Int128).sum())
    return Answer(rows, checksum % (1 << 64))


def _comparable(name: str, dtype: pl.DataType) -> pl.Expr:
    """Engines differ in the width of what they write, but must not in its value."""
    if isinstance(dtype, pl.Datetime):
        return pl.col(name).dt.epoch("ns")
    if isinstance(dtype, pl.Categorical | pl.Binary):
        return pl.col(name).cast(pl.String)
    return pl.col(name).cast(pl.Int64) if dtype.is_integer() else pl.col(name)
