"""The files and the report of a read appear together, and only if the read succeeds."""

import os

import pyarrow as pa
import pytest

import runjoin


def failing(table):
    def batches():
        yield from table.to_batches()
        raise RuntimeError("the line went dead")

    return pa.RecordBatchReader.from_batches(table.schema, batches())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a full disk")
def test_an_output_that_fails_keeps_the_old_unmatched_rows(left, right, tmp_path):
    (tmp_path / "old.csv").write_text("old")
    files = {"unmatched_left": tmp_path / "old.csv", "unmatched_right": tmp_path / "new.csv"}
    result = runjoin.join(left, right, "k", overwrite=True, **files)
    with pytest.raises(runjoin.FileError):
        result.write("/dev/full", format="parquet")
    assert (os.listdir(tmp_path), (tmp_path / "old.csv").read_text()) == (["old.csv"], "old")
    assert result.report is None


def test_a_frame_that_cannot_be_made_leaves_no_file(left, right, tmp_path):
    result = runjoin.join(left, right, "k", unmatched_left=tmp_path / "rest.csv")
    with pytest.raises(TypeError):
        result.to_pandas(no_such_option=True)
    assert (os.listdir(tmp_path), result.report) == ([], None)


def test_a_stream_writes_its_files_when_its_end_is_read(left, right, tmp_path):
    result = runjoin.join(left, right, "k", unmatched_left=tmp_path / "rest.csv")
    stream = pa.RecordBatchReader.from_stream(result)
    stream.read_next_batch()
    assert os.listdir(tmp_path) == []
    stream.read_all()
    assert (os.listdir(tmp_path), result.report["output_rows"]) == (["rest.csv"], 3)


def test_the_files_of_an_inner_join_wait_for_the_outer_one(left, right, tmp_path):
    inner = runjoin.join(left, right, "k", unmatched_left=tmp_path / "rest.csv")
    with pytest.raises(runjoin.DataError, match="dead"):
        runjoin.join(failing(left), inner, "k", build="right").write(tmp_path / "out.csv")
    with pytest.raises(runjoin.GuardError):
        runjoin.join(left, inner, "k", max_rows=0).to_arrow()
    assert (os.listdir(tmp_path), inner.report) == ([], None)
    runjoin.join(left, inner, "k").write(tmp_path / "out.csv")
    assert (sorted(os.listdir(tmp_path)), inner.report["output_rows"]) == (["out.csv", "rest.csv"], 3)


@pytest.mark.parametrize("read", [runjoin.Result.to_arrow, runjoin.Result.dry_run, pa.table])
def test_a_guard_that_fails_leaves_its_report(left, right, read):
    result = runjoin.join(left, right, "k", min_match=0.9)
    with pytest.raises(ValueError, match="3 of 5"):
        read(result)
    assert (result.report["failed_guard"]["guard"], result.report["left"]["matched_rows"]) == ("min_match", 3)


def test_a_failed_guard_gives_no_right_to_replace_a_file(left, right, tmp_path):
    result = runjoin.join(left, right, "k", max_rows=0, unmatched_left=tmp_path / "rest.csv")
    with pytest.raises(runjoin.GuardError):
        result.to_arrow()
    (tmp_path / "rest.csv").write_text("theirs")
    with pytest.raises(runjoin.ExistingFileError):
        result.to_arrow()


def test_an_output_is_never_read_as_part_of_an_input(right, tmp_path):
    (tmp_path / "a.csv").write_text("k\n1\n9\n")
    result = runjoin.join(tmp_path, right, "k", select="k")
    result.write(tmp_path / "out.csv")
    for read in (result, runjoin.join(result, right, "k")):
        with pytest.raises(runjoin.UsageError, match="part of the input"):
            read.write(tmp_path / "out.csv", overwrite=True)
    with pytest.raises(runjoin.UsageError, match="unmatched_left"):
        runjoin.join(tmp_path, right, "k", unmatched_left=tmp_path / "out.csv", overwrite=True).to_arrow()
