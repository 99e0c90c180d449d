"""ClickHouse, embedded (chdb)."""

from collections.abc import Callable
from pathlib import Path

from chdb.session import Session

from bench.engines.sql import literal, query
from bench.model import MIB, Job


def on_files(job: Job, scratch: Path) -> Callable[[], object]:
    session = Session(str(scratch / "database"))
    session.query(f"SET max_threads = {job.settings.threads}")
    session.query("SET output_format_parquet_compression_method = 'snappy'")
    if job.workload.how != "inner":
        # Otherwise a row without a match gets zeros.
        session.query("SET join_use_nulls = 1")
    session.query("SET format_csv_null_representation = ''")
    if job.memory_mib:
        session.query(f"SET max_bytes_before_external_join = {job.memory_mib * MIB // 2}")
    kind = "CSVWithNames" if job.workload.left.format == "csv" else "Parquet"
    left, right = (f"file({literal(path)}, {kind})" for path in job.patterns)
    output = f"file({literal(job.output(scratch))}, {'Parquet' if job.workload.output_format else kind})"
    described = (str(session.query(f"DESCRIBE {side}", "TSV")).splitlines() for side in (left, right))
    columns = [[line.split("\t")[0] for line in lines] for lines in described]
    select = query(job.workload, columns[0], columns[1], left, right)
    return lambda: session.query(f"INSERT INTO FUNCTION {output} {select}")
