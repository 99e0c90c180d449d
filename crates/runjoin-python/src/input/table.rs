//! An input that is already in memory.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use runjoin::size::physical_bytes;
use runjoin::source::{Facts, Scan, ScanColumn, ScanRequest};
use runjoin::workers::Workers;
use runjoin::{Result, Source, TableSource};

use super::Reading;
use crate::ffi::ForeignStream;
use crate::import::{FullCheck, next_batch};

pub struct Table {
    batches: Vec<RecordBatch>,
    source: Arc<TableSource>,
}

impl Table {
    pub fn import(mut stream: ForeignStream) -> Result<Self> {
        let schema = stream.schema()?;
        let batches: Vec<_> =
            std::iter::from_fn(|| next_batch(&mut stream, &schema).transpose()).collect::<Result<_>>()?;
        Ok(Self { source: Arc::new(TableSource::new(schema, batches.clone())?), batches })
    }

    pub fn size(&self) -> (usize, usize) {
        let columns = self.batches.iter().flat_map(RecordBatch::columns);
        (
            self.batches.iter().map(RecordBatch::num_rows).sum(),
            columns.map(|column| physical_bytes(column)).sum(),
        )
    }

    pub fn source(self: &Arc<Self>, reading: &Reading) -> Arc<dyn Source> {
        if !reading.purpose.checks_every_value() {
            return self.source.clone();
        }
        Arc::new(Checked { table: self.clone(), workers: reading.workers.clone() })
    }
}

/// A table whose columns are checked in full before they are scanned.
struct Checked {
    table: Arc<Table>,
    workers: Workers,
}

impl Source for Checked {
    fn schema(&self) -> SchemaRef {
        self.table.source.schema()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        self.table.source.facts(columns)
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        self.workers.map(&request.columns, |column| {
            let mut full = FullCheck::default();
            self.table
                .batches
                .iter()
                .try_for_each(|batch| self.workers.check().and(full.check(batch, &[column.index])))
        })?;
        self.table.source.scan(request)
    }
}
