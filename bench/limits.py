"""How time grows as the memory limit shrinks and as the input grows."""

from dataclasses import replace

from bench import processes
from bench.measure import measure
from bench.model import MIB, WORK, Job, Measurement, Settings, Workload
from bench.results import Results, answers, duration, size, verdict
from bench.workloads import M, keyed, on_files

LIMITS_MIB = (64, 96, 128, 192, 256, 384, 512, 1024, 2048)
GROWTH = (1, 2, 4, 7, 10)
GROWTH_LIMIT_MIB = 256
MOST_COST_OF_A_TENTH = 1.3


def _workload(settings: Settings, growth: int) -> Workload:
    left, right = settings.rows(4 * M * growth), settings.rows(2 * M * growth)
    return on_files(keyed(f"{left:,} with {right:,}", left, right, wide=True), "parquet")


def _spilled(measurement: Measurement) -> int:
    assert measurement.report is not None
    return int(measurement.report["spilled_bytes"])


def _measure(workload: Workload, limit: int | None, settings: Settings, results: Results) -> Measurement:
    name = f"{workload.name}, {f'{limit} MiB' if limit else 'no limit'}"
    m = measure(Job(replace(workload, memory_mib=limit), settings, "runjoin", "auto"))
    print(f"  {name:<44}{duration(m.seconds):>10}{size(m.peak_bytes):>12}  spilled {size(_spilled(m))}")
    if limit and m.peak_bytes > limit * MIB:
        results.fault(f"{name}: runjoin took {size(m.peak_bytes)}")
    results.add("limits", name, [m], memory_mib=limit)
    return m


def _against_limit(settings: Settings, results: Results) -> dict[int, Measurement]:
    print("\nlimits: time against the limit")
    workload = _workload(settings, 2)
    limited = {limit: _measure(workload, limit, settings, results) for limit in LIMITS_MIB}
    unlimited = _measure(workload, None, settings, results)
    results.agree(workload.name, {f"{n} MiB": m.answer for n, m in limited.items()} | answers([unlimited]))
    lines = {
        "limited": [(limit, m.seconds) for limit, m in limited.items()],
        "no limit": [(limit, unlimited.seconds) for limit in LIMITS_MIB],
    }
    _plot("memory-limit.svg", "memory limit (MiB)", {f"{workload.name} rows": lines}, logarithmic=True)
    return limited


def _a_tenth_too_large(by_limit: dict[int, Measurement], settings: Settings, results: Results) -> None:
    """Finds the least limit under which nothing spills, and takes an eleventh from it."""
    print("\nlimits: a side 10% too large for memory")
    workload = _workload(settings, 2)
    spills = max((limit for limit, m in by_limit.items() if _spilled(m)), default=0)
    fits = min((limit for limit in by_limit if limit > spills), default=0)
    if not spills or not fits:
        print("  not measured: at this scale the join spills under every limit or under none")
        return
    probe = replace(settings, repeat=1, check=False)
    while fits - spills > max(1, fits // 100):
        middle = (fits + spills) // 2
        spilled = _spilled(measure(Job(replace(workload, memory_mib=middle), probe, "runjoin", "auto")))
        spills, fits = (middle, fits) if spilled else (spills, middle)
    roomy, tight = (
        _measure(workload, n, settings, results) for n in (fits, max(LIMITS_MIB[0], int(fits / 1.1)))
    )
    results.agree(workload.name, {"fitting": roomy.answer, "too large": tight.answer})
    cost = tight.seconds / roomy.seconds
    print(
        f"  => {cost:.2f}x the time, target {MOST_COST_OF_A_TENTH}x {verdict(cost <= MOST_COST_OF_A_TENTH)}"
    )
    results.add("limits", "a side 10% too large", [roomy, tight], slowdown=cost, target=MOST_COST_OF_A_TENTH)


def _against_size(settings: Settings, results: Results) -> None:
    print("\nlimits: time against the input's size")
    lines: dict[str, list[tuple[float, float]]] = {f"{GROWTH_LIMIT_MIB} MiB": [], "no limit": []}
    for growth in GROWTH:
        workload = _workload(settings, growth)
        measured = dict(
            zip(
                lines,
                (_measure(workload, n, settings, results) for n in (GROWTH_LIMIT_MIB, None)),
                strict=True,
            )
        )
        results.agree(workload.name, {line: m.answer for line, m in measured.items()})
        for line, m in measured.items():
            lines[line].append((growth, m.seconds))
    panels = {f"multiples of {_workload(settings, 1).name} rows": lines}
    _plot("input-size.svg", "input size", panels, logarithmic=False)


def _plot(name: str, label: str, panels: object, logarithmic: bool) -> None:
    processes.call("bench.plots:draw", WORK / "plots" / name, label, panels, logarithmic)
    print(f"plot: {WORK / 'plots' / name}")


def run(settings: Settings, results: Results) -> None:
    _a_tenth_too_large(_against_limit(settings, results), settings, results)
    _against_size(settings, results)
