"""Polars. Its threads and memory budget come from the environment: see `bench.measure`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from bench.model import Job, Workload

if TYPE_CHECKING:
    import pyarrow as pa


def in_memory(job: Job, left: "pa.Table", right: "pa.Table") -> Callable[[], object]:
    frames = pl.DataFrame(left).rechunk(), pl.DataFrame(right).rechunk()
    return lambda: _join(job.workload, frames[0].lazy(), frames[1].lazy()).collect(engine=_engine(job))


def on_files(job: Job, scratch: Path) -> Callable[[], object]:
    output = job.output(scratch)

    def parquet() -> None:
        joined = _join(job.workload, pl.scan_parquet(job.left), pl.scan_parquet(job.right))
        joined.sink_parquet(output, compression="snappy", maintain_order=False, engine=_engine(job))

    def csv() -> None:
        sides = (pl.scan_csv(path, infer_schema=job.variant != "as text") for path in (job.left, job.right))
        _join(job.workload, *sides).sink_csv(output, maintain_order=False, engine=_engine(job))

    return csv if output.suffix == ".csv" else parquet


def _engine(job: Job) -> Literal["in-memory", "streaming"]:
    return "in-memory" if job.variant == "in-memory" else "streaming"


def _join(workload: Workload, left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
    if workload.sorted:
        left, right = left.set_sorted(*workload.left_on), right.set_sorted(*workload.right_on)
    coalesce = True if workload.how == "full" else None
    return left.join(
        right, left_on=workload.left_on, right_on=workload.right_on, how=workload.how, coalesce=coalesce
    )
