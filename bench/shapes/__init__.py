"""Joins drawn at random, ranked by how runjoin does against the fastest peer."""

import itertools
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from bench import processes
from bench.engines.commands import duckdb_command
from bench.model import AS_VIEWS, Failure, Settings, Timing
from bench.results import Results, answers, duration, verdict
from bench.shapes import interfaces
from bench.shapes.draw import Shape, draw

NAME = re.compile(r"shape-\d+-\d+")
MEAN_TARGET = 2.0


def names(settings: Settings, count: int) -> list[str]:
    """The first shapes of the seed that the interface can join."""
    every = (f"shape-{settings.seed}-{index}" for index in itertools.count())
    possible = (name for name in every if interfaces.has(settings.through, draw(name, settings.scale)))
    return list(itertools.islice(possible, count))


@dataclass
class _Outcome:
    shape: Shape
    own: Timing
    peer: Timing
    start_up: float
    as_drawn: Timing
    """runjoin's time with text between offsets, where `own` may be that with views."""

    @property
    def ratio(self) -> float:
        return (self.peer.seconds + self.start_up) / self.own.seconds


def run(chosen: Sequence[str], settings: Settings, results: Results, keep_files: bool) -> None:
    outcomes = []
    for shape in (draw(name, settings.scale) for name in chosen):
        print(f"\n{shape.name}: {shape}")
        if outcome := _compare(shape, settings, results, keep_files):
            outcomes.append(outcome)
        if keep_files and shape.format != "arrow":
            print(f"  inputs kept in {settings.data_folder}")
    if len(outcomes) > 1:
        _rank(outcomes)


def _rank(outcomes: list[_Outcome]) -> None:
    print("\nshapes, the worst first: ratio, fastest peer, runjoin's time")
    for o in sorted(outcomes, key=lambda o: o.ratio):
        print(f"{o.ratio:6.2f}x {o.peer.engine:<10}{duration(o.own.seconds):>10}  {o.shape.name}: {o.shape}")
    mean, slower = statistics.geometric_mean(o.ratio for o in outcomes), sum(o.ratio < 1 for o in outcomes)
    drawn = statistics.geometric_mean(o.ratio * o.own.seconds / o.as_drawn.seconds for o in outcomes)
    bare = statistics.geometric_mean(o.peer.seconds / o.own.seconds for o in outcomes)
    print(
        f"\nshapes: geometric mean of {len(outcomes)} ratios {mean:.2f}x, target {MEAN_TARGET:g}x "
        f"{verdict(mean >= MEAN_TARGET)}; {slower} slower than a peer, target 0 {verdict(not slower)}\n"
        f"shapes: {bare:.2f}x if peers on files took no time to start; "
        f"{drawn:.2f}x if runjoin's text is never views"
    )


@cache
def _start_up() -> float:
    """What a peer would add as a command, at the least: DuckDB's is the quickest of them to start."""
    return min(processes.run(duckdb_command("SELECT 1"))[0] for _ in range(10))


def _compare(shape: Shape, settings: Settings, results: Results, keep_files: bool) -> _Outcome | None:
    try:
        timings, failures = processes.call(
            "bench.shapes.race:race", shape, settings, keep_files, environment=settings.environment
        )
    except Failure as failure:
        results.fault(f"{shape.name}: {failure}")
        return None
    for engine, cause in failures.items():
        if engine == "runjoin":
            results.fault(f"{shape.name}: runjoin failed: {cause}")
        else:
            print(f"  {engine} failed: {cause.splitlines()[0][:150]}")
    best: dict[str, Timing] = {}
    for timing in sorted(timings, key=lambda timing: timing.seconds):
        best.setdefault(timing.engine, timing)
    print("  " + ", ".join(f"{engine} {duration(timing.seconds)}" for engine, timing in best.items()))

    agreed, own = results.agree(shape.name, answers(timings)), best.pop("runjoin", None)
    peer, start_up = next(iter(best.values()), None), 0 if shape.format == "arrow" else _start_up()
    as_drawn = next((t for t in timings if t.engine == "runjoin" and t.variant != AS_VIEWS), None)
    outcome = _Outcome(shape, own, peer, start_up, as_drawn) if own and as_drawn and peer and agreed else None
    ratio = outcome.ratio if outcome else None
    family = "shapes" if settings.through == "usual" else f"shapes-{settings.through}"
    results.add(family, shape.name, timings, ratio=ratio, start_up=start_up, shape=str(shape))
    if outcome:
        details = [outcome.peer.variant, *([f"plus {duration(start_up)} to start"] if start_up else [])]
        rows = f", {outcome.own.answer.rows:,} rows" if outcome.own.answer else ""
        print(f"  => {outcome.ratio:.2f}x {outcome.peer.engine} ({', '.join(details)}){rows}")
    return outcome
