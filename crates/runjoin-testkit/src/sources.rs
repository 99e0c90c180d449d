//! The ways to hand a table to the engine, a mock of a file among them.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator};
use arrow_schema::SchemaRef;
use runjoin::{Result, Source, StreamSource, TableSource};
use runjoin_table::source::{Access, Block, Deferred, Facts, Part, Scan, ScanColumn, ScanRequest, Skipped};

use crate::value::Grid;
use crate::{Value, read};

/// How a table is handed over.
#[derive(Clone, Debug)]
pub enum Delivery {
    /// As a [`TableSource`].
    Table,
    /// As a [`StreamSource`].
    Stream,
    /// Like a file: seekable, with its payload deferred, and with row and byte counts that may be lies.
    File {
        /// The rows that it claims.
        rows: Option<u64>,
        /// The bytes that it claims.
        bytes: Option<u64>,
        /// The columns by which it claims to be sorted.
        sorted_by: Vec<usize>,
        /// How many batches make a part.
        part_batches: usize,
        /// Whether it leaves out the parts that hold no useful key.
        skips: bool,
    },
}

impl Delivery {
    /// A new source of `batches`.
    pub fn source(&self, schema: &SchemaRef, batches: &[RecordBatch]) -> Arc<dyn Source> {
        let (schema, batches) = (schema.clone(), batches.to_vec());
        match self.clone() {
            Self::Table => Arc::new(TableSource::new(schema, batches).expect("the batches have the schema")),
            Self::Stream => {
                Arc::new(StreamSource::new(RecordBatchIterator::new(batches.into_iter().map(Ok), schema)))
            }
            Self::File { rows, bytes, sorted_by, part_batches, skips } => Arc::new(MockFile {
                schema,
                parts: batches.chunks(part_batches).map(<[_]>::to_vec).collect(),
                facts: Facts { access: Access::Seekable, rows, bytes, sorted_by, ..Facts::default() },
                skips,
            }),
        }
    }
}

struct MockFile {
    schema: SchemaRef,
    parts: Vec<Vec<RecordBatch>>,
    facts: Facts,
    skips: bool,
}

impl Source for MockFile {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        Ok(self.facts.clone())
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let columns: Vec<usize> = request.columns.iter().map(|column| column.index).collect();
        let mut scan = MockScan { parts: Vec::new(), request: request.clone(), skipped: Skipped::default() };
        for part in &self.parts {
            let mut batches =
                part.iter().map(|batch| batch.project(&columns)).collect::<Result<Vec<_>, _>>()?;
            if self.skips && is_useless(&batches, request) {
                let rows = read::rows(&std::mem::take(&mut batches));
                scan.skipped.rows += rows.len() as u64;
                scan.skipped.null_keys +=
                    rows.iter().filter(|row| row[..request.key_columns].contains(&Value::Null)).count()
                        as u64;
            }
            scan.parts.push(batches);
        }
        Ok(Box::new(scan))
    }
}

/// Whether some key column has only nulls and values outside its useful range.
fn is_useless(batches: &[RecordBatch], request: &ScanRequest) -> bool {
    request.useful_keys.iter().enumerate().any(|(key, useful)| {
        let Some(useful) = useful else { return false };
        batches.iter().map(|batch| batch.column(key)).all(|column| {
            let grid = Grid::of(crate::generate::plain(column.data_type()));
            read::values(column).iter().all(|value| match (value, &grid) {
                (Value::Exact(exact), Some(grid)) => {
                    !i64::try_from(grid.store(exact)).is_ok_and(|stored| useful.contains(&stored))
                }
                (other, _) => *other == Value::Null,
            })
        })
    })
}

struct MockScan {
    parts: Vec<Vec<RecordBatch>>,
    request: ScanRequest,
    skipped: Skipped,
}

impl Scan for MockScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let Some(batches) = self.parts.get(index) else { return Ok(None) };
        let mut blocks = VecDeque::new();
        for batch in batches {
            let bytes: usize =
                batch.columns().iter().map(|column| runjoin_arrays::size::physical_bytes(column)).sum();
            let fitting = batch.num_rows() / bytes.div_ceil(self.request.block_bytes).max(1);
            let step = self.request.block_rows.min(fitting).max(1);
            let starts = (0..batch.num_rows()).step_by(step);
            blocks.extend(starts.map(|start| batch.slice(start, step.min(batch.num_rows() - start))));
        }
        Ok(Some(Box::new(MockPart { blocks, key_columns: self.request.key_columns })))
    }

    fn skipped(&self) -> Skipped {
        self.skipped
    }
}

struct MockPart {
    blocks: VecDeque<RecordBatch>,
    key_columns: usize,
}

impl Part for MockPart {
    fn next(&mut self) -> Result<Option<Block>> {
        Ok(self.blocks.pop_front().map(|batch| {
            let keys = batch.columns()[..self.key_columns].to_vec();
            Block::deferred(batch.num_rows(), keys, batch.num_columns(), Box::new(Payload(batch)))
        }))
    }
}

struct Payload(RecordBatch);

impl Deferred for Payload {
    fn decode(&self, column: usize) -> Result<ArrayRef> {
        Ok(self.0.column(column).clone())
    }
}
