"""Columns that do not come through Arrow's C interface as what they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa


def with_extensions_outermost(table: pa.Table) -> pa.Table:
    """Expands each dictionary of an extension type, as from `pandas.cut`, so that the type is not lost."""
    import pyarrow as pa

    for position, data_type in enumerate(table.schema.types):
        if isinstance(data_type, pa.DictionaryType) and isinstance(
            data_type.value_type, pa.BaseExtensionType
        ):
            chunks = [chunk.dictionary.take(chunk.indices) for chunk in table.column(position).chunks]
            column = pa.chunked_array(chunks, data_type.value_type)
            table = table.set_column(position, table.field(position).with_type(column.type), column)
    return table


def without_polars_only_types(frame: Any) -> tuple[Any, dict[str, str]]:
    """A Polars frame with nulls for the columns that Arrow has no type for, and the cause for each."""
    import polars as pl

    def cause(dtype: Any) -> str | None:
        if dtype == pl.Object:
            return "it holds Python objects; convert it to text or another Polars type"
        if str(dtype) in ("Int128", "UInt128"):
            return "it has 128-bit integers, which Arrow lacks; cast it to a decimal or to text"
        inner = [field.dtype for field in getattr(dtype, "fields", ())] or [getattr(dtype, "inner", None)]
        return next((found for child in inner if child is not None and (found := cause(child))), None)

    causes = {name: found for name, dtype in frame.collect_schema().items() if (found := cause(dtype))}
    return (frame.with_columns(pl.lit(None).alias(name) for name in causes) if causes else frame), causes


def duckdb_refusals(relation: Any) -> dict[str, str]:
    """The columns that a DuckDB relation changes as it exports them, and the cause for each."""
    cause = "DuckDB exports TIME WITH TIME ZONE without its offset; cast it to text"
    types = zip(relation.columns, relation.types, strict=True)
    return {name: cause for name, data_type in types if "TIME WITH TIME ZONE" in str(data_type)}
