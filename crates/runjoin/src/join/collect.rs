//! A sink that hands on record batches.

use std::sync::Arc;

use arrow_array::RecordBatch;
use runjoin_arrays::size::rough_bytes;
use runjoin_runtime::Result;
use runjoin_table::sink::{Lane, Outbox, Recipe, Sink};

/// Makes batches in the lanes, and calls a function on each in the output's order.
#[derive(Clone)]
pub struct BatchSink(Arc<dyn Fn(RecordBatch) -> Result<()> + Send + Sync>);

impl BatchSink {
    pub fn new(receive: impl Fn(RecordBatch) -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }
}

impl Sink for BatchSink {
    fn shares_columns(&self) -> bool {
        true
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(self.clone()))
    }
}

impl Lane for BatchSink {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        recipe.batches_with(&out.idle(), |batch| {
            let receive = self.0.clone();
            out.send(
                batch.columns().iter().map(|column| rough_bytes(column)).sum(),
                Box::new(move || receive(batch)),
            )
        })
    }
}
