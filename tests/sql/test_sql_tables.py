"""What `--table` reads."""

import gzip
import subprocess
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest


def test_a_footer_that_lies_about_order(sql, save, tmp_path):
    lying = tmp_path / "lying.parquet"
    pq.write_table(pa.table({"k": [3, 1, 2, 1]}), lying, sorting_columns=[pq.SortingColumn(0)])
    assert sql.rows("SELECT k FROM t ORDER BY k", t=lying) == [(1,), (1,), (2,), (3,)]
    assert sorted(sql.rows("SELECT k, count(*) FROM t GROUP BY k", t=lying)) == [(1, 2), (2, 1), (3, 1)]
    right = save("r.parquet", k=[1, 2, 3])
    for setting in ["runjoin.strategy=merge", "runjoin.enabled=false"]:
        options = [f"--set={setting}", "--set=datafusion.optimizer.prefer_hash_join=false"]
        assert sql.rows("SELECT count(*) FROM t JOIN r USING (k)", *options, t=lying, r=right) == [(4,)]


def test_parquet_is_pruned(embedded, save):
    for day in (1, 2):
        path = save(f"t/day={day}/0.parquet", rows=10, k=range(100))
    plan = embedded.run(
        "EXPLAIN ANALYZE SELECT * FROM t WHERE k = 5 AND day = 2", t=path.parent.parent
    ).stdout
    assert "file_type=parquet" in plan
    assert "row_groups_pruned_statistics=20 total → 1 matched" in plan


def test_csv_is_read_as_runjoin_reads_it(sql, tmp_path):
    path = tmp_path / "t.csv.gz"
    path.write_bytes(
        gzip.compress(b"Monthly report\n\nid;n;day;note\n007;1;2024-03-01;NA\n7;2;2024-03-02;x\n")
    )
    rows = sql.rows("SELECT * FROM t ORDER BY n", "--null=NA", t=path)
    assert rows == [("007", 1, date(2024, 3, 1), None), ("7", 2, date(2024, 3, 2), "x")]


def test_csv_types_come_from_the_whole_file_and_each_row_is_read_once(sql, tmp_path):
    path, count = tmp_path / "t.csv", 250_000
    path.write_text("k,v,padding\n" + "".join(f"{k},1,{'x' * 20}\n" for k in range(count)) + "0,0.5,x\n")
    assert sql.rows("SELECT count(*), sum(k), sum(v) FROM t", t=path) == [
        (count + 1, sum(range(count)), count + 0.5)
    ]


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.arrows"])
def test_count_and_empty_tables(sql, save, name):
    full, empty = save(name, rows=3, k=range(10)), save(f"empty-{name}", k=pa.array([], pa.int64()))
    text = """SELECT count(*), count(e.k), (SELECT count(*) FROM t) AS a, (SELECT count(*) FROM e) AS b
        FROM t LEFT JOIN e USING (k)"""
    assert sql.rows(text, t=full, e=empty) == [(10, 0, 10, 0)]


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_folders_globs_and_partitions(sql, save, tmp_path, suffix):
    for k, folder in enumerate(["year=2023/city=S%C3%A3o #1", "year=2024/city=__HIVE_DEFAULT_PARTITION__"]):
        save(f"t/{folder}/part [0].{suffix}", k=[k])
    (tmp_path / "t/_SUCCESS").touch()
    expected = [(0, 2023, "São #1"), (1, 2024, None)]
    assert sql.rows("SELECT * FROM t ORDER BY k", t=tmp_path / "t") == expected
    assert sql.rows("SELECT * FROM t WHERE city IS NULL", t=tmp_path / "t") == expected[1:]
    assert sql.rows("SELECT * FROM t", t=tmp_path / f"t/*3/*/*.{suffix}") == expected[:1]


def test_files_whose_columns_differ(sql, save):
    save("t/0.parquet", k=pa.array([1], pa.int32()), v=["a"])
    path = save("t/1.parquet", v=["b"], k=[1 << 40])
    assert sql.rows("SELECT k, v FROM t ORDER BY k", t=path.parent) == [(1, "a"), (1 << 40, "b")]


def test_invalid_runs_are_refused(sql, save):
    ends = pa.array([0x1111, 0x2222], pa.int32())
    path = save("t.arrow", k=pa.RunEndEncodedArray.from_arrays(ends, pa.array([1, 2])))
    path.write_bytes(path.read_bytes().replace(b"\x11\x11\0\0\x22\x22\0\0", b"\x33\x33\0\0\x22\x22\0\0"))
    done = sql.run("SELECT k FROM t", t=path)
    assert done.returncode == 1
    assert "t.arrow is not valid Arrow IPC" in done.stderr


def test_runs_in_parquet_and_csv_output(embedded, save, tmp_path):
    path = save("t.arrow", state=pc.run_end_encode(pa.array(["a", "a", "b"])))
    assert embedded.run("SELECT * FROM t", t=path).stdout == "state\na\na\nb\n"
    assert embedded.run("SELECT * FROM t", "-o", tmp_path / "out.parquet", t=path).returncode == 0
    assert pq.read_table(tmp_path / "out.parquet")["state"].to_pylist() == ["a", "a", "b"]


def test_names_with_capitals_and_odd_characters(sql, save):
    tables = {
        "My.Table": save("a.parquet", **{"Unit Price": [3], "a.b": [4]}),
        "Orders": save("b.arrow", ID=[5]),
    }
    assert sql.rows('SELECT "Unit Price", "a.b" FROM "My.Table"', **tables) == [(3, 4)]
    for text in ['SELECT "ID" FROM orders', "SELECT ID FROM Orders", 'SELECT o."ID" FROM "Orders" o']:
        assert sql.rows(text, **tables) == [(5,)]


def test_relative_paths(sql, save, tmp_path):
    save("t.arrow", k=[1])
    done = subprocess.run(sql.command("SELECT k FROM t", t="t.arrow"), cwd=tmp_path, capture_output=True)
    assert done.stdout == b"k\n1\n"


def test_standard_input_can_be_read_twice(embedded):
    command = embedded.command("SELECT count(*) AS n FROM t a JOIN t b USING (k)", t="-")
    assert subprocess.run(command, input=b"k\n1\n1\n2\n", capture_output=True).stdout == b"n\n5\n"


def test_a_cluster_refuses_standard_input(cluster):
    done = cluster.sql.run("SELECT * FROM t", t="-")
    assert (done.returncode, "a cluster cannot read -" in done.stderr) == (2, True)


def test_corrupt_parquet_gives_an_error_and_no_panic(embedded, tmp_path):
    path, statuses = tmp_path / "t.parquet", set()
    table = pa.table({"k": [n % 7 or None for n in range(200)], "text": [f"row {n}" for n in range(200)]})
    pq.write_table(table, path, compression="none")
    whole = path.read_bytes()
    for place in range(4, 204, 8):
        path.write_bytes(whole[:place] + b"\xff" * 4 + whole[place + 4 :])
        done = embedded.run("SELECT * FROM t", t=path)
        assert "panicked" not in done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, 1}
