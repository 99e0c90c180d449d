"""The command line of `bench/run`."""

import argparse
import json
import os
import random
import subprocess
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from bench import compare, encodings, features, limits, planner, processes, scaling, shapes, sql
from bench.engines import ENGINES
from bench.model import ROOT, WORK, Failure, Settings, Through
from bench.results import Results
from bench.workloads import FAMILIES

STUDIES = {
    "planner": planner.run,
    "limits": limits.run,
    "encodings": encodings.run,
    "features": features.run,
    "scaling": scaling.run,
}
PEER_PACKAGES = ("duckdb", "polars", "datafusion", "pyarrow", "chdb-core")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("bench/run", description="Times runjoin beside its peers.")
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"workload, shape or family: {', '.join([*FAMILIES, *STUDIES, 'shapes', *sql.SQL_FAMILIES])} "
        f"(default: the first {len(FAMILIES)})",
    )
    add("--list", action="store_true", help="name the workloads and stop")
    add("--scale", type=float, default=1.0, help="multiplies the number of rows (default: 1)")
    add("--seed", type=int, help="the seed of the data (default: 1, and a fresh one for shapes)")
    add("--count", type=int, default=30, help="how many shapes to draw (default: 30)")
    add(
        "--threads",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="for every engine (default: all cores)",
    )
    add(
        "--through",
        choices=get_args(Through),
        default="usual",
        help="the interface for shapes (default: Python in memory, and the command on files)",
    )
    add("--repeat", type=int, default=3, help="runs, of which the best counts (default: 3)")
    add("--engines", default=",".join(ENGINES), help="with commas between (default: %(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add(
        "--chart", type=Path, nargs="+", metavar="FILE", help="plot the ratios in these --json files and stop"
    )
    add("--no-install", action="store_true", help="use runjoin as it was last built")
    add("--no-check", action="store_true", help="skip the checksums")
    return parser


def _install(module: bool, command: bool) -> None:
    """Both builds use the workspace's `target` folder, and so are incremental."""
    if module:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--no-build-isolation", "--no-deps", "--force-reinstall", ROOT], check=True)
    if command:
        subprocess.run(
            ["cargo", "build", "--quiet", "--release", "--bins", "--examples"], cwd=ROOT, check=True
        )


def main() -> int:
    parser = _parser()
    args = parser.parse_intermixed_args()
    if args.chart:
        processes.call("bench.plots:ratios", WORK / "plots" / "ratios.svg", args.chart)
        print(f"plot: {WORK / 'plots' / 'ratios.svg'}")
        return 0
    if args.seed is None:
        args.seed = random.randrange(1_000_000) if "shapes" in args.names else 1
    if min(args.scale, args.threads, args.repeat, args.count) <= 0 or args.seed < 0:
        parser.error("--scale, --threads, --repeat and --count must be positive, and --seed not negative")
    settings = Settings(
        args.scale,
        args.seed,
        args.threads,
        args.repeat,
        tuple(args.engines.split(",")),
        not args.no_check,
        args.through,
    )
    families = {family: make(settings) for family, make in FAMILIES.items()}
    if args.list:
        for family, workloads in families.items():
            print(f"{family}: {' '.join(workload.name for workload in workloads)}")
        print(*STUDIES, "shapes", *sql.SQL_FAMILIES, sep="\n")
        return 0
    replayed = [name for name in args.names if shapes.NAME.fullmatch(name)]
    drawn = shapes.names(settings, args.count) if "shapes" in args.names else []
    sql_names = [name for name in args.names if sql.is_family(name)]
    names = set(args.names or families) - {"shapes", *replayed, *sql_names}
    if unknown := names - {*families, *STUDIES, *(w.name for ws in families.values() for w in ws)}:
        parser.error(f"no such family or workload: {', '.join(sorted(unknown))}; see --list")
    if unknown := set(settings.engines) - set(ENGINES):
        parser.error(f"no such engine: {', '.join(sorted(unknown))}")
    chosen = {family: [w for w in ws if names & {family, w.name}] for family, ws in families.items()}

    if not args.no_install:
        in_memory = {w.in_memory for ws in chosen.values() for w in ws if "runjoin" in settings.engines}
        if drawn or replayed or names & {"features", "scaling"}:
            in_memory = {True, False}
        _install(
            module=True in in_memory or bool(names & {"planner", "encodings"}),
            command=False in in_memory or "limits" in names,
        )
        if sql_names or args.through == "sql":
            sql.build()
    # Children inherit this, so that no engine's background threads get cores of their own.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: settings.threads])
    versions = {package: version(package) for package in PEER_PACKAGES}
    print(f"scale {args.scale:g}, seed {args.seed}, {args.threads} threads, best of {args.repeat}")
    print(", ".join(f"{package} {number}" for package, number in versions.items()))

    results = Results()
    try:
        for family, workloads in chosen.items():
            compare.run(family, workloads, settings, results)
        for name, study in STUDIES.items():
            if name in names:
                study(settings, results)
        shapes.run(drawn, settings, results, keep_files=False)
        shapes.run(replayed, settings, results, keep_files=True)
        for name in sql_names:
            sql.run(name, settings, results)
    except Failure as failure:
        results.fault(str(failure))
    finally:
        if args.json:
            figures = {"settings": asdict(settings), "versions": versions, **asdict(results)}
            args.json.write_text(json.dumps(figures, indent=1) + "\n")
    if results.faults:
        print("\nFaults:", *results.faults, sep="\n  ")
    return 1 if results.faults else 0


if __name__ == "__main__":
    sys.exit(main())
