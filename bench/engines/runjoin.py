"""runjoin through Python, from Arrow tables to an Arrow table."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

import runjoin
from bench.engines import runjoin_options
from bench.model import Job


def in_memory(job: Job, left: pa.Table, right: pa.Table) -> Callable[[], object]:
    workload = job.workload
    options: dict[str, Any] = {"threads": job.settings.threads, **runjoin_options(workload, job.variant)}
    if time := workload.asof:
        return lambda: runjoin.join_asof(left, right, on=time, by=workload.left_on, **options).to_arrow()
    return lambda: runjoin.join(
        left, right, left_on=workload.left_on, right_on=workload.right_on, **options
    ).to_arrow()
