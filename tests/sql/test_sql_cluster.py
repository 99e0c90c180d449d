"""A cluster whose processes die, freeze and come back. RUNJOIN_KILLS and RUNJOIN_FREEZES set how often."""

import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sql_processes import PATIENCE_SECONDS, Cluster, Sql, wait_until

ROWS = 60_000
# Five stages: two scans, the join, the groups and the total. A row lost or doubled in any changes the answer.
TOTALS = """SELECT count(*) AS groups, sum(n) AS n, sum(s) AS s FROM (
    SELECT l.k % 5000, count(*) AS n, sum(l.v + r.v) AS s FROM t l JOIN t r ON l.k = r.k GROUP BY 1)"""
ANSWER = f"groups,n,s\n5000,{2 * ROWS},{4 * sum(range(ROWS))}\n"
ENDLESS = "SELECT max(value % 7) FROM range(1000000000000)"


@pytest.fixture
def table(save):
    for part, rows in enumerate(np.split(np.random.default_rng(1).permutation(ROWS), 4)):
        path = save(f"t/{part}.parquet", k=rows // 2, v=rows)
    return path.parent


def finish(query):
    try:
        out, errors = query.communicate(timeout=PATIENCE_SECONDS)
    finally:
        query.kill()
    return query.returncode, out, errors


@pytest.mark.parametrize(
    ("harm", "variable", "times"),
    [
        (signal.SIGKILL, "RUNJOIN_KILLS", 4),
        (signal.SIGSTOP, "RUNJOIN_FREEZES", 2),
        (signal.SIGTERM, "RUNJOIN_STOPS", 1),
    ],
)
def test_an_executor_lost_at_any_moment_changes_no_answer(tmp_path, table, harm, variable, times):
    times, rng, reruns = int(os.environ.get(variable, times)), random.Random(harm), 0
    with Cluster(tmp_path, timeout=2) as cluster:
        start = time.monotonic()
        assert cluster.sql.run(TOTALS, t=table).stdout == ANSWER
        duration = time.monotonic() - start
        for trial in range(times):
            query = cluster.sql.start(TOTALS, t=table)
            victim = cluster.executors.pop(rng.randrange(2))
            # A random moment in each of as many equal spans of the query.
            time.sleep(duration * (trial + rng.random()) / times)
            victim.process.send_signal(harm)
            status, out, errors = finish(query)
            assert (status, out) == (0, ANSWER), errors
            reruns += "running the query again" in errors
            if harm == signal.SIGSTOP:
                # It comes back with tasks and files of a job that has ended.
                victim.process.send_signal(signal.SIGCONT)
                cluster.executors.append(victim)
            else:
                victim.process.wait(PATIENCE_SECONDS)
                cluster.executors.append(cluster.start_executor())
        assert cluster.sql.run(TOTALS, t=table).stdout == ANSWER
        wait_until(lambda: not cluster.job_folders())
        assert len(list(cluster.spill.iterdir())) == 2
    print(f"{times} times {harm.name}: {reruns} queries ran again, and all answers were right")


def test_expiry_fails_the_job_and_rolls_nothing_back(tmp_path):
    """No fetch fails here: the only task is on the frozen executor, and the other could take it over."""
    with Cluster(tmp_path, executors=1, timeout=2) as cluster:
        query = cluster.sql.start(ENDLESS, "--retries=0")
        wait_until(cluster.job_folders)
        cluster.start_executor()
        cluster.executors[0].process.send_signal(signal.SIGSTOP)
        status, out, errors = finish(query)
    assert (status, out) == (1, "")
    assert "is lost, and the query has used its 0 --retries" in errors


def test_losing_the_last_executor_ends_the_query(tmp_path):
    with Cluster(tmp_path, executors=1, timeout=2) as cluster:
        query = cluster.sql.start(ENDLESS)
        wait_until(cluster.job_folders)
        cluster.executors[0].kill()
        status, out, errors = finish(query)
    assert (status, out) == (1, "")
    assert "the scheduler has no executor" in errors


def test_losing_the_scheduler_ends_the_query_and_executors_join_the_next(tmp_path):
    with Cluster(tmp_path, executors=1) as cluster:
        query = cluster.sql.start(ENDLESS)
        wait_until(cluster.job_folders)
        cluster.scheduler.kill()
        status, out, errors = finish(query)
        assert (status, out) == (1, "")
        assert "cannot reach the scheduler" in errors
        cluster.start("scheduler", f"--port={cluster.scheduler.address.split(':')[1]}")
        assert cluster.sql.rows("SELECT 1") == [(1,)]
        wait_until(lambda: not cluster.job_folders())


def test_ctrl_c_cancels_the_job(tmp_path):
    with Cluster(tmp_path, executors=1) as cluster:
        query = cluster.sql.start(ENDLESS)
        wait_until(cluster.job_folders)
        query.send_signal(signal.SIGINT)
        assert finish(query) == (130, "", "")
        # The only slot is free again, and the task's threads have ended.
        assert cluster.sql.rows("SELECT 1") == [(1,)]
        threads = Path(f"/proc/{cluster.executors[0].process.pid}/task")
        wait_until(lambda: not cluster.job_folders())
        wait_until(lambda: not any("State:\tR" in path.read_text() for path in threads.glob("*/status")))


def test_servers_listen_on_loopback_and_leave_nothing(tmp_path):
    with Cluster(tmp_path) as cluster:
        addresses = {server.address for server in cluster.servers}
        assert [address.split(":")[0] for address in addresses] == ["127.0.0.1"] * 3
        for server in reversed(cluster.servers):
            server.process.terminate()
            assert server.process.wait(PATIENCE_SECONDS) == 0
        assert list(cluster.spill.iterdir()) == []


def test_a_heavy_key_keeps_to_each_executors_memory(tmp_path, save):
    """One key has 100 MB on the left. That is the smaller side of its partition, which the join loads."""
    heavy, others, limit = 100_000, 220_000, 64 << 20
    left = save("l.arrow", rows=1000, k=np.full(heavy, 4), text=pa.repeat("x" * 1000, heavy))
    right = save("r.arrow", rows=1000, k=[4, *range(4, 3 + others)], text=pa.repeat("y" * 1000, others))
    text = "SELECT count(*), sum(octet_length(l.text) + octet_length(r.text)) FROM l JOIN r USING (k)"
    with Cluster(tmp_path, memory=limit) as cluster:
        sql = Sql(f"--cluster={cluster.scheduler.address}", "--partitions=2")
        assert sql.rows(text, l=left, r=right) == [(2 * heavy, 2 * heavy * 2000)]
        peaks = [executor.status("VmHWM") - executor.status("RssFile") for executor in cluster.executors]
    # The limit is the pool's. Batches on their way between operators and machines come on top.
    assert max(peaks) < 1.75 * limit
