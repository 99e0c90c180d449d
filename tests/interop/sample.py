"""The join that every consumer is given, and the rows it should see."""

import pyarrow as pa

import runjoin

COLUMNS = ["row", "state", "level"]
RUN_COLUMNS = ["state", "level"]
# Key 2 has no match, so both columns have a null run there; each also has one of its own.
LOOKUP = {0: ("idle", 10), 1: ("busy", None), 3: (None, 0), 4: ("", -7), 5: ("busy", 2**53 + 1)}
KEYS = [key for key in range(6) for _ in range(500 + 37 * key)]
ROWS = [[row, *LOOKUP.get(key, (None, None))] for row, key in enumerate(KEYS)]

# Starts and ends inside runs, with null runs between.
OFFSET, LENGTH = 700, 1900
WANTED_STATE = "busy"
EXPECTED = {
    "read": ROWS,
    "slice": ROWS[OFFSET : OFFSET + LENGTH],
    "filter": [row for row in ROWS if row[1] == WANTED_STATE],
    "write": ROWS,
}


def join(encoding):
    states, levels = zip(*LOOKUP.values(), strict=True)
    left = pa.table({"key": KEYS, "row": range(len(KEYS))})
    right = pa.table({"key": list(LOOKUP), "state": states, "level": levels})
    return runjoin.join(left, right, on="key", how="left", select=COLUMNS, order="left", encoding=encoding)


def has_runs(schema):
    return all(pa.types.is_run_end_encoded(schema.field(name).type) for name in RUN_COLUMNS)
