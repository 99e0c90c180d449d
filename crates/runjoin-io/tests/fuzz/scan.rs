//! Reading a source in blocks far smaller than a join asks for.

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema};
use runjoin::{Result, Source};
use runjoin_runtime::limits::{RowLimit, too_large};
use runjoin_table::source::{ScanColumn, ScanRequest};
use runjoin_testkit::generate::Gen;

use crate::MEMORY;

/// The blocks in order, having read the parts in a random one.
pub fn batches(random: &mut Gen, source: &dyn Source) -> Result<Vec<RecordBatch>> {
    let schema = source.schema();
    let columns: Vec<_> = (0..schema.fields().len()).map(ScanColumn::declared).collect();
    let needed = source.facts(&columns)?.part_bytes;
    if needed > MEMORY {
        return Err(too_large("a part", needed));
    }
    let scan = source.scan(&ScanRequest {
        row_limit: RowLimit::new(Some(MEMORY)),
        key_columns: columns.len().min(1),
        block_rows: random.pick(&[5, 100, 10_000]),
        block_bytes: random.pick(&[400, 1 << 20]),
        ..ScanRequest::of_keys(columns)
    })?;
    let mut parts = Vec::new();
    while let Some(part) = scan.part(parts.len())? {
        parts.push((parts.len(), part));
    }
    random.shuffle(&mut parts);
    let mut batches = vec![Vec::new(); parts.len()];
    for (index, mut part) in parts {
        while let Some(block) = part.next()? {
            let (arrays, rows) = (block.arrays(block.width())?, Some(block.rows()));
            // Keys may come as runs or codes, whatever the schema says.
            let named = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true));
            let schema = Schema::new(named.collect::<Vec<_>>()).into();
            let options = RecordBatchOptions::new().with_row_count(rows);
            batches[index].push(RecordBatch::try_new_with_options(schema, arrays, &options)?);
        }
    }
    Ok(batches.concat())
}
