"""A join's lazy result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from runjoin._capsule import reader_of

if TYPE_CHECKING:
    from os import PathLike

    import pandas as pd
    import polars as pl
    import pyarrow as pa

    from runjoin._native import Plan

_COLUMNS_SHOWN = 30


class Result:
    """A join that runs each time it is read. `runjoin.join` and `runjoin.join_asof` make one.

    Whatever reads Arrow streams reads it, a batch at a time: `pyarrow.table(result)`, DuckDB, another join.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        """Exports a stream, which starts the join when it is first read and stops it when released."""
        return self._plan.stream(requested_schema)

    @property
    def schema(self) -> pa.Schema:
        """The output's columns. The join does not run, but a CSV input is read to find its types."""
        return reader_of(self._plan.stream(None)).schema

    @property
    def sorted_by(self) -> list[str]:
        """The columns by which the output is certain to ascend, nulls last; empty if there are none."""
        return self._plan.sorted_by()

    @property
    def report(self) -> dict[str, Any] | None:
        """The counts and decisions of the latest read that finished or failed a guard; else `None`."""
        import json

        report: dict[str, Any] | None = json.loads(self._plan.report() or "null")
        return report

    def explain(self) -> str:
        """Says how the join would run and why, without running it."""
        return self._plan.explain()

    def dry_run(self) -> dict[str, Any]:
        """Counts the join from its key columns alone, checks its guards, and returns the report.

        `output_rows` is exact, and `heaviest_keys` has the keys that give the most. An input that can be
        read only once is used up.
        """
        self._plan.dry_run()
        return self.report or {}

    def to_arrow(self) -> pa.Table:
        """Runs the join into a pyarrow table."""
        return self._plan.collect(None, lambda stream: reader_of(stream).read_all())

    def to_polars(self) -> pl.DataFrame:
        """Runs the join into a Polars frame, with run-end encoded columns expanded."""
        import polars as pl

        return self._plan.collect("polars", lambda stream: pl.DataFrame(reader_of(stream)))

    def to_pandas(self, **options: Any) -> pd.DataFrame:
        """Runs the join into a pandas frame, with run-end encoded columns expanded.

        `options` go to `pyarrow.Table.to_pandas`. Unless they have a `types_mapper`, integers and booleans
        with nulls get pandas' nullable types, since floats would round them.
        """
        from runjoin._pandas import frame_of

        return self._plan.collect("pandas", lambda stream: frame_of(reader_of(stream).read_all(), options))

    def write(
        self,
        path: str | PathLike[str],
        *,
        format: str | None = None,
        compression: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Runs the join into a file, which appears whole or not at all.

        Args:
            path: A Parquet, Arrow IPC, CSV or TSV file.
            format: The format, where the extension does not tell it.
            compression: As `--compression` of the command.
            overwrite: Whether an existing file may be replaced.
        """
        self._plan.write({"path": path, "format": format, "compression": compression, "overwrite": overwrite})

    def __repr__(self) -> str:
        report = self.report
        state = f"{report['output_rows']:,} rows" if report else "not yet run"
        columns = self._plan.columns()
        lines = [f"runjoin.Result: {self._plan.describe()} ({state})", *columns[:_COLUMNS_SHOWN]]
        if len(columns) > _COLUMNS_SHOWN:
            lines.append(f"and {len(columns) - _COLUMNS_SHOWN:,} more")
        return "\n  ".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)
