//! Driving sources and sinks as a join would.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use runjoin::{Result, Source};
use runjoin_arrays::gather::Selection;
use runjoin_io::{ReadOptions, WriteOptions};
use runjoin_runtime::workers::Workers;
use runjoin_table::sink::{Commit, Outbox, OutputInfo, Recipe, Sink};
use runjoin_table::source::{Block, ScanColumn, ScanRequest};
use runjoin_testkit::updated;

struct AtOnce;

impl Outbox for AtOnce {
    fn send(&mut self, _: usize, commit: Commit) -> Result<()> {
        commit()
    }
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap()
}

/// Sends `batches` through two lanes in turn, without finishing.
pub fn fill(sink: &dyn Sink, schema: &SchemaRef, batches: &[RecordBatch], lane_bytes: usize) -> Result<()> {
    sink.start(&OutputInfo {
        is_ordered: false,
        schema: schema.clone(),
        sorted_by: Vec::new(),
        lanes: 2,
        lane_bytes,
        spill_dir: None,
    })?;
    let mut lanes = [sink.lane()?, sink.lane()?];
    for (index, batch) in batches.iter().enumerate() {
        let block = Arc::new(Block::new(batch.num_rows(), batch.columns().to_vec()));
        let recipe = Recipe::of_block(schema.clone(), block, Selection::range(0..batch.num_rows()), 1 << 24);
        lanes[index % 2].push(recipe, &mut AtOnce)?;
        lanes[index % 2].flush(&mut AtOnce)?;
    }
    Ok(())
}

pub fn write_with(path: &Path, batches: &[RecordBatch], options: &WriteOptions) -> Result<()> {
    let sink = runjoin_io::create(path, options)?;
    fill(&*sink, &batches[0].schema(), batches, 1 << 24)?;
    sink.finish()
}

pub fn write(path: &Path, batches: &[RecordBatch]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    write_with(path, batches, &WriteOptions::default()).unwrap();
}

pub fn open(path: &Path) -> Result<Arc<dyn Source>> {
    runjoin_io::open(path, &updated! { typed: true, ..ReadOptions::default() }, &Workers::default())
}

/// Every block of `source`, with all its columns.
pub fn blocks(source: &dyn Source, block_rows: usize, block_bytes: usize) -> Result<Vec<RecordBatch>> {
    let schema = source.schema();
    let columns: Vec<_> = (0..schema.fields().len()).map(ScanColumn::declared).collect();
    source.facts(&columns)?;
    let key_columns = columns.len().min(1);
    let scan = source.scan(&ScanRequest {
        key_columns,
        block_rows,
        block_bytes,
        ..ScanRequest::of_keys(columns)
    })?;
    let (mut batches, mut index) = (Vec::new(), 0);
    while let Some(mut part) = scan.part(index)? {
        while let Some(block) = part.next()? {
            let options = RecordBatchOptions::new().with_row_count(Some(block.rows()));
            batches.push(RecordBatch::try_new_with_options(
                schema.clone(),
                block.arrays(block.width())?,
                &options,
            )?);
        }
        index += 1;
    }
    Ok(batches)
}

pub fn read(path: &Path) -> Result<Vec<RecordBatch>> {
    blocks(&*open(path)?, 1 << 16, 1 << 24)
}
