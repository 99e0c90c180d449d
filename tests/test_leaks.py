"""A file holds nothing of rows that are not in the result: not in a dictionary, and not under a null."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runjoin

SECRET = b"secret-value"
SECRET_NUMBER = int.from_bytes(b"secret#1", "little")


@pytest.mark.parametrize("source", ["table", "parquet"])
@pytest.mark.parametrize("encoding", ["keep", "auto"])
@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows"])
@pytest.mark.parametrize("how", ["inner", "left"])
def test_unmatched_rows_leave_no_trace(tmp_path, source, encoding, suffix, how):
    # Keys 0 and 99 are the first and last rows of the right side, and no left row has them.
    keys = np.random.default_rng(1).integers(1, 99, size=50_000)
    keys[::10] = 500
    texts = [SECRET.decode() + "!" * 9 if k in (0, 99) else f"customer number {k}" for k in range(100)]
    numbers = pa.array([SECRET_NUMBER if k in (0, 99) else k for k in range(100)])
    right = pa.table(
        {
            "k": range(100),
            "text": texts,
            "view": pa.array(texts, pa.string_view()),
            "number": numbers,
            "fixed": pa.array([text[:12].encode() for text in texts], pa.binary(12)),
            "nested": pa.StructArray.from_arrays([pa.array(texts), numbers], ["text", "number"]),
        }
    )
    if source == "parquet":
        pq.write_table(right, tmp_path / "right.parquet")
        right = tmp_path / "right.parquet"
    out = tmp_path / f"out.{suffix}"
    runjoin.join(pa.table({"k": keys}), right, on="k", how=how, encoding=encoding).write(
        out, compression="none"
    )
    written = out.read_bytes()
    assert b"customer number 7" in written
    assert SECRET not in written and b"secret#1" not in written


def test_rows_filtered_from_a_parquet_file_leave_no_trace(tmp_path):
    keys = np.random.default_rng(2).integers(100, size=200_000)
    texts = pa.array([SECRET.decode(), *(f"group {k}" for k in range(1, 100))]).take(keys)
    pq.write_table(pa.table({"k": keys, "text": texts}), tmp_path / "left.parquet", compression="none")
    out = tmp_path / "out.parquet"
    runjoin.join(tmp_path / "left.parquet", pa.table({"k": range(1, 100)}), on="k").write(
        out, compression="none"
    )
    assert b"group 7" in out.read_bytes() and SECRET not in out.read_bytes()
