"""Inputs that are streamed, and opened anew for each read of a result."""

from __future__ import annotations

import contextlib
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from runjoin._errors import DataError, UsageError


class Producer:
    """A query, which gives all its rows each time. The join calls `open` and `ended` from its threads."""

    def __init__(self, query: Any, schema: pa.Schema) -> None:
        self._query = query
        self.schema = schema

    def open(self) -> object:
        """The capsule of a new stream."""
        return self._query.__arrow_c_stream__()

    def ended(self, rows: int) -> None:
        """The stream has ended, after so many rows."""


@dataclass
class _History:
    """What runjoin has read of one object, in any join."""

    unfinished: bool = False
    had_rows: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Reader(Producer):
    """An object that may give its rows only once.

    Nothing in the interface says so: a pyarrow reader that has been read exports what is left of it, which
    is often nothing. So a read is refused if the last one stopped part way, or if it finds no rows where
    there were some.
    """

    _histories: ClassVar[dict[int, _History]] = {}

    def __init__(self, reader: Any) -> None:
        # The export that tells the schema is kept for the first read, as there may be no second.
        self._first = pa.RecordBatchReader.from_stream(reader)
        super().__init__(reader, self._first.schema)
        self._history = self._histories.get(id(reader)) or _History()
        # An object without weak references has a history for each join.
        with contextlib.suppress(TypeError):
            if id(reader) not in self._histories:
                weakref.finalize(reader, self._histories.pop, id(reader), None)
                self._histories[id(reader)] = self._history

    def open(self) -> object:
        with self._history.lock:
            if self._history.unfinished:
                raise self._used_up()
            self._history.unfinished = True
            first, self._first = self._first, None
        return super().open() if first is None else first.__arrow_c_stream__()

    def ended(self, rows: int) -> None:
        if self._history.had_rows and not rows:
            raise self._used_up()
        self._history.unfinished, self._history.had_rows = False, rows > 0

    def _used_up(self) -> UsageError:
        kind = type(self._query).__name__
        return UsageError(f"an input ({kind}) has already been read; pass a table or a file to read it again")


class PolarsQuery(Producer):
    """A Polars `LazyFrame`."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame, pa.RecordBatchReader.from_stream(frame.clear().collect()).schema)

    def open(self) -> object:
        frames = self._query.collect_batches()
        batches = (batch for frame in frames for batch in pa.RecordBatchReader.from_stream(frame))
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__()


class DuckDBQuery(Producer):
    """A DuckDB relation.

    A connection streams one result at a time, and a relation does not tell which connection it has. So
    before a query starts, what is left of any other that runjoin is reading is set aside on disk.
    """

    _turn = threading.Lock()
    _open: ClassVar[weakref.WeakSet[_Rows]] = weakref.WeakSet()

    def __init__(self, relation: Any, spill_dir: object) -> None:
        self._spill_dir = spill_dir
        super().__init__(
            relation, pa.RecordBatchReader.from_batches(*self._start(relation.limit(0))).read_all().schema
        )

    def open(self) -> object:
        return pa.RecordBatchReader.from_batches(*self._start(self._query)).__arrow_c_stream__()

    def _start(self, relation: Any) -> tuple[pa.Schema, _Rows]:
        with self._turn:
            while self._open:
                self._open.pop().set_aside(self._spill_dir)
            reader = pa.RecordBatchReader.from_stream(relation)
            rows = _Rows(reader)
            self._open.add(rows)
            return reader.schema, rows


class _Rows(Iterator[Any]):
    """The batches that a query has still to give."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader
        self._lock = threading.Lock()

    def __next__(self) -> pa.RecordBatch:
        with self._lock:
            if self._reader is None:
                raise DataError("the rest of a DuckDB query could not be set aside")
            return self._reader.read_next_batch()

    def set_aside(self, folder: Any) -> None:
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - it is read after this returns
        weakref.finalize(self, file.close)
        with self._lock:
            # If this fails part way, rows are lost, and reading on must fail too.
            reader, self._reader = self._reader, None
            with reader, pa.ipc.new_stream(file, reader.schema) as writer:
                for batch in reader:
                    writer.write_batch(batch)
            file.seek(0)
            self._reader = pa.ipc.open_stream(file)
