"""Keys compare by what they mean, and metadata lasts just as long as it is true."""

import datetime as dt
import json
import uuid
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runjoin

ID, OTHER = uuid.UUID("0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0ff"), uuid.UUID(int=7)
IDS = pa.table({"id": [3, 2, 1]})
GRADES = pd.CategoricalDtype(["low", "unused", "medium", "high"], ordered=True)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keys(values):
    return pd.DataFrame({"k": values}) if isinstance(values, pd.Index) else pa.table({"k": values})


def uuids(*values):
    return pa.array([value.bytes for value in values], pa.uuid())


def periods(frequency, *values):
    return pd.PeriodIndex(values, freq=frequency)


def extension(name, storage, parameters=""):
    """A table whose key has an extension type that pyarrow need not know."""
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": parameters}
    return pa.table([storage], pa.schema([pa.field("k", storage.type, metadata=metadata)]))


def with_offsets(*pairs):
    fields = [
        pa.field("timestamp", pa.timestamp("s", "UTC"), False),
        pa.field("offset_minutes", pa.int16(), False),
    ]
    return extension("arrow.timestamp_with_offset", pa.array(pairs, pa.struct(fields)))


def csv(text):
    Path("keys.csv").write_text(text)
    return "keys.csv"


def saved(query):
    duckdb.sql(f"copy ({query}) to 'query.parquet'")
    return "query.parquet"


def matches(left, right, **options):
    return len(runjoin.join(left, right, "k", **options).to_arrow())


def text_of(result):
    result.write("out.csv", overwrite=True)
    return Path("out.csv").read_text().splitlines()[1:]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (lambda: keys(uuids(ID, OTHER)), lambda: keys([str(ID).upper(), "no UUID"])),
        (lambda: keys(uuids(ID, OTHER)), lambda: keys(pa.array([ID.bytes], pa.binary(16)))),
        (lambda: keys(uuids(ID, OTHER)), lambda: csv(f"k\n{ID}\nnone\n")),
        (lambda: saved(f"select '{ID}'::uuid k"), lambda: duckdb.sql(f"select '{ID}'::uuid k")),
        (lambda: keys(pa.array([2, 0], pa.int8()).cast(pa.bool8())), lambda: keys([True])),
        (lambda: keys(pa.array(["[1]", "2"], pa.json_())), lambda: keys(["[1]"])),
        (lambda: keys(periods("M", "2024-01", "2024-02")), lambda: keys(periods("M", "2024-01"))),
        (lambda: keys(periods("M", "2024-01")), lambda: csv("k\n2024-01\n648\n")),
        (lambda: with_offsets((3600, 60), (0, 0)), lambda: with_offsets((3600, -300))),
        (lambda: with_offsets((3600, 60)), lambda: keys(pa.array([3600], pa.timestamp("s", "Asia/Tokyo")))),
        (lambda: saved("select '12:00:00+00'::timetz k"), lambda: csv("k\n12:00:00+00\n13:00:00\n")),
        (
            lambda: extension("money", pa.array([1, 2]), "EUR"),
            lambda: extension("money", pa.array([1]), "EUR"),
        ),
    ],
)
def test_one_meaning_matches_in_any_storage(left, right):
    assert matches(left(), right()) == matches(right(), left()) == 1


@pytest.mark.parametrize(
    ("left", "right", "named"),
    [
        (lambda: keys(periods("M", "1974-01")), lambda: keys(periods("Q", "1982Q1")), "pandas period"),
        (lambda: keys(periods("M", "1974-01")), lambda: keys([48]), "pandas period"),
        (lambda: keys(pa.array([1], pa.int8()).cast(pa.bool8())), lambda: keys([1]), "Boolean"),
        (
            lambda: extension("money", pa.array([1]), "EUR"),
            lambda: extension("money", pa.array([1]), "USD"),
            "USD",
        ),
        (lambda: extension("money", pa.array([1])), lambda: keys([1]), "money"),
        (lambda: saved("select '12:00:00+00'::timetz k"), lambda: keys([dt.time(12)]), "in UTC"),
        (lambda: saved("select 1::variant k"), lambda: "query.parquet", "VARIANT"),
        (lambda: saved(f"select ['{ID}'::uuid] k"), lambda: keys([[str(ID)]]), "convert"),
    ],
)
def test_one_storage_does_not_match_another_meaning(left, right, named):
    with pytest.raises(runjoin.UsageError, match=f"cannot compare.*{named}"):
        matches(left(), right())


def test_an_as_of_join_does_not_take_months_for_quarters():
    months, quarters = keys(periods("M", "1974-03")), keys(periods("Q", "1982Q1"))
    with pytest.raises(runjoin.UsageError, match="pandas period"):
        runjoin.join_asof(months, quarters, "k")
    assert text_of(runjoin.join_asof(months, keys(periods("M", "1974-01")), "k")) == ["1974-03,1974-01"]


