import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runjoin

FIXTURES = {
    "equal": ["ok"] * 50_000,
    "different": list(range(1000)),
    "alternating": [0.0, -0.0] * 500,
    "long": [row // 400 for row in range(1000)],
    "nulls": [None, None, "", "", None, "0"],
    "nested": [[1, None], [1, None], [], None],
    "empty": [],
}
RUNS = {"equal": 1, "different": 1000, "alternating": 1000, "long": 3, "nulls": 4, "nested": 3, "empty": 0}


def runs(ends, values, width=np.int32):
    return pa.RunEndEncodedArray.from_arrays(pa.array(np.array(ends, width)), values)


@pytest.mark.parametrize("name", FIXTURES)
def test_a_round_trip(name):
    table = pa.table({"v": FIXTURES[name]}, metadata={"origin": "a test"})
    encoded = runjoin.encode(table)
    encoded.validate(full=True)
    assert encoded["v"].type == pa.run_end_encoded(pa.int32(), table["v"].type)
    assert encoded["v"].to_pylist() == FIXTURES[name]
    assert sum(len(chunk.run_ends) for chunk in encoded["v"].chunks) == RUNS[name]
    assert runjoin.decode(encoded).equals(table, check_metadata=True)
    for given in table, encoded, table.to_reader():
        found = runjoin.inspect(given)
        column = found["columns"][0]
        assert (found["rows"], column["runs"], column["nulls"]) == (
            len(table),
            RUNS[name],
            table["v"].null_count,
        )


def test_auto_chooses_for_each_column(tmp_path):
    rows = range(5000)
    table = pa.table({"id": rows, "day": [row // 999 for row in rows], "tag": ["some text", "other"] * 2500})
    pq.write_table(table, tmp_path / "a.parquet")
    for given in table, tmp_path / "a.parquet":
        assert runjoin.encode(given, encoding="auto").schema.types == [
            pa.int64(),
            pa.run_end_encoded(pa.int32(), pa.int64()),
            pa.dictionary(pa.int32(), pa.string()),
        ]
        assert [column["advice"] for column in runjoin.inspect(given)["columns"]] == [
            "plain",
            "ree",
            "dictionary",
        ]


def test_slices_and_spare_values():
    assert runjoin.decode(pa.table({"v": runs([2, 4], [7, 8, 9])}))["v"].to_pylist() == [7, 7, 8, 8]
    chunks = pa.chunked_array([runs([6], ["a"]).slice(0, 2), runs([1, 2], ["b", "b"])])
    (merged,) = runjoin.encode(pa.table({"v": chunks}))["v"].chunks
    assert (merged.run_ends.to_pylist(), merged.values.to_pylist()) == ([2, 4], ["a", "b"])


def test_five_billion_rows():
    table = pa.table({"v": runs([3 * 10**9, 5 * 10**9], [1, None], np.int64)})
    encoded = runjoin.encode(table, memory="64MiB")
    assert (len(encoded), encoded["v"].num_chunks) == (5 * 10**9, 3)
    column = runjoin.inspect(encoded)["columns"][0]
    assert (column["runs"], column["nulls"]) == (2, 2 * 10**9)


@pytest.mark.parametrize("function", [runjoin.encode, runjoin.decode, runjoin.inspect])
@pytest.mark.parametrize("ends", [[2, 2], [1, 3]])
def test_invalid_run_ends(function, ends):
    # pyarrow would refuse them, so they are put in afterwards.
    memory = np.array([2, 4], np.int32)
    table = pa.table({"v": pa.RunEndEncodedArray.from_arrays(pa.array(memory), [7, 8])})
    memory[:] = ends
    with pytest.raises(runjoin.DataError, match="run ends"):
        function(table)


def test_bad_arguments(left):
    with pytest.raises(runjoin.UsageError, match="ree"):
        runjoin.encode(left, encoding="rle")
    with pytest.raises(runjoin.ArgumentTypeError, match="__arrow_c_stream__"):
        runjoin.inspect([1, 2])


@pytest.mark.parametrize(
    "options",
    [{"order": "key"}, {"strategy": "merge"}, {"how": "full"}, {"how": "left", "indicator": True}],
    ids=str,
)
def test_five_billion_rows_in_unsorted_runs_stay_runs(options):
    ends = pa.array([2_500_000_000, 5_000_000_000], pa.int64())
    left = pa.table({"k": pa.RunEndEncodedArray.from_arrays(ends, [2, 1])})
    right = pa.table({"k": [1, 2], "v": ["a", "b"]})
    joined = runjoin.join(left, right, on="k", encoding="auto", **options).to_arrow()
    assert len(joined) == 5_000_000_000 and joined.get_total_buffer_size() < 1 << 20
    if "order" in options:
        assert [joined["v"][row].as_py() for row in (2_499_999_999, 2_500_000_000)] == ["a", "b"]


def test_many_slices_of_one_array_of_runs():
    keys = np.repeat(np.arange(10_000), 3)
    table = pa.table({"k": runs(np.arange(3, len(keys) + 1, 3), np.arange(10_000)), "row": range(len(keys))})
    slices = pa.Table.from_batches(table.to_batches(1000))
    joined = runjoin.join(slices, pa.table({"k": range(10_000)}), on="k", order="left", encoding="plain")
    assert joined.to_arrow().to_pydict() == {"k": keys.tolist(), "row": list(range(len(keys)))}
