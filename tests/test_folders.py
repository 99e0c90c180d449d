"""Folders whose files drift, and what only looks like a table of runjoin's."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runjoin

IDS = pa.table({"id": [1, 2, 3]})


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        Path(name).write_text(content)
    else:
        pq.write_table(pa.table(content), name)


def joined(path="d", **options):
    return runjoin.join(path, IDS, "id", how="left", order="left", **options)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([2**60 + 1], [2.0], pa.array([2**60 + 1, 2])),
        ([1], [2.5], pa.array([1.0, 2.5])),
        (["a"], pa.array([None], pa.float64()), pa.array(["a", None])),
        (pa.array([None], pa.int32()), [dt.date(2024, 1, 1)], pa.array([None, dt.date(2024, 1, 1)])),
        ([None], [[1]], pa.array([None, [1]])),
        (pa.array(["a"]).dictionary_encode(), ["b"], pa.array(["a", "b"])),
        ([Decimal("10.5")], [Decimal("0.25")], pa.array([Decimal("10.50"), Decimal("0.25")])),
        ([{"a": 1, "b": 2}], [{"c": 5, "B": 4}], pa.array([{"a": 1, "b": 2}, {"b": 4, "c": 5}])),
        ([[{"a": 1}]], [[{"b": "x"}]], pa.array([[{"a": 1}], [{"b": "x"}]])),
        ([{"a": None}], [{"a": "x"}], pa.array([{"a": None}, {"a": "x"}])),
        ([{"a": 1}], [{"a": 2.0}], pa.array([{"a": 1.0}, {"a": 2.0}])),
    ],
)
def test_a_column_that_drifts_keeps_every_value(first, second, expected):
    put("d/a.parquet", {"id": [1], "v": first})
    put("d/b.parquet", {"V": second, "ID": [2]})
    out = joined().to_arrow()
    assert (out.column_names, out["v"].type) == (["id", "v"], expected.type)
    assert out["v"].to_pylist() == expected.to_pylist()


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ([1], ["x"], r"a\.parquet.*b\.parquet"),
        ([2**60 + 1], [2.5], r"a\.parquet"),
        ([dt.datetime(2024, 1, 1)], [dt.datetime(2024, 1, 1, tzinfo=dt.UTC)], r"b\.parquet"),
        (
            pd.Series(pd.PeriodIndex(["2024"], freq="M")),
            pd.Series(pd.PeriodIndex(["2024"], freq="D")),
            "period",
        ),
    ],
)
def test_one_that_no_type_holds_stops_only_a_join_that_wants_it(first, second, cause):
    put("d/a.parquet", {"id": [1], "v": first})
    put("d/b.parquet", {"id": [2], "v": second})
    with pytest.raises(runjoin.DataError, match=f'"v".*{cause}'):
        joined().to_arrow()
    assert joined(select="id").to_arrow().to_pydict() == {"id": [1, 2]}
    assert runjoin.join(IDS, "d", "id", how="anti").to_arrow().to_pydict() == {"id": [3]}


def test_variants_that_are_stored_differently_are_refused():
    Path("d").mkdir()
    for id, value in enumerate(["{'a': 1}", "{'b': 'x'}"]):
        duckdb.sql(f"copy (select {id} id, {value}::variant v) to 'd/{id}.parquet'")
    with pytest.raises(runjoin.DataError, match=r'"v".*VARIANT is stored otherwise.*one file'):
        joined()


def test_names_that_one_file_has_in_two_cases_stay_apart():
    put("d/a.parquet", {"id": [1], "v": [1], "V": [2]})
    put("d/b.parquet", {"id": [2], "V": [3]})
    assert joined().to_arrow().to_pydict() == {"id": [1, 2], "v": [1, None], "V": [2, 3]}


@pytest.mark.parametrize("stored", ["year", "YEAR"])
def test_a_partition_column_that_only_some_files_have(stored):
    put("d/year=2023/a.parquet", {"id": [1], stored: pa.array([2023], pa.int16())})
    put("d/year=2024/a.parquet", {"id": [2]})
    assert joined().to_arrow().to_pydict() == {"id": [1, 2], stored: [2023, 2024]}
    years = pa.table({stored: [2024]})
    assert runjoin.join("d", years, stored).to_arrow()["id"].to_pylist() == [2]


@pytest.mark.parametrize("writer", ["duckdb", "polars", "pyarrow", "pandas"])
def test_partitions_as_each_writer_names_them(writer):
    table = pa.table({"id": [1, 2, 3], "place": ["a/b c=é%", None, "x"], "year": [None, -5, 2024]})
    by = ["place", "year"]
    match writer:
        case "duckdb":
            duckdb.from_arrow(table).write_parquet("d", partition_by=by)
        case "polars":
            pl.from_arrow(table).write_parquet("d", partition_by=by)
        case "pyarrow":
            pq.write_to_dataset(table, "d", by)
        case "pandas":
            table.to_pandas().convert_dtypes().to_parquet("d", partition_cols=by)
    assert joined().to_arrow().sort_by("id").to_pydict() == table.to_pydict()


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_file_that_lacks_the_key_is_named(suffix):
    put(f"d/a.{suffix}", "id,v\n1,2\n" if suffix == "csv" else {"id": [1], "v": [2]})
    put(f"d/b.{suffix}", "ident,v\n3,4\n" if suffix == "csv" else {"ident": [3], "v": [4]})
    result = joined()
    assert result.to_arrow()["id"].to_pylist() == [1, None]
    assert any(f'b.{suffix} has no column "id"' in note for note in result.report["notes"])


@pytest.mark.parametrize("path", ["d", "d/part=1", "d/*/*.parquet", "."])
@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")],
)
def test_a_table_with_a_log_is_refused_by_name(log, name, path):
    put("d/part=1/a.parquet", {"id": [1]})
    put(f"d/{log}", "{}")
    with pytest.raises(runjoin.DataError, match=name):
        joined(path)
    assert len(joined("d/part=1/a.parquet").to_arrow()) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"id":1}\n'),
        ("a.txt", '{"id": 1}\n'),
        ("a.json", '[\n  {\n    "id": 1}]'),
        ("d/a.ndjson", "{}"),
    ],
)
def test_json_is_refused_by_name(name, text):
    put(name, text)
    with pytest.raises(runjoin.DataError, match="JSON Lines"):
        joined(name.split("/")[0])


def test_a_url_is_refused_without_its_secrets():
    url = "s3://key:secret@bucket/a.parquet?signature=secret"
    for use in (joined, runjoin.join(IDS, IDS, "id").write):
        with pytest.raises(runjoin.UsageError, match="s3://… is a URL") as refusal:
            use(url)
        assert "secret" not in str(refusal.value)
