"""`runjoin.join_asof`."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from runjoin._errors import ArgumentTypeError
from runjoin._join import result_of

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from datetime import timedelta
    from decimal import Decimal
    from os import PathLike

    import polars as pl
    from typing_extensions import Unpack

    from runjoin._join import ArrowStream
    from runjoin._result import Result


class SharedOptions(TypedDict, total=False):
    """The options that mean for an as-of join what they do for `runjoin.join`."""

    select: str | Sequence[str] | None
    suffix: str | None
    indicator: bool | None
    order: str | None
    encoding: str | None
    nulls_equal: bool | None
    trim: bool | None
    ignore_case: bool | None
    normalize: bool | None
    key_type: str | Mapping[str, str] | None
    unmatched_left: str | PathLike[str] | None
    overwrite: bool | None
    progress: bool | None
    memory: str | int | None
    spill_dir: str | PathLike[str] | None
    threads: int | None
    strategy: str | None
    delimiter: str | None
    quote: str | None
    escape: str | None
    comment: str | None
    null: str | Sequence[str] | None
    text_encoding: str | None
    skip_rows: int | None
    skip_footer: int | None
    no_header: bool | None
    pad_rows: bool | None
    left_delimiter: str | None
    left_quote: str | None
    left_escape: str | None
    left_comment: str | None
    left_null: str | Sequence[str] | None
    left_text_encoding: str | None
    left_skip_rows: int | None
    left_skip_footer: int | None
    left_no_header: bool | None
    left_pad_rows: bool | None
    right_delimiter: str | None
    right_quote: str | None
    right_escape: str | None
    right_comment: str | None
    right_null: str | Sequence[str] | None
    right_text_encoding: str | None
    right_skip_rows: int | None
    right_skip_footer: int | None
    right_no_header: bool | None
    right_pad_rows: bool | None


def join_asof(
    left: str | PathLike[str] | ArrowStream | pl.LazyFrame,
    right: str | PathLike[str] | ArrowStream | pl.LazyFrame,
    on: str | None = None,
    by: str | Sequence[str] | None = None,
    *,
    left_on: str | None = None,
    right_on: str | None = None,
    left_by: str | Sequence[str] | None = None,
    right_by: str | Sequence[str] | None = None,
    direction: str | None = None,
    tolerance: str | timedelta | float | Decimal | None = None,
    **options: Unpack[SharedOptions],
) -> Result:
    """Describes a join of every left row with the right row that is nearest in time. Neither need be sorted.

    The output has the left's columns and then the right's, with the matched time under the suffix. Equal
    times match. Of several right rows with one time, backward takes the last and forward the first.

    Args:
        left, right: As for `runjoin.join`.
        on: The time column, of timestamps, dates or numbers: `name` or `left_name=right_name`.
        by: Columns in which the rows must agree.
        left_on, right_on, left_by, right_by: Each side's columns, in place of `on` and `by`.
        direction: Where to look: backward (the default), forward, or nearest, which prefers backward.
        tolerance: The farthest that a match may be: a `timedelta`, text such as `"1h30m"`, or a number.
        options: Those of `runjoin.join` for the output (`order="left"` keeps the left's order), for how keys
            compare, for CSV and for resources, and `unmatched_left`.

    Raises:
        runjoin.Error: An option, column or input is wrong.
    """
    keywords = {**locals(), **options, "asof": True, "tolerance": _as_text(tolerance)}
    for name in options.keys() - SharedOptions.__annotations__.keys():
        raise ArgumentTypeError(f"join_asof() got an unexpected keyword argument {name!r}")
    return result_of(keywords)


def _as_text(tolerance: object) -> object:
    # Imported late, since what the command loads counts against its memory limit.
    from datetime import timedelta
    from numbers import Number

    if isinstance(tolerance, timedelta):
        # pandas' own has nanoseconds too.
        return f"{tolerance // timedelta(microseconds=1) * 1000 + getattr(tolerance, 'nanoseconds', 0)}ns"
    return str(tolerance) if isinstance(tolerance, Number) else tolerance
