"""`join_asof` against pandas and DuckDB."""

from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import runjoin

START = np.datetime64("2024-01-01T00:00:00", "us")


def frame(seed, rows, name):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "t": START + random.integers(0, 5000, rows) * np.timedelta64(1, "s"),
            "device": [f"device-{number}" for number in random.integers(0, 40 + seed, rows)],
            name: np.arange(rows),
        }
    )


@pytest.mark.parametrize("strategy", ["auto", "merge"])
@pytest.mark.parametrize("tolerance", [None, timedelta(seconds=3)])
@pytest.mark.parametrize("by", [None, "device"])
@pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
def test_agrees_with_pandas_ties_included(direction, by, tolerance, strategy):
    left, right = frame(5, 90_000, "l"), frame(0, 70_000, "r")
    terms = {"on": "t", "by": by, "direction": direction, "tolerance": tolerance}
    expected = pd.merge_asof(*(side.sort_values("t", kind="stable") for side in (left, right)), **terms)
    found = runjoin.join_asof(left, right, order="left", strategy=strategy, **terms).to_arrow()
    assert found["r"].fill_null(-1).to_pylist() == expected.sort_values("l")["r"].fillna(-1).tolist()


@pytest.mark.parametrize(("direction", "sign"), [("backward", ">="), ("forward", "<=")])
def test_agrees_with_duckdb_on_the_matched_time(direction, sign):
    left, right = frame(5, 20_000, "l"), frame(0, 3_000, "r")
    expected = duckdb.sql(
        "select b.t from left_rows a asof left join right_rows b "
        f"on a.device = b.device and a.t {sign} b.t order by l",
        connection=duckdb.connect().register("left_rows", left).register("right_rows", right),
    ).fetchall()
    result = runjoin.join_asof(left, right, "t", "device", direction=direction, order="left")
    assert result.to_arrow()["t_right"].to_pylist() == [time for (time,) in expected]
    assert f"{direction} as-of join on t by device" in repr(result)


def test_units_and_zones_may_differ_and_far_times_do_not_overflow():
    left = pa.table({"t": pa.array([253402300799, 1], pa.timestamp("s", "Asia/Tokyo"))})
    right = pa.table({"u": pa.array([10**9 + 1, 10**9], pa.timestamp("ns", "UTC")), "v": ["late", "early"]})
    found = runjoin.join_asof(left, right, left_on="t", right_on="u", order="left").to_arrow()
    assert found["v"].to_pylist() == ["late", "early"]


def test_nan_matches_nothing():
    table = pa.table({"t": [float("nan"), 1.5, float("inf")]})
    found = runjoin.join_asof(table, table, "t", direction="nearest", tolerance=0.5, order="left").to_arrow()
    assert found["t_right"].to_pylist() == [None, 1.5, float("inf")]


@pytest.mark.parametrize(
    "options", [{"tolerance": timedelta(-1)}, {"direction": "up"}, {"how": "full"}, {"left_by": "t"}]
)
def test_wrong_options_are_refused(options):
    table = frame(0, 3, "l")
    with pytest.raises(runjoin.Error):
        runjoin.join_asof(table, table, "t", **options)


def test_queries_are_inputs():
    found = runjoin.join_asof(duckdb.sql("select 2 t"), duckdb.sql("select 1 t"), "t").to_arrow()
    assert found.to_pydict() == {"t": [2], "t_right": [1]}
