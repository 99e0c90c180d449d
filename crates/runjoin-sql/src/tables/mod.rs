//! Paths as tables.
//!
//! Every path is opened by `runjoin-io`, which decides what its files and columns are. Parquet is then read by
//! DataFusion's scan, which prunes (`parquet`), and everything else by runjoin's readers (`source`).

mod codec;
mod location;
mod parquet;
mod source;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use runjoin::workers::Workers;
use runjoin::{Result, Source};
use runjoin_io::ReadOptions;

pub use codec::ScanCodec;
pub use location::{Location, Reopener};

use crate::machine::blocking;

pub struct Table {
    pub provider: Arc<dyn TableProvider>,
    /// What it was opened as. It has the provider's columns, though not as views.
    pub source: Arc<dyn Source>,
}

pub async fn open(
    location: Location,
    reading: &ReadOptions,
    workers: &Workers,
    state: &SessionState,
) -> Result<Table> {
    let (place, reading, workers) = (location.clone(), reading.clone(), workers.clone());
    let source = blocking(move || place.open(&reading, &workers)).await?;
    let provider =
        parquet::or_else(&location.path(), source::SourceTable::new(location, source.clone()), state);
    Ok(Table { provider, source })
}
