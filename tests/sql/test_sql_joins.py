"""Every kind of join and layout of key, embedded and on a cluster, against DuckDB."""

import random
from collections import Counter

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sql_processes import rows_of

JOINS = {
    **{
        kind: f"SELECT l.k, v, r.k AS rk, w FROM l {kind} JOIN r ON l.k = r.k"
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"]
    },
    "condition": "SELECT v, w FROM l FULL JOIN r ON l.k = r.k AND v < w",
    "nulls equal": "SELECT v, w FROM l JOIN r ON l.k IS NOT DISTINCT FROM r.k",
    "semi": "SELECT v FROM l WHERE EXISTS (SELECT 1 FROM r WHERE l.k = r.k AND v < w)",
    "anti": "SELECT v FROM l WHERE NOT EXISTS (SELECT 1 FROM r WHERE l.k = r.k AND v < w)",
    "right semi": "SELECT w FROM r WHERE k IN (SELECT k FROM l)",
    "right anti": "SELECT w FROM r WHERE NOT EXISTS (SELECT 1 FROM l WHERE l.k = r.k)",
    "mark": "SELECT v FROM l WHERE v < 50 OR EXISTS (SELECT 1 FROM r WHERE l.k = r.k)",
    "not in": "SELECT v FROM l WHERE k NOT IN (SELECT k FROM r WHERE k IS NOT NULL)",
    "no equality": "SELECT count(*), count(v), count(w) FROM l FULL JOIN r ON v * 3 + 900 < w - v",
    "no equality, anti": "SELECT w FROM r WHERE NOT EXISTS (SELECT 1 FROM l WHERE v * 2 + 900 < w)",
}

LAYOUTS = {
    "int32": lambda keys: keys.cast(pa.int32()),
    "int64": lambda keys: keys,
    "uint16": lambda keys: keys.cast(pa.uint16()),
    "int runs": lambda keys: pc.run_end_encode(keys.cast(pa.int32())),
    "utf8": lambda keys: keys.cast(pa.string()),
    "large": lambda keys: keys.cast(pa.large_string()),
    "view": lambda keys: keys.cast(pa.string()).cast(pa.string_view()),
    "dictionary": lambda keys: keys.cast(pa.string()).dictionary_encode(),
    "text runs": lambda keys: pc.run_end_encode(keys.cast(pa.string())),
}


def keys(seed, low, high, count):
    """Short runs, some of them null."""
    rng = random.Random(seed)
    values = [None if rng.random() < 0.05 else rng.randrange(low, high) for _ in range(count)]
    return pa.array([value for value in values for _ in range(rng.randrange(1, 4))])


LEFT, RIGHT = keys(1, 0, 400, 600), keys(2, 200, 700, 500)


def check(sql, save, text, left="int64", right="int64", suffix="arrow", sides=(LEFT, RIGHT)):
    with duckdb.connect() as connection:
        tables = {}
        for name, payload, plain, layout in zip("lr", "vw", sides, (left, right), strict=True):
            values = {payload: pa.array(range(len(plain)))}
            is_text = layout in ("utf8", "large", "view", "dictionary", "text runs")
            connection.register(
                name, pa.table({"k": plain.cast(pa.string()) if is_text else plain, **values})
            )
            # Several files, so that several tasks read them.
            for part, start in enumerate(range(0, len(plain), 400)):
                k = LAYOUTS[layout](pa.array(plain[start : start + 400].to_pylist()))
                path = save(f"{name}/{part}.{suffix}", k=k, **{payload: values[payload][start : start + 400]})
            tables[name] = path.parent
        expected = connection.sql(text).fetchall()
    assert expected
    assert Counter(sql.rows(text, **tables)) == Counter(expected)
    return tables


@pytest.mark.parametrize("kind", JOINS)
def test_kind(sql, save, kind):
    check(sql, save, JOINS[kind], "int32", "int64", "parquet")


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("small", ["l", "r"])
def test_a_small_side_goes_whole_to_every_task_unless_its_own_rows_are_kept(cluster, save, small, suffix):
    few, many = keys(3, 300, 500, 250), keys(4, 0, 400, 3000)
    sides = (few, many) if small == "l" else (many, few)
    keep_only = {"l": {"RIGHT", "right semi", "right anti"}, "r": {"LEFT", "semi", "anti", "mark"}}
    for kind in ["INNER", "FULL", *keep_only["l"], *keep_only["r"]]:
        tables = check(cluster.sql, save, JOINS[kind], suffix=suffix, sides=sides)
        plan = cluster.sql.run(f"EXPLAIN {JOINS[kind]}", **tables).stdout
        assert ("mode=Broadcast" in plan) == (kind in {"INNER", *keep_only[small]}), plan
    twice = f"{JOINS['INNER']} UNION ALL {JOINS['INNER']} WHERE v > 5"
    check(cluster.sql, save, twice, suffix=suffix, sides=sides)


@pytest.mark.parametrize("kind", ["FULL", "anti", "not in"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("uint16", "int64"),
        ("int runs", "int64"),
        ("int runs", "int runs"),
        ("utf8", "view"),
        ("dictionary", "large"),
        ("view", "text runs"),
        ("text runs", "dictionary"),
    ],
)
def test_equal_keys_meet_whatever_their_layouts(sql, save, left, right, kind):
    check(sql, save, JOINS[kind], left, right)


