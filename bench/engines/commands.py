"""The engines that are timed as whole commands."""

import importlib.util
import os
from pathlib import Path

from bench.engines import runjoin_options
from bench.engines.sql import literal
from bench.model import ROOT, Job

RELEASE = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
RUNJOIN = RELEASE / "runjoin"
SQL_BUILD_VARIABLE = "RUNJOIN_SQL_BUILD"
SQL_RELEASE = Path(os.environ.get(SQL_BUILD_VARIABLE, RELEASE))
RUNJOIN_SQL, SQL_IN_MEMORY = SQL_RELEASE / "runjoin-sql", SQL_RELEASE / "examples" / "sql_in_memory"


def command(job: Job, scratch: Path) -> list[str]:
    return _runjoin(job, scratch) if job.engine == "runjoin" else _duckdb(job, scratch)


def _runjoin(job: Job, scratch: Path) -> list[str]:
    workload = job.workload
    keys = ",".join(f"{a}={b}" for a, b in zip(workload.left_on, workload.right_on, strict=True))
    options = {
        **({"on": workload.asof, "by": keys} if workload.asof else {"on": keys}),
        "threads": job.settings.threads,
        "spill-dir": scratch,
        "report": scratch / "report.json",
        **runjoin_options(workload, job.variant),
    }
    words = [
        RUNJOIN,
        "asof" if workload.asof else "join",
        job.left,
        job.right,
        "-o",
        job.output(scratch),
        "--quiet",
    ]
    return [*map(str, words), *(f"--{name}={value}" for name, value in options.items())]


def duckdb_command(script: str) -> list[str]:
    # The program itself, since the package's launcher would add Python's start-up.
    package = importlib.util.find_spec("duckdb_cli")
    assert package is not None and package.origin is not None
    return [str(Path(package.origin).with_name("duckdb")), "-c", script]


def _duckdb(job: Job, scratch: Path) -> list[str]:
    join = f"FROM {literal(job.left)} l JOIN {literal(job.right)} r USING ({', '.join(job.workload.left_on)})"
    script = f"SET threads = {job.settings.threads}; COPY ({join}) TO {literal(job.output(scratch))}"
    return duckdb_command(script)
