"""Changing and measuring the layouts of a table's columns."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

from runjoin import _native
from runjoin._capsule import reader_of
from runjoin._errors import ArgumentTypeError
from runjoin._inputs import input_of

if TYPE_CHECKING:
    import pyarrow as pa


def encode(
    table: object,
    *,
    encoding: Literal["ree", "dictionary", "auto"] = "ree",
    memory: str | int | None = None,
    threads: int | None = None,
) -> pa.Table:
    """Gives the same rows with every column run-end encoded.

    >>> import pyarrow as pa, runjoin
    >>> runs = runjoin.encode(pa.table({"state": ["idle", "idle", "busy"]}))["state"].chunk(0)
    >>> runs.run_ends.to_pylist(), runs.values.to_pylist()
    ([2, 3], ['idle', 'busy'])

    Args:
        table: A path, or anything with `__arrow_c_stream__`.
        encoding: "dictionary" for dictionaries instead, or "auto" for the smallest layout of each column.
        memory: The most to use apart from the result, such as "1GiB".
        threads: The most threads; one a core by default.
    """
    if not isinstance(encoding, str):
        raise ArgumentTypeError(f"encoding must be a string, not {encoding!r}")
    return _convert(table, encoding, _keywords(memory, threads))


def decode(table: object, *, memory: str | int | None = None, threads: int | None = None) -> pa.Table:
    """Gives the same rows with no run-end encoding and no dictionaries, at any depth.

    The arguments are those of `encode`.
    """
    return _convert(table, "plain", _keywords(memory, threads))


def inspect(table: object, *, memory: str | int | None = None, threads: int | None = None) -> dict[str, Any]:
    """Reads every row, and tells each column's runs, nulls, order, and size and cost in each layout.

    The result is what `runjoin inspect --json` prints. The arguments are those of `encode`.

    >>> import pyarrow as pa, runjoin
    >>> column = runjoin.inspect(pa.table({"day": [1] * 500 + [2] * 500}))["columns"][0]
    >>> column["runs"], column["order"], column["advice"]
    (2, 'ascending', 'ree')
    """
    import json

    keywords = _keywords(memory, threads)
    found: dict[str, Any] = json.loads(_native.inspect(_input(table, keywords), keywords))
    return found


def _keywords(memory: str | int | None, threads: int | None) -> dict[str, object]:
    return {"memory": memory, "threads": threads, "spill_dir": None}


def _input(table: object, keywords: dict[str, object]) -> _native.Input:
    # A path takes the CSV options of a side. For anything else the word only appears in messages.
    return input_of(table, "left" if isinstance(table, str | os.PathLike) else "given", keywords)


def _convert(table: object, encoding: str, keywords: dict[str, object]) -> pa.Table:
    return reader_of(_native.convert(_input(table, keywords), encoding, keywords)).read_all()
