"""Tells what kind of input an object is."""

from __future__ import annotations

import os
import sys
from typing import Any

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
    if isinstance(given, str | os.PathLike):
        return Input.file(os.fsdecode(given), side, keywords)
    if isinstance(given, Result):
        return Input.result(given._plan)
    if _is(given, "pandas", "DataFrame"):
        from runjoin._pandas import table_of

        return Input.table(table_of(given).__arrow_c_stream__(), keywords)
    is_query = _is(given, "duckdb", "DuckDBPyRelation") or _is(given, "polars", "LazyFrame")
    if not is_query and not hasattr(given, "__arrow_c_stream__"):
        wanted = "a path or an object with __arrow_c_stream__"
        raise ArgumentTypeError(f"the {side} input must be {wanted}, not {type(given).__name__}")
    # What knows its length is in memory. A DuckDB relation would run to find out.
    if not is_query and hasattr(given, "__len__"):
        return Input.table(given.__arrow_c_stream__(), keywords)
    return _streamed(given, keywords)


def _streamed(given: Any, keywords: dict[str, object]) -> Input:
    from runjoin import _producers

    producer: _producers.Producer
    if _is(given, "duckdb", "DuckDBPyRelation"):
        producer = _producers.DuckDBQuery(given, keywords.get("spill_dir"))
    elif _is(given, "polars", "LazyFrame"):
        producer = _producers.PolarsQuery(given)
    else:
        producer = _producers.Reader(given)
    return Input.stream(producer.schema.__arrow_c_schema__(), producer)


def _is(given: object, module: str, name: str) -> bool:
    """Imports nothing: no object can be of a library that is not loaded."""
    return isinstance(given, getattr(sys.modules.get(module), name, ()))
