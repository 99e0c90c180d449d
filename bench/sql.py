"""SQL with runjoin's joins against stock DataFusion, from the same build in the same run."""

import os
import re
import statistics
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bench import processes
from bench.engines.commands import RUNJOIN_SQL, SQL_BUILD_VARIABLE, SQL_IN_MEMORY
from bench.engines.sql import query
from bench.measure import make_inputs
from bench.model import MIB, ROOT, WORK, Answer, Failure, Measurement, Settings, Workload
from bench.results import Results, answers, duration, size, verdict
from bench.sql_cluster import cluster
from bench.workloads import FAMILIES

PLAIN_MEAN_TARGET = 1.5
# No TPC-H query may take more than this times stock DataFusion's time.
TPCH_WORST_TARGET = 1.1
TPCH_FACTOR, CLUSTER_FACTOR = 3, 1
CLUSTER_QUERIES = ("3", "5", "9", "13", "18", "21")

# Under a small limit, the stock merge join can run for many minutes.
STOCK_PATIENCE_SECONDS = 120

STOCK = "--set=runjoin.enabled=false"
WAYS = {
    ("runjoin", "auto"): [],
    ("datafusion", "hash"): [STOCK],
    ("datafusion", "merge"): [STOCK, "--set=datafusion.optimizer.prefer_hash_join=false"],
}
Ways = Mapping[tuple[str, str], Sequence[str]]


def _chosen(family: str, settings: Settings, only: Sequence[str]) -> list[Workload]:
    workloads = {workload.name: workload for workload in FAMILIES[family](settings)}
    if unknown := set(only) - set(workloads):
        raise Failure(f"{family} has no workload {', '.join(sorted(unknown))}")
    return [workloads[name] for name in only or workloads]


def column_names(path: Path) -> list[str]:
    """Called in another process, since pyarrow in this one would count towards its children's peaks."""
    import pyarrow.dataset

    return list(pyarrow.dataset.dataset(path, format=path.suffix[1:]).schema.names)


def _prepare(workload: Workload, settings: Settings) -> tuple[str, Path, Path]:
    make_inputs(workload, settings)
    left, right = workload.left.path(settings), workload.right.path(settings)
    columns = (processes.call("bench.sql:column_names", path) for path in (left, right))
    return query(workload, *columns), left, right


def _report(
    family: str, name: str, runs: Sequence[Measurement], results: Results
) -> tuple[float, float] | None:
    """Prints each way's best run. Gives stock DataFusion's time and runjoin's, if they gave one answer."""
    ways: dict[tuple[str, str], list[Measurement]] = {}
    for run in runs:
        ways.setdefault((run.engine, run.variant), []).append(run)
    best = [
        replace(min(own, key=lambda m: m.seconds), peak_bytes=max(m.peak_bytes for m in own))
        for own in ways.values()
    ]
    # Every run's answer counts, and not only the fastest's.
    agreed = results.agree(
        name, {f"{who} {n}": a for n, m in enumerate(runs) for who, a in answers([m]).items()}
    )
    stock, own = ([m.seconds for m in best if m.engine == engine] for engine in ("datafusion", "runjoin"))
    times = (min(stock), own[0]) if stock and own and agreed else None
    ratio = times[0] / times[1] if times else None
    shown = [
        f"{m.engine} ({m.variant}) {duration(m.seconds):>9}"
        + (f" {size(m.peak_bytes):>9}" if m.peak_bytes else "")
        for m in best
    ]
    print(f"  {name:<18} {'   '.join(shown)}" + (f"   {ratio:.2f}x" if ratio else ""))
    results.add(family, name, best, ratio=ratio)
    return times


def _plain(settings: Settings, only: Sequence[str], results: Results) -> None:
    ratios = []
    for workload in _chosen("plain", settings, only):
        text, left, right = _prepare(workload, settings)
        words = [SQL_IN_MEMORY, left, right, text, settings.threads, settings.repeat]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        if done.returncode:
            results.fault(f"{workload.name}: {done.stderr.strip() or f'exit status {done.returncode}'}")
            continue
        runs = [
            Measurement(engine, "default", float(seconds), 0, Answer(int(rows), int(checksum)))
            for engine, seconds, rows, checksum in map(str.split, done.stdout.splitlines())
        ]
        if times := _report("sql-plain", workload.name, runs, results):
            ratios.append(times[0] / times[1])
    if ratios:
        mean = statistics.geometric_mean(ratios)
        met = verdict(mean >= PLAIN_MEAN_TARGET)
        print(f"  geometric mean {mean:.2f}x, target {PLAIN_MEAN_TARGET:g}x {met}")


def _alternate(
    name: str,
    words: Sequence[str],
    ways: Ways,
    runs: int,
    out: str,
    check: Callable[[Path], Answer] | None,
    results: Results,
) -> list[Measurement]:
    """Runs a query each way in turn, as a whole command. A way that fails is not tried again."""
    measured, working = [], dict(ways)
    for (engine, variant), options in list(ways.items()) * runs:
        if (engine, variant) not in working:
            continue
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            output = Path(folder, out)
            command = [
                *(["timeout", str(STOCK_PATIENCE_SECONDS)] if engine == "datafusion" else []),
                str(RUNJOIN_SQL),
                "query",
                *words,
                *options,
                f"--spill-dir={folder}",
                f"-o{output}",
            ]
            try:
                seconds, peak = processes.run(command)
            except Failure as failure:
                del working[engine, variant]
                if engine == "runjoin":
                    results.fault(f"{name}: runjoin failed: {failure}")
                else:
                    print(f"  {name:<18} {engine} ({variant}) failed: {str(failure)[:150]}")
                continue
            measured.append(Measurement(engine, variant, seconds, peak, check(output) if check else None))
    return measured


