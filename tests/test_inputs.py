"""Every kind of input, and what reading it again does."""

import os
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import INNER, reader, rows

import runjoin


class Exporter:
    """An object of some library that runjoin does not know."""

    def __init__(self, data):
        self.data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self.data.__arrow_c_stream__(requested_schema)


REPEATABLE = {
    "table": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "chunks": lambda table: pa.Table.from_batches(table.to_batches(1)),
    "polars": pl.DataFrame,
    "lazy polars": lambda table: pl.DataFrame(table).lazy(),
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "duckdb": duckdb.from_arrow,
    "unknown": Exporter,
    "result": lambda table: runjoin.join(table, table, on="k", how="semi", nulls_equal=True),
}


@pytest.mark.parametrize("make", REPEATABLE.values(), ids=REPEATABLE)
def test_inputs_that_can_be_read_again(left, right, make):
    result = runjoin.join(make(left), make(right), on="k")
    assert rows(result.to_arrow()) == rows(result) == rows(result.to_arrow()) == INNER


@pytest.mark.parametrize("make", [reader, lambda table: Exporter(reader(table))])
def test_a_used_up_input_is_an_error(left, right, make):
    stream = make(left)
    result = runjoin.join(stream, right, on="k")
    assert rows(result.to_arrow()) == INNER
    for again in (result, runjoin.join(stream, right, on="k"), runjoin.join(result, right, on="k")):
        with pytest.raises(runjoin.UsageError, match="already been read"):
            again.to_arrow()
    with pytest.raises(pa.ArrowInvalid, match="already been read"):
        pa.table(result)


def test_a_partly_read_input_is_an_error(right):
    ones = pa.table({"k": np.ones(3_000_000, np.int64)})
    result = runjoin.join(reader(ones, 10_000), right, on="k", build="right", threads=2)
    with pa.RecordBatchReader.from_stream(result) as stream:
        stream.read_next_batch()
    with pytest.raises(runjoin.UsageError, match="already been read"):
        result.to_arrow()


def test_one_reader_cannot_be_both_sides(left):
    stream = reader(left)
    with pytest.raises(runjoin.UsageError, match="already been read"):
        runjoin.join(stream, stream, on="k", how="full").to_arrow()


def test_an_empty_reader_is_not_used_up(left, right):
    result = runjoin.join(reader(left.slice(0, 0)), right, on="k", how="right")
    assert result.to_arrow().num_rows == result.to_arrow().num_rows == 4


def test_two_long_queries_on_one_duckdb_connection():
    connection = duckdb.connect()
    queries = (connection.sql(f"SELECT range * {step} AS k FROM range(400000)") for step in (1, 2))
    keys = runjoin.join(*queries, on="k").to_arrow()["k"].to_numpy()
    assert np.array_equal(np.sort(keys), np.arange(0, 400_000, 2))


def test_a_file_is_read_as_it_then_is(left, right, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(left, "left.parquet")
    result = runjoin.join("left.parquet", right, on="k")
    monkeypatch.chdir(tmp_path.parent)
    assert rows(result) == INNER
    pq.write_table(left.slice(0, 1), tmp_path / "left.parquet")
    assert rows(result) == INNER[:1]


def test_a_pipe(right, tmp_path):
    pipe = tmp_path / "pipe.csv"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=("k,v\n1,a\n2,b\n2,c\n",), daemon=True).start()
    assert rows(runjoin.join(pipe, right, on="k").to_arrow()) == INNER


def test_only_a_named_pandas_index_is_a_column(right):
    frame = pd.DataFrame({"k": [9, 1, 2, 2], "v": list("zabc")}).iloc[[3, 1, 2]]
    assert rows(runjoin.join(frame, right, on="k")) == INNER
    assert rows(runjoin.join(frame.set_index("k"), right, on="k", select=["k", "v", "w"])) == INNER


def test_polars_columns_of_nulls(right):
    frame = pl.DataFrame({"k": [1], "none": [None], "list": [[None]], "struct": [{"a": None}]})
    assert rows(runjoin.join(frame, right, on="k")) == [(1, None, [None], {"a": None}, 10)]


def test_columns_that_pass_through_are_not_copied():
    left = pa.table({"k": np.arange(100_000) % 7, "v": np.arange(100_000)})
    result = runjoin.join(left, pa.table({"k": range(7), "w": range(7)}), on="k").to_arrow()
    own = left["v"].chunk(0).buffers()[1]
    assert result.num_rows == 100_000
    assert all(0 <= chunk.buffers()[1].address - own.address < own.size for chunk in result["v"].chunks)


NUMBERS = pa.array(range(6))
NESTED = pa.array([{"a": {"b": {"c": i}} if i != 3 else None} for i in range(6)])
RUNS = pa.RunEndEncodedArray.from_arrays([2, 5, 6], ["x", None, "z"])
SPARE_VALUES = pa.RunEndEncodedArray.from_buffers(
    pa.run_end_encoded(pa.int32(), pa.int64()), 6, [None], children=[pa.array([2, 6], pa.int32()), NUMBERS]
)
LAYOUTS = {
    "nested structs": NESTED,
    "list of sliced structs": pa.ListArray.from_arrays([0, 1, 1, 2, 3, 4, 5], NESTED.slice(1)),
    "fixed list of structs": pa.FixedSizeListArray.from_arrays(pa.concat_arrays([NESTED] * 2), 2),
    "sparse union": pa.UnionArray.from_sparse(pa.array([0, 1] * 3, pa.int8()), [NESTED, NUMBERS]),
    "map": pa.array([{"a": {"b": i}} for i in range(6)], pa.map_(pa.string(), pa.struct({"b": pa.int8()}))),
    "runs": RUNS,
    "runs in a struct": pa.StructArray.from_arrays([RUNS, SPARE_VALUES], ["a", "b"]),
    "more values than runs": SPARE_VALUES,
    "ordered dictionary": pa.DictionaryArray.from_arrays([1, 0, None, 1, 0, 1], ["p", "q"], ordered=True),
    "text": pa.array(["one", "two", None, "four", "", "six"]),
    "booleans": pa.array([True, None, False] * 2),
    "unaligned": pa.Array.from_buffers(
        pa.int64(), 6, [None, pa.py_buffer(b"\0" + NUMBERS.buffers()[1].to_pybytes())[1:]]
    ),
}


@pytest.mark.parametrize("build", ["left", "right"])
@pytest.mark.parametrize(("start", "length"), [(0, 6), (1, 4), (3, 3), (4, 0)])
@pytest.mark.parametrize("column", LAYOUTS.values(), ids=LAYOUTS)
def test_sliced_columns_keep_their_values_and_type(column, start, length, build):
    batch = pa.record_batch({"k": NUMBERS, "v": column}).slice(start, length)
    joined = runjoin.join(batch, pa.table({"k": [5, 3, 1, 2]}), on="k", build=build).to_arrow()
    assert joined.schema == batch.schema
    assert rows(joined) == [row for row in rows(batch) if row[0] in (1, 2, 3, 5)]
