"""The families of workloads on which runjoin meets its peers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from bench.model import Input, Kind, Saving, Settings, Workload

M = 1_000_000
MEAN_TARGETS = {"plain": 2.0, "ordinary": 4.0}


def keyed(
    name: str,
    left_rows: int,
    right_rows: int,
    *,
    match: float = 1.0,
    zipf: bool = False,
    keys: str = "sparse",
    order: str = "shuffled",
    wide: bool = False,
) -> Workload:
    """Left rows that refer to the right's unique keys, with a share of `match` that find one."""
    shape = {"keys": keys, "order": order, "wide": wide}
    left = Input(
        "keyed.references", {"rows": left_rows, "to": right_rows, "match": match, "zipf": zipf, **shape}
    )
    return Workload(
        name, left, Input("keyed.unique", {"rows": right_rows, **shape}), sorted=order == "sorted"
    )


def on_files(workload: Workload, kind: Literal["parquet", "csv"], **changes: Any) -> Workload:
    left, right = replace(workload.left, format=kind), replace(workload.right, format=kind)
    return replace(workload, left=left, right=right, **changes)


def _j1(s: Settings, name: str, right: str, key: str, how: Literal["inner", "left"] = "inner") -> Workload:
    left, other = (Input("j1.table", {"name": table, "rows": s.rows(10 * M)}) for table in ("x", right))
    return Workload(name, left, other, (key,), (key,), how)


def _lineitem_with(s: Settings, name: str, right: str, factor: float, **shape: Any) -> Workload:
    left_on, right_on = {
        "orders": (("l_orderkey",), ("o_orderkey",)),
        "part": (("l_partkey",), ("p_partkey",)),
        "partsupp": (("l_partkey", "l_suppkey"), ("ps_partkey", "ps_suppkey")),
    }[right]
    left, other = (
        Input("tpch.table", {"name": t, "factor": factor * s.scale, **shape}) for t in ("lineitem", right)
    )
    return Workload(name, left, other, left_on, right_on)


def _readings(s: Settings, name: str, burst: int) -> Workload:
    devices = s.rows(100_000)
    left = Input("runs.readings", {"rows": s.rows(40 * M), "devices": devices, "burst": burst})
    return Workload(name, left, Input("runs.devices", {"rows": devices}))


def _plain(s: Settings) -> list[Workload]:
    workloads = [
        _j1(s, "j1-small", "small", "id1"),
        _j1(s, "j1-medium", "medium", "id2"),
        _j1(s, "j1-medium-left", "medium", "id2", "left"),
        _j1(s, "j1-dictionary", "medium", "id5"),
        _j1(s, "j1-big", "big", "id3"),
        keyed("sparse", s.rows(32 * M), s.rows(8 * M)),
        keyed("zipf", s.rows(32 * M), s.rows(4 * M), zipf=True),
        replace(keyed("semi", s.rows(32 * M), s.rows(2 * M), match=0.05), how="semi"),
        replace(keyed("full", s.rows(12 * M), s.rows(4 * M), match=0.5), how="full"),
        keyed("text", s.rows(10 * M), s.rows(2 * M), keys="text"),
        _lineitem_with(s, "two-keys", "partsupp", 2, narrow=True),
    ]
    return [replace(workload, target=1.2) for workload in workloads]


def _sorted(s: Settings) -> list[Workload]:
    workloads = [
        keyed("sorted-sparse", s.rows(32 * M), s.rows(8 * M), order="sorted"),
        _lineitem_with(s, "sorted-orders", "orders", 2, narrow=True),
    ]
    return [replace(workload, sorted=True, target=2) for workload in workloads]


def _runs(s: Settings) -> list[Workload]:
    shape = {"rows": s.rows(300_000), "distinct": s.rows(2_000)}
    left, right = (Input("runs.repeated", {**shape, "column": column}) for column in "vw")
    fan_out = Workload("fan-out", left, right)
    targets = [(_readings(s, "long-bursts", 1000), 30), (_readings(s, "short-bursts", 30), 10), (fan_out, 4)]
    return [replace(workload, target=target, options={"encoding": "auto"}) for workload, target in targets]


def _files(s: Settings) -> list[Workload]:
    unmatched = _lineitem_with(s, "parquet-unmatched", "orders", 1)
    thinned = replace(unmatched.right, arguments={**unmatched.right.arguments, "keep": 0.9})
    return [
        on_files(_lineitem_with(s, "parquet-orders", "orders", 1), "parquet", target=5),
        on_files(_lineitem_with(s, "parquet-part", "part", 1), "parquet", target=6),
        on_files(_readings(s, "parquet-readings", 1000), "parquet", target=15),
        on_files(replace(unmatched, right=thinned), "parquet", target=2),
        on_files(keyed("csv", s.rows(3 * M), s.rows(1.6 * M), keys="dense", wide=True), "csv", target=2),
    ]


