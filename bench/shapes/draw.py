"""What a shape is, and how one is drawn. A name and a scale always give the same shape."""

import math
import random
from dataclasses import dataclass, replace

from bench.model import Format, Input, Kind, Saving, Workload, Writer

LEAST_ROWS, MOST_ROWS = 1_000, 30_000_000
MOST_OUTPUT_ROWS = 40_000_000
# Of the larger input, and of the output. Wide tables get fewer rows.
MOST_BYTES = {"arrow": 1_500_000_000, "ipc": 800_000_000, "parquet": 600_000_000, "csv": 250_000_000}

# About the bytes of a value.
KEYS = {
    "int32": 4,
    "int64": 8,
    "sparse": 8,
    "float": 8,
    "decimal": 16,
    "date": 4,
    "timestamp": 8,
    "text": 14,
    "long text": 40,
    "dictionary": 14,
}
FLAT = {
    "int32": 4,
    "int64": 8,
    "float": 8,
    "bool": 1,
    "timestamp": 8,
    "decimal": 16,
    "category": 16,
    "text": 20,
}
WIDE = ["long text", "list", "struct"]
PAYLOADS = FLAT | {"long text": 200, "list": 30, "struct": 30, "document": 2500, "vector": 512}

# Each key column after the first has this many values.
MINOR_KEYS = 12
# The large side's column that names its folders, and how many values it has.
PARTITION, PARTITIONS = "folder", 7
# Dates and dictionaries are keys only of this few values.
FEW_KEYS = 50_000


@dataclass(frozen=True)
class Side:
    rows: int
    order: str
    """Of the keys: `shuffled`, `sorted` or `nearly sorted`."""
    payload: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.rows:,} {self.order} [{_counted(self.payload)}]"


@dataclass(frozen=True)
class Shape:
    """A large table whose keys refer to those of a small one."""

    name: str
    format: Format
    how: Kind
    direction: str | None
    """Given for an as-of join."""
    times_ascend: bool
    order: str
    encoding: str
    large: Side
    small: Side
    small_is_left: bool
    keys: tuple[str, ...]
    duplicates: int
    """The small side's rows for each key."""
    match: float
    """The share of the large side's keys that the small side has."""
    skew: str
    null_keys: float
    null_values: float
    run_length: int
    """The mean number of the large side's rows in a row that share a key."""
    run_end_encoded: bool
    batch_rows: int | None
    """The size of a batch or a row group."""
    files: int
    """The number that the large side is cut into."""
    saving: Saving | None
    """How Parquet is written. Only the large side is partitioned."""

    @property
    def key_names(self) -> tuple[str, ...]:
        return tuple(f"k{index}" for index in range(len(self.keys)))

    @property
    def is_nested(self) -> bool:
        return bool({"list", "struct", "vector"} & {*self.large.payload, *self.small.payload})

    @property
    def workload(self) -> Workload:
        savings = [self.saving, self.saving and replace(self.saving, partition_by=None)]
        left, right = (
            Input(self.name, {"side": side}, self.format, saving)
            for side, saving in zip(
                ("left", "right"), savings[:: -1 if self.small_is_left else 1], strict=True
            )
        )
        keys = self.key_names
        if self.direction:
            options = {"direction": self.direction}
            return Workload(
                self.name, left, right, keys, keys, "left", None, self.times_ascend, None, options, asof="t"
            )
        # Polars can be told only of one column's order, and needs its own idea of that order to hold.
        is_plain = (
            len(keys) == 1 and not self.null_keys and self.keys != ("dictionary",) and self.format != "csv"
        )
        is_sorted = is_plain and self.large.order == self.small.order == "sorted"
        options = {"order": self.order, "encoding": self.encoding}
        return Workload(self.name, left, right, keys, keys, self.how, sorted=is_sorted, options=options)

    def __str__(self) -> str:
        sides = (self.small, self.large) if self.small_is_left else (self.large, self.small)
        times = "ascending" if self.times_ascend else "shuffled"
        words = [
            f"{'memory' if self.format == 'arrow' else self.format}"
            f" {f'asof {self.direction} ({times} times)' if self.direction else self.how}"
            f" {sides[0]} with {sides[1]} on {' + '.join(self.keys)}",
            f"{self.match:.0%} match",
            self.duplicates > 1 and f"{self.duplicates} rows a key",
            self.skew != "uniform" and self.skew,
            self.null_keys and f"{self.null_keys:.0%} null keys",
            self.null_values and f"{self.null_values:.0%} null values",
            self.run_length > 1 and f"runs of {self.run_length}{' (REE)' if self.run_end_encoded else ''}",
            self.batch_rows and f"batches of {self.batch_rows:,}",
            self.files > 1 and f"{self.files} files",
            self.saving and f"saved by {self.saving}",
            self.order != "any" and f"order {self.order}",
            self.encoding != "keep" and f"encoding {self.encoding}",
        ]
        return ", ".join(word for word in words if isinstance(word, str))


def _counted(payload: tuple[str, ...]) -> str:
    counts = ((payload.count(kind), kind) for kind in dict.fromkeys(payload))
    return ", ".join(f"{count} {kind}" if count > 1 else kind for count, kind in counts)


