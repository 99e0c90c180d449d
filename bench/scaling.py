"""How time and memory change with ten times the rows, and with 1, 2 and 32 threads."""

from dataclasses import replace

from bench.measure import measure
from bench.model import MIB, Job, Measurement, Settings
from bench.results import Results, duration, size
from bench.workloads import FAMILIES

# One for each way of matching and of writing.
WORKLOADS = (
    "j1-medium",
    "sparse",
    "full",
    "text",
    "sorted-sparse",
    "fan-out",
    "asof-sorted",
    "asof-shuffled",
    "parquet-unmatched",
    "csv",
    "limited-heavy-key",
)
GROWTH = 10
THREADS = (1, 2, 32)


def _measure(name: str, settings: Settings, results: Results) -> Measurement:
    [workload] = (w for make in FAMILIES.values() for w in make(settings) if w.name == name)
    m = measure(Job(workload, settings, "runjoin", "auto"))
    if workload.memory_mib and m.peak_bytes > workload.memory_mib * MIB:
        results.fault(f"{name}, {settings.threads} threads: runjoin took {size(m.peak_bytes)}")
    results.add("scaling", name, [m], scale=settings.scale, threads=settings.threads)
    return m


def run(settings: Settings, results: Results) -> None:
    print(f"\nscaling: on 2 threads; against 1/{GROWTH} of the rows; against 1 thread; 32 threads against 2")
    for name in WORKLOADS:
        small = _measure(
            name, replace(settings, scale=settings.scale / GROWTH, threads=2, check=False), results
        )
        one, two, many = (_measure(name, replace(settings, threads=n), results) for n in THREADS)
        results.agree(
            name, {f"{n} threads": m.answer for n, m in zip(THREADS, (one, two, many), strict=True)}
        )
        print(
            f"  {name:<18}{duration(two.seconds):>9}{size(two.peak_bytes):>11};"
            f"{two.seconds / small.seconds:5.1f}x the time,"
            f"{two.peak_bytes / small.peak_bytes:5.1f}x the memory;"
            f" {one.seconds / two.seconds:.2f}x as fast;"
            f" {many.seconds / two.seconds:.2f}x the time, in {size(many.peak_bytes)}"
        )
