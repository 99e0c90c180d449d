"""Times the ways to do one job by turns, so that a change in the machine's speed falls on all alike."""

import importlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import checksum, processes
from bench.data.store import generate
from bench.engines.commands import RUNJOIN
from bench.model import WORK, Answer, Input, Settings, Timing

# A difference of a few percent shows only in the best of many runs.
LEAST_RUNS_FOR_A_COST = 9


@dataclass
class Trial:
    """One way to do the job. Its answer comes from what `run` gives, or else from the files that it wrote."""

    engine: str
    variant: str
    run: Callable[[], object]
    answer: Callable[[Any], Answer] | None = None


@dataclass
class Feature:
    """runjoin's way comes first."""

    name: str
    trials: list[Trial]
    most_cost: float | None = None


@dataclass
class Bench:
    """What a group of features works with. `scratch` is emptied before each run."""

    settings: Settings
    scratch: Path

    def file(self, wanted: Input) -> Path:
        if not (path := wanted.path(self.settings)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            generate(wanted, self.settings)
            os.sync()
        return path

    def command(self, variant: str, *words: object, stderr: int | None = None) -> Trial:
        line = [str(word) for word in (RUNJOIN, *words, f"--threads={self.settings.threads}")]
        return Trial("runjoin", variant, lambda: processes.run(line, stderr=stderr))


def measure(group: str, settings: Settings) -> list[tuple[str, float | None, list[Timing]]]:
    features: Callable[[Bench], Iterator[Feature]]
    features = getattr(importlib.import_module("bench.features.jobs"), group)
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        bench = Bench(settings, Path(folder))
        return [(feature.name, feature.most_cost, _time(feature, bench)) for feature in features(bench)]


def _time(feature: Feature, bench: Bench) -> list[Timing]:
    timings = [Timing(trial.engine, trial.variant, float("inf")) for trial in feature.trials]
    for turn in range(max(bench.settings.repeat, LEAST_RUNS_FOR_A_COST if feature.most_cost else 1)):
        for trial, timing in zip(feature.trials, timings, strict=True):
            result = None
            for file in bench.scratch.iterdir():
                file.unlink()
            start = time.perf_counter()
            result = trial.run()
            timing.seconds = min(timing.seconds, time.perf_counter() - start)
            if turn == 0 and bench.settings.check:
                timing.answer = trial.answer(result) if trial.answer else _of_files(bench.scratch)
    return timings


def _of_files(folder: Path) -> Answer | None:
    each = [checksum.of_file(path) for path in folder.iterdir()]
    return Answer(sum(a.rows for a in each), sum(a.checksum for a in each) % (1 << 64)) if each else None
