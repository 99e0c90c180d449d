"""Each feature's job, as runjoin does it and as a peer or the plain join does."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

import runjoin
from bench import checksum, processes
from bench.data.store import load
from bench.engines.polars import scan, sink
from bench.engines.sql import literal
from bench.features.trials import Bench, Feature, Trial
from bench.model import Answer, Format, Input
from bench.workloads import M, keyed

MOST_COST_OF_REPORTING = 0.03
# Conditions that hold, so that the whole join is timed.
GUARDS: dict[str, Any] = {"min_match": 0.5, "max_rows": 10**15}
COUNT = """SELECT sum(l.n * r.n) FROM (SELECT k, count(*) AS n FROM {} GROUP BY k) AS l
    JOIN (SELECT k, count(*) AS n FROM {} GROUP BY k) AS r USING (k)"""


def _inputs(bench: Bench, kind: Format, rows: int = 5 * M, keys: str = "sparse") -> tuple[Path, Path]:
    """A tenth of the left rows match nothing."""
    size = bench.settings.rows
    workload = keyed("features", size(rows), size(rows / 10), match=0.9, keys=keys, wide=True)
    return bench.file(replace(workload.left, format=kind)), bench.file(replace(workload.right, format=kind))


def _join(bench: Bench, inputs: tuple[Path, Path], *options: object, stderr: int | None = None) -> Trial:
    output = bench.scratch / f"out{inputs[0].suffix}"
    return bench.command("with", "join", *inputs, "--on=k", "-o", output, *options, stderr=stderr)


def _without(trial: Trial) -> Trial:
    return replace(trial, variant="without it")


def _polars(variant: str, *queries: pl.LazyFrame) -> Trial:
    return Trial("polars", variant, lambda: pl.collect_all(queries, engine="streaming"))


def _connect(bench: Bench) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": bench.settings.threads})
    return connection.execute("SET enable_progress_bar = false")


def _counting(connection: duckdb.DuckDBPyConnection, left: str, right: str) -> Trial:
    def count() -> object:
        return connection.execute(COUNT.format(left, right)).fetchall()[0][0]

    return Trial("duckdb", "counts by key", count, lambda rows: Answer(rows, 0))


def guards(bench: Bench) -> Iterator[Feature]:
    left, right = inputs = _inputs(bench, "parquet")
    plain, validated = _without(_join(bench, inputs, "-q")), _join(bench, inputs, "-q", "--validate=m:1")
    by_polars = sink(scan(left).join(scan(right), on="k", validate="m:1"), bench.scratch / "out.parquet")
    yield Feature("--validate m:1", [validated, _polars("validate", by_polars)])
    yield Feature("--validate m:1, its cost", [validated, plain])
    for name, value in GUARDS.items():
        option = f"--{name.replace('_', '-')}"
        yield Feature(option, [_join(bench, inputs, "-q", option, value), plain])


def dry_run(bench: Bench) -> Iterator[Feature]:
    shape = {"rows": bench.settings.rows(2 * M), "distinct": 4}
    left, right = (bench.file(Input("runs.repeated", {**shape, "column": c}, "parquet")) for c in "vw")
    report = bench.scratch / "report.json"
    for name, inputs in (("--dry-run", _inputs(bench, "parquet")), ("--dry-run, 4 keys", (left, right))):
        own = bench.command("with", "join", *inputs, "--on=k", "--dry-run", "--report", report)
        own.answer = lambda _: Answer(json.loads(report.read_text())["output_rows"], 0)
        yield Feature(name, [own, _counting(_connect(bench), *map(literal, inputs))])


def unmatched(bench: Bench) -> Iterator[Feature]:
    inputs = _inputs(bench, "parquet")
    left, right = map(scan, inputs)
    out, only_left, only_right = (bench.scratch / f"{name}.parquet" for name in ("out", "left", "right"))
    own = _join(bench, inputs, "-q", "--unmatched-left", only_left, "--unmatched-right", only_right)
    by_polars = _polars(
        "three joins",
        sink(left.join(right, on="k"), out),
        sink(left.join(right, on="k", how="anti"), only_left),
        sink(right.join(left, on="k", how="anti"), only_right),
    )
    yield Feature("--unmatched-left and -right", [own, by_polars])


def reporting(bench: Bench) -> Iterator[Feature]:
    """The diagnosis runs only for a report that is shown, and progress only on a terminal."""
    kinds: tuple[Format, ...] = ("parquet", "csv")
    for kind in kinds:
        inputs = _inputs(bench, kind, 3 * M, "text")
        told = _join(bench, inputs)
        yield Feature(
            f"diagnosis, {kind}", [told, _without(_join(bench, inputs, "-q"))], MOST_COST_OF_REPORTING
        )
        with processes.terminal() as terminal:
            shown = _join(bench, inputs, stderr=terminal)
            yield Feature(f"progress, {kind}", [shown, _without(told)], MOST_COST_OF_REPORTING)


def in_python(bench: Bench) -> Iterator[Feature]:
    left, right = map(load, _inputs(bench, "arrow", 10 * M))
    join = partial(runjoin.join, left, right, on="k", threads=bench.settings.threads)

    def own(**options: Any) -> Trial:
        return Trial("runjoin", "with", lambda: join(**options).to_arrow(), checksum.of_result)

    validated = pl.LazyFrame(left).join(pl.LazyFrame(right), on="k", validate="m:1")
    by_polars = [
        Trial("polars", "streaming", lambda: validated.collect(engine="streaming"), checksum.of_result),
        Trial("polars", "in-memory", lambda: validated.collect(engine="in-memory"), checksum.of_result),
    ]
    yield Feature("Python: validate", [own(validate="m:1"), *by_polars])
    for name, value in GUARDS.items():
        yield Feature(f"Python: {name}", [own(**{name: value}), _without(own())])
    yield Feature("Python: progress", [own(progress=True), _without(own())], MOST_COST_OF_REPORTING)

    connection = _connect(bench)
    connection.from_arrow(left.select(["k"])).create("l")
    connection.from_arrow(right.select(["k"])).create("r")
    counted = Trial(
        "runjoin", "with", lambda: join().dry_run(), lambda report: Answer(report["output_rows"], 0)
    )
    yield Feature("Python: dry_run", [counted, _counting(connection, "l", "r")])


def tools(bench: Bench) -> Iterator[Feature]:
    parquet, csv, ipc = (_inputs(bench, kind, 3 * M)[0] for kind in ("parquet", "csv", "ipc"))
    connection = _connect(bench)

    # No peer measures layouts. This finds the rest of what `inspect` does.
    column = pl.all()
    facts = {
        "runs": column.rle_id().max(),
        "distinct": column.approx_n_unique(),
        "nulls": column.null_count(),
    }
    facts["ascends"] = (column >= column.shift()).all()
    profile = scan(parquet).select(fact.name.suffix(f" {name}") for name, fact in facts.items())
    yield Feature("inspect", [bench.command("with", "inspect", parquet), _polars("runs and order", profile)])

    for source, extension in ((csv, "parquet"), (parquet, "csv"), (parquet, "ipc"), (ipc, "parquet")):
        output = bench.scratch / f"out.{extension}"
        trials = [bench.command("with", "convert", source, "-o", output, "-q", "--encoding=plain")]
        trials.append(_polars("streaming", sink(scan(source), output, in_order=True)))
        if "ipc" not in (extension, source.suffix[1:]):
            copy = f"COPY (FROM {literal(source)}) TO {literal(output)}"
            trials.append(Trial("duckdb", "copy", partial(connection.execute, copy)))
        yield Feature(f"convert {source.suffix[1:]} to {extension}", trials)
        if extension == "ipc":
            smallest = bench.command("with", "convert", source, "-o", output, "-q")
            yield Feature("convert --encoding auto", [smallest, _without(trials[0])])

    # The command's status says that it found them the same.
    def same(variant: str, *options: str) -> Trial:
        return replace(
            bench.command(variant, "verify", parquet, ipc, *options), answer=lambda _: Answer(1, 0)
        )

    def equals() -> bool:
        first, second = pl.collect_all([scan(parquet), scan(ipc)])
        return first.equals(second)

    def equals_sorted() -> bool:
        first, second = pl.collect_all(scan(path).sort(pl.all()) for path in (parquet, ipc))
        return first.equals(second)

    def verdict(is_same: bool) -> Answer:
        return Answer(int(is_same), 0)

    yield Feature("verify", [same("with"), Trial("polars", "equals", equals, verdict)])
    by_sorting = Trial("polars", "sort, equals", equals_sorted, verdict)
    yield Feature("verify --ignore-order", [same("with", "--ignore-order"), by_sorting])
