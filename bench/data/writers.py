"""Parquet as real writers save it."""

from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from bench.engines.sql import literal
from bench.model import Saving


def save(table: pa.Table, path: Path, saving: Saving) -> None:
    if not saving.partition_by:
        _save_file(table, path, saving)
        return
    column = table[saving.partition_by]
    for value in column.unique():
        folder = path / f"{saving.partition_by}={value}"
        folder.mkdir(parents=True)
        rows = table.filter(pc.equal(column, value)).drop_columns(saving.partition_by)
        _save_file(rows, folder / "part.parquet", saving)


def _save_file(table: pa.Table, path: Path, saving: Saving) -> None:
    given: dict[str, Any] = {"compression": saving.codec, "row_group_size": saving.group_rows}
    options = {name: value for name, value in given.items() if value}
    if saving.writer == "duckdb":
        words = "".join(f", {name} {value}" for name, value in options.items())
        duckdb.from_arrow(table).query("t", f"COPY t TO {literal(path)} (FORMAT parquet{words})")
    elif saving.writer == "polars":
        pl.DataFrame(table).rechunk().write_parquet(path, **options)
    else:
        options["data_page_version"] = f"{saving.page_version}.0"
        if saving.codec == "uncompressed":
            options["compression"] = "none"
        if saving.writer == "pandas":
            import pandas as pd

            table.to_pandas(types_mapper=pd.ArrowDtype).to_parquet(path, **options)
        else:
            pyarrow.parquet.write_table(table, path, **options)
