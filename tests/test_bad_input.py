"""Bad input gets an error that names the cause, and leaves no file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import reader

import runjoin


@pytest.mark.parametrize(
    ("options", "builtin", "message"),
    [
        ({}, ValueError, "name the keys"),
        ({"on": []}, ValueError, "key"),
        ({"on": "k", "left_on": "k"}, ValueError, "either"),
        ({"left_on": ["k", "v"], "right_on": "k"}, ValueError, "as many"),
        ({"on": "kk"}, ValueError, "kk"),
        ({"on": "v=w"}, ValueError, "Utf8.*Int64"),
        ({"on": 3}, TypeError, "on must be a string"),
        ({"on": "k", "how": "outer"}, ValueError, "inner, left"),
        ({"on": "k", "select": "nothing"}, ValueError, "nothing"),
        ({"on": "k", "threads": 0}, ValueError, "threads must be at least 1"),
        ({"on": "k", "memory": "lots"}, ValueError, "lots"),
        ({"on": "k", "trim": "yes"}, TypeError, "trim must be True or False"),
    ],
)
def test_bad_options_are_refused_at_once(left, right, options, builtin, message):
    with pytest.raises(runjoin.Error, match=message) as raised:
        runjoin.join(left, right, **options)
    assert isinstance(raised.value, builtin)


def test_too_small_a_memory_limit(left, right):
    with pytest.raises(runjoin.Error, match="64"):
        runjoin.join(left, right, on="k", memory="1MiB").to_arrow()


@pytest.mark.parametrize("given", [None, {"k": [1]}, pa.chunked_array([[1]])], ids=type)
def test_an_object_that_is_no_table(right, given):
    with pytest.raises(runjoin.Error, match="input"):
        runjoin.join(given, right, on="k")


def test_missing_files(left, right, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.csv") as raised:
        runjoin.join(left, tmp_path / "gone.csv", on="k")
    assert isinstance(raised.value, runjoin.Error)
    with pytest.raises(runjoin.MissingFileError, match="nowhere"):
        runjoin.join(left, right, on="k").write(tmp_path / "nowhere" / "out.csv")


@pytest.mark.parametrize("name", ["empty.parquet", "truncated.parquet", "truncated.arrow", "ragged.csv"])
def test_broken_files(left, right, tmp_path, name, command):
    path, good, output = tmp_path / name, tmp_path / "good.parquet", tmp_path / "out.csv"
    pq.write_table(right, good)
    if name == "ragged.csv":
        path.write_text("k,v\n1,a\n2,b\n3,c,extra\n")
    else:
        runjoin.join(left, right, on="k").write(path)
        path.write_bytes(b"" if "empty" in name else path.read_bytes()[:-20])
    output.write_text("old")
    with pytest.raises(runjoin.DataError, match=name):
        runjoin.join(path, good, on="k").write(output, overwrite=True)
    done = command("join", path, good, "--on", "k", "-o", output, "--overwrite")
    assert (done.returncode, name in done.stderr, output.read_text()) == (1, True, "old")


def test_bad_usage_of_the_command(right, tmp_path, command):
    pq.write_table(right, tmp_path / "r.parquet")
    done = command("join", "r.parquet", "r.parquet", "--on", "kk", cwd=tmp_path)
    assert (done.returncode, done.stdout, "kk" in done.stderr) == (2, "", True)


def test_an_input_that_fails_part_way(left, right, tmp_path):
    def failing():
        def batches():
            yield from left.to_batches()
            raise RuntimeError("the line went dead")

        return runjoin.join(pa.RecordBatchReader.from_batches(left.schema, batches()), right, on="k")

    with pytest.raises(runjoin.DataError, match="the line went dead"):
        failing().write(tmp_path / "out.parquet")
    assert list(tmp_path.iterdir()) == []
    stream = pa.RecordBatchReader.from_stream(failing())
    for _ in range(2):
        with pytest.raises(pa.ArrowInvalid, match="the line went dead"):
            stream.read_all()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("ends", [[4, 4], [1, 3], [0, 4], [-1, 4]])
def test_invalid_run_ends(right, ends, streamed):
    # pyarrow would refuse them, so they are put in afterwards.
    memory = np.array([2, 4], np.int32)
    table = pa.table({"k": [1, 2, 3, 4], "runs": pa.RunEndEncodedArray.from_arrays(pa.array(memory), [7, 8])})
    memory[:] = ends
    with pytest.raises(runjoin.DataError, match="run ends"):
        runjoin.join(reader(table, None) if streamed else table, right, on="k").to_arrow()


def _bad_offsets():
    offsets = np.array([0, 1, 2], np.int32)
    column = pa.Array.from_buffers(pa.string(), 2, [None, pa.py_buffer(offsets), pa.py_buffer(b"ab")])
    offsets[1] = 1 << 30
    return column


INVALID = {
    "offsets": _bad_offsets(),
    "codes": pa.DictionaryArray.from_arrays([0, 9], ["a"], safe=False),
    "text": pa.array([b"a", b"\xff"]).view(pa.string()),
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", ["out.parquet", "out.arrow", "out.csv"])
@pytest.mark.parametrize("fault", INVALID)
def test_invalid_values_never_reach_a_file(right, tmp_path, fault, name, streamed):
    table = pa.table({"k": [1, 2], "broken": INVALID[fault]})
    with pytest.raises(runjoin.DataError, match="broken"):
        runjoin.join(reader(table) if streamed else table, right, on="k").write(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("fault", ["offsets", "codes"])
def test_invalid_keys(fault):
    with pytest.raises(runjoin.DataError, match="invalid"):
        runjoin.join(pa.table({"k": INVALID[fault]}), pa.table({"k": ["a"]}), on="k").to_arrow()
