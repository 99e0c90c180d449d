"""pyarrow's join (Acero)."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.acero  # Or the first join would be timed importing it.

from bench.model import Job

KINDS = {
    "inner": "inner",
    "left": "left outer",
    "right": "right outer",
    "full": "full outer",
    "semi": "left semi",
    "anti": "left anti",
}


def in_memory(job: Job, left: pa.Table, right: pa.Table) -> Callable[[], object]:
    pa.set_cpu_count(job.settings.threads)
    workload = job.workload
    keys = list(workload.left_on), list(workload.right_on)
    return lambda: left.join(right, *keys, KINDS[workload.how], right_suffix="_right")
