"""Tables shaped as in the join task (J1) of db-benchmark.

Each of three keys has its values cut in three: nine tenths that both sides have, a tenth that only `x`
has, and as many that only the others have. `id4` to `id6` spell `id1` to `id3` as dictionaries of text.
"""

import numpy as np
import pyarrow as pa

from bench.data.store import labels, random


def table(seed: int, name: str, rows: int) -> pa.Table:
    distinct = [10, max(10, rows // 1000), rows][: {"small": 1, "medium": 2}.get(name, 3)]
    rows = distinct[-1]
    rng = random(seed, "j1", name)
    numbers, words = {}, {}
    for level, count in enumerate(distinct, start=1):
        shared = count * 9 // 10
        pool = random(seed, "j1", level).permutation(2 * count - shared).astype(np.int32) + 1
        values = np.sort(pool[:count] if name == "x" else np.concatenate([pool[:shared], pool[count:]]))
        # Every value appears at least once.
        codes = rng.permutation(np.concatenate([np.arange(count), rng.integers(count, size=rows - count)]))
        numbers[f"id{level}"] = values[codes]
        words[f"id{level + 3}"] = pa.DictionaryArray.from_arrays(codes.astype(np.int32), labels("id", values))
    measure = {"v1" if name == "x" else "v2": rng.uniform(0, 100, rows).round(6)}
    return pa.table(numbers | words | measure)
