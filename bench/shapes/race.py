"""Times every engine on one shape, all inside this process."""

import importlib
import math
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import pyarrow as pa

from bench import checksum, processes
from bench.data.store import with_views, without_runs, write
from bench.data.writers import save
from bench.engines import variants
from bench.engines.commands import command
from bench.model import AS_VIEWS, WORK, Answer, Job, Settings, Timing
from bench.shapes import interfaces
from bench.shapes.draw import Shape
from bench.shapes.tables import tables

# The likeliest winners come first, so that the others can be cut short.
PEERS = ("polars", "datafusion", "duckdb", "clickhouse", "pyarrow")
# A peer that takes this many times as long as the best runs only once, and at twice that, in only one set-up.
FAR_BEHIND = 1.5
# A first run may take this long for reasons that a second would not have.
WARM_UP_SECONDS = 0.2
# Quick joins are repeated for at least this long, and slow ones only once more than this allows.
LEAST_SECONDS, MOST_SECONDS = 0.1, 1.5
# To the same end, a program that times itself repeats a join until about this many rows have been read.
LEAST_ROWS_READ = 300_000


def race(shape: Shape, settings: Settings, keep_files: bool) -> tuple[list[Timing], dict[str, str]]:
    """Gives the times, and for each engine that failed, why."""
    settings.data_folder.mkdir(parents=True, exist_ok=True)
    track = _Track(shape, settings)
    try:
        track.write_inputs()
        for engine in ("runjoin", *PEERS):
            if engine in settings.engines and track.suits(engine):
                track.try_variants(engine)
    finally:
        if not keep_files:
            track.remove_inputs()
    return track.timings, track.failures


class _Track:
    def __init__(self, shape: Shape, settings: Settings) -> None:
        self.timings: list[Timing] = []
        self.failures: dict[str, str] = {}
        self._shape, self._settings, self._workload = shape, settings, shape.workload
        self._tables = tables(shape)
        self._columns = self._tables[0].column_names, self._tables[1].column_names
        self._paths = [side.path(settings) for side in (self._workload.left, self._workload.right)]

    def write_inputs(self) -> None:
        shape = self._shape
        if shape.format == "arrow":
            return
        self.remove_inputs()
        sides = self._workload.left, self._workload.right
        for table, side, is_small in zip(
            self._tables, sides, (shape.small_is_left, not shape.small_is_left), strict=True
        ):
            path = side.path(self._settings)
            pieces = {path: table}
            if shape.files > 1 and not is_small:
                path.mkdir()
                step = -(-len(table) // shape.files)
                starts = range(0, len(table), step)
                pieces = {path / f"{start:09}{path.suffix}": table.slice(start, step) for start in starts}
            for target, piece in pieces.items():
                if side.saving:
                    save(piece, target, side.saving)
                else:
                    write(piece, target, shape.format, shape.batch_rows)
        # Pages left to be written would slow whoever came first.
        os.sync()

    def remove_inputs(self) -> None:
        for path in self._paths:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)

    def suits(self, engine: str) -> bool:
        """ClickHouse leads only on CSV. pyarrow cannot join nested columns."""
        if engine == "clickhouse":
            return self._shape.format == "csv"
        return engine != "pyarrow" or not self._shape.is_nested

    def _variants(self, engine: str) -> list[str]:
        ways = variants(engine, self._workload)
        if engine == "runjoin" and self._workload.in_memory:
            has_text = any(with_views(table.schema) != table.schema for table in self._tables)
            return ways + [AS_VIEWS] * has_text
        if self._settings.through == "sql" and self._shape.format == "csv" and self._shape.order == "key":
            # SQL orders CSV by its types.
            return variants(engine, replace(self._workload, options={}))[:1] * bool(ways)
        return ways

    def _own_tables(self, variant: str) -> list[pa.Table]:
        return [t.cast(with_views(t.schema)) if variant == AS_VIEWS else t for t in self._tables]

    def try_variants(self, engine: str) -> None:
        for variant in self._variants(engine):
            best = min((t.seconds for t in self.timings if t.engine != "runjoin"), default=math.inf)
            try:
                with tempfile.TemporaryDirectory(dir=WORK) as scratch:
                    timing = self._time(
                        Job(self._workload, self._settings, engine, variant), Path(scratch), best
                    )
            except Exception as error:
                self.failures[engine] = f"{type(error).__name__}: {error}"
                continue
            self.timings.append(timing)
            if timing.seconds > max(2 * FAR_BEHIND * best, WARM_UP_SECONDS):
                return

    def _time(self, job: Job, scratch: Path, best: float) -> Timing:
        """Only a result that beats the `best` of the peers so far is checked."""
        if job.engine == "runjoin" and self._workload.in_memory and job.settings.through != "usual":
            return self._time_program(job, scratch / "out.arrows")
        join, times, result = self._prepare(job, scratch), list[float](), None
        while len(times) < self._settings.repeat or sum(times) < LEAST_SECONDS:
            result = None
            job.output(scratch).unlink(missing_ok=True)
            (scratch / "report.json").unlink(missing_ok=True)
            start = time.perf_counter()
            result = join()
            times.append(time.perf_counter() - start)
            if min(times) > max(FAR_BEHIND * best, WARM_UP_SECONDS) or sum(times[:-1]) > MOST_SECONDS:
                break
        is_checked = self._settings.check and min(times) < best
        answer = self._answer(result, job.output(scratch)) if is_checked else None
        return Timing(job.engine, job.variant, min(times), answer)

    def _time_program(self, job: Job, output: Path) -> Timing:
        runs = max(job.settings.repeat, LEAST_ROWS_READ // self._shape.large.rows)
        # The program cuts the batches, since a file would repeat all the text of views for each.
        for table, path in zip(self._own_tables(job.variant), self._paths, strict=True):
            write(table, path, "arrow")
        batch_rows, plain = self._shape.batch_rows or sys.maxsize, replace(job, variant="auto")
        seconds = interfaces.time_in_memory(plain, self._columns, runs, batch_rows, output)
        with pa.memory_map(str(output)) as mapped:
            answer = (
                self._answer(pa.ipc.open_stream(mapped).read_all(), output) if job.settings.check else None
            )
        return Timing(job.engine, job.variant, seconds, answer)

    def _prepare(self, job: Job, scratch: Path) -> Callable[[], object]:
        if job.engine == "runjoin" and not self._workload.in_memory:
            if job.settings.through == "sql":
                return partial(processes.run, interfaces.sql_command(job, self._columns, scratch))
            return partial(processes.run, command(job, scratch))
        engine = importlib.import_module(f"bench.engines.{job.engine}")
        if not self._workload.in_memory:
            return cast(Callable[[], object], engine.on_files(job, scratch))
        if job.engine == "runjoin":
            whole, job = self._own_tables(job.variant), replace(job, variant="auto")
            inputs = [pa.Table.from_batches(table.to_batches(self._shape.batch_rows)) for table in whole]
        else:
            inputs = [without_runs(table) for table in self._tables]
        return cast(Callable[[], object], engine.in_memory(job, *inputs))

    def _answer(self, result: object, output: Path) -> Answer:
        left, right = self._tables
        ordered = {"left": left.column_names, "key": self._shape.key_names}.get(self._workload.order, ())
        if self._workload.in_memory:
            return checksum.of_result(result, ordered)
        return checksum.of_file(output, ordered, pa.unify_schemas([left.schema, right.schema]))
