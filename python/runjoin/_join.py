"""`runjoin.join`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from runjoin._inputs import input_of, is_pandas
from runjoin._native import Plan
from runjoin._result import Result

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike

    import polars as pl


_NAMING_OPTIONS = ("on", "left_on", "right_on", "by", "left_by", "right_by", "select")


class ArrowStream(Protocol):
    """Anything that exports Arrow record batches."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def join(
    left: str | PathLike[str] | ArrowStream | pl.LazyFrame,
    right: str | PathLike[str] | ArrowStream | pl.LazyFrame,
    on: str | Sequence[str] | None = None,
    how: str | None = None,
    *,
    left_on: str | Sequence[str] | None = None,
    right_on: str | Sequence[str] | None = None,
    select: str | Sequence[str] | None = None,
    suffix: str | None = None,
    indicator: bool | None = None,
    order: str | None = None,
    encoding: str | None = None,
    nulls_equal: bool | None = None,
    trim: bool | None = None,
    ignore_case: bool | None = None,
    normalize: bool | None = None,
    key_type: str | Mapping[str, str] | None = None,
    validate: str | None = None,
    min_match: float | str | None = None,
    max_rows: int | None = None,
    dry_run: bool | None = None,
    unmatched_left: str | PathLike[str] | None = None,
    unmatched_right: str | PathLike[str] | None = None,
    overwrite: bool | None = None,
    progress: bool | None = None,
    memory: str | int | None = None,
    spill_dir: str | PathLike[str] | None = None,
    threads: int | None = None,
    strategy: str | None = None,
    build: str | None = None,
    left_sorted: bool | None = None,
    right_sorted: bool | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    comment: str | None = None,
    null: str | Sequence[str] | None = None,
    text_encoding: str | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    no_header: bool | None = None,
    pad_rows: bool | None = None,
    left_delimiter: str | None = None,
    left_quote: str | None = None,
    left_escape: str | None = None,
    left_comment: str | None = None,
    left_null: str | Sequence[str] | None = None,
    left_text_encoding: str | None = None,
    left_skip_rows: int | None = None,
    left_skip_footer: int | None = None,
    left_no_header: bool | None = None,
    left_pad_rows: bool | None = None,
    right_delimiter: str | None = None,
    right_quote: str | None = None,
    right_escape: str | None = None,
    right_comment: str | None = None,
    right_null: str | Sequence[str] | None = None,
    right_text_encoding: str | None = None,
    right_skip_rows: int | None = None,
    right_skip_footer: int | None = None,
    right_no_header: bool | None = None,
    right_pad_rows: bool | None = None,
) -> Result:
    """Describes a join, and checks its columns and their types. It runs when the result is read.

    Options take the same words as those of the command (`runjoin join --help`), and `None` gives the same
    default.

    Args:
        left, right: A path (a file, folder or glob), a table or frame, a reader, a query or another result.
        on: The key column, or several. Each is `name` or `left_name=right_name`.
        how: Which rows to give: an inner, left, right, full, semi, anti or mark join.
        left_on, right_on: Each side's key columns, in place of `on`.
        select: The output columns to keep.
        suffix: Added to a right column's name when the left has that name too.
        indicator: Adds `_match`, which tells the sides that each row came from.
        order: The order of the output's rows: any, the left input's, or by key.
        encoding: The layout of the columns: keep, auto (the smallest for each) or plain.
        nulls_equal: Lets a null key match a null key.
        trim, ignore_case: Compare text keys without their outer spaces, or their case.
        normalize: Compares text keys in Unicode NFKC, without zero-width characters or repeated spaces.
        key_type: The type as which to compare the keys, or one for each: `"id:int,day:date"`, or a dict.
        validate: `"1:1"`, `"1:m"` or `"m:1"`: the sides on which no key may repeat.
        min_match, max_rows: The least share of left rows that must match; the most rows in the output.
            A guard that does not hold raises `GuardError` when the result is read, before any row is given.
        dry_run: Counts the join at once, as `Result.dry_run` does, so that `report` tells its size.
        unmatched_left, unmatched_right: A file for that side's rows that match nothing, written by each read.
        overwrite: Whether existing files may be replaced.
        progress: Shows the rate and the time left of long work on `sys.stderr`.
        memory: The most that the join allocates, such as `"1GiB"`. Tables given and kept do not count.
        spill_dir: The folder for what does not fit.
        threads: The most threads to use.
        strategy, build: Force a hash or merge join, and the side that a hash join loads.
        left_sorted, right_sorted: A hint that the side is sorted by the keys. It is verified.
        delimiter, quote, escape, comment: For CSV: its separator, the quote around fields, the escape before
            a quote, and what starts a comment line. The last three may be `"none"`.
        null, text_encoding: The words that mean null in CSV, and its encoding.
        skip_rows, skip_footer: The lines before and after a CSV table.
        no_header, pad_rows: Whether its first row holds values, and whether short rows end in nulls.
            With `left_` or `right_` in front, each CSV option is for that side alone.

    Raises:
        runjoin.Error: An option, column or input is wrong.
    """
    keywords = dict(locals())
    result = result_of(keywords)
    if dry_run:
        result.dry_run()
    return result


def result_of(keywords: dict[str, Any]) -> Result:
    """The result of the join that a function's arguments describe."""
    if is_pandas(keywords["left"]) or is_pandas(keywords["right"]):
        keywords = {**keywords, **{option: _names_of(keywords.get(option)) for option in _NAMING_OPTIONS}}
    left, right = (input_of(keywords[side], side, keywords) for side in ("left", "right"))
    return Result(Plan(left, right, keywords))


def _names_of(labels: object) -> object:
    """The names for pandas labels, which may be numbers, or in a list tuples."""
    from numbers import Integral

    from runjoin._pandas import name_of

    if isinstance(labels, list | tuple):
        return [name_of(label) if isinstance(label, Integral | tuple) else label for label in labels]
    return name_of(labels) if isinstance(labels, Integral) else labels
