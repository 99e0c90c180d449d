"""Tables whose joins have long runs of equal values."""

import numpy as np
import pyarrow as pa

from bench.data.store import labels, random


def readings(seed: int, rows: int, devices: int, burst: int) -> pa.Table:
    """Sensor readings that arrive about `burst` at a time from one device, with a run-end encoded key."""
    rng = random(seed, "readings")
    ends = np.unique(np.append(rng.integers(1, rows, size=rows // burst), rows)).astype(np.int32)
    key = pa.RunEndEncodedArray.from_arrays(ends, rng.integers(devices, size=len(ends)))
    time = pa.array(1_700_000_000_000 + np.cumsum(rng.integers(1, 20, size=rows)), pa.timestamp("ms"))
    return pa.table({"k": key, "time": time, "value": rng.normal(20, 5, rows)})


def devices(seed: int, rows: int) -> pa.Table:
    rng = random(seed, "devices")
    return pa.table(
        {
            "k": rng.permutation(rows),
            "site": labels("site-", rng.integers(500, size=rows), 4),
            "model": labels("thermometer-", rng.integers(40, size=rows), 2),
            "floor": rng.integers(60, size=rows),
            "gain": rng.uniform(0.9, 1.1, rows),
        }
    )


def repeated(seed: int, rows: int, distinct: int, column: str) -> pa.Table:
    rng = random(seed, "repeated", column)
    return pa.table({"k": rng.integers(distinct, size=rows), column: rng.integers(1 << 40, size=rows)})
