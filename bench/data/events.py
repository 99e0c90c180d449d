"""Events in groups, for as-of joins."""

import numpy as np
import pyarrow as pa

from bench.data.store import random

START = 1_700_000_000_000_000
SPAN = 30 * 86_400_000_000


def times(rng: np.random.Generator, rows: int) -> pa.Array:
    """They ascend over a month, and all differ: engines break ties in their own ways."""
    step = SPAN // rows
    return pa.array(START + np.arange(rows) * step + rng.integers(step, size=rows), pa.timestamp("us"))


def table(seed: int, rows: int, column: str, groups: int, order: str) -> pa.Table:
    """In the `order` of `time`, of `group` and then time, or `shuffled`."""
    rng = random(seed, "events", column)
    events = pa.table({"k": rng.integers(groups, size=rows), "t": times(rng, rows), column: rng.random(rows)})
    if order == "time":
        return events
    return events.sort_by("k") if order == "group" else events.take(rng.permutation(rows))
