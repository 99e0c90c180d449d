"""DuckDB, from its own tables, free to give rows in any order."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from bench.engines.sql import literal, query
from bench.model import Job

if TYPE_CHECKING:
    import pyarrow as pa


class _Stored:
    """A result kept as a DuckDB table, which goes when this does: outside the timing."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, select: str) -> None:
        self._connection = connection
        connection.execute(f"CREATE TEMP TABLE answer AS {select}")

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._connection.table("answer").to_arrow_table().__arrow_c_stream__(requested_schema)

    def __del__(self) -> None:
        self._connection.execute("DROP TABLE IF EXISTS answer")


def _connect(job: Job) -> duckdb.DuckDBPyConnection:
    # Without this, a large result can reach Arrow out of its ORDER BY.
    keeps_order = job.workload.order != "any"
    connection = duckdb.connect(
        config={"threads": job.settings.threads, "preserve_insertion_order": keeps_order}
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def in_memory(job: Job, left: "pa.Table", right: "pa.Table") -> Callable[[], object]:
    connection = _connect(job)
    connection.from_arrow(left).create("l")
    connection.from_arrow(right).create("r")
    select = query(job.workload, left.column_names, right.column_names, semi="SEMI")
    if job.variant == "to table":
        return lambda: _Stored(connection, select)
    return lambda: connection.execute(select).to_arrow_table()


def on_files(job: Job, scratch: Path) -> Callable[[], object]:
    connection = _connect(job)
    connection.execute(f"SET temp_directory = {literal(scratch / 'spill')}")
    if job.memory_mib:
        connection.execute(f"SET memory_limit = '{job.memory_mib}MiB'")
    reader = "read_csv({}, all_varchar = true)" if job.variant == "as text" else "{}"
    left, right = (reader.format(literal(path)) for path in job.patterns)
    columns = [connection.sql(f"FROM {side}").columns for side in (left, right)]
    select = query(job.workload, columns[0], columns[1], left, right, semi="SEMI")
    return lambda: connection.execute(f"COPY ({select}) TO {literal(job.output(scratch))}")