def test_a_full_join_of_uuids_with_their_text_gives_text():
    result = runjoin.join(keys(uuids(ID, OTHER)), keys([str(ID), "none"]), "k", how="full", order="left")
    assert result.to_arrow()["k"].to_pylist() == [str(ID), str(OTHER), "none"]


@pytest.mark.parametrize("empty", [[], [np.nan]])
@pytest.mark.parametrize("key", ["a", pd.Timestamp("2024-01-01")])
def test_a_key_without_values_compares_with_any_type(key, empty):
    out = runjoin.join(pd.DataFrame({"k": [key]}), pd.DataFrame({"k": empty}), "k", how="full", order="left")
    assert out.to_arrow()["k"].to_pylist() == [key, *[None] * len(empty)]


@pytest.mark.parametrize(
    ("table", "text"),
    [
        (keys(uuids(ID)), str(ID)),
        (keys(pa.ListArray.from_arrays([0, 1], uuids(ID))), f'"[""{ID}""]"'),
        (keys(pa.array([2], pa.int8()).cast(pa.bool8())), "true"),
        (keys(periods("Q", "2024Q3")), "2024Q3"),
        (with_offsets((0, 90)), "1970-01-01T01:30:00+01:30"),
        (pd.DataFrame({"k": pd.cut([0.7], [0.5, 1.0])}), '"(0.5, 1.0]"'),
    ],
)
def test_text_is_that_of_the_meaning(table, text):
    assert text_of(runjoin.join(table, table, "k")) == [text]


def test_an_unknown_type_passes_through_but_has_no_text():
    money = extension("money", pa.array([1]), "EUR")
    result = runjoin.join(money, money, "k")
    assert result.to_arrow().schema.field("k").metadata == money.schema.field("k").metadata
    with pytest.raises(runjoin.UsageError, match=r'"k".*money.*select='):
        text_of(result)


@pytest.mark.parametrize("encoding", ["keep", "auto"])
@pytest.mark.parametrize("name", ["out.parquet", "out.arrow"])
def test_ordered_categories_keep_their_order_and_unused_values(name, encoding):
    graded = pd.DataFrame({"id": [1, 2, 3], "grade": pd.Series(["high", "low", "medium"], dtype=GRADES)})
    graded.to_parquet("graded.parquet")
    runjoin.join(IDS[:2], "graded.parquet", "id", order="left", encoding=encoding).write(name)
    out = pd.read_feather(name) if name.endswith("arrow") else pd.read_parquet(name)
    assert (out["grade"].dtype, list(out["grade"])) == (GRADES, ["medium", "low"])


def test_categories_whose_orders_disagree_are_no_longer_ordered():
    left, right = (
        pd.DataFrame({"k": pd.Categorical(list(order), list(order), True)}) for order in ("ab", "bca")
    )
    out = runjoin.join(left, right, "k", how="full", order="left").to_pandas()["k"]
    assert (list(out), out.cat.ordered) == (["a", "b", "c"], False)


def test_a_full_join_of_two_enums_keeps_every_key():
    left = pl.DataFrame({"k": pl.Series(["hi"], dtype=pl.Enum(["lo", "hi"]))})
    right = pl.DataFrame({"k": pl.Series(["hi", "new"], dtype=pl.Enum(["new", "hi"]))})
    result = runjoin.join(left, right, "k", how="full", order="left")
    result.write("out.parquet")
    assert result.to_polars()["k"].to_list() == pl.read_parquet("out.parquet")["k"].to_list() == ["hi", "new"]


def test_field_ids_are_kept_only_while_they_are_distinct():
    def numbered(name, number):
        fields = [
            pa.field(n, pa.int64(), metadata={"PARQUET:field_id": str(i)})
            for n, i in [("id", 1), (name, number)]
        ]
        return pa.table([[1], [2]], pa.schema(fields))

    def ids_beside(number):
        runjoin.join(numbered("a", 2), numbered("b", number), "id").write("out.parquet", overwrite=True)
        return [(field.metadata or {}).get(b"PARQUET:field_id") for field in pq.read_schema("out.parquet")]

    assert (ids_beside(3), ids_beside(2)) == ([b"1", b"2", b"3"], [None] * 3)


def test_no_bound_or_order_is_claimed_that_a_nan_would_break():
    table = pa.table({"k": [1.0, float("nan")], "s": [{"x": 1.0}, {"x": float("nan")}]})
    runjoin.join(table, table.select(["k"]), "k", order="key").write("out.parquet")
    assert not pq.read_metadata("out.parquet").row_group(0).sorting_columns
    assert duckdb.sql("select count(*) from 'out.parquet' where s.x > 5").fetchall() == [(1,)]


