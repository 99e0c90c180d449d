"""A workload as SQL, with the columns that runjoin gives."""

from collections.abc import Sequence
from pathlib import Path

from bench.model import Workload


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def query(
    workload: Workload,
    left_columns: Sequence[str],
    right_columns: Sequence[str],
    left: str = "l",
    right: str = "r",
    semi: str = "LEFT SEMI",
) -> str:
    keys = dict(zip(workload.left_on, workload.right_on, strict=True))
    filled = keys if workload.how == "full" else {}
    columns = [(f"coalesce(l.{c}, r.{filled[c]})" if c in filled else f"l.{c}", c) for c in left_columns]
    if workload.how != "semi":
        payloads = [c for c in right_columns if c not in workload.right_on]
        columns += [(f"r.{c}", f"{c}_right" if c in left_columns else c) for c in payloads]
    selected = ", ".join(f'{value} AS "{name}"' for value, name in columns)
    condition = " AND ".join(f"l.{a} = r.{b}" for a, b in keys.items())
    kind = semi if workload.how == "semi" else workload.how.upper()
    return f"SELECT {selected} FROM {left} AS l {kind} JOIN {right} AS r ON {condition}"
