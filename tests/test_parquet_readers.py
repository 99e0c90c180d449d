"""Other programs read runjoin's Parquet as it was meant, also when they trust its statistics."""

import datetime
import decimal
import operator
import random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import runjoin

ROWS = 70_000
KEYS = 2_000
STEM = "é" * 40
COMPARISONS = {"=": operator.eq, "<": operator.lt, ">": operator.gt}

# Each ascends, so that pages differ in their bounds.
COLUMNS = {
    "int8": pa.array([-128, -1, 0, 127], pa.int8()),
    "int64": pa.array([-(2**63), -1, 0, 2**63 - 1]),
    "uint32": pa.array([0, 2**31 - 1, 2**31, 2**32 - 1], pa.uint32()),
    "uint64": pa.array([0, 2**63 - 1, 2**63, 2**64 - 1], pa.uint64()),
    "zeros": pa.array([-1.5, -0.0, 0.0, 2.5], pa.float32()),
    "nan": pa.array([float("-inf"), 1.0, 2.0, float("nan")]),
    "narrow": pa.array(map(decimal.Decimal, ["-999.99", "-0.01", "1.28", "999.99"]), pa.decimal128(5, 2)),
    "wide": pa.array(map(decimal.Decimal, [-(10**24), -1, 128, 10**24]), pa.decimal128(25, 0)),
    "text": pa.array(["", "z", STEM + "a", STEM + "b"]),
    "last_character": pa.array(["a", "b", "\ud7ff" * 30, "\U0010ffff" * 30]),
    "binary": pa.array([b"", b"\x00", b"\x7f" + b"\xff" * 80, b"\x80" * 80]),
    "date": pa.array([datetime.date(year, 1, 1) for year in (1900, 1969, 1971, 9999)]),
    "flag": pa.array([False, False, True, True]),
}