@pytest.mark.parametrize(
    "setting", ["runjoin.strategy=merge", "runjoin.strategy=hash", "runjoin.enabled=false"]
)
def test_settings_choose_the_join_and_keep_the_answer(sql, save, setting):
    tables = {"l": save("l.parquet", k=[1, 2, 2, None]), "r": save("r.parquet", k=[2, 3])}
    text = "SELECT l.k FROM l JOIN r ON l.k = r.k"
    assert sql.rows(text, f"--set={setting}", **tables) == [(2,), (2,)]
    plan = sql.run(f"EXPLAIN ANALYZE {text}", f"--set={setting}", **tables).stdout
    assert ("RunjoinExec" in plan) == (setting != "runjoin.enabled=false")
    assert "output_rows=2" in plan


def test_full_join_whose_condition_is_null(sql, save):
    left, right = save("l.arrow", k=[1], x=pa.array([None], pa.int64())), save("r.arrow", k=[1], y=[8])
    rows = sql.rows("SELECT l.k, r.k FROM l FULL JOIN r ON l.k = r.k AND x < y", l=left, r=right)
    assert Counter(rows) == Counter([(1, None), (None, 1)])


def test_anti_join_whose_match_is_in_a_later_batch(sql, save):
    left, right = save("l.arrow", k=[1], x=[5]), save("r.arrow", rows=1, k=[1, 1], y=[1, 9])
    text = "SELECT x FROM l LEFT ANTI JOIN r ON l.k = r.k AND y > x"
    assert sql.rows(text, "--set=datafusion.execution.batch_size=1", l=left, r=right) == []


@pytest.mark.parametrize(("others", "expected"), [([4, None], []), ([], [4, 6, None]), ([4], [6])])
def test_not_in(sql, save, others, expected):
    left, right = save("l.arrow", k=[4, 6, None]), save("r.arrow", k=pa.array(others, pa.int64()))
    rows = sql.rows("SELECT k FROM l WHERE k NOT IN (SELECT k FROM r) ORDER BY k", l=left, r=right)
    assert rows == [(k,) for k in expected]


def test_a_name_on_both_sides_gets_the_suffix(sql, save):
    left, right = save("l.arrow", k=[1], v=["a"]), save("r.arrow", k=[2], v=["b"])
    table = sql.table("SELECT * FROM l FULL JOIN r ON l.k = r.k", l=left, r=right)
    assert (table.column_names, len(table)) == (["k", "v", "k_right", "v_right"], 2)


def test_list_payload(sql, save):
    left, right = save("l.arrow", k=[8], items=[[1, 2]]), save("r.arrow", k=[8, 8])
    assert sql.rows("SELECT items FROM l JOIN r USING (k)", l=left, r=right) == [([1, 2],)] * 2


def test_runs_and_dictionaries_pass_through_a_join(sql, save):
    states = pa.array(["idle"] * 60 + [None] * 10 + ["busy"] * 30)
    left = save("l.arrow", k=range(100), runs=pc.run_end_encode(states), codes=states.dictionary_encode())
    right = save("r.arrow", k=range(0, 100, 2))
    table = sql.table("SELECT l.* FROM l JOIN r ON l.k = r.k", l=left, r=right)
    assert table.schema.types == pa.ipc.open_file(left).schema.types
    expected = [{"k": k, "runs": states[k].as_py(), "codes": states[k].as_py()} for k in range(0, 100, 2)]
    assert sorted(table.to_pylist(), key=lambda row: row["k"]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "SELECT * FROM z LEFT JOIN a USING (k)",
        "SELECT * FROM a RIGHT JOIN z USING (k)",
        "SELECT * FROM z NATURAL FULL JOIN a",
        "SELECT k, count(*) FROM z FULL JOIN a USING (k) GROUP BY k",
        "SELECT z.k, a.k FROM z FULL JOIN (SELECT k FROM a) a USING (k)",
        "SELECT * FROM a LEFT JOIN z USING (k) WHERE z.k IS NULL",
        "CREATE VIEW j AS SELECT a.k AS ak, v FROM z FULL JOIN a USING (k); SELECT * FROM j",
        "SELECT x FROM (VALUES (1), (3)) t(x) WHERE x IN (SELECT k FROM a RIGHT JOIN z USING (k))",
    ],
)
def test_the_key_of_using_is_filled_from_either_side(embedded, save, text):
    z, a = (
        save("z.parquet", k=[1, 2], v=[10, 20]),
        save("a.parquet", k=pa.array([2, 3], pa.int32()), w=[7, 8]),
    )
    with duckdb.connect() as connection:
        for path in (z, a):
            connection.read_parquet(str(path)).create_view(path.stem)
        expected = connection.sql(text).to_arrow_table()
    table = embedded.table(text, z=z, a=a)
    if "SELECT *" in text:
        table = table.select(expected.column_names)
    assert Counter(rows_of(table)) == Counter(rows_of(expected))


def test_using_refuses_to_give_one_column_two_meanings(embedded, save):
    path = save("t.parquet", k=[1])
    done = embedded.run("SELECT k, a.k AS own FROM a FULL JOIN b USING (k)", a=path, b=path)
    assert (done.returncode, "join with ON" in done.stderr) == (2, True)


def test_a_union_with_constant_and_empty_branches(sql, save):
    save("t/0.parquet", k=[1, 2])
    path = save("t/1.parquet", k=[1, 3]).parent
    branches = "SELECT k FROM t UNION ALL SELECT 1 UNION ALL SELECT count(*) FROM t WHERE false"
    text = f"SELECT count(*) FROM ({branches}) u JOIN t USING (k)"
    assert sql.rows(text, t=path) == [(8,)]
