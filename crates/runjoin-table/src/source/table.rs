//! A table that is already in memory as a source.

use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use runjoin_arrays::size::rough_bytes;
use runjoin_runtime::Result;

use super::batches::{BatchPart, PART_ROWS, SMALL_BATCH_ROWS, check_columns, into_parts};
use super::{Access, Facts, Part, Scan, ScanColumn, ScanRequest, Source};

/// A table of some size has at least this many parts.
const PARTS: usize = 32;

/// Record batches that are already in memory. Only small ones are copied to be streamed. They can be read any number
/// of times, and do not count against the memory limit.
#[derive(Clone, Debug)]
pub struct TableSource {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// The bytes of each column.
    bytes: Vec<OnceLock<u64>>,
}

impl TableSource {
    /// A table of `batches`, whose columns must have the types in `schema`.
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        batches.iter().try_for_each(|batch| check_columns(&schema, batch))?;
        Ok(Self { bytes: vec![OnceLock::new(); schema.fields().len()], schema, batches })
    }

    fn bytes_of(&self, column: usize) -> u64 {
        let measure = || self.batches.iter().map(|batch| rough_bytes(batch.column(column)) as u64).sum();
        *self.bytes[column].get_or_init(measure)
    }

    fn parts(&self, request: &ScanRequest) -> Vec<Vec<RecordBatch>> {
        let share = self.batches.iter().map(RecordBatch::num_rows).sum::<usize>() / PARTS;
        let part_rows = share.clamp(PART_ROWS.start, PART_ROWS.end);
        let mut parts: Vec<Vec<RecordBatch>> = Vec::new();
        let mut gathered_rows = usize::MAX;
        for piece in
            self.batches.iter().flat_map(|batch| into_parts(batch, request, part_rows, share.max(part_rows)))
        {
            match parts.last_mut() {
                Some(last) if piece.num_rows() < SMALL_BATCH_ROWS && gathered_rows < part_rows => {
                    gathered_rows += piece.num_rows();
                    last.push(piece);
                }
                _ => {
                    gathered_rows =
                        if piece.num_rows() < SMALL_BATCH_ROWS { piece.num_rows() } else { usize::MAX };
                    parts.push(vec![piece]);
                }
            }
        }
        parts
    }
}

impl From<RecordBatch> for TableSource {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), vec![batch]).expect("a batch has the columns of its own schema")
    }
}

impl Source for TableSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        Ok(Facts {
            access: Access::InMemory,
            rows: Some(self.batches.iter().map(|batch| batch.num_rows() as u64).sum()),
            bytes: Some(columns.iter().map(|column| self.bytes_of(column.index)).sum()),
            ..Facts::default()
        })
    }

    fn batches(&self) -> Option<&[RecordBatch]> {
        Some(&self.batches)
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        Ok(Box::new(TableScan { parts: self.parts(request), request: Arc::new(request.clone()) }))
    }
}

struct TableScan {
    parts: Vec<Vec<RecordBatch>>,
    request: Arc<ScanRequest>,
}

impl Scan for TableScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        Ok(self.parts.get(index).map(|batches| BatchPart::boxed(batches, &self.request)))
    }
}