def payload(rows):
    """Each column's four values in turn, with some nulls."""
    picks = pa.array([None if row % 11 == 0 else row * 4 // rows for row in range(rows)])
    return pa.table({name: values.take(picks) for name, values in COLUMNS.items()})


def exact(table):
    """The rows by id, in a form that tells -0.0 from 0.0 and has NaN equal to itself."""
    table = table.sort_by("id")
    return {name: repr(table[name].to_pylist()) for name in table.column_names}


def read_by_each(path):
    return {
        "pyarrow": pq.read_table(path),
        "duckdb": pa.table(duckdb.read_parquet(str(path))),
        "polars": pl.read_parquet(path).to_arrow(),
    }


@pytest.fixture(scope="module", params=["values", "runs", "codes", "copied", "filtered"])
def written(request, tmp_path_factory):
    """A file whose payload came by one of the writer's paths, and the table that it should hold."""
    folder, way = tmp_path_factory.mktemp(request.param), request.param
    keys = [row * KEYS // ROWS for row in range(ROWS)]
    if way == "codes":
        random.Random(1).shuffle(keys)
    left = pa.table({"id": range(ROWS), "k": keys})
    right = pa.table({"k": [key for key in range(KEYS) if way != "filtered" or key % 10]})
    if way in ("runs", "codes"):
        expected = pa.Table.from_pydict({**columns_of(left), **columns_of(payload(KEYS).take(keys))})
        right = payload(KEYS).append_column("k", right["k"])
    else:
        left = pa.Table.from_pydict({**columns_of(left), **columns_of(payload(ROWS))})
        expected = left.filter(pc.is_in(left["k"], right["k"]))
    if way in ("copied", "filtered"):
        # pyarrow leaves NaN out of its bounds, and a copied chunk keeps the bounds that it has.
        described = [name for name in left.column_names if name != "nan"]
        pq.write_table(left, folder / "left.parquet", row_group_size=20_000, write_statistics=described)
        left = folder / "left.parquet"
    runjoin.join(left, right, on="k").write(folder / "out.parquet")
    return folder / "out.parquet", expected


def columns_of(table):
    return dict(zip(table.column_names, table.columns, strict=True))


def test_every_reader_gets_every_value(written):
    path, expected = written
    expected = exact(expected)
    for reader, table in read_by_each(path).items():
        actual = exact(table)
        assert [name for name in expected if actual[name] != expected[name]] == [], reader


def test_statistics_are_kept(written):
    group = pq.read_metadata(written[0]).row_group(0)
    chunks = map(group.column, range(group.num_columns))
    assert {
        chunk.path_in_schema for chunk in chunks if not (chunk.statistics and chunk.statistics.has_min_max)
    } <= {"nan", "last_character"}


@pytest.mark.parametrize("name", COLUMNS)
def test_filters_drop_no_row(written, name):
    """Each reader finds as many rows in the file as in the same table in its own memory."""
    path, expected = written
    table = expected.select([name])
    frame, database = pl.from_arrow(table), duckdb.connect()
    database.from_arrow(table).create("memory")
    database.read_parquet(str(path)).create_view("file")
    for scalar in COLUMNS[name]:
        for sign, compare in COMPARISONS.items():
            condition = compare(pc.field(name), scalar)
            assert len(pq.read_table(path, columns=[name], filters=condition)) == len(table.filter(condition))

            query = f'select count(*) from {{}} where "{name}" {sign} ?'
            counts = [
                database.execute(query.format(source), [scalar.as_py()]).fetchall()
                for source in ("file", "memory")
            ]
            assert counts[0] == counts[1], (sign, scalar)

            condition = compare(pl.col(name), pl.lit(scalar.as_py(), frame.schema[name]))
            assert len(pl.scan_parquet(path).select(name).filter(condition).collect()) == len(
                frame.filter(condition)
            )
    assert len(pl.scan_parquet(path).filter(pl.col(name).is_null()).collect()) == table[name].null_count


@pytest.mark.parametrize("compression", ["snappy", "zstd", "lz4", "none"])
def test_runs_dictionaries_and_nested_types_are_readable(tmp_path, compression):
    runs = pa.RunEndEncodedArray.from_arrays(pa.array([2, 3], pa.int32()), ["u", None])
    words = pa.array(["elm", None, "oak"]).dictionary_encode()
    table = pa.table(
        {
            "id": [0, 1, 2],
            "runs": runs,
            "words": words,
            "numbers": pa.array([7, 7, None]).dictionary_encode(),
            "inside": pa.StructArray.from_arrays([runs, words], ["runs", "words"]),
            "lists": pa.ListArray.from_arrays([0, 2, 2, 3], words),
            "seconds": pa.array([0, None, 86_400], pa.timestamp("s")),
            "nothing": pa.array([None] * 3, pa.string()),
        }
    )
    runjoin.join(table, table.select(["id"]), on="id").write(
        tmp_path / "out.parquet", compression=compression
    )
    for reader, read in read_by_each(tmp_path / "out.parquet").items():
        assert sorted(read.to_pylist(), key=operator.itemgetter("id")) == table.to_pylist(), reader


def test_an_empty_result_is_readable(tmp_path):
    runjoin.join(pa.table({"id": [1], "v": ["a"]}), pa.table({"id": [2]}), on="id").write(
        tmp_path / "out.parquet"
    )
    for reader, read in read_by_each(tmp_path / "out.parquet").items():
        assert (read.column_names, len(read)) == (["id", "v"], 0), reader


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_the_file_is_no_larger_than_that_of_polars(tmp_path, order):
    chance = random.Random(2)
    keys = [chance.randrange(20_000) for _ in range(300_000)]
    facts = pa.table({"k": sorted(keys) if order == "sorted" else keys, "x": [chance.random() for _ in keys]})
    names = [f"name {chance.getrandbits(64):x}" for _ in range(20_000)]
    lookup = pa.table({"k": range(20_000), "name": names, "kind": [name[-1] for name in names]})
    paths = [tmp_path / f"{name}.parquet" for name in ("facts", "lookup", "ours", "theirs")]
    pq.write_table(facts, paths[0])
    pq.write_table(lookup, paths[1])
    runjoin.join(paths[0], paths[1], on="k").write(paths[2])
    pl.scan_parquet(paths[0]).join(pl.scan_parquet(paths[1]), on="k").sink_parquet(
        paths[3], compression="snappy"
    )
    assert paths[2].stat().st_size <= paths[3].stat().st_size


@pytest.mark.parametrize("output", ["parquet", "arrow"])
def test_threads_share_one_large_row_group(tmp_path, output):
    """Into Parquet they share it by column, and else by rows."""
    rows, path = 300_000, tmp_path / f"out.{output}"
    ids = pa.array(range(rows))
    lists = pa.ListArray.from_arrays(pa.array(range(rows + 1), pa.int32()), ids)
    left = pa.table({"id": ids, "k": pc.bit_wise_and(ids, 3), "text": ids.cast(pa.string()), "list": lists})
    pq.write_table(left, tmp_path / "left.parquet")
    runjoin.join(tmp_path / "left.parquet", pa.table({"k": [0, 1, 3]}), on="k", threads=4).write(path)
    found = pq.read_table(path) if output == "parquet" else pa.ipc.open_file(path).read_all()
    assert found.sort_by("id").to_pydict() == left.filter(pc.field("k") != 2).to_pydict()
