"""Measures one job, in a process of its own."""

import json
import os
import tempfile
from pathlib import Path

from bench import processes
from bench.engines.commands import command
from bench.model import WORK, Job, Measurement, Settings, Workload


def make_inputs(workload: Workload, settings: Settings) -> None:
    settings.data_folder.mkdir(parents=True, exist_ok=True)
    for wanted in (workload.left, workload.right):
        if not wanted.path(settings).exists():
            processes.call("bench.data.store:generate", wanted, settings)


def measure(job: Job) -> Measurement:
    """Raises `Failure` if the engine gives no result."""
    make_inputs(job.workload, job.settings)
    # Pages that an earlier job left to be written would slow this one.
    os.sync()
    environment = job.settings.environment
    if job.workload.in_memory:
        result: Measurement = processes.call("bench.worker:in_memory", job, environment=environment)
        return result
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        scratch = Path(folder)
        if job.memory_mib:
            environment |= {
                "POLARS_OOC_MEMORY_BUDGET_MB": str(job.memory_mib),
                "POLARS_OOC_SPILL_DIR": folder,
            }
        if job.engine == "runjoin" or job.workload.whole_process:
            result = _as_command(job, scratch)
        else:
            result = processes.call("bench.worker:on_files", job, scratch, environment=environment)
        result.output_bytes = job.output(scratch).stat().st_size
        if job.settings.check:
            result.answer = processes.call("bench.checksum:of_file", job.output(scratch))
        return result


def _as_command(job: Job, scratch: Path) -> Measurement:
    runs = []
    report = scratch / "report.json"
    for _ in range(job.runs):
        job.output(scratch).unlink(missing_ok=True)
        report.unlink(missing_ok=True)
        runs.append(processes.run(command(job, scratch)))
    times, peaks = zip(*runs, strict=True)
    told = json.loads(report.read_text()) if job.engine == "runjoin" else None
    return Measurement(job.engine, job.variant, min(times), max(peaks), report=told)
