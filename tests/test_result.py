"""The ways to read a result."""

from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from tables import INNER, reader, rows

import runjoin


@pytest.fixture
def with_runs():
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], ["u", None])
    table = pa.table({"k": [1, 2, 3], "state": runs, "nested": pa.StructArray.from_arrays([runs], ["a"])})
    return runjoin.join(table, table.select(["k"]), on="k", order="left")


def test_nothing_is_read_before_the_first_batch(left, right):
    read = []

    def batches():
        read.append(True)
        yield from left.to_batches()

    result = runjoin.join(pa.RecordBatchReader.from_batches(left.schema, batches()), right, on="k")
    assert result.schema.names == ["k", "v", "w"]
    assert result.explain()
    assert repr(result) == "runjoin.Result: inner join on k (not yet run)\n  k: Int64\n  v: Utf8\n  w: Int64"
    result.__arrow_c_stream__()
    stream = pa.RecordBatchReader.from_stream(result)
    assert (read, result.report) == ([], None)
    assert rows(stream.read_all()) == INNER
    assert "(3 rows)" in repr(result)


@pytest.mark.parametrize("read", [runjoin.Result.to_arrow, runjoin.Result.to_polars, pa.table])
def test_report(left, right, read):
    result = runjoin.join(left, right, on="k")
    read(result)
    assert result.report["output_rows"] == 3
    assert result.report["left"].items() >= {"rows": 5, "matched_rows": 3, "null_keys": 1}.items()


def test_duckdb_reads_a_result_whose_input_is_read_once(left, right):
    result = runjoin.join(reader(left), right, on="k")  # noqa: F841 - the query names it
    assert duckdb.connect().sql("SELECT * FROM result ORDER BY ALL").fetchall() == INNER


def test_runs_are_kept_for_arrow_and_expanded_for_frames(with_runs):
    assert pa.types.is_run_end_encoded(with_runs.to_arrow()["state"].type)
    expected = [(1, "u", {"a": "u"}), (2, "u", {"a": "u"}), (3, None, {"a": None})]
    assert with_runs.to_polars().rows() == expected
    assert rows(pa.Table.from_pandas(with_runs.to_pandas())) == expected


def test_long_runs_are_expanded_in_bounded_batches():
    runs = {"k": 1, "text": "x" * 1000}
    table = pa.table(
        {name: pa.RunEndEncodedArray.from_arrays([200_000], [value]) for name, value in runs.items()}
    )
    plain = pa.schema({"k": pa.int64(), "text": pa.string()})
    stream = pa.RecordBatchReader.from_stream(runjoin.join(table, pa.table({"k": [1]}), on="k"), plain)
    sizes = [(batch.num_rows, batch.nbytes) for batch in stream]
    assert sum(count for count, _ in sizes) == 200_000
    assert max(size for _, size in sizes) <= 32 << 20


def test_pandas_gets_exact_integers_beside_nulls():
    right = pa.table({"k": [1], "id": [2**53 + 1], "flag": [True]})
    frame = runjoin.join(pa.table({"k": [1, 2]}), right, on="k", how="left", order="left").to_pandas()
    assert frame.dtypes.astype(str).tolist() == ["int64", "Int64", "boolean"]
    assert frame["id"].tolist() == [2**53 + 1, pd.NA]


def test_pandas_gets_layouts_that_it_can_read():
    views = pa.array([["x"]], pa.list_(pa.string_view()))
    table = pa.table({"k": [1], "views": views, "codes": pa.DictionaryArray.from_arrays([1], [None, "a"])})
    frame = runjoin.join(table, table.select(["k"]), on="k").to_pandas()
    assert (list(frame["views"][0]), frame["codes"][0]) == (["x"], "a")


def test_an_empty_result_has_its_columns(left, right):
    result = runjoin.join(left.slice(0, 0), right, on="k")
    assert result.to_arrow().shape == result.to_polars().shape == result.to_pandas().shape == (0, 3)


def test_requested_schema(left, right):
    wanted = pa.schema({"k": pa.int8(), "v": pa.dictionary(pa.int32(), pa.string()), "w": pa.float64()})
    table = pa.RecordBatchReader.from_stream(runjoin.join(left, right, on="k"), wanted).read_all()
    assert (table.schema, table.sort_by("w").to_pylist()[0]) == (wanted, {"k": 1, "v": "a", "w": 10.0})


@pytest.mark.parametrize(
    ("column", "wanted", "message"),
    [
        ([1.5], {"k": pa.int64(), "v": pa.int64()}, "would change"),
        ([300], {"k": pa.int64(), "v": pa.int8()}, "cannot be given as Int8"),
        ([1], {"k": pa.int64(), "v": pa.struct({"a": pa.int8()})}, "cannot be given as Struct"),
        ([1], {"v": pa.int64(), "k": pa.int64()}, "requested schema has the columns"),
    ],
)
def test_a_requested_schema_that_would_change_the_data_is_refused(column, wanted, message):
    result = runjoin.join(pa.table({"k": [1], "v": column}), pa.table({"k": [1]}), on="k")
    with pytest.raises(ValueError, match=message):
        pa.RecordBatchReader.from_stream(result, pa.schema(wanted)).read_all()


@pytest.mark.parametrize(
    ("name", "options", "read"),
    [
        ("out.parquet", {"compression": "zstd"}, pq.read_table),
        ("out.arrow", {}, lambda path: pa.ipc.open_file(path).read_all()),
        ("out.csv", {}, pyarrow.csv.read_csv),
        ("out.bin", {"format": "arrows"}, lambda path: pa.ipc.open_stream(path).read_all()),
    ],
)
def test_write(left, right, tmp_path, name, options, read):
    result = runjoin.join(left, right, on="k")
    result.write(tmp_path / name, **options)
    assert (rows(read(tmp_path / name)), result.report["output_rows"]) == (INNER, 3)


def test_write_replaces_a_file_only_when_told(left, right, tmp_path):
    result, path = runjoin.join(left, right, on="k"), tmp_path / "out.parquet"
    path.write_text("old")
    with pytest.raises(FileExistsError):
        result.write(path)
    assert path.read_text() == "old"
    result.write(str(path), overwrite=True)
    assert rows(pq.read_table(path)) == INNER


def test_csv_keeps_its_text_in_csv_and_gets_types_in_arrow(tmp_path):
    (tmp_path / "l.csv").write_text("k,price\n007,1.5\n8,2.25\n")
    (tmp_path / "r.csv").write_text("k,count\n007,3\n7,4\n")
    result = runjoin.join(tmp_path / "l.csv", tmp_path / "r.csv", on="k")
    result.write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "k,price,count\n007,1.5,3\n"
    assert rows(result) == [("007", 1.5, 3)]


def test_the_example_in_the_docs(script):
    page = (Path(__file__).parent.parent / "docs" / "python.md").read_text()
    example = page.split("```python")[1].split("```")[0]
    assert script(example + "print(os.listdir())") == "['orders.parquet']"
