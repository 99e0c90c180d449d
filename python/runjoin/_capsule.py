"""Hands a stream's capsule to pyarrow, which takes only objects that export one."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


class _Exporter:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._capsule


def reader_of(capsule: object) -> pa.RecordBatchReader:
    # Imported late, since the command has no use for it.
    import pyarrow as pa

    return pa.RecordBatchReader.from_stream(_Exporter(capsule))