def _saved(generator: str, saving: Saving | None = None, **arguments: Any) -> Input:
    return Input(generator, arguments, "parquet", saving or Saving("duckdb"))


def _ordinary(s: Settings) -> list[Workload]:
    """Files as people have them. Unless a job says otherwise, DuckDB wrote them."""

    def tpch(name: str, saving: Saving | None = None, **shape: Any) -> Input:
        return _saved("tpch.table", saving, name=name, factor=s.scale, **shape)

    def lineitem(name: str, left: Input, how: Kind, right: Input, target: float) -> Workload:
        key = {"part": "p_partkey", "supplier": "s_suppkey", "orders": "o_orderkey"}[right.arguments["name"]]
        return Workload(name, left, right, (f"l{key[1:]}",), (key,), how, target)

    def wide(name: str, left: Input, how: Kind, share: float, target: float) -> Workload:
        rows = left.arguments["rows"]
        right = _saved("documents.scores", rows=max(1, round(share * rows)), among=rows)
        return Workload(name, left, right, how=how, target=target)

    documents = _saved("documents.texts", rows=s.rows(250_000))
    by_year = tpch("lineitem", Saving("duckdb", partition_by="year"), with_year=True)
    csv = [Input("tpch.table", {"name": name, "factor": s.scale / 2}, "csv") for name in ("lineitem", "part")]
    return [
        lineitem("zstandard", tpch("lineitem", Saving("polars")), "left", tpch("part"), 5),
        lineitem("hive", by_year, "left", tpch("supplier"), 10),
        wide("small-groups", replace(documents, saving=Saving(group_rows=1000)), "left", 1, 10),
        lineitem("nine-tenths", tpch("lineitem"), "inner", tpch("orders", keep=0.9), 3.5),
        wide("documents-anti", documents, "anti", 0.01, 2.5),
        wide("vectors", _saved("documents.vectors", rows=s.rows(300_000)), "inner", 0.8, 3),
        lineitem("selective-semi", tpch("lineitem"), "semi", tpch("orders", keep=0.02), 1.5),
        replace(lineitem("csv-to-parquet", csv[0], "left", csv[1], 2), output_format="parquet"),
    ]


def _limited(s: Settings) -> list[Workload]:
    rows = s.rows(24 * M)
    left = Input("keyed.unique", {"rows": rows, "wide": True})
    right = Input("keyed.references", {"rows": s.rows(12 * M), "to": rows, "heavy": 0.4, "wide": True})
    targets = [
        (_lineitem_with(s, "limited-shuffled", "orders", 4, shuffled=True), 3.5),
        (replace(_lineitem_with(s, "limited-sorted", "orders", 4), sorted=True), 10),
        (Workload("limited-heavy-key", left, right), 2),
    ]
    documents = Workload(
        "limited-documents",
        _saved("documents.texts", rows=s.rows(250_000)),
        _saved("documents.scores", rows=s.rows(4 * M), among=s.rows(4 * M)),
        how="left",
        target=4,
        memory_mib=128,
        limits_peers=False,
    )
    return [
        *(on_files(workload, "parquet", memory_mib=256, target=target) for workload, target in targets),
        documents,
    ]


def _asof(s: Settings) -> list[Workload]:
    def ordered(name: str, order: str) -> Workload:
        shape = {"groups": s.rows(10_000), "order": order}
        left = Input("events.table", {"rows": s.rows(20 * M), "column": "v", **shape})
        right = Input("events.table", {"rows": s.rows(2 * M), "column": "w", **shape})
        return Workload(name, left, right, how="left", asof="t", sorted=order != "shuffled", target=2)

    return [
        ordered("asof-sorted", "time"),
        ordered("asof-grouped", "group"),
        ordered("asof-shuffled", "shuffled"),
    ]


def _small(_: Settings) -> list[Workload]:
    python = replace(keyed("small-python", 1000, 1000), target=1, least_runs=300)
    return [
        python,
        on_files(python, "csv", name="small-csv", whole_process=True, least_runs=20),
        on_files(python, "parquet", name="small-parquet", whole_process=True, least_runs=20),
    ]


FAMILIES: dict[str, Callable[[Settings], list[Workload]]] = {
    "plain": _plain,
    "sorted": _sorted,
    "runs": _runs,
    "files": _files,
    "ordinary": _ordinary,
    "limited": _limited,
    "small": _small,
    "asof": _asof,
}
