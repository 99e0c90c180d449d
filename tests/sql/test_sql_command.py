"""Statements, output, errors and limits of `runjoin-sql query`."""

import os
import pty
import signal
import socket
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
from sql_processes import PATIENCE_SECONDS, Sql, wait_until

ENDLESS = "SELECT * FROM range(1000000000000)"


def test_several_statements(sql):
    text = "-- two results\nCREATE VIEW v AS SELECT 1 AS a; SELECT * FROM v; SELECT a + 1 AS b FROM v;"
    assert sql.run(text).stdout == "a\n1\nb\n2\n"


def test_tables_can_be_listed_and_described(sql, save):
    path = save("t.parquet", amount=[1])
    assert "sales" in sql.run("SHOW TABLES", sales=path).stdout
    assert "amount,Int64" in sql.run("DESCRIBE sales", sales=path).stdout


def test_explain_is_printed_whole(sql, save):
    lines = sql.run(
        "EXPLAIN SELECT * FROM t a JOIN t b USING (k)", t=save("t.arrow", k=[1])
    ).stdout.splitlines()
    assert "physical_plan:" in lines
    assert any(line.lstrip().startswith("RunjoinExec") for line in lines)


def test_a_file_appears_whole_and_is_replaced_only_on_request(sql, save, tmp_path):
    out, table = tmp_path / "out.parquet", save("t.parquet", k=[1, 0], name=["a", "b"])
    failed = sql.run("SELECT 1 / k FROM t", "-o", out, t=table)
    assert (failed.returncode, "Divide by zero" in failed.stderr, out.exists()) == (1, True, False)
    assert "again" not in failed.stderr
    assert sql.run("SELECT * FROM t", "-o", out, t=table).stderr == f"wrote 2 rows to {out}\n"
    assert "--overwrite" in sql.run("SELECT 2 AS k", "-o", out).stderr
    assert pq.read_table(out).equals(pq.read_table(table))
    assert sql.run("SELECT 2 AS k", "-o", out, "--overwrite", "--quiet").stderr == ""
    assert pq.read_table(out).to_pydict() == {"k": [2]}


def test_a_terminal_gets_a_preview(embedded):
    ours, theirs = pty.openpty()
    command = embedded.command("SELECT value, chr(27) || '[2J' AS text FROM range(1000)")
    subprocess.run(command, stdout=theirs, env={**os.environ, "NO_COLOR": "1"}, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "1,000 rows" in shown
    assert "\x1b" not in shown


def test_a_closed_pipe_ends_the_query_quietly(embedded):
    with embedded.start(ENDLESS) as query:
        assert query.stdout.readline() == "value\n"
        query.stdout.close()
        assert (query.wait(PATIENCE_SECONDS), query.stderr.read()) == (0, "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_query_leaves_nothing(embedded, tmp_path, stop):
    spill = f"--spill-dir={tmp_path}"
    with embedded.start(
        f"{ENDLESS} ORDER BY -value", spill, "--memory=64MiB", "-o", tmp_path / "out.csv"
    ) as query:
        try:
            wait_until(lambda: list(tmp_path.glob("*/datafusion-*/*")))
        finally:
            query.send_signal(stop)
    if stop == signal.SIGKILL:
        embedded.rows("SELECT 1", spill)
    else:
        assert query.returncode == 130
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["SELEC 1"], 2, "found: SELEC"),
        ([""], 2, "no statement"),
        (["--bogus"], 2, "--bogus"),
        (["SELECT * FROM absent"], 2, "absent' not found"),
        (["SELECT nothing FROM range(1)"], 2, "No field named nothing"),
        (["SELECT 1", "--table=t=absent.csv"], 1, "absent.csv: No such file"),
        (["SELECT 1", "--table=absent.csv"], 2, "a name and ="),
        (["SELECT 1", "--set=runjoin.bogus=1"], 2, "cannot set runjoin.bogus"),
        (["SELECT 1", "--memory=1MiB"], 2, "64MiB"),
        (["SELECT 1; SELECT 2", "--format=parquet"], 2, "the SQL gives 2"),
        (["COPY (SELECT 1) TO 'out.csv'"], 2, "-o FILE"),
        (["CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv'"], 2, "--table"),
    ],
)
def test_errors_name_their_cause(sql, words, status, message):
    done = sql.run(*words)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_an_unreachable_scheduler():
    # The port is ours, and nothing listens on it.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        done = Sql(f"--cluster={address}").run("SELECT 1")
    assert done.returncode == 1
    assert f"cannot reach the scheduler at {address}: Connection refused" in done.stderr


@pytest.mark.parametrize("memory", ["64MiB", "128MiB"])
def test_sorts_and_aggregates_around_a_join_keep_to_the_limit(embedded, save, tmp_path, memory):
    count = int(os.environ.get("RUNJOIN_SQL_ROWS", 1_000_000))
    keys = np.random.default_rng(1).permutation(count) * 7919
    payloads = {name: keys + number for number, name in enumerate("abcde")}
    table = save("t.parquet", rows=100_000, k=keys, **payloads)
    text = """SELECT l.k, sum(l.a + r.b) AS s, max(l.c + r.c), min(l.d + r.d), avg(l.e + r.e)
        FROM t l JOIN t r ON l.k = r.k GROUP BY l.k ORDER BY s DESC"""
    result = embedded.table(text, f"--memory={memory}", f"--spill-dir={tmp_path}", t=table)
    assert np.array_equal(result["s"], np.sort(keys)[::-1] * 2 + 1)
    assert list(tmp_path.iterdir()) == [table]
