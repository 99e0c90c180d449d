"""Runs a family of workloads on every engine, and compares runjoin with the fastest peer."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict

from bench.engines import variants
from bench.measure import make_inputs, measure
from bench.model import MIB, Answer, Failure, Job, Measurement, Settings, Workload
from bench.results import Results, answers, duration, size, verdict
from bench.workloads import MEAN_TARGETS


def run(family: str, workloads: Sequence[Workload], settings: Settings, results: Results) -> None:
    ratios = [ratio for w in workloads if (ratio := _compare(family, w, settings, results)) is not None]
    if len(ratios) > 1:
        mean = statistics.geometric_mean(ratios)
        target = MEAN_TARGETS.get(family)
        goal = f", target {target:g}x {verdict(mean >= target)}" if target else ""
        print(
            f"\n{family}: geometric mean of {len(ratios)} ratios {mean:.2f}x{goal}; lowest {min(ratios):.2f}x"
        )


def _compare(family: str, workload: Workload, settings: Settings, results: Results) -> float | None:
    print(f"\n{family}: {workload.name}")
    make_inputs(workload, settings)
    tried = {engine: _try_variants(engine, workload, settings, results) for engine in settings.engines}
    everything = [m for measurements in tried.values() for m in measurements]
    best = {engine: min(ms, key=lambda m: m.seconds) for engine, ms in tried.items() if ms}
    agreed = _check_answers(workload, settings, everything, results)
    own = best.pop("runjoin", None)
    ratio = None
    if own and workload.memory_mib and own.peak_bytes > workload.memory_mib * MIB:
        results.fault(f"{workload.name}: runjoin took {size(own.peak_bytes)}, over its limit")
    if own and best and agreed:
        peer = min(best.values(), key=lambda m: m.seconds)
        ratio = peer.seconds / own.seconds
        line = f"  => {ratio:.2f}x {peer.engine}"
        if workload.target:
            line += f", target {workload.target:g}x {verdict(ratio >= workload.target)}"
        line += f"; {own.peak_bytes / peer.peak_bytes:.2f} of its memory"
        polars_bytes = best["polars"].output_bytes if "polars" in best else None
        if own.output_bytes and polars_bytes:
            line += f"; file {own.output_bytes / polars_bytes:.2f} of Polars'"
        print(line)
    results.add(family, workload.name, everything, ratio=ratio, target=workload.target)
    return ratio


def _try_variants(engine: str, workload: Workload, settings: Settings, results: Results) -> list[Measurement]:
    """Prints the fastest, and gives all that finish."""
    done = []
    for variant in variants(engine, workload):
        try:
            done.append(measure(Job(workload, settings, engine, variant)))
        except Failure as failure:
            if engine == "runjoin":
                results.fault(f"{workload.name}: runjoin failed: {failure}")
            else:
                print(f"  {engine:<11} failed ({variant}): {str(failure).splitlines()[0][:150]}")
    if done:
        best = min(done, key=lambda m: m.seconds)
        details = [best.variant] if len(done) > 1 else []
        details += [f"{best.answer.rows:,} rows"] if best.answer else []
        details += [f"gave {size(best.output_bytes)}"] if best.output_bytes else []
        if best.report and best.report["spilled_bytes"]:
            details.append(f"spilled {size(best.report['spilled_bytes'])}")
        print(f"  {engine:<11}{duration(best.seconds):>10}{size(best.peak_bytes):>12}  {', '.join(details)}")
    return done


def _check_answers(
    workload: Workload, settings: Settings, measured: list[Measurement], results: Results
) -> bool:
    """The peers' answer is kept, so that later runs of runjoin alone are checked too."""
    kept = settings.data_folder / f"{workload.name}.answer.json"
    given = answers(measured)
    of_peers = [m.answer for m in measured if m.engine != "runjoin" and m.answer]
    if len(set(of_peers)) == 1:
        kept.write_text(json.dumps(asdict(of_peers[0])))
    elif not of_peers and kept.exists():
        given["peers, earlier"] = Answer(**json.loads(kept.read_text()))
    elif not of_peers and settings.check:
        print("  (no peer has given an answer to check this against)")
    return results.agree(workload.name, given)
