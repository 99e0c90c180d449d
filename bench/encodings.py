"""Size and time against run length, and what `auto` costs where there are no runs."""

from dataclasses import replace

from bench import processes
from bench.measure import measure
from bench.model import MIB, WORK, Input, Job, Measurement, Settings, Workload
from bench.results import Results, duration, size, verdict
from bench.workloads import FAMILIES, M

BURSTS = (1, 2, 4, 8, 16, 64, 256, 1024)
WITHOUT_RUNS = ("j1-medium", "sparse", "text", "two-keys")
MOST_COST_OF_AUTO = 1.1
LEAST_RUNS = 5


def _plain_and_auto(workload: Workload, settings: Settings, results: Results) -> dict[str, Measurement]:
    def measured(encoding: str) -> Measurement:
        chosen = replace(workload, options={"encoding": encoding}, least_runs=LEAST_RUNS)
        return measure(Job(chosen, settings, "runjoin", "auto"))

    both = {encoding: measured(encoding) for encoding in ("plain", "auto")}
    results.agree(workload.name, {encoding: m.answer for encoding, m in both.items()})
    figures = "".join(f"{duration(m.seconds):>10}{size(m.output_bytes or 0):>11}" for m in both.values())
    print(f"  {workload.name:<16}{figures}  {both['auto'].run_columns}")
    results.add("encodings", workload.name, both.values())
    return both


def run(settings: Settings, results: Results) -> None:
    print(f"\n{'encodings':<18}{'plain':>21}{'auto':>21}  columns as runs")
    devices = settings.rows(100_000)
    times: dict[str, list[tuple[float, float]]] = {"plain": [], "auto": []}
    sizes: dict[str, list[tuple[float, float]]] = {"plain": [], "auto": []}
    for burst in BURSTS:
        left = Input("runs.readings", {"rows": settings.rows(10 * M), "devices": devices, "burst": burst})
        workload = Workload(f"bursts of {burst}", left, Input("runs.devices", {"rows": devices}))
        for encoding, m in _plain_and_auto(workload, settings, results).items():
            times[encoding].append((burst, m.seconds))
            sizes[encoding].append((burst, (m.output_bytes or 0) / MIB))
    for name, lines, unit in (("time", times, "seconds"), ("size", sizes, "MiB")):
        plot = WORK / "plots" / f"run-length-{name}.svg"
        processes.call("bench.plots:draw", plot, "rows in a burst", {f"the join's {name}": lines}, True, unit)
        print(f"plot: {plot}")

    costs = []
    for workload in FAMILIES["plain"](settings):
        if workload.name in WITHOUT_RUNS:
            both = _plain_and_auto(workload, settings, results)
            costs.append(both["auto"].seconds / both["plain"].seconds)
    print(
        f"  => without runs, auto takes at most {max(costs):.2f}x the time of plain, "
        f"target {MOST_COST_OF_AUTO}x {verdict(max(costs) <= MOST_COST_OF_AUTO)}"
    )
