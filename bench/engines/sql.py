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
    key = {"full": "coalesce(l.{0}, r.{1})", "right": "r.{1}"}.get(workload.how, "l.{0}")
    columns = [(key.format(c, keys[c]) if c in keys else f"l.{c}", c) for c in left_columns]
    if workload.how not in ("semi", "anti"):
        payloads = [c for c in right_columns if c not in workload.right_on]
        columns += [(f"r.{c}", f"{c}_right" if c in left_columns else c) for c in payloads]
    selected = ", ".join(f'{value} AS "{name}"' for value, name in columns)
    condition = " AND ".join(f"l.{a} = r.{b}" for a, b in keys.items())
    kind = {"semi": semi, "anti": semi.replace("SEMI", "ANTI")}.get(workload.how, workload.how.upper())
    if workload.asof:
        kind = "ASOF LEFT"
        condition += f" AND l.{workload.asof} {'>=' if workload.looks_back else '<='} r.{workload.asof}"
    select = f"SELECT {selected} FROM {left} AS l {kind} JOIN {right} AS r ON {condition}"
    if workload.order == "key":
        select += " ORDER BY " + ", ".join(f"{list(left_columns).index(c) + 1} NULLS LAST" for c in keys)
    return select
