"""Queries that are only a join run on the files. They give what DataFusion's own plan does."""

import random
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sql_processes import rows_of

STOCK = "--set=runjoin.enabled=false"
BOTH = "l.k = r.k AND l.name = r.name"
DIRECT = {
    **{kind: f"SELECT * FROM l {kind} JOIN r ON {BOTH}" for kind in ["INNER", "LEFT", "RIGHT", "FULL"]},
    **{
        kind: f"SELECT * FROM l {kind} JOIN r ON l.k = r.k"
        for kind in ["LEFT SEMI", "LEFT ANTI", "RIGHT SEMI", "RIGHT ANTI"]
    },
    "in": "SELECT v FROM l WHERE name IN (SELECT name FROM r)",
    "nulls equal": "SELECT v, w FROM l JOIN r ON l.k IS NOT DISTINCT FROM r.k",
    "using": "SELECT * FROM l FULL JOIN r USING (name)",
    "named twice": 'SELECT w AS "a b", v, v AS again, r.k, l.k FROM l LEFT JOIN r ON r.k = l.k',
    "itself": "SELECT a.v, b.v FROM l a JOIN l b ON a.k = b.v",
    "subquery": "SELECT x, w FROM (SELECT v AS x, k AS y FROM l) s JOIN r ON y = k",
}
# Each has the keys of its order first.
SORTED = {
    f"SELECT l.name, r.k, v, w FROM l JOIN r ON {BOTH} ORDER BY 1, 2": 2,
    f"SELECT r.name, v, w FROM l RIGHT JOIN r ON {BOTH} ORDER BY 1": 1,
    f"SELECT coalesce(l.name, r.name) AS n, v, w FROM l FULL JOIN r ON {BOTH} ORDER BY n": 1,
    "SELECT k, v FROM l LEFT ANTI JOIN r ON l.k = r.k ORDER BY k": 1,
}
PLANNED = {
    "SELECT r.k, v, w FROM l LEFT JOIN r ON l.k = r.k ORDER BY 1": 1,
    "SELECT l.k, v, w FROM l FULL JOIN r ON l.k = r.k ORDER BY 1": 1,
    "SELECT l.k, v, w FROM l JOIN r ON l.k = r.k ORDER BY 1 DESC": 1,
    "SELECT l.k, v, w FROM l LEFT JOIN r ON l.k = r.k ORDER BY 1 NULLS FIRST": 1,
    "SELECT l.k, v, w FROM l JOIN r ON l.k = r.k ORDER BY 1, 2": 2,
    "SELECT l.k FROM l JOIN r ON l.k = r.k ORDER BY 1 LIMIT 7": 1,
    "SELECT v, w FROM l JOIN r ON l.k = r.k WHERE v > 100": 0,
    "SELECT v, w FROM l LEFT JOIN r ON l.k = r.k AND v < w": 0,
    "SELECT v + 1, w FROM l JOIN r ON l.k = r.k": 0,
    "SELECT v, w FROM l JOIN r ON l.k + 1 = r.k": 0,
    "SELECT v, w FROM l JOIN r ON l.ratio = r.ratio": 0,
    "SELECT coalesce(l.name, r.name), v, w FROM l FULL JOIN r ON l.k = r.k": 0,
    "SELECT v FROM l WHERE k NOT IN (SELECT w FROM r)": 0,
}


@pytest.fixture(params=["parquet", "arrow", "csv"])
def tables(request, save, tmp_path):
    def table(name, payload, low, key_type, text_type):
        rng = random.Random(name)

        def column(make, data_type):
            return pa.array([None if rng.random() < 0.05 else make() for _ in range(400)], data_type)

        columns = {
            "k": column(lambda: rng.randrange(low, low + 60), key_type),
            "name": column(lambda: f"n{rng.randrange(low, low + 60)}", text_type),
            "ratio": column(lambda: rng.randrange(300) / 4, pa.float64()),
            "price": column(lambda: Decimal(rng.randrange(999)) / 100, pa.decimal128(9, 2)),
            payload: pa.array(range(30, 430)),
        }
        if request.param != "csv":
            return save(f"{name}.{request.param}", rows=150, **columns)
        pyarrow.csv.write_csv(pa.table(columns), tmp_path / f"{name}.csv")
        return tmp_path / f"{name}.csv"

    right_text = pa.large_string() if request.param == "parquet" else pa.string()
    return {
        "l": table("l", "v", 0, pa.int32(), pa.string()),
        "r": table("r", "w", 20, pa.int64(), right_text),
    }


def check(embedded, text, tables, sorted_columns, is_direct):
    own, stock = embedded.table(text, **tables), embedded.table(text, STOCK, **tables)
    assert len(stock), text
    assert own.schema == stock.schema, text
    assert Counter(rows_of(own)) == Counter(rows_of(stock)), text
    assert [row[:sorted_columns] for row in rows_of(own)] == [row[:sorted_columns] for row in rows_of(stock)]
    assert ("on the files" in embedded.run(f"EXPLAIN {text}", **tables).stderr) == is_direct, text


def test_joins(embedded, tables):
    for text in DIRECT.values():
        check(embedded, text, tables, 0, is_direct=True)


def test_joins_in_key_order(embedded, tables):
    for text, sorted_columns in SORTED.items():
        check(embedded, text, tables, sorted_columns, is_direct=True)


@pytest.mark.parametrize("tables", ["parquet"], indirect=True)
def test_queries_that_do_more_are_planned(embedded, tables):
    for text, sorted_columns in PLANNED.items():
        check(embedded, text, tables, sorted_columns, is_direct=False)


def test_csv_is_compared_and_written_by_its_types(embedded, tmp_path):
    (tmp_path / "l.csv").write_text("k,v\n1.50,a\n2.00,b\n")
    (tmp_path / "r.csv").write_text("k,w\n1.5,TRUE\n2.25,false\n")
    tables = {name: tmp_path / f"{name}.csv" for name in "lr"}
    text = "SELECT * FROM l JOIN r ON l.k = r.k"
    assert embedded.run(text, **tables).stdout == embedded.run(text, STOCK, **tables).stdout
    assert len(embedded.rows(text, **tables)) == 1


def test_chunks_are_copied_under_new_names(embedded, save, tmp_path):
    left = save("l.parquet", k=range(20_000), text=[f"row {row}" for row in range(20_000)])
    right, out = save("r.parquet", k=[9, 1], w=[2, 3]), tmp_path / "out.parquet"
    text = "SELECT text AS a, text AS b, w FROM l LEFT JOIN r ON l.k = r.k"
    assert embedded.run(text, f"-o{out}", l=left, r=right).returncode == 0
    written, given = pq.read_table(out), pq.read_table(left)["text"]
    assert (written["a"], written["b"], written["w"].null_count) == (given, given, 19_998)

    def size(path, column):
        return pq.read_metadata(path).row_group(0).column(column).total_compressed_size

    assert size(out, 0) == size(out, 1) == size(left, 1)
