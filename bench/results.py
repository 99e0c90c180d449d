"""Collects a run's figures and faults, and words them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from bench.model import MIB, Answer, Measurement, Timing


@dataclass
class Results:
    """What `--json` writes. Any fault makes the exit status 1; a missed target is no fault."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def add(
        self, family: str, name: str, measurements: Iterable[Measurement | Timing], **figures: object
    ) -> None:
        self.rows.append(
            {"family": family, "workload": name, **figures, "measurements": [asdict(m) for m in measurements]}
        )

    def fault(self, text: str) -> None:
        self.faults.append(text)
        print(f"  FAULT: {text}")

    def agree(self, name: str, answers: dict[str, Answer | None]) -> bool:
        known = {who: answer for who, answer in answers.items() if answer}
        if len(set(known.values())) <= 1:
            return True
        told = "; ".join(f"{who}: {a.rows} rows, checksum {a.checksum:016x}" for who, a in known.items())
        self.fault(f"{name}: the answers differ. {told}")
        return False


def answers(measurements: Iterable[Measurement | Timing]) -> dict[str, Answer | None]:
    return {f"{m.engine} ({m.variant})": m.answer for m in measurements}


def duration(seconds: float) -> str:
    return f"{seconds:.3f} s" if seconds >= 0.01 else f"{seconds * 1000:.3f} ms"


def size(count: int) -> str:
    return f"{count / MIB:,.{1 if count < 100 * MIB else 0}f} MiB"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
