"""Five writers of Parquet, each with a column of every type that it has, and its own reading of a file."""

import datetime as dt
import os
import uuid
from decimal import Decimal
from typing import ClassVar

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

# Enough for a row group to be copied.
ROWS = 8192
MOMENT = dt.datetime(2024, 3, 10, 22, 30, 1, 123456)
INSTANT = MOMENT.replace(tzinfo=dt.UTC)
UUID = uuid.UUID("0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0ff")


class Writer:
    """A table has `id`, `pad` and the typed columns, which have one value, another or null, by `id % 3`."""

    codec = "snappy"
    # Columns that cannot be a key, and those that have no text or whose text the writer cannot read.
    no_keys = frozenset()
    no_text = frozenset()

    @property
    def names(self):
        return list(self.columns)

    def write(self, path, ids, pad=0):
        """Saves the rows `ids`, a range, with default settings. `pad` has about so many bytes."""
        raise NotImplementedError

    def read(self, path, names):
        """For each of `names`, its type and its values, of the rows whose `id` is not negative, by `id`."""
        raise NotImplementedError

    def read_text(self, path, names):
        """Like `read`, for CSV, whose text is taken in the types that the writer has for it."""
        raise NotImplementedError


def pads(ids, pad):
    return [f"{id:08}" * (pad // 8) for id in ids]


class Pyarrow(Writer):
    columns: ClassVar = {
        "null": (pa.null(), None, None),
        "bool": (pa.bool_(), True, False),
        **{f"int{bits}": (f"int{bits}", -(2 ** (bits - 1)), 7) for bits in (8, 16, 32, 64)},
        **{f"uint{bits}": (f"uint{bits}", 2**bits - 1, 7) for bits in (8, 16, 32, 64)},
        "float16": (pa.float16(), np.float16(1.5), np.float16(-2)),
        "float32": (pa.float32(), 0.1, float("inf")),
        "float64": (pa.float64(), 0.1, float("nan")),
        **{
            f"decimal{bits}_{digits}": (
                getattr(pa, f"decimal{bits}")(digits, 2),
                Decimal("1.25"),
                Decimal("-2.50"),
            )
            for bits, digits in [
                (32, 5),
                (64, 12),
                (128, 5),
                (128, 38),
                (256, 5),
                (256, 10),
                (256, 30),
                (256, 60),
            ]
        },
        **{name: (name, 'é,"\n', "b") for name in ("string", "large_string", "string_view")},
        **{name: (name, b"\0\xff", b"") for name in ("binary", "large_binary", "binary_view")},
        "fixed": (pa.binary(3), b"abc", b"\0\0\0"),
        "date32": (pa.date32(), dt.date(1, 1, 1), dt.date(9999, 12, 31)),
        "date64": (pa.date64(), dt.date(1969, 1, 1), MOMENT.date()),
        **{f"time_{unit}": (pa.time32(unit), 1, 86_399) for unit in ("s", "ms")},
        **{f"time_{unit}": (pa.time64(unit), 1000, 86_399_000) for unit in ("us", "ns")},
        **{f"naive_{unit}": (pa.timestamp(unit), -1000, 1_700_000_000) for unit in ("s", "ms", "us", "ns")},
        **{
            f"zoned_{unit}": (pa.timestamp(unit, "America/New_York"), 0, 1_700_000_000)
            for unit in ("s", "ns")
        },
        **{f"duration_{unit}": (pa.duration(unit), -1000, 3000) for unit in ("s", "ms", "us", "ns")},
        "dictionary": (pa.dictionary(pa.int32(), pa.string()), "x", "y"),
        "list": (pa.list_(pa.float64()), [1.0, None, float("nan")], []),
        "large_list": (pa.large_list(pa.decimal256(10, 2)), [Decimal("1.25")], []),
        "list_view": (pa.list_view(pa.int8()), [1, 2], []),
        "struct": (pa.struct({"t": pa.timestamp("s", "Asia/Tokyo"), "n": pa.int8()}), {"t": 1, "n": 2}, {}),
        "map": (pa.map_(pa.string(), pa.int32()), [("a", 1), ("b", None)], []),
        "uuid": (pa.uuid(), UUID.bytes, bytes(16)),
        "json": (pa.json_(), '{"a": 1}', "[]"),
        "bool8": (pa.bool8(), 1, 0),
        "opaque": (pa.opaque(pa.int32(), "money", "bank"), 1, 2),
        "tensor": (pa.fixed_shape_tensor(pa.int8(), [2, 2]), [1, 2, 3, 4], [0] * 4),
    }
    no_text = frozenset(
        name
        for name in columns
        if name.startswith(("binary", "large_binary", "fixed", "time_", "duration", "date64", "null"))
        or name in ("list", "large_list", "list_view", "struct", "map", "uuid", "bool8", "opaque", "tensor")
    )

    def table(self, ids, pad=0):
        columns = {"id": pa.array(ids), "pad": pads(ids, pad)}
        for name, (data_type, one, other) in self.columns.items():
            # pyarrow cannot read a null among lists of a fixed size.
            values = [(one, other, one if name == "tensor" else None)[id % 3] for id in ids]
            array = pa.array(values, getattr(data_type, "storage_type", data_type))
            columns[name] = data_type.wrap_array(array) if hasattr(data_type, "wrap_array") else array
        return pa.table(columns)

    def write(self, path, ids, pad=0):
        if path.suffix == ".arrow":
            with pa.ipc.new_file(path, (table := self.table(ids, pad)).schema) as file:
                file.write_table(table)
        else:
            pq.write_table(self.table(ids, pad), path)

    def read(self, path, names):
        is_ipc = path.suffix == ".arrow"
        return self.seen(
            pa.ipc.open_file(path).read_all() if is_ipc else pq.read_table(path, columns=["id", *names]),
            names,
        )

    def seen(self, table, names):
        rows = sorted((id, row) for row, id in enumerate(table["id"].to_pylist()) if id >= 0)
        values = {name: table[name].to_pylist() for name in names}
        return {name: (table[name].type, [repr(values[name][row]) for _, row in rows]) for name in names}

    def read_text(self, path, names):
        options = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        table = pa.csv.read_csv(
            path, parse_options=pa.csv.ParseOptions(newlines_in_values=True), convert_options=options
        )
        stored = pq.read_table(pa.BufferReader(self.sample())).schema
        for name in names:
            table = table.set_column(
                table.column_names.index(name), name, table[name].cast(stored.field(name).type)
            )
        return self.seen(table, names)

    def sample(self):
        pq.write_table(self.table(range(3)), sink := pa.BufferOutputStream())
        return sink.getvalue()


class Pandas(Writer):
    grades = pd.CategoricalDtype(["low", "unused", "medium", "high"], ordered=True)
    columns: ClassVar = {
        "Int64": ("Int64", 2**53 + 1, -1),
        "UInt8": ("UInt8", 255, 0),
        "Float32": ("Float32", 0.5, -1.0),
        "boolean": ("boolean", True, False),
        "float64": ("float64", 0.1, -1e300),
        "str": ("str", "é", "b"),
        "string": ("string", "é", "b"),
        "arrow_int": ("int64[pyarrow]", 2**53 + 1, 0),
        "arrow_time": ("timestamp[us, tz=UTC][pyarrow]", INSTANT, INSTANT.replace(year=1900)),
        "naive": ("datetime64[ns]", MOMENT, MOMENT.replace(year=1700)),
        "zoned": (
            "datetime64[s, America/New_York]",
            INSTANT.replace(microsecond=0),
            pd.Timestamp(0, tz="UTC"),
        ),
        "timedelta": ("timedelta64[ns]", pd.Timedelta(1), pd.Timedelta(days=-3)),
        **{
            f"period_{frequency}": (
                f"period[{frequency}]",
                pd.Period(MOMENT, frequency),
                pd.Period("1969-05-05", frequency),
            )
            for frequency in ("Y", "Q", "Q-JAN", "M", "W", "W-TUE", "D", "h", "ms")
        },
        "interval": ("interval[float64, left]", pd.Interval(0.5, 1.0, "left"), pd.Interval(2.0, 3.0, "left")),
        "category": (pd.CategoricalDtype(["x", "y"]), "y", "x"),
        "ordered": (grades, "high", "low"),
        "date": (object, MOMENT.date(), dt.date(1, 1, 1)),
        "decimal": (object, Decimal("1.25"), Decimal("-2.50")),
    }
    no_text = frozenset(["date", "decimal", "interval"])

    def frame(self, ids, pad=0):
        typed = {
            name: pd.Series([one, other, None], dtype=dtype).take([id % 3 for id in ids]).array
            for name, (dtype, one, other) in self.columns.items()
        }
        # The index is a range, which pandas stores only in its metadata.
        return pd.DataFrame({"pad": pads(ids, pad), **typed}, index=pd.RangeIndex.from_range(ids, name="id"))

    def write(self, path, ids, pad=0):
        (self.frame(ids, pad).to_feather if path.suffix == ".arrow" else self.frame(ids, pad).to_parquet)(
            path
        )

    def read(self, path, names):
        frame = pd.read_feather(path) if path.suffix == ".arrow" else pd.read_parquet(path)
        return self.seen(frame, names)

    def seen(self, frame, names):
        frame = frame.reset_index().query("id >= 0").sort_values("id")
        return {name: (frame[name].dtype, [repr(value) for value in frame[name]]) for name in names}

    def read_text(self, path, names):
        frame = pd.read_csv(path, dtype="object")
        typed = {"id": frame["id"].astype(int)}
        for name in names:
            dtype, texts = pd.api.types.pandas_dtype(self.columns[name][0]), frame[name]
            if name.startswith("period"):
                texts = texts.map(
                    lambda text, dtype=dtype: pd.Period(text.split("/")[-1], dtype.freq), "ignore"
                )
            elif name == "zoned":
                texts, dtype = pd.to_datetime(texts, utc=True), "datetime64[ms, America/New_York]"
            elif name in ("boolean", "Int64", "UInt8", "timedelta"):
                read = {"boolean": lambda text: text == "true", "timedelta": pd.Timedelta}.get(name, int)
                texts = pd.Series([None if pd.isna(text) else read(text) for text in texts], dtype=object)
            typed[name] = texts.astype(dtype)
        return self.seen(pd.DataFrame(typed), names)


class Polars(Writer):
    codec = "zstd"
    columns: ClassVar = {
        "null": (pl.Null, None, None),
        "bool": (pl.Boolean, True, False),
        "int8": (pl.Int8, -128, 7),
        "uint64": (pl.UInt64, 2**64 - 1, 7),
        "float16": (pl.Float16, 1.5, -2.0),
        "float32": (pl.Float32, 0.1, float("nan")),
        "decimal": (pl.Decimal(38, 2), Decimal("1.25"), Decimal("-2.50")),
        "small_decimal": (pl.Decimal(5, 2), Decimal("1.25"), Decimal("-2.50")),
        "string": (pl.String, "a text that is too long for a view", ""),
        "binary": (pl.Binary, b"\0\xff", b""),
        "date": (pl.Date, dt.date(1, 1, 1), MOMENT.date()),
        "time": (pl.Time, MOMENT.time(), dt.time()),
        "naive": (pl.Datetime("ns"), MOMENT, MOMENT.replace(year=1700)),
        "zoned": (pl.Datetime("ms", "Asia/Tokyo"), INSTANT, INSTANT.replace(year=1990)),
        "duration": (pl.Duration("ms"), dt.timedelta(days=-1), dt.timedelta(seconds=1)),
        "categorical": (pl.Categorical, "y", "x"),
        "enum": (pl.Enum(["low", "un;used", "high"]), "high", "low"),
        "list": (pl.List(pl.Enum(["b", "a"])), ["a", None], []),
        "array": (pl.Array(pl.Int16, 2), [1, 2], [None, 3]),
        "struct": (
            pl.Struct({"c": pl.Categorical, "f": pl.Float64}),
            {"c": "x", "f": float("nan")},
            {"c": None, "f": 1.0},
        ),
    }
    no_text = frozenset(["null", "binary", "duration", "list", "array", "struct", "float16"])

    def frame(self, ids, pad=0):
        typed = {
            name: pl.Series([one, other, None], dtype=dtype).gather([id % 3 for id in ids])
            for name, (dtype, one, other) in self.columns.items()
        }
        return pl.DataFrame({"id": list(ids), "pad": pads(ids, pad), **typed})

    def write(self, path, ids, pad=0):
        (self.frame(ids, pad).write_ipc if path.suffix == ".arrow" else self.frame(ids, pad).write_parquet)(
            path
        )

    def read(self, path, names):
        return self.seen(
            (pl.read_ipc if path.suffix == ".arrow" else pl.read_parquet)(path, columns=["id", *names]), names
        )

    def seen(self, frame, names):
        frame = frame.filter(pl.col("id") >= 0).sort("id")
        return {name: (frame[name].dtype, [repr(value) for value in frame[name].to_list()]) for name in names}

    def read_text(self, path, names):
        return self.seen(
            pl.read_csv(path, schema_overrides={name: self.columns[name][0] for name in names}), names
        )


class DuckDB(Writer):
    columns: ClassVar = {
        "bool": ("true", "false"),
        "tinyint": ("(-128)::tinyint", "1::tinyint"),
        "ubigint": ("18446744073709551615::ubigint", "1::ubigint"),
        "hugeint": ("3::hugeint", "-1::hugeint"),
        "float": ("0.1::float", "'nan'::float"),
        **{
            f"decimal{digits}": (f"1.25::decimal({digits}, 2)", f"-2.5::decimal({digits}, 2)")
            for digits in (4, 18, 38)
        },
        "varchar": ("'é'", "'b'"),
        "blob": ("'\\x00\\xff'::blob", "''::blob"),
        "bit": ("'101'::bit", "'0'::bit"),
        "date": ("date '0001-01-01'", "date '9999-12-31'"),
        "time": ("time '22:30:01.5'", "time '00:00:00'"),
        "time_ns": ("'22:30:01.123456789'::time_ns", "'00:00:00'::time_ns"),
        "timetz": ("'12:00:00+00'::timetz", "'01:00:00+00'::timetz"),
        **{
            name: (f"'2024-03-10 22:30:01.123'::{name}", f"'1969-01-01 00:00:00'::{name}")
            for name in ("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns", "timestamptz")
        },
        "interval": ("interval '14 months 3 days 1.5 seconds'", "interval 0 day"),
        "uuid": (f"'{UUID}'::uuid", "'ffffffff-0000-0000-0000-000000000001'::uuid"),
        "json": ("'{\"a\": 1}'::json", "'[]'::json"),
        "enum": ("'b'::enum('b', 'a')", "'a'::enum('b', 'a')"),
        "variant": ("{'a': 42}::variant", "{'a': 1}::variant"),
        "geometry": ("'POINT(1 2)'::geometry", "'LINESTRING(0 0, 1 1)'::geometry"),
        "list": ("[interval 1 month, null]", "[]::interval[]"),
        "array": ("[1, 2]::int[2]", "[3, null]::int[2]"),
        "struct": (f"{{'u': '{UUID}'::uuid, 'x': 'nan'::double}}", "{'u': null::uuid, 'x': 1::double}"),
        "map": ("map {'a': '12:00:00+00'::timetz}", "map {}::map(varchar, timetz)"),
        "union": ("1::union(n int, s varchar)", "'a'::union(n int, s varchar)"),
    }
    no_keys = frozenset(["variant"])
    no_text = frozenset(["blob", "variant", "geometry", "list", "struct", "map", "union", "interval"])

    def query(self, ids, pad=0):
        typed = (
            f'case id % 3 when 0 then {a} when 1 then {b} end as "{name}"'
            for name, (a, b) in self.columns.items()
        )
        return (
            f"select id, repeat(lpad(id::varchar, 8, '0'), {pad // 8}) as pad, {', '.join(typed)} "
            f"from range({ids.start}, {ids.stop}) t(id)"
        ).replace(
            "case id % 3 when 0 then [1, 2]::int[2] when 1 then [3, null]::int[2] end", "[id, null]::int[2]"
        )

    def write(self, path, ids, pad=0):
        duckdb.sql(f"copy ({self.query(ids, pad)}) to '{path}'")

    def read(self, path, names):
        return self.seen(f"read_parquet('{path}/*.parquet')" if path.is_dir() else f"'{path}'", names)

    def seen(self, table, names):
        shown = ", ".join(f'typeof("{name}"), "{name}"::varchar' for name in names)
        columns = list(
            zip(*duckdb.sql(f"select {shown} from {table} where id >= 0 order by id").fetchall(), strict=True)
        )
        return {name: (columns[2 * at][0], list(columns[2 * at + 1])) for at, name in enumerate(names)}

    def read_text(self, path, names):
        sample = path.with_name("sample.parquet")
        self.write(sample, range(3))
        types = {name: data_type for name, (data_type, _) in self.read(sample, names).items()}
        return self.seen(f"read_csv('{path}', types = {types})", names)


class Spark(Writer):
    columns: ClassVar = {
        "bool": ("true", "false"),
        "byte": ("-128y", "1y"),
        "long": ("9007199254740993l", "1l"),
        "float": ("0.1f", "float('nan')"),
        **{
            f"decimal{digits}": (f"1.25::decimal({digits}, 2)", f"-2.5::decimal({digits}, 2)")
            for digits in (4, 18, 38)
        },
        "string": ("'é'", "'b'"),
        "collated": ("'a' collate utf8_lcase", "'B' collate utf8_lcase"),
        "binary": ("x'00ff'", "x''"),
        "date": ("date'0001-01-01'", "date'9999-12-31'"),
        "timestamp": ("timestamp'2020-01-01 12:00:00.123456'", "timestamp'9999-12-31 12:00'"),
        "timestamp_ntz": ("timestamp_ntz'2020-01-01 12:00'", "timestamp_ntz'0001-01-01 00:00'"),
        "days": ("interval 3 day", "interval -1 day"),
        "seconds": ("interval '1 02:03:04.5' day to second", "interval '0 00:00:01' day to second"),
        "months": ("interval '1-2' year to month", "interval '-0-1' year to month"),
        "variant": ("parse_json('{\"a\": 42}')", "parse_json('{\"a\": 1}')"),
        "array": ("array(interval 1 year, null)", "array(interval 2 year)"),
        "struct": (
            "named_struct('t', timestamp'2020-01-01 12:00', 'i', interval 1 hour, 'd', date'1000-03-01')",
            "named_struct('t', timestamp'1970-01-01 00:00', 'i', interval 2 hour, 'd', date'1582-10-04')",
        ),
        "map": ("map('a', interval 1 minute)", "map('b', interval 0 minute)"),
    }
    no_keys = frozenset(["variant", "collated"])
    no_text = frozenset(
        ["binary", "collated", "days", "seconds", "months", "variant", "array", "struct", "map"]
    )
    _session = None

    def __init__(self, calendar="CORRECTED"):
        self.calendar = calendar

    @property
    def session(self):
        if Spark._session is None:
            from pyspark.sql import SparkSession

            os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
            builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
            builder = builder.config("spark.ui.showConsoleProgress", "false").config(
                "spark.sql.shuffle.partitions", "1"
            )
            Spark._session = builder.config("spark.sql.session.timeZone", "America/New_York").getOrCreate()
        for mode in ("datetimeRebaseModeInWrite", "int96RebaseModeInWrite"):
            Spark._session.conf.set(f"spark.sql.parquet.{mode}", self.calendar)
        return Spark._session

    def write(self, path, ids, pad=0):
        typed = (
            f"case id % 3 when 0 then {a} when 1 then {b} end as `{name}`"
            for name, (a, b) in self.columns.items()
        )
        rows = self.session.range(ids.start, ids.stop)
        folder = path.with_name(f"_{path.name}")
        rows.selectExpr("id", f"repeat(lpad(id, 8, '0'), {pad // 8}) as pad", *typed).write.parquet(
            str(folder)
        )
        next(folder.glob("part-*.parquet")).rename(path)

    def read(self, path, names):
        return self.seen(self.session.read.parquet(str(path)), names)

    def seen(self, frame, names):
        shown = frame.where("id >= 0").sort("id").selectExpr(*(f"cast(`{name}` as string)" for name in names))
        columns = zip(*shown.collect(), strict=True)
        return {
            name: (frame.schema[name].dataType.simpleString(), list(values))
            for name, values in zip(names, columns, strict=True)
        }

    def read_text(self, path, names):
        frame = self.session.read.csv(str(path), header=True)
        types = self.session.sql(
            "select " + ", ".join(f"{self.columns[name][0]} as `{name}`" for name in names)
        ).schema
        typed = (frame[name].cast(types[name].dataType).alias(name) for name in names)
        return self.seen(frame.select(frame["id"].cast("long").alias("id"), *typed), names)


WRITERS = {
    "pyarrow": Pyarrow(),
    "pandas": Pandas(),
    "polars": Polars(),
    "duckdb": DuckDB(),
    "spark": Spark(),
    "spark-legacy": Spark("LEGACY"),
}


def differences(got, wanted):
    """For each column that differs, its two types and its first two values that do."""

    def first(got, wanted):
        return next(
            (pair for pair in zip(got, wanted, strict=False) if pair[0] != pair[1]), (len(got), len(wanted))
        )

    return {
        name: (got[name][0], data_type, first(got[name][1], values))
        for name, (data_type, values) in wanted.items()
        if got[name] != (data_type, values)
    }
