"""Runs `runjoin-sql`: single queries, and clusters on loopback."""

import os
import re
import subprocess
import time
from pathlib import Path

import pyarrow as pa

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = (
    os.environ.get("RUNJOIN_SQL") or ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/runjoin-sql"
)
# Only there to turn a hang into a failure.
PATIENCE_SECONDS = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return outcome


class Sql:
    """Runs queries with the same options, on tables given by name."""

    def __init__(self, *options):
        self.options = options

    def command(self, text, *options, **tables):
        named = [f"--table={name}={path}" for name, path in tables.items()]
        return [PROGRAM, "query", text, *named, *self.options, *options]

    def run(self, text, *options, **tables):
        return subprocess.run(
            self.command(text, *options, **tables), capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )

    def start(self, text, *options, **tables):
        pipe = subprocess.PIPE
        return subprocess.Popen(self.command(text, *options, **tables), stdout=pipe, stderr=pipe, text=True)

    def table(self, text, *options, **tables):
        command = self.command(text, "--format=arrows", *options, **tables)
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS)
        assert done.returncode == 0, done.stderr.decode()
        return pa.ipc.open_stream(done.stdout).read_all()

    def rows(self, text, *options, **tables):
        return rows_of(self.table(text, *options, **tables))


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class Server:
    def __init__(self, log, *words):
        self.log = log
        with log.open("w") as file:
            self.process = subprocess.Popen([PROGRAM, *words], stderr=file)

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"ready on (\S+)\s", self.log.read_text())

        self.address = wait_until(ready)[1]

    def status(self, field):
        """A size from the kernel's account of the process, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) << 10

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    """A scheduler and executors, which are killed on leaving the `with` block."""

    def __init__(self, folder, executors=2, memory="256MiB", timeout=10):
        self.folder, self.spill, self.servers = folder, folder / "spill", []
        self.count, self.memory, self.timeout = executors, memory, timeout

    def __enter__(self):
        self.spill.mkdir()
        try:
            self.scheduler = self.start("scheduler", "--port=0", f"--executor-timeout={self.timeout}")
            self.executors = [self.start_executor() for _ in range(self.count)]
        except BaseException:
            self.__exit__()
            raise
        self.sql = Sql(f"--cluster={self.scheduler.address}", "--partitions=4")
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()

    def start(self, *words):
        self.servers.append(server := Server(self.folder / f"{len(self.servers)}.log", *words))
        server.wait_until_ready()
        return server

    def start_executor(self):
        limits = [f"--memory={self.memory}", "--threads=1", f"--spill-dir={self.spill}"]
        return self.start("executor", f"--scheduler={self.scheduler.address}", *limits)

    def job_folders(self):
        """What the executors hold for jobs and running tasks."""
        return [path for path in self.spill.glob("*/*") if path.name != "owner.lock"]
