"""Wide rows: long text and vectors, and the narrow tables that are joined to them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.keyed import zipf_ranks
from bench.data.store import random

VOCABULARY = 30_000
# With a space after each, about 2.5 KB.
WORDS = range(200, 520)
DIMENSIONS = 384


def prose(rng: np.random.Generator, rows: int) -> pa.Array:
    """Words as frequent as those of a language are, so that they compress like prose."""
    letters = np.frombuffer(b"etaoinshrdlcumwfgypb", np.uint8)
    words = pa.array([rng.choice(letters, rng.integers(2, 11)).tobytes().decode() for _ in range(VOCABULARY)])
    offsets = np.append(0, np.cumsum(rng.integers(WORDS.start, WORDS.stop, size=rows)))
    chosen = words.cast(pa.large_string()).take(zipf_ranks(rng, int(offsets[-1]), VOCABULARY))
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, chosen), pa.scalar(" ", pa.large_string()))


def texts(seed: int, rows: int) -> pa.Table:
    return pa.table({"k": np.arange(rows), "text": prose(random(seed, "documents"), rows)})


def vectors(seed: int, rows: int) -> pa.Table:
    values = random(seed, "vectors").standard_normal(rows * DIMENSIONS, np.float32)
    offsets = np.arange(rows + 1, dtype=np.int32) * DIMENSIONS
    return pa.table({"k": np.arange(rows), "vector": pa.ListArray.from_arrays(offsets, values)})


def scores(seed: int, rows: int, among: int) -> pa.Table:
    """A score for each of `rows` different ids below `among`, in no order."""
    rng = random(seed, "scores", rows, among)
    return pa.table({"k": rng.permutation(among)[:rows], "score": rng.random(rows)})
