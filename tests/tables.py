"""What the `left` and `right` fixtures join to, and a way to compare with it."""

import pyarrow as pa

INNER = [(1, "a", 10), (2, "b", 20), (2, "c", 20)]


def rows(table):
    return sorted((tuple(row.values()) for row in pa.table(table).to_pylist()), key=repr)


def reader(table, batch_rows=2):
    """A stream that runs Python code for each batch."""
    return pa.RecordBatchReader.from_batches(table.schema, (batch for batch in table.to_batches(batch_rows)))
