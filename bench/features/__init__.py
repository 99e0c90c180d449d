"""The guards, reports and tools, each against a peer or against the join without it."""

from bench import processes
from bench.model import Failure, Settings, Timing
from bench.results import Results, answers, duration, verdict

GROUPS = ("guards", "dry_run", "unmatched", "reporting", "in_python", "tools")


def run(settings: Settings, results: Results) -> None:
    print("\nfeatures")
    for group in GROUPS:
        try:
            compared = processes.call(
                "bench.features.trials:measure", group, settings, environment=settings.environment
            )
        except Failure as failure:
            results.fault(f"features, {group}: {failure}")
            continue
        for name, most_cost, timings in compared:
            _tell(name, most_cost, timings, results)


def _tell(name: str, most_cost: float | None, timings: list[Timing], results: Results) -> None:
    own, *others = timings
    other = min(others, key=lambda timing: timing.seconds)
    ratio = other.seconds / own.seconds if results.agree(name, answers(timings)) else None
    line = f"  {name:<34}{duration(own.seconds):>10}{duration(other.seconds):>10}  {other.engine}"
    if ratio and other.engine == "runjoin":
        cost = 1 / ratio - 1
        line += f" {other.variant} => costs {cost:+.1%}"
        line += f", target {most_cost:.0%} {verdict(cost <= most_cost)}" if most_cost else ""
    elif ratio:
        line += f" ({other.variant}) => {ratio:.2f}x"
    print(line)
    results.add("features", name, timings, ratio=ratio)
