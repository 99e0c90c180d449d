"""Tells what kind of input an object is."""

from __future__ import annotations

import os
import sys
from typing import Any

from runjoin import _columns
from runjoin._errors import ArgumentTypeError, DataError, Error
from runjoin._native import Input
from runjoin._result import Result


def input_of(given: object, side: str, keywords: dict[str, object]) -> Input:
    try:
        return _input_of(given, side, keywords)
    except Error:
        raise
    except Exception as cause:
        raise DataError(f"the {side} input cannot be read as Arrow: {cause}") from cause


def _input_of(given: Any, side: str, keywords: dict[str, object]) -> Input:
    if _is(given, "pyarrow", "Table"):
        stream = _columns.with_extensions_outermost(given).__arrow_c_stream__()
        return Input.table(stream, keywords, {}, keeps_metadata=True)
    if isinstance(given, str | os.PathLike):
        return Input.file(os.fsdecode(given), side, keywords)
    if isinstance(given, Result):
        return Input.result(given._plan)
    is_query = _is(given, "duckdb", "DuckDBPyRelation") or _is(given, "polars", "LazyFrame")
    if not (is_query or is_pandas(given) or hasattr(given, "__arrow_c_stream__")):
        wanted = "a path or an object with __arrow_c_stream__"
        raise ArgumentTypeError(f"the {side} input must be {wanted}, not {type(given).__name__}")
    # What knows its length is in memory. A DuckDB relation would run to find out.
    if not is_query and hasattr(given, "__len__"):
        return _in_memory(given, keywords)
    return _streamed(given, keywords)


def is_pandas(given: object) -> bool:
    return _is(given, "pandas", "DataFrame") or _is(given, "pandas", "Series")


def _in_memory(given: Any, keywords: dict[str, object]) -> Input:
    causes: dict[str, str] = {}
    is_frame = is_pandas(given)
    if is_frame:
        from runjoin._pandas import table_of

        table, causes = table_of(given)
        given = _columns.with_extensions_outermost(table)
    elif _is(given, "polars", "DataFrame"):
        given, causes = _columns.without_polars_only_types(given)
    return Input.table(given.__arrow_c_stream__(), keywords, causes, keeps_metadata=not is_frame)


def _streamed(given: Any, keywords: dict[str, object]) -> Input:
    from runjoin import _producers

    producer: _producers.Producer
    causes: dict[str, str] = {}
    if _is(given, "duckdb", "DuckDBPyRelation"):
        producer = _producers.DuckDBQuery(given, keywords.get("spill_dir"))
        causes = _columns.duckdb_refusals(given)
    elif _is(given, "polars", "LazyFrame"):
        given, causes = _columns.without_polars_only_types(given)
        producer = _producers.PolarsQuery(given)
    else:
        producer = _producers.Reader(given)
    return Input.stream(producer.schema.__arrow_c_schema__(), producer, causes)


def _is(given: object, module: str, name: str) -> bool:
    """Imports nothing: no object can be of a library that is not loaded."""
    return module in sys.modules and isinstance(given, getattr(sys.modules[module], name, ()))