def draw(name: str, scale: float) -> Shape:
    """`scale` multiplies the most rows and bytes, and changes little else."""
    rng = random.Random(name)
    pick = rng.choice
    formats: dict[Format, int] = {"arrow": 5, "parquet": 3, "csv": 2, "ipc": 1}
    kinds: dict[Kind, int] = {"inner": 4, "left": 3, "right": 1, "full": 1, "semi": 1, "anti": 1}
    [kind], [how] = rng.choices([*formats], [*formats.values()]), rng.choices([*kinds], [*kinds.values()])
    direction = pick(["backward", "backward", "forward"]) if rng.random() < 0.1 and kind != "csv" else None
    how = "left" if direction else how
    orders = ["any"] * 5 + ["key", "any" if how in ("right", "full") else "left"]
    encodings = ["keep", "keep", "auto", "plain"] if kind in ("arrow", "ipc") else ["keep"]

    def payload(widths: list[int]) -> tuple[str, ...]:
        wide = {"csv": ["long text"], "parquet": [*WIDE, "document", "vector"]}.get(kind, WIDE)
        types = rng.sample([*FLAT, *wide], pick([1, 2, 4]))
        return tuple(pick(types) for _ in range(pick(widths)))

    key_orders = ["shuffled"] * 4 + ["sorted", "sorted", "nearly sorted"]
    large = Side(0, pick(key_orders), payload([1, 1, 2, 3, 5, 10, 40]))
    small = Side(0, pick([large.order, large.order, pick(key_orders)]), payload([1, 1, 2, 4, 12]))
    key_types = [*KEYS, "int64", "sparse", "text"]
    run_length = pick([1, 1, 1, 1, 4, 50, 2000])
    shape = Shape(
        name=name,
        format=kind,
        how=how,
        direction=direction,
        times_ascend=rng.random() < 0.6,
        order="any" if direction else pick(orders),
        encoding="keep" if direction else pick(encodings),
        large=large,
        small=small,
        small_is_left=rng.random() < 0.3,
        keys=tuple(pick(key_types) for _ in range(pick([1, 1, 1, 1, 2, 2, 3]))),
        duplicates=pick([20, 200]) if direction else pick([1, 1, 1, 1, 2, 5, 30]),
        match=pick([1, 1, 0.99, 0.9, 0.5, 0.1, 0.01]),
        skew=pick(["uniform"] * 3 + ["zipf", "one heavy key"]),
        # Polars groups an as-of join's null keys together.
        null_keys=0 if direction else pick([0, 0, 0, 0.01, 0.2]),
        null_values=pick([0, 0, 0.05, 0.5]),
        run_length=run_length,
        run_end_encoded=rng.random() < 0.5 and run_length > 1 and kind == "arrow",
        batch_rows=None if kind == "csv" else pick([None, None, 1024, 8192, 122_880]),
        files=1 if kind == "arrow" else pick([1, 1, 1, 8, 200]),
        saving=None,
    )
    if kind == "parquet":
        shape = replace(shape, saving=_saving(rng, shape), batch_rows=None)
    return _sized(shape, scale, size=rng.random(), ratio=10 ** (4 * rng.random() ** 2))


def _saving(rng: random.Random, shape: Shape) -> Saving:
    """Mostly a writer's defaults."""
    writers: list[Writer] = ["pyarrow", "pandas", "polars", "duckdb"]
    writer = rng.choice(writers)
    # Folders change the order of the rows.
    may_partition = shape.files == 1 and shape.order != "left" and not shape.direction
    return Saving(
        writer,
        codec=rng.choice([None] * 6 + ["snappy", "zstd", "gzip", "lz4", "uncompressed"]),
        group_rows=shape.batch_rows,
        page_version=rng.choice([1, 1, 2]) if writer in ("pyarrow", "pandas") else 1,
        partition_by=PARTITION
        if rng.random() < 0.25 and may_partition and shape.large.order == "shuffled"
        else None,
    )


def _sized(shape: Shape, scale: float, size: float, ratio: float) -> Shape:
    """Gives the large side rows: `size` of the way along a logarithmic scale, or as many as fit."""
    keys = sum(KEYS[key] for key in shape.keys)
    large_bytes, small_bytes = (sum(PAYLOADS[kind] for kind in s.payload) for s in (shape.large, shape.small))
    repeats_rows = shape.how not in ("semi", "anti") and not shape.direction
    fan_out = max(1, shape.match * shape.duplicates) if repeats_rows else 1
    output_rows = min(MOST_OUTPUT_ROWS, MOST_BYTES[shape.format] / (keys + large_bytes + small_bytes))
    wanted = LEAST_ROWS * math.pow(scale * MOST_ROWS / LEAST_ROWS, size)
    rows = max(LEAST_ROWS, round(min(wanted, scale * output_rows / fan_out)))
    distinct = max(5, round(rows / ratio / shape.duplicates))

    first, *others = shape.keys
    if distinct > FEW_KEYS * MINOR_KEYS ** len(others):
        first = {"date": "timestamp", "dictionary": "text"}.get(first, first)
    return replace(
        shape,
        large=replace(shape.large, rows=rows),
        small=replace(shape.small, rows=distinct * shape.duplicates),
        keys=tuple(
            "text" if key == "dictionary" and shape.format == "csv" else key for key in (first, *others)
        ),
        batch_rows=shape.batch_rows if (shape.batch_rows or 0) < rows else None,
        files=min(shape.files, rows // 100),
    )
