"""Each consumer's own way to read, slice, filter and write a table.

`read_*` and `write_*` are named after the routes it has. `observe` gives its reported length, its rows,
and whether it still holds runs. Libraries are imported late, so that a process loads only the one it tries.
"""

from importlib.metadata import distribution, version

import pyarrow as pa
from sample import COLUMNS, RUN_COLUMNS, WANTED_STATE, has_runs


class ArrowCpp:
    name = f"Arrow C++ (pyarrow {version('pyarrow')})"

    def read_file(self, path):
        return pa.ipc.open_file(path).read_all()

    def read_stream(self, path):
        return pa.ipc.open_stream(path).read_all()

    def read_c(self, result):
        return pa.table(result)

    def slice(self, table, offset, length):
        return table.slice(offset, length)

    def filter(self, table):
        import pyarrow.compute as pc

        return table.filter(pc.equal(table["state"], WANTED_STATE))

    def write_file(self, table, path):
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)

    def write_stream(self, table, path):
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)

    def observe(self, table):
        table.validate(full=True)
        return len(table), [list(row.values()) for row in table.to_pylist()], has_runs(table.schema)


class ArrowJava:
    jars = distribution("pyspark").locate_file("pyspark/jars")
    name = f"Arrow Java {next(jars.glob('arrow-vector-*.jar')).stem.removeprefix('arrow-vector-')}"

    def __init__(self):
        import jpype

        needed = ["arrow-", "commons-codec-", "flatbuffers-", "jackson-", "netty-", "slf4j-api-"]
        jpype.startJVM(
            "--add-opens=java.base/java.nio=ALL-UNNAMED",
            "-Dio.netty.tryReflectionSetAccessible=true",
            "-Dio.netty.noUnsafe=false",
            classpath=[str(jar) for prefix in needed for jar in self.jars.glob(f"{prefix}*.jar")],
        )
        self.io = jpype.JPackage("java").io
        self.vector = jpype.JPackage("org").apache.arrow.vector
        self.allocator = jpype.JClass("org.apache.arrow.memory.RootAllocator")()

    def read_file(self, path):
        return self._batch(self.vector.ipc.ArrowFileReader, path)

    def read_stream(self, path):
        return self._batch(self.vector.ipc.ArrowStreamReader, path)

    def _batch(self, reader_class, path):
        """The sample is one batch."""
        reader = reader_class(self.io.FileInputStream(path).getChannel(), self.allocator)
        reader.loadNextBatch()
        return reader.getVectorSchemaRoot()

    def slice(self, root, offset, length):
        return root.slice(offset, length)

    def filter(self, root):
        """Arrow Java has no filter kernel: its users copy the rows they want."""
        state = root.getVector("state")
        wanted = [row for row in range(root.getRowCount()) if str(state.getObject(row)) == WANTED_STATE]
        kept = self.vector.VectorSchemaRoot.create(root.getSchema(), self.allocator)
        for source, target in zip(root.getFieldVectors(), kept.getFieldVectors(), strict=True):
            for position, row in enumerate(wanted):
                target.copyFromSafe(row, position, source)
        kept.setRowCount(len(wanted))
        return kept

    def write_file(self, root, path):
        self._write(self.vector.ipc.ArrowFileWriter, root, path)

    def write_stream(self, root, path):
        self._write(self.vector.ipc.ArrowStreamWriter, root, path)

    def _write(self, writer_class, root, path):
        with writer_class(root, None, self.io.FileOutputStream(path).getChannel()) as writer:
            writer.start()
            writer.writeBatch()

    def observe(self, root):
        columns = []
        for name, convert in zip(COLUMNS, [int, str, int], strict=True):
            vector = root.getVector(name)
            values = map(vector.getObject, range(vector.getValueCount()))
            columns.append([None if value is None else convert(value) for value in values])
        runs = all(
            isinstance(root.getVector(n), self.vector.complex.RunEndEncodedVector) for n in RUN_COLUMNS
        )
        return int(root.getRowCount()), list(zip(*columns, strict=True)), runs


class DuckDB:
    name = f"DuckDB {version('duckdb')}"

    def read_c(self, result):
        import duckdb

        return duckdb.from_arrow(result)

    def slice(self, relation, offset, length):
        return relation.limit(length, offset)

    def filter(self, relation):
        return relation.filter(f"state = '{WANTED_STATE}'")

    def observe(self, relation):
        return len(relation), relation.fetchall(), has_runs(pa.table(relation).schema)


class Polars:
    name = f"Polars {version('polars')}"

    def __init__(self):
        import polars as pl

        self.read_file, self.read_stream, self.read_c = pl.read_ipc, pl.read_ipc_stream, pl.DataFrame

    def slice(self, frame, offset, length):
        return frame.slice(offset, length)

    def filter(self, frame):
        return frame.filter(state=WANTED_STATE)

    def write_file(self, frame, path):
        frame.write_ipc(path)

    def write_stream(self, frame, path):
        frame.write_ipc_stream(path)

    def observe(self, frame):
        return frame.height, frame.rows(), has_runs(pa.table(frame).schema)


class Pandas:
    name = f"pandas {version('pandas')}"

    def __init__(self):
        import pandas as pd

        self.read_file, self.read_c, self.is_null = pd.read_feather, pd.DataFrame.from_arrow, pd.isna

    def slice(self, frame, offset, length):
        return frame.iloc[offset : offset + length]

    def filter(self, frame):
        return frame[frame["state"] == WANTED_STATE]

    def write_file(self, frame, path):
        frame.to_feather(path)

    def observe(self, frame):
        columns = [[None if self.is_null(v) else v for v in frame[name].tolist()] for name in COLUMNS]
        return len(frame), list(zip(*columns, strict=True)), has_runs(pa.table(frame).schema)


class DataFusion:
    name = f"DataFusion {version('datafusion')}"

    def __init__(self):
        from datafusion import SessionConfig, SessionContext

        # One partition keeps the rows in order.
        self.context = SessionContext(SessionConfig().with_target_partitions(1))
        self.read_c = self.context.from_arrow

    def read_file(self, path):
        return self.context.read_arrow(path)

    def read_stream(self, path):
        return self.context.read_arrow(path, file_extension=".arrows")

    def slice(self, frame, offset, length):
        return frame.limit(length, offset)

    def filter(self, frame):
        return frame.filter(f"state = '{WANTED_STATE}'")

    def write_file(self, frame, path):
        self.context.register_view("written", frame)
        quoted = path.replace("'", "''")
        self.context.sql(f"COPY written TO '{quoted}' STORED AS ARROW").collect()

    def observe(self, frame):
        return frame.count(), [list(row.values()) for row in frame.to_pylist()], has_runs(frame.schema())


CONSUMERS = {
    consumer.__name__: consumer for consumer in [ArrowCpp, ArrowJava, DuckDB, Polars, Pandas, DataFusion]
}
