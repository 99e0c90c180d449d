"""Converts between pandas frames and Arrow tables."""

from typing import Any

import pandas as pd
import pyarrow as pa


def table_of(frame: pd.DataFrame) -> pa.Table:
    """An index with a name becomes a column; one without only numbers the rows."""
    named = any(name is not None for name in frame.index.names)
    return pa.Table.from_pandas(frame, preserve_index=named).replace_schema_metadata()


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
    for position, column in enumerate(table.columns):
        if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            nullable = pd.array(pa.array([], column.type).to_numpy(zero_copy_only=False)).dtype
            frame.isetitem(position, nullable.__from_arrow__(column))
    return frame
