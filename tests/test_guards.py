"""Guards, the dry run, unmatched rows, the diagnosis and progress, from Python."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runjoin


@pytest.mark.parametrize(
    ("guard", "named"),
    [({"validate": "1:1"}, '"2"'), ({"min_match": "90%"}, '"4"'), ({"max_rows": 2}, '"2"')],
)
def test_a_guard_that_fails_names_keys_and_writes_nothing(left, right, tmp_path, guard, named):
    result = runjoin.join(left.to_reader(), right, "k", unmatched_left=tmp_path / "rest.csv", **guard)
    with pytest.raises(runjoin.GuardError, match=named):
        result.write(tmp_path / "out.parquet")
    assert list(tmp_path.iterdir()) == []


def test_guards_that_hold_leave_a_stream_whole(left, right):
    result = runjoin.join(left.to_reader(), right.to_reader(), "k", validate="m:1", min_match=0.6, max_rows=3)
    assert sorted(result.to_arrow()["v"].to_pylist()) == ["a", "b", "c"]


def test_a_dry_run_counts_a_million_million_rows():
    table = pa.table({"k": np.zeros(10**6, np.int64)})
    report = runjoin.join(table, table, "k", dry_run=True).report
    assert report["output_rows"] == 10**12
    assert report["heaviest_keys"] == [
        {"key": ["0"], "left_rows": 10**6, "right_rows": 10**6, "output_rows": 10**12}
    ]


def test_every_read_writes_the_unmatched_rows(left, right, tmp_path):
    result = runjoin.join(left, right, "k", "semi", unmatched_right=tmp_path / "rest.parquet")
    for read in (result.to_arrow, result.to_polars, lambda: pa.table(result)):
        assert len(read()) == 3
        assert pq.read_table(tmp_path / "rest.parquet").to_pydict() == {"k": [3, None], "w": [30, 0]}
    with pytest.raises(runjoin.ExistingFileError):
        runjoin.join(left, right, "k", unmatched_right=tmp_path / "rest.parquet").to_arrow()


def test_the_report_explains_misspelt_keys():
    result = runjoin.join(
        pa.table({"k": pa.array(["Oak", "elm"]).dictionary_encode()}), pa.table({"k": ["oak"]}), "k"
    )
    result.to_arrow()
    found = result.report["spelling"][0]
    assert (found["option"], found["rows"], found["example"]) == ("--ignore-case", 1, ["Oak"])


def test_progress_is_shown_while_a_join_runs_and_then_cleared(left, right, capsys):
    shown = []

    def slowly():
        yield from left.to_batches()
        for _ in range(3000):
            shown.append(capsys.readouterr().err)
            if "joining" in shown[-1]:
                return
            time.sleep(0.1)

    reader = pa.RecordBatchReader.from_batches(left.schema, slowly())
    assert len(runjoin.join(reader, right, "k", progress=True).to_arrow()) == 3
    assert "joining" in shown[-1]
    assert capsys.readouterr().err.endswith(" \r")


def test_columns_of_an_extension_type_keep_their_storage():
    table = pa.table({"k": np.zeros(5000, np.int64), "j": pa.array(["{}"] * 5000, pa.json_())})
    found = runjoin.join(table, pa.table({"k": [0]}), "k", encoding="auto").to_arrow()
    assert found["j"].type == pa.json_()
