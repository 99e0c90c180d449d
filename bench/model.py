"""What is measured, and what a measurement holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "bench" / ".work"
MIB = 1 << 20
# The variant in which runjoin gets text as Polars holds it.
AS_VIEWS = "views"

Format = Literal["arrow", "parquet", "csv", "ipc"]
"""Both `arrow` and `ipc` are Arrow IPC files, but `arrow` is loaded and joined in memory."""
Through = Literal["usual", "rust", "sql"]
"""How runjoin is reached. The usual way is Python in memory, and the command on files."""
Writer = Literal["pyarrow", "pandas", "polars", "duckdb"]
Kind = Literal["inner", "left", "right", "full", "semi", "anti"]


@dataclass(frozen=True)
class Settings:
    """The choices that hold for a whole run."""

    scale: float
    seed: int
    threads: int
    repeat: int
    engines: tuple[str, ...]
    check: bool
    through: Through = "usual"

    @property
    def data_folder(self) -> Path:
        return WORK / "data" / f"seed-{self.seed}-scale-{self.scale:g}"

    @property
    def environment(self) -> dict[str, str]:
        """For a process that runs a peer."""
        return {"POLARS_MAX_THREADS": str(self.threads)}

    def rows(self, full_size: float) -> int:
        return max(10, round(full_size * self.scale))


@dataclass(frozen=True)
class Saving:
    """How a Parquet input is written. What is left out is the writer's default."""

    writer: Writer = "pyarrow"
    codec: str | None = None
    group_rows: int | None = None
    page_version: int = 1
    """Only pyarrow and pandas have a choice."""
    partition_by: str | None = None
    """A column of whole numbers, for a Hive folder each."""

    def __str__(self) -> str:
        words = [
            self.writer,
            self.codec,
            self.group_rows and f"groups of {self.group_rows}",
            self.page_version > 1 and "v2 pages",
            self.partition_by and f"by {self.partition_by}",
        ]
        return " ".join(word for word in words if isinstance(word, str))


@dataclass(frozen=True)
class Input:
    """A generated table: a function of `bench.data`, its arguments, and the format it is kept in."""

    generator: str
    arguments: Mapping[str, Any]
    format: Format = "arrow"
    saving: Saving | None = None

    def path(self, settings: Settings) -> Path:
        words = [self.generator, *(f"{name}_{value}" for name, value in self.arguments.items())]
        words += str(self.saving or "").split()
        return settings.data_folder / f"{'-'.join(words)}.{self.format}"


@dataclass(frozen=True)
class Workload:
    """One join. Arrow inputs are joined in memory; other formats from file to file."""

    name: str
    left: Input
    right: Input
    left_on: tuple[str, ...] = ("k",)
    right_on: tuple[str, ...] = ("k",)
    how: Kind = "inner"
    target: float | None = None
    """The least ratio wanted of the fastest peer's time to runjoin's."""
    sorted: bool = False
    """Whether peers may be told that both sides are sorted by key. runjoin never is."""
    memory_mib: int | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    """Further options for runjoin. Peers follow its `order` and `direction`."""
    whole_process: bool = False
    """Whether peers, like runjoin, are timed as commands with their start-up."""
    least_runs: int = 1
    output_format: Format | None = None
    """If it is not the inputs'."""
    limits_peers: bool = True
    """Whether `memory_mib` holds for peers too."""
    asof: str | None = None
    """The time column of an as-of join, whose groups are the keys. `sorted` is then about the times."""

    @property
    def order(self) -> str:
        return self.options.get("order", "any")

    @property
    def looks_back(self) -> bool:
        return self.options.get("direction", "backward") == "backward"

    @property
    def in_memory(self) -> bool:
        return self.left.format == "arrow"


@dataclass(frozen=True)
class Job:
    """One workload for one engine, set up in one of the ways that it offers."""

    workload: Workload
    settings: Settings
    engine: str
    variant: str

    @property
    def left(self) -> Path:
        return self.workload.left.path(self.settings)

    @property
    def right(self) -> Path:
        return self.workload.right.path(self.settings)

    @property
    def patterns(self) -> tuple[Path, Path]:
        """The inputs, with a glob for one that is a folder."""
        left, right = (
            path / "**" / f"*{path.suffix}" if path.is_dir() else path for path in (self.left, self.right)
        )
        return left, right

    @property
    def memory_mib(self) -> int | None:
        """The limit for this engine."""
        return self.workload.memory_mib if self.workload.limits_peers or self.engine == "runjoin" else None

    @property
    def runs(self) -> int:
        """Under a memory limit, peers take minutes and run once."""
        if self.memory_mib and self.engine != "runjoin":
            return 1
        return max(self.settings.repeat, self.workload.least_runs)

    def output(self, scratch: Path) -> Path:
        return scratch / f"out.{self.workload.output_format or self.workload.left.format}"


@dataclass(frozen=True)
class Answer:
    """What identifies a join's result, whatever its order and layout."""

    rows: int
    checksum: int


@dataclass
class Measurement:
    """A job's best time and highest peak."""

    engine: str
    variant: str
    seconds: float
    peak_bytes: int
    answer: Answer | None = None
    output_bytes: int | None = None
    report: dict[str, Any] | None = None
    run_columns: int = 0
    """How many columns of runjoin's result in memory are run-end encoded."""


@dataclass
class Timing:
    """A best time in a process that engines share, where a peak would say nothing."""

    engine: str
    variant: str
    seconds: float
    answer: Answer | None = None


class Failure(Exception):
    """A child process gave no result."""
