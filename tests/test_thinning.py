"""Others read rightly what is thinned from real writers' files, also when they trust its statistics."""

import chdb
import datafusion
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import runjoin

ROWS = 60_000
WRITERS = {
    "pyarrow": lambda table, path: pq.write_table(table, path, row_group_size=25_000),
    "pyarrow-v2": lambda table, path: pq.write_table(
        table, path, data_page_version="2.0", use_dictionary=False, write_page_index=True
    ),
    "small-groups": lambda table, path: pq.write_table(table, path, row_group_size=300),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
}
# Each is true of few rows, so that a reader can skip most pages.
CONDITIONS = [
    "rising > 59000",
    "rising = 31234",
    "rising is null",
    "price < -2999.5",
    "word = 'word 17'",
    "word > 'word 58'",
    "text >= 'row 59990'",
    "flag",
]


def table():
    rng, rows = np.random.default_rng(3), np.arange(ROWS)
    text = [
        f"row {row:05} " + " ".join(f"{word:x}" for word in rng.integers(999, size=row % 40)) for row in rows
    ]
    lists = [
        None if row % 13 == 0 else [None if at == 2 else row + at for at in range(row % 5)]
        for row in range(ROWS)
    ]
    words = pa.array([f"word {row // 1000}" for row in rows], mask=rows % 9 == 0)
    return pa.table(
        {
            "k": rows,
            "rising": pa.array(rows, mask=rows % 7001 == 0),
            "price": rows / 10 - 3000,
            "word": words,
            "text": text,
            "flag": rows > 58_000,
            "list": lists,
            "struct": pa.StructArray.from_arrays(
                [words, pa.array(rows % 3 == 0)], ["a", "b"], mask=pa.array(rows % 17 == 0)
            ),
        }
    )


@pytest.fixture(
    scope="module", params=[(writer, rows) for writer in WRITERS for rows in ("gaps", "repeats")], ids=str
)
def thinned(request, tmp_path_factory):
    """A file, and the table that it should hold."""
    (writer, rows), folder, left = request.param, tmp_path_factory.mktemp("thinned"), table()
    times = np.random.default_rng(4).choice([0, 1, 3 if rows == "repeats" else 1], ROWS, p=[0.05, 0.9, 0.05])
    # Whole pages lose nothing here.
    times[20_000:45_000] = 1
    keys = np.repeat(np.arange(ROWS), times)
    WRITERS[writer](left, folder / "left.parquet")
    result = runjoin.join(folder / "left.parquet", pa.table({"k": keys}), on="k", build="right")
    result.write(folder / "out.parquet")
    written = result.report["written_bytes"]
    assert written["thinned"] > written["encoded"]
    return folder / "out.parquet", left.take(keys)


def counts(path, condition):
    """How many rows each reader finds."""
    where = f"select count(*) from t where {condition}"
    context = datafusion.SessionContext()
    context.register_parquet("t", path)
    return {
        "duckdb": duckdb.read_parquet(str(path)).query("t", where).fetchall()[0][0],
        "polars": pl.SQLContext(t=pl.scan_parquet(path)).execute(where).collect().item(),
        "datafusion": context.sql(where).collect()[0][0][0].as_py(),
        "clickhouse": int(str(chdb.query(where.replace(" t ", f" file('{path}') "), "TSV"))),
    }


def test_every_reader_gets_every_value(thinned, tmp_path):
    path, expected = thinned
    for reader, read in {
        "pyarrow": pq.read_table(path),
        "duckdb": pa.table(duckdb.read_parquet(str(path))),
        "polars": pl.read_parquet(path).to_arrow(),
        "datafusion": datafusion.SessionContext().read_parquet(path).to_arrow_table(),
    }.items():
        assert read.cast(expected.schema).sort_by("k").equals(expected), reader
    # ClickHouse has no null lists or structs, so it is compared with itself.
    pq.write_table(expected, tmp_path / "expected.parquet")
    texts = [
        str(chdb.query(f"select * from file('{own}') order by k", "TSV"))
        for own in (path, tmp_path / "expected.parquet")
    ]
    assert texts[0].splitlines() == texts[1].splitlines() and texts[0].count("\n") == len(expected)


def test_filters_drop_no_row(thinned):
    path, expected = thinned
    for condition in CONDITIONS:
        count = len(duckdb.from_arrow(expected).filter(condition))
        assert count > 0 and set(counts(path, condition).values()) == {count}, (
            condition,
            counts(path, condition),
        )
    for condition in [pc.field("rising") > 59_000, pc.field("word") == "word 17", pc.field("flag")]:
        assert len(pq.read_table(path, filters=condition)) == len(expected.filter(condition))