def _lines(path: Path) -> Answer:
    lines = sorted(path.read_bytes().splitlines()[1:])
    return Answer(len(lines), zlib.crc32(b"\n".join(lines)))


def _tpch_queries(factor: float, settings: Settings, only: Sequence[str]) -> dict[str, list[str]]:
    """The words that run each query, on tables that are generated if need be."""
    factor *= settings.scale
    folder = settings.data_folder / f"tpch-{factor:g}"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        subprocess.run(["tpchgen-cli", "parquet", "--quiet", "-s", f"{factor:g}", "-o", partial], check=True)
        partial.rename(folder)
    _, *parts = re.split(r"^-- Q(\d+)\n", (ROOT / "tests/sql/tpch.sql").read_text(), flags=re.MULTILINE)
    texts = dict(zip(parts[::2], parts[1::2], strict=True))
    # The specification scales this fraction.
    texts["11"] = texts["11"].replace("0.0001", f"{0.0001 / factor:.10f}")
    if unknown := set(only) - set(texts):
        raise Failure(f"TPC-H has no query {', '.join(sorted(unknown))}")
    tables = {path.stem: path for path in folder.glob("*.parquet")}
    return {
        f"q{n}": [texts[n], *(f"--table={name}={path}" for name, path in tables.items() if name in texts[n])]
        for n in only or texts
    }


def _totals(times: Mapping[str, tuple[float, float] | None]) -> str | None:
    """Prints the totals, and gives the query on which runjoin does worst."""
    known = {name: pair for name, pair in times.items() if pair}
    if not known:
        return None
    stock, own = map(sum, zip(*known.values(), strict=True))
    print(
        f"  {len(known)} queries: datafusion {duration(stock)}, runjoin {duration(own)}, {stock / own:.2f}x"
    )
    return min(known, key=lambda name: known[name][0] / known[name][1])


def _tpch(settings: Settings, only: Sequence[str], results: Results) -> None:
    ways, times = {way: options for way, options in WAYS.items() if way[1] != "merge"}, {}
    for name, words in _tpch_queries(TPCH_FACTOR, settings, only).items():
        words.append(f"--threads={settings.threads}")
        runs = _alternate(name, words, ways, settings.repeat, "out.csv", _lines, results)
        times[name] = _report("sql-tpch", name, runs, results)
    if (worst := _totals(times)) and (pair := times[worst]):
        met = verdict(pair[1] <= pair[0] * TPCH_WORST_TARGET)
        print(f"  {worst} takes {pair[1] / pair[0]:.2f} of stock's time, target {TPCH_WORST_TARGET:g} {met}")


def _limited(settings: Settings, only: Sequence[str], results: Results) -> None:
    def check(path: Path) -> Answer:
        answer: Answer = processes.call("bench.checksum:of_file", path)
        return answer

    for workload in _chosen("limited", settings, only):
        text, left, right = _prepare(workload, settings)
        words = [text, f"--table=l={left}", f"--table=r={right}", f"--threads={settings.threads}"]
        limit = f"--memory={(workload.memory_mib or 0) * MIB}"
        checking = check if settings.check else None
        runs = _alternate(workload.name, [*words, limit], WAYS, 1, "out.parquet", checking, results)
        _report("sql-limited", workload.name, runs, results)
        if settings.check and [run.engine for run in runs] == ["runjoin"]:
            unlimited: Ways = {("datafusion", "no limit"): [STOCK]}
            runs += _alternate(workload.name, words, unlimited, 1, "out.parquet", check, results)
            if len(runs) == 2 and results.agree(workload.name, answers(runs)):
                print(f"  {workload.name:<18} agrees with unlimited datafusion ({size(runs[1].peak_bytes)})")


def _cluster(settings: Settings, only: Sequence[str], results: Results) -> None:
    queries, times = _tpch_queries(CLUSTER_FACTOR, settings, only or CLUSTER_QUERIES), {}
    with cluster(str(RUNJOIN_SQL), settings.threads) as scheduler:
        for name, words in queries.items():
            words += [f"--cluster={scheduler}", f"--partitions={2 * settings.threads}"]
            runs = _alternate(name, words, WAYS, settings.repeat, "out.csv", _lines, results)
            # The client's peak says nothing of the executors'.
            times[name] = _report("sql-cluster", name, [replace(run, peak_bytes=0) for run in runs], results)
    _totals(times)


SQL_FAMILIES = {"sql-plain": _plain, "sql-tpch": _tpch, "sql-limited": _limited, "sql-cluster": _cluster}


def is_family(name: str) -> bool:
    return name.partition(":")[0] in SQL_FAMILIES


def build() -> None:
    if SQL_BUILD_VARIABLE not in os.environ:
        command = ["cargo", "build", "--quiet", "--release", "-p", "runjoin-sql", "--bins", "--examples"]
        subprocess.run(command, cwd=ROOT, check=True)


def run(name: str, settings: Settings, results: Results) -> None:
    """`name` is a family, perhaps with some of its workloads: `sql-tpch:9,21`."""
    family, _, only = name.partition(":")
    print(f"\n{family}")
    settings.data_folder.mkdir(parents=True, exist_ok=True)
    SQL_FAMILIES[family](settings, only.split(",") if only else [], results)
