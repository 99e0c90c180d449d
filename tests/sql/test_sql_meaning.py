"""SQL reads the values that `runjoin` reads, and compares them by what they mean."""

import datetime as dt
import uuid

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ID, OTHER = uuid.UUID("0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0ff"), uuid.UUID(int=7)


@pytest.fixture
def uuids(save):
    return save("uuids.parquet", n=[1, 2], id=pa.array([ID.bytes, OTHER.bytes], pa.uuid()))


def periods(value, frequency):
    return pa.array(pd.Series(pd.PeriodIndex([value], freq=frequency)))


def test_values_that_datafusion_would_misread(sql, tmp_path):
    far, times, intervals = (
        dt.datetime(9999, 12, 31, tzinfo=dt.UTC),
        tmp_path / "t.parquet",
        tmp_path / "i.parquet",
    )
    pq.write_table(pa.table({"t": [far]}), times, use_deprecated_int96_timestamps=True, store_schema=False)
    duckdb.sql(f"copy (select interval '14 months 3 days' i) to '{intervals}'")
    assert sql.rows("select t, i from t, i", t=times, i=intervals) == [(far, (14, 3, 0))]


def test_a_uuid_compares_with_its_text(sql, uuids):
    assert sql.rows(f"select n from t where id = '{ID}'", t=uuids) == [(1,)]
    assert sql.rows(f"select n from t where id in ('{OTHER}')", t=uuids) == [(2,)]


@pytest.mark.parametrize(
    "query",
    [
        "select * from a join b on a.k = b.k",
        "select * from a join b using (k)",
        "select * from a, b where a.k < b.k",
        "select * from a where k in (select k from b)",
        "select * from a where k = (select k from b)",
        "select * from a where exists (select 1 from b where a.k = b.k)",
        "select * from a, b where a.k between b.k and b.k",
        "select * from a intersect select * from b",
        "select * from a union all select * from b",
        "select coalesce(a.k, b.k) from a, b",
    ],
)
def test_months_are_not_taken_for_quarters(embedded, save, query):
    months, quarters = (
        save("m.parquet", k=periods("1974-01", "M")),
        save("q.parquet", k=periods("1982Q1", "Q")),
    )
    done = embedded.run(query, a=months, b=quarters)
    assert (done.returncode, "pandas period" in done.stderr) == (2, True), done.stdout + done.stderr
    assert (
        len(embedded.table(query.replace("<", "<=").replace("union all", "union"), a=months, b=months)) == 1
    )


def test_a_cast_gives_the_storage_but_not_its_text(embedded, save):
    months = save("m.parquet", k=periods("1974-01", "M"))
    assert embedded.table("select k::int as k from t", t=months).to_pydict() == {"k": [48]}
    assert "cannot cast" in embedded.run("select k::varchar from t", t=months).stderr


@pytest.mark.parametrize(
    "query",
    [
        "select max(id) from t",
        "select case when n = 1 then id end from t where n = 1",
        "select id from t a full join (select id from t) b using (id) where n = 1",
        "select * from (select max(id) over () m from t union select coalesce(max(id), min(id)) from t)",
    ],
)
def test_a_value_that_is_chosen_keeps_its_meaning(sql, uuids, query):
    assert sql.rows(query, t=uuids) == [(ID,)]


def test_a_union_of_enums_keeps_every_value(embedded, tmp_path):
    a, b, out = (tmp_path / f"{name}.parquet" for name in ("a", "b", "out"))
    for path in (a, b):
        pl.DataFrame({"k": pl.Series([path.stem], dtype=pl.Enum([path.stem]))}).write_parquet(path)
    done = embedded.run("select * from a union all select * from b", "-o", out, a=a, b=b)
    assert done.returncode == 0, done.stderr
    assert sorted(pl.read_parquet(out)["k"]) == ["a", "b"]


def test_json_among_other_text_is_only_text(embedded, save):
    documents = save("d.parquet", d=pa.array(["{}", None], pa.json_()))
    for query in ("select d from t union all select 'x'", "select coalesce(d, 'x') from t"):
        assert embedded.table(query, t=documents).field(0).type == pa.string()


def test_the_output_is_never_read_as_part_of_a_table(embedded, save):
    table = save("d/a.parquet", n=[1]).parent
    statuses = [
        embedded.run("select * from t", "-o", table / "out.parquet", "--overwrite", t=table) for _ in "12"
    ]
    assert [done.returncode for done in statuses] == [0, 2]


def test_a_delta_table_is_refused_by_name(embedded, save):
    table = save("d/a.parquet", n=[1]).parent
    (table / "_delta_log").mkdir()
    assert "Delta Lake" in embedded.run("select * from t", t=table).stderr
