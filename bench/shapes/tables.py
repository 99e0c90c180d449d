"""The tables of a shape. Each key is made from an id, in such a way that keys sort as their ids do."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bench.data import documents, events
from bench.data.keyed import Numbers, in_order, zipf_ranks
from bench.data.store import labels, random
from bench.shapes.draw import MINOR_KEYS, PARTITION, PARTITIONS, Shape, Side

HEAVY_SHARE = 0.3
VECTOR_LENGTH = 128
NULL = np.iinfo(np.int64).max


def tables(shape: Shape) -> tuple[pa.Table, pa.Table]:
    """The left and the right."""
    rng = random(0, shape.name)
    distinct = shape.small.rows // shape.duplicates
    # The first `distinct` are the small side's, and the others match nothing.
    ids = rng.permutation(distinct + max(1, math.ceil(distinct * (1 - shape.match))))
    keys = _keys(shape, rng, len(ids))

    def table(side: Side, own: Numbers, prefix: str) -> pa.Table:
        chosen = in_order(rng, own, side.order.split()[0]) if side.order != "shuffled" else own
        columns = dict(
            zip(shape.key_names, keys.take(pa.array(chosen, mask=chosen == NULL)).columns, strict=True)
        )
        if shape.run_end_encoded and side is shape.large:
            columns = {name: _as_runs(column) for name, column in columns.items()}
        if shape.direction:
            times = events.times(rng, side.rows)
            columns["t"] = times if shape.times_ascend else times.take(rng.permutation(side.rows))
        for index, kind in enumerate(side.payload):
            # The first has no nulls, since a row of nothing else is a blank line in CSV.
            nulls = (
                rng.random(side.rows, np.float32) < shape.null_values if index and shape.null_values else None
            )
            columns[f"{prefix}{index}"] = _values(rng, kind, side.rows, nulls)
        return pa.table(columns)

    small_ids = _with_nulls(
        rng, rng.permutation(np.repeat(ids[:distinct], shape.duplicates)), shape.null_keys
    )
    small = table(shape.small, small_ids, "s")
    large = table(shape.large, _references(shape, rng, ids, distinct), "v")
    if shape.saving and shape.saving.partition_by:
        large = large.append_column(PARTITION, pa.array(rng.integers(PARTITIONS, size=len(large))))
    return (small, large) if shape.small_is_left else (large, small)


def _references(shape: Shape, rng: np.random.Generator, ids: Numbers, distinct: int) -> Numbers:
    rows = shape.large.rows
    runs = -(-rows // shape.run_length)
    ranks = zipf_ranks(rng, runs, distinct) if shape.skew == "zipf" else rng.integers(distinct, size=runs)
    if shape.skew == "one heavy key":
        ranks[rng.random(runs, np.float32) < HEAVY_SHARE] = 0
    misses = np.flatnonzero(rng.random(runs, np.float32) >= shape.match)
    ranks[misses] = rng.integers(distinct, len(ids), size=len(misses))
    chosen = _with_nulls(rng, ids[ranks], shape.null_keys)
    if shape.run_length == 1:
        return chosen
    ends = np.append(np.sort(rng.integers(rows, size=runs - 1)), rows)
    return np.repeat(chosen, ends - np.append(0, ends[:-1]))


def _with_nulls(rng: np.random.Generator, ids: Numbers, share: float) -> Numbers:
    return np.where(rng.random(len(ids), np.float32) < share, NULL, ids) if share else ids


def _as_runs(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column if pa.types.is_dictionary(column.type) else pc.run_end_encode(column)


def _keys(shape: Shape, rng: np.random.Generator, count: int) -> pa.Table:
    """The key of each id below `count`. With several columns, an id's digits go one to each."""
    ids, columns = np.arange(count), []
    for kind in reversed(shape.keys[1:]):
        ids, digits = np.divmod(ids, MINOR_KEYS)
        columns.append(_ascending(rng, kind, MINOR_KEYS).take(digits))
    columns.append(_ascending(rng, shape.keys[0], int(ids[-1]) + 1).take(ids))
    return pa.table(columns[::-1], shape.key_names)


def _ascending(rng: np.random.Generator, kind: str, count: int) -> pa.Array:
    dense, step = np.arange(count), (1 << 62) // count
    sparse = dense * step + rng.integers(step, size=count)
    match kind:
        case "int32" | "int64":
            return pa.array(dense, kind)
        case "sparse":
            return pa.array(sparse)
        case "float":
            return pa.array(dense * 1.25 + 0.125)
        case "decimal":
            return _decimals(dense * 35)
        case "date":
            return pa.array(dense.astype(np.int32), pa.date32())
        case "timestamp":
            return events.times(rng, count)
        case "long text":
            return labels("urn:example:item:", sparse, 19)
    text = labels("id", dense, 8)
    return text.dictionary_encode() if kind == "dictionary" else text


def _decimals(hundredths: Numbers) -> pa.Array:
    words = np.column_stack([hundredths, np.zeros_like(hundredths)])
    return pa.Array.from_buffers(pa.decimal128(15, 2), len(words), [None, pa.py_buffer(words)])


def _offsets(rng: np.random.Generator, rows: int, lengths: range) -> NDArray[np.int32]:
    ends = np.cumsum(rng.integers(lengths.start, lengths.stop, size=rows))
    return np.concatenate([[0], ends]).astype(np.int32)


def _values(
    rng: np.random.Generator, kind: str, rows: int, nulls: NDArray[np.bool_] | None = None
) -> pa.Array:
    match kind:
        case "int32":
            values = pa.array(rng.integers(10_000, size=rows, dtype=np.int32))
        case "int64":
            values = pa.array(rng.integers(1 << 40, size=rows))
        case "float":
            values = pa.array(rng.integers(100_000_000, size=rows) / 100)
        case "bool":
            values = pa.array(rng.integers(2, size=rows, dtype=np.bool_))
        case "timestamp":
            values = events.times(rng, rows)
        case "decimal":
            values = _decimals(rng.integers(10_000_000, size=rows))
        case "category":
            values = labels("category ", np.arange(200)).take(rng.integers(200, size=rows))
        case "list":
            offsets = _offsets(rng, rows, range(7))
            values = pa.ListArray.from_arrays(offsets, _values(rng, "int64", int(offsets[-1])))
        case "vector":
            numbers = rng.standard_normal(rows * VECTOR_LENGTH, np.float32)
            values = pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * VECTOR_LENGTH, numbers)
        case "document":
            values = documents.prose(rng, rows).cast(pa.string())
        case "struct":
            values = pa.StructArray.from_arrays(
                [_values(rng, k, rows) for k in ("float", "category")], ["x", "y"]
            )
        case _:
            offsets = _offsets(rng, rows, range(50, 350) if kind == "long text" else range(6, 27))
            letters = np.frombuffer(rng.bytes(int(offsets[-1])), np.uint8) % 16 + ord("a")
            values = pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(letters))
    return values if nulls is None else values.take(pa.array(np.arange(rows), mask=nulls))
