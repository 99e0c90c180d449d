"""Times one engine inside this process."""

import gc
import importlib
import re
import time
from collections.abc import Callable
from pathlib import Path

from bench.model import MIB, Job, Measurement

# Longer than the allocators of Polars and pyarrow keep freed pages.
SETTLE_SECONDS = 1.2


def on_files(job: Job, scratch: Path) -> Measurement:
    join = importlib.import_module(f"bench.engines.{job.engine}").on_files(job, scratch)
    return _best_run(job, join, lambda: job.output(scratch).unlink(missing_ok=True))[0]


def in_memory(job: Job) -> Measurement:
    # Imported here, so that they add nothing to a peak that has no need of them.
    import pyarrow as pa

    from bench.data.store import load, without_runs

    engine = importlib.import_module(f"bench.engines.{job.engine}")
    tables = [
        load(path) if job.engine == "runjoin" else without_runs(load(path)) for path in (job.left, job.right)
    ]
    join = engine.in_memory(job, *tables)
    del tables
    gc.collect()
    pa.default_memory_pool().release_unused()
    if job.engine != "runjoin":
        _wait_for_freed_pages()
    # The peak restarts from here: the engine's own tables, and nothing of their conversion.
    Path("/proc/self/clear_refs").write_text("5")
    measurement, result = _best_run(job, join, lambda: None)
    if job.engine == "runjoin":
        table = pa.table(result)
        measurement.output_bytes = table.get_total_buffer_size()
        measurement.run_columns = sum(map(pa.types.is_run_end_encoded, table.schema.types))
    if job.settings.check:
        from bench import checksum

        measurement.answer = checksum.of_result(result)
    return measurement


def _best_run(job: Job, join: Callable[[], object], clear: Callable[[], None]) -> tuple[Measurement, object]:
    times, result = [], None
    for _ in range(job.runs):
        result = None
        clear()
        start = time.perf_counter()
        result = join()
        times.append(time.perf_counter() - start)
    return Measurement(job.engine, job.variant, min(times), _status_bytes("VmHWM")), result


def _wait_for_freed_pages() -> None:
    while True:
        before = _status_bytes("VmRSS")
        time.sleep(SETTLE_SECONDS)
        if before - _status_bytes("VmRSS") < MIB:
            return


def _status_bytes(name: str) -> int:
    [kib] = re.findall(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kib) * 1024
