"""runjoin on a shape through Rust and through SQL."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.engines import runjoin_options
from bench.engines.commands import RELEASE, RUNJOIN_SQL, SQL_IN_MEMORY
from bench.engines.sql import query
from bench.model import Failure, Job, Through
from bench.shapes.draw import Shape

Columns = tuple[Sequence[str], Sequence[str]]


def has(through: Through, shape: Shape) -> bool:
    """On files, a Rust program runs the same code as the command, and so is not timed."""
    if through == "sql":
        return not shape.direction and shape.order != "left" and shape.encoding == "keep"
    return through == "usual" or shape.format == "arrow"


def sql_command(job: Job, columns: Columns, scratch: Path) -> list[str]:
    tables = [f"--table=l={job.left}", f"--table=r={job.right}"]
    options = [f"--threads={job.settings.threads}", f"--spill-dir={scratch}", "--quiet"]
    text = query(job.workload, *columns)
    return [str(RUNJOIN_SQL), "query", text, *tables, *options, f"-o{job.output(scratch)}"]


def time_in_memory(job: Job, columns: Columns, runs: int, batch_rows: int, output: Path) -> float:
    """The best time of a program that loads the inputs, times itself, and writes an Arrow stream."""
    workload, threads = job.workload, job.settings.threads
    words: list[object]
    if job.settings.through == "sql":
        words = [SQL_IN_MEMORY, job.left, job.right, query(workload, *columns), threads, runs, output]
    else:
        options = {"on": ",".join(workload.left_on), "asof": workload.asof, "threads": threads}
        options |= runjoin_options(workload, job.variant)
        words = [RELEASE / "examples" / "join_in_memory", job.left, job.right, output, runs, batch_rows]
        words += [f"{name}={value}" for name, value in options.items() if value]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise Failure(done.stderr.strip() or f"exit status {done.returncode}")
    return min(float(line.split()[1]) for line in done.stdout.splitlines())
