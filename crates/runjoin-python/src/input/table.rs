//! An input that is already in memory.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use runjoin::{Result, Source, TableSource};
use runjoin_runtime::workers::Workers;
use runjoin_table::source::{Facts, Scan, ScanColumn, ScanRequest};

use super::ReadRequest;
use crate::ffi::ForeignStream;
use crate::import::{FullCheck, batch_of};

/// Importing this many takes less time than starting a thread.
const ARRAYS_ALONE: usize = 64;
/// The producer gives one batch at a time, and cannot keep more busy.
const MOST_THREADS: usize = 4;

pub struct ImportedTable {
    batches: Vec<RecordBatch>,
    source: Arc<TableSource>,
}

impl ImportedTable {
    pub fn import(
        mut stream: ForeignStream,
        describe: impl FnOnce(&Schema) -> Schema,
        workers: &Workers,
    ) -> Result<Self> {
        let schema = Arc::new(describe(&*stream.schema()?));
        let mut batches = Vec::new();
        while let Some(array) = stream.next()? {
            batches.push(batch_of(array)?);
            if batches.len() > 1 && batches.len() * schema.fields().len() > ARRAYS_ALONE {
                batches.extend(workers.at_most(MOST_THREADS).map_as_they_come(|| stream.next(), batch_of)?);
                break;
            }
        }
        Ok(Self { source: Arc::new(TableSource::new(schema, batches.clone())?), batches })
    }

    pub fn source(self: &Arc<Self>, reading: &ReadRequest) -> Arc<dyn Source> {
        if !reading.checks_every_value {
            return self.source.clone();
        }
        Arc::new(Checked { table: self.clone(), workers: reading.workers.clone() })
    }
}

/// A table whose columns are checked in full before they are scanned.
struct Checked {
    table: Arc<ImportedTable>,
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
