"""DataFusion, with a partition for each thread."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
from datafusion import RuntimeEnvBuilder, SessionConfig, SessionContext

from bench.engines.sql import literal, query
from bench.model import MIB, Job


def _config(job: Job) -> SessionConfig:
    config = SessionConfig().with_target_partitions(job.settings.threads)
    return config.set("datafusion.optimizer.prefer_hash_join", str(job.variant != "merge").lower())


def in_memory(job: Job, left: pa.Table, right: pa.Table) -> Callable[[], object]:
    batch_rows = 1 << 16 if job.variant == "large batches" else 1 << 13
    context = SessionContext(_config(job).with_batch_size(batch_rows))
    for name, table in (("l", left), ("r", right)):
        batches = table.to_batches(batch_rows)
        step = -(-len(batches) // job.settings.threads)
        context.register_record_batches(name, [batches[i : i + step] for i in range(0, len(batches), step)])
    select = query(job.workload, left.column_names, right.column_names)

    def join() -> pa.Table:
        batches = context.sql(select).collect()
        return pa.Table.from_batches(batches) if batches else pa.table({})

    return join


def on_files(job: Job, scratch: Path) -> Callable[[], object]:
    runtime = RuntimeEnvBuilder().with_temp_file_path(scratch)
    if job.memory_mib:
        runtime = runtime.with_fair_spill_pool(job.memory_mib * MIB)
    config = _config(job).set("datafusion.execution.parquet.compression", "snappy")
    context = SessionContext(config, runtime)
    register = context.register_csv if job.workload.left.format == "csv" else context.register_parquet
    for name, side in (("l", job.workload.left), ("r", job.workload.right)):
        if side.saving and side.saving.partition_by:
            context.register_parquet(name, side.path(job.settings), [(side.saving.partition_by, pa.int64())])
        else:
            register(name, side.path(job.settings))
    select = query(job.workload, context.table("l").schema().names, context.table("r").schema().names)
    return lambda: context.sql(f"COPY ({select}) TO {literal(job.output(scratch))}").collect()
