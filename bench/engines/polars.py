"""Polars. Its threads and memory budget come from the environment: see `bench.measure`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from bench.model import Job

if TYPE_CHECKING:
    import pyarrow as pa


def in_memory(job: Job, left: "pa.Table", right: "pa.Table") -> Callable[[], object]:
    frames = pl.DataFrame(left).rechunk(), pl.DataFrame(right).rechunk()
    return lambda: _join(job, frames[0].lazy(), frames[1].lazy()).collect(engine=_engine(job))


def on_files(job: Job, scratch: Path) -> Callable[[], object]:
    def join() -> None:
        has_dates = job.workload.output_format is not None
        sides = (scan(path, job.variant != "as text", has_dates) for path in job.patterns)
        sink(_join(job, *sides), job.output(scratch), job.workload.order != "any").collect(
            engine=_engine(job)
        )

    return join


def scan(path: Path, typed: bool = True, has_dates: bool = False) -> pl.LazyFrame:
    if path.suffix == ".csv":
        return pl.scan_csv(path, infer_schema=typed, try_parse_dates=has_dates)
    return (
        pl.scan_parquet(path, hive_partitioning="*" in path.name)
        if path.suffix == ".parquet"
        else pl.scan_ipc(path)
    )


def sink(frame: pl.LazyFrame, path: Path, in_order: bool = False) -> pl.LazyFrame:
    """A query that writes the file when it is collected."""
    if path.suffix == ".csv":
        return frame.sink_csv(path, maintain_order=in_order, lazy=True)
    if path.suffix == ".parquet":
        return frame.sink_parquet(path, compression="snappy", maintain_order=in_order, lazy=True)
    return frame.sink_ipc(path, compression="uncompressed", maintain_order=in_order, lazy=True)


def _engine(job: Job) -> Literal["in-memory", "streaming"]:
    return "in-memory" if job.variant.startswith("in-memory") else "streaming"


def _join(job: Job, left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
    workload = job.workload
    if workload.asof:
        return _join_asof(job, workload.asof, left, right)
    if workload.sorted:
        left, right = left.set_sorted(*workload.left_on), right.set_sorted(*workload.right_on)
    joined = left.join(
        right,
        left_on=workload.left_on,
        right_on=workload.right_on,
        how=workload.how,
        coalesce=True if workload.how == "full" else None,
        maintain_order="left" if workload.order == "left" else None,
    )
    return joined.sort(workload.left_on, nulls_last=True) if workload.order == "key" else joined


def _join_asof(job: Job, time: str, left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
    workload = job.workload
    if not workload.sorted:
        columns = [*workload.left_on, time] if job.variant.endswith("by group") else [time]
        left, right = left.sort(columns), right.sort(columns)
    strategy: Literal["backward", "forward"] = "backward" if workload.looks_back else "forward"
    return left.join_asof(
        right, on=time, by=workload.left_on, strategy=strategy, coalesce=False, check_sortedness=False
    )
