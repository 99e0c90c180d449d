"""The planner's choice against every forced one, over a grid of sizes, orders, skews and match rates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from bench import processes
from bench.measure import measure
from bench.model import WORK, Job, Settings, Workload
from bench.results import Results, answers, duration, verdict
from bench.workloads import M, keyed

VARIANTS = ("auto", "hash left", "hash right", "merge")
ORDERS = {"shuffled": "shuffled", "nearly": "nearly sorted", "sorted": "sorted"}
LEFT_ROWS = 8 * M
RIGHT_ROWS = (8_000, 80_000, 800_000, 8 * M, 24 * M)
MOST_SLOWDOWN = 1.15
# The margin is narrower than the scatter of a few runs.
LEAST_RUNS = 8


def _shapes(order: str, left: int, right: int) -> Iterator[Workload]:
    name = f"{left:,} with {right:,}, {ORDERS[order]}"
    yield keyed(name, left, right, order=order)
    yield keyed(f"{name}, Zipf", left, right, order=order, zipf=True)
    yield keyed(f"{name}, 5% match", left, right, order=order, match=0.05)


def run(settings: Settings, results: Results) -> None:
    print(f"\n{'planner':<54}{''.join(f'{v:>12}' for v in VARIANTS)}  auto / best")
    slowdowns = []
    curves: dict[str, dict[str, list[tuple[float, float]]]] = {title: {} for title in ORDERS.values()}
    for order, right in product(ORDERS, map(settings.rows, RIGHT_ROWS)):
        for position, workload in enumerate(_shapes(order, settings.rows(LEFT_ROWS), right)):
            steady = replace(workload, least_runs=LEAST_RUNS)
            measured = [measure(Job(steady, settings, "runjoin", variant)) for variant in VARIANTS]
            auto, hash_left, hash_right, merge = times = [m.seconds for m in measured]
            slowdowns.append(auto / min(hash_left, hash_right, merge))
            print(f"  {workload.name:<52}{''.join(f'{duration(t):>12}' for t in times)}  {slowdowns[-1]:.2f}")
            results.agree(workload.name, answers(measured))
            results.add("planner", workload.name, measured, slowdown=slowdowns[-1], target=MOST_SLOWDOWN)
            if position == 0:
                for line, seconds in (("hash", min(hash_left, hash_right)), ("merge", merge), ("auto", auto)):
                    curves[ORDERS[order]].setdefault(line, []).append((right, seconds))
    within = sum(slowdown <= MOST_SLOWDOWN for slowdown in slowdowns)
    print(
        f"\nplanner: {within} of {len(slowdowns)} within {MOST_SLOWDOWN}x of the best forced choice,", end=" "
    )
    print(f"target {verdict(within == len(slowdowns))}; worst {max(slowdowns):.2f}x")
    plot = WORK / "plots" / "strategies.svg"
    label = f"right rows ({settings.rows(LEFT_ROWS):,} on the left)"
    processes.call("bench.plots:draw", plot, label, curves, True)
    print(f"plot: {plot}")