def test_int96_is_an_instant_in_microseconds_unless_it_needs_nanoseconds():
    for nanoseconds, unit in [(1000, "us"), (1001, "ns")]:
        table = pa.table({"id": [1], "t": pa.array([nanoseconds], pa.timestamp("ns"))})
        pq.write_table(table, "int96.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
        out = runjoin.join("int96.parquet", IDS, "id").to_arrow()["t"]
        assert (out.type, out[0].value) == (pa.timestamp(unit, "UTC"), nanoseconds if unit == "ns" else 1)


@pytest.mark.parametrize("zone", [dt.UTC, None])
def test_key_type_timestamp_takes_unzoned_times_as_utc(zone):
    times, texts = (
        keys([dt.datetime(2024, 1, 1, tzinfo=zone)]),
        ["2024-01-01 00:00", "2024-01-01T01:00+01:00"],
    )
    assert matches(times, keys([dt.datetime(2024, 1, 1)]), key_type="timestamp") == 1
    for other in (keys(texts), csv("\n".join(["k", *texts]))):
        assert (matches(times, other, key_type="timestamp"), matches(other, other, key_type="timestamp")) == (
            2,
            4,
        )
        assert (
            runjoin.join_asof(other, times, "k", key_type="timestamp").to_arrow()["k_right"].null_count == 0
        )


@pytest.mark.parametrize("right", ["k\n1.0\n", "k\n1\n"])
def test_key_type_decimal_measures_a_tolerance_exactly(right):
    Path("left.csv").write_text("k\n1.1\n1.11\n")
    result = runjoin.join_asof("left.csv", csv(right), "k", tolerance=0.1, key_type="decimal", order="left")
    assert result.to_arrow()["k_right"].to_pylist() == [1, None]


def test_a_geoparquet_column_keeps_its_system_but_not_its_bounds():
    column = {
        "encoding": "WKB",
        "crs": {"id": {"code": 25832}},
        "bbox": [0, 0, 1, 1],
        "geometry_types": ["Point"],
    }
    entry = {"version": "1.1.0", "primary_column": "shape", "columns": {"shape": column}}
    shapes = pa.table({"id": [1], "shape": [b"\1\1\0\0\0" + bytes(16)]}, metadata={"geo": json.dumps(entry)})
    pq.write_table(shapes, "shapes.parquet")
    runjoin.join(pa.table({"id": [1], "shape": ["round"]}), "shapes.parquet", "id").write("out.parquet")
    written = json.loads(pq.read_metadata("out.parquet").metadata[b"geo"])
    expected = {"encoding": "WKB", "crs": column["crs"], "geometry_types": []}
    assert (written["primary_column"], written["columns"]) == ("shape_right", {"shape_right": expected})


@pytest.mark.parametrize("index", [pd.RangeIndex(3, 0, -1, name="id"), pd.Index([3, 1, 7], name="id")])
def test_a_named_pandas_index_is_a_column(index):
    pd.DataFrame({"x": index * 10}, index=index).to_parquet("indexed.parquet", row_group_size=2)
    out = runjoin.join(IDS, "indexed.parquet", "id").to_arrow()
    assert sorted(zip(*out.to_pydict().values(), strict=True)) == [
        (id, id * 10) for id in sorted(index) if id < 7
    ]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pl.DataFrame({"id": [1], "odd": pl.Series([ID], dtype=pl.Object)}), "Python objects"),
        (pl.LazyFrame({"id": [1], "odd": pl.Series([[1]], dtype=pl.List(pl.Int128))}), "128-bit"),
        (pd.DataFrame({"id": [1, 9], "odd": [1, "x"]}), "one type"),
        (duckdb.sql("select 1 id, '12:00:00+02'::timetz odd"), "offset"),
    ],
    ids=["object", "int128", "mixed", "timetz"],
)
def test_a_column_that_arrow_cannot_hold_stops_only_a_join_that_wants_it(frame, cause):
    with pytest.raises(runjoin.DataError, match=f'"odd".*{cause}.*select='):
        runjoin.join(frame, IDS, "id")
    assert runjoin.join(frame, IDS, "id", select="id").to_arrow().to_pydict() == {"id": [1]}


@pytest.mark.parametrize("name", ["wide.parquet", "wide.arrow"])
def test_so_does_a_file_with_integers_of_128_bits(name):
    frame = pl.DataFrame({"odd": pl.Series([2**100], dtype=pl.Int128), "id": [1]})
    frame.write_ipc(name) if name.endswith("arrow") else frame.write_parquet(name)
    with pytest.raises(runjoin.DataError, match=r'"odd".*128-bit'):
        runjoin.join(name, IDS, "id")
    assert runjoin.join(name, IDS, "id", select="id").to_arrow().to_pydict() == {"id": [1]}


def test_pandas_labels_that_are_not_text_and_series():
    assert matches(keys([1]), pd.Series([7], pd.Index([1], name="k"), name="s")) == 1
    assert runjoin.join(pd.DataFrame([[1, 2]]), pd.DataFrame([[1, 3]]), 0).to_arrow().shape == (1, 3)
    grouped = pd.DataFrame({"k": [1, 1], "x": [1, 2]}).groupby("k").agg({"x": ["min", "max"]}).reset_index()
    assert matches(grouped, keys([1])) == 1
