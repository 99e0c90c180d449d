"""Converts between pandas frames and Arrow tables."""

from typing import Any

import pandas as pd
import pyarrow as pa

_UNCONVERTIBLE = (pa.ArrowException, OverflowError)


def table_of(given: pd.DataFrame | pd.Series) -> tuple[pa.Table, dict[str, str]]:
    """The table, with nulls for each column that Arrow cannot hold, and the cause for each of those.

    An index with a name becomes a column; one without only numbers the rows.
    """
    frame = given.to_frame() if isinstance(given, pd.Series) else given
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([name_of(label) for label in frame.columns], axis="columns")
    named = any(name is not None for name in frame.index.names)
    try:
        return pa.Table.from_pandas(frame, preserve_index=named), {}
    except _UNCONVERTIBLE:
        frame, causes = frame.copy(deep=False), {}
        for position, label in enumerate(frame.columns):
            try:
                pa.array(frame.iloc[:, position], from_pandas=True)
            except _UNCONVERTIBLE as cause:
                causes[name_of(label)] = f"Arrow cannot hold it ({cause}); convert it to one type"
                frame.isetitem(position, None)
        return pa.Table.from_pandas(frame, preserve_index=named), causes


def name_of(label: object) -> str:
    """A column's name in Arrow. A label such as `("id", "")`, from `reset_index`, is its first level."""
    if not isinstance(label, tuple):
        return str(label)
    is_first_level = len(label) > 0 and all(level == "" for level in label[1:])
    return str(label[0]) if is_first_level else str(tuple(str(level) for level in label))


def frame_of(table: pa.Table, options: dict[str, Any]) -> pd.DataFrame:
    """Keeps integers exact where an outer join has put nulls among them."""
    for position, column in enumerate(table.columns):
        # pandas has no null category.
        if pa.types.is_dictionary(column.type) and any(
            chunk.dictionary.null_count for chunk in column.chunks
        ):
            table = table.set_column(
                position, table.field(position).name, column.cast(column.type.value_type)
            )
    frame = table.to_pandas(**options)
    if "types_mapper" in options:
        return frame
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    columns = (
        column for name, column in zip(table.column_names, table.columns, strict=True) if name not in index
    )
    for position, (column, dtype) in enumerate(zip(columns, frame.dtypes, strict=False)):
        is_exact = not column.null_count or isinstance(dtype, pd.api.extensions.ExtensionDtype)
        if not is_exact and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            nullable = pd.array(pa.array([], column.type).to_numpy(zero_copy_only=False)).dtype
            frame.isetitem(position, nullable.__from_arrow__(column))
    return frame
