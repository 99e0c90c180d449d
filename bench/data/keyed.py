"""A table of unique keys, and one that refers to it."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bench.data.store import labels, random

Numbers = NDArray[np.int64]
NEARLY_SORTED_STRAYS = 0.01


def unique(
    seed: int, rows: int, keys: str = "sparse", order: str = "shuffled", wide: bool = False
) -> pa.Table:
    rng = random(seed, "unique")
    columns = {"k": _keys(seed, rng, np.arange(rows), keys, order), "w": rng.integers(1 << 30, size=rows)}
    return pa.table(columns | (_wide_columns(rng, rows, "w") if wide else {}))


def references(
    seed: int,
    rows: int,
    to: int,
    match: float = 1.0,
    zipf: bool = False,
    heavy: float = 0.0,
    keys: str = "sparse",
    order: str = "shuffled",
    wide: bool = False,
) -> pa.Table:
    """A share `match` of the rows have a key of `unique(to)`, and a share `heavy` all have the same one."""
    rng = random(seed, "references")
    ids = zipf_ranks(rng, rows, to) if zipf else rng.integers(to, size=rows)
    ids[rng.random(rows) >= match] += to
    ids[rng.random(rows) < heavy] = 0
    columns = {"k": _keys(seed, rng, ids, keys, order), "v": rng.uniform(0, 1e6, rows).round(2)}
    return pa.table(columns | (_wide_columns(rng, rows, "v") if wide else {}))


def zipf_ranks(rng: np.random.Generator, rows: int, count: int) -> Numbers:
    weights = np.cumsum(1 / np.arange(1, count + 1))
    return np.searchsorted(weights, rng.uniform(0, weights[-1], rows))


def in_order(rng: np.random.Generator, values: Numbers, order: str) -> Numbers:
    """`shuffled`, `sorted`, or `nearly` sorted."""
    values = rng.permutation(values) if order == "shuffled" else np.sort(values)
    if order == "nearly":
        strays = rng.choice(len(values), int(len(values) * NEARLY_SORTED_STRAYS), replace=False)
        values[strays] = values[rng.permutation(strays)]
    return values


def _keys(seed: int, rng: np.random.Generator, ids: Numbers, kind: str, order: str) -> pa.Array:
    values = in_order(rng, ids if kind == "dense" else _spread(seed, ids), order)
    return labels("account-no-", values, 19) if kind == "text" else pa.array(values)


def _spread(seed: int, ids: Numbers) -> Numbers:
    """A one-to-one map onto 63 bits: every step can be undone modulo 2^63."""
    mask = np.uint64((1 << 63) - 1)
    values = ids.astype(np.uint64) + np.uint64(1)
    for factor in random(seed, "spread").integers(1 << 62, 1 << 63, size=3, dtype=np.uint64):
        values = (values * (factor | np.uint64(1))) & mask
        values ^= values >> np.uint64(31)
    return values.astype(np.int64)


def _wide_columns(rng: np.random.Generator, rows: int, prefix: str) -> dict[str, pa.Array]:
    return {
        f"{prefix}_count": pa.array(rng.integers(10_000, size=rows)),
        f"{prefix}_group": labels("group ", rng.integers(500, size=rows)),
        f"{prefix}_note": labels("reference ", rng.integers(1 << 62, size=rows), 19),
    }
