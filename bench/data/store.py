"""Keeps generated tables on disk and loads them."""

import importlib
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bench.model import Format, Input, Settings


def random(seed: int, *purpose: object) -> np.random.Generator:
    """A stream of its own for each purpose."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])


def labels(prefix: str, numbers: object, digits: int = 0) -> pa.Array:
    # Padding reserves four bytes a character, which 32-bit offsets may not hold.
    text = pc.utf8_lpad(pa.array(numbers).cast(pa.large_string()), digits, "0").cast(pa.string())
    return pc.binary_join_element_wise(prefix, text, "")


def without_runs(table: pa.Table) -> pa.Table:
    columns = [pc.run_end_decode(c) if pa.types.is_run_end_encoded(c.type) else c for c in table.columns]
    return pa.table(columns, table.column_names)


def with_views(schema: pa.Schema) -> pa.Schema:
    def viewed(field: pa.Field) -> pa.Field:
        if pa.types.is_struct(field.type):
            return field.with_type(pa.struct(map(viewed, field.type)))
        return field.with_type(pa.string_view()) if pa.types.is_string(field.type) else field

    return pa.schema(map(viewed, schema))


def generate(wanted: Input, settings: Settings) -> None:
    module, function = wanted.generator.split(".")
    made = getattr(importlib.import_module(f"bench.data.{module}"), function)(
        settings.seed, **wanted.arguments
    )
    path = wanted.path(settings)
    partial = path.with_name(path.name + ".partial")
    if wanted.saving:
        # Imported here, so that the peers add nothing to the peak of a process that only loads tables.
        from bench.data.writers import save

        save(without_runs(made), partial, wanted.saving)
    else:
        write(made, partial, wanted.format)
    partial.rename(path)


def write(table: pa.Table, path: Path, kind: Format, batch_rows: int | None = None) -> None:
    if kind == "parquet":
        pyarrow.parquet.write_table(without_runs(table), path, batch_rows, compression="snappy")
    elif kind == "csv":
        unquoted = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
        try:
            pyarrow.csv.write_csv(table, path, unquoted)
        except pa.ArrowInvalid:
            import polars as pl

            # Some text has a comma. Unlike pyarrow, Polars quotes only what needs it.
            pl.DataFrame(table).write_csv(path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table.combine_chunks(), batch_rows)


def load(path: Path) -> pa.Table:
    """Gives each buffer its own allocation, so that an engine that converts a column frees the original."""
    with pa.memory_map(str(path)) as mapped:
        table = pa.ipc.open_file(mapped).read_all()
        return pa.Table.from_batches(b.copy_to(pa.default_cpu_memory_manager()) for b in table.to_batches())
