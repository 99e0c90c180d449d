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

/// The table at `location`, and the source that it was opened as.
pub async fn open(
    location: Location,
    reading: &ReadOptions,
    workers: &Workers,
    state: &SessionState,
) -> Result<(Arc<dyn TableProvider>, Arc<dyn Source>)> {
    let (place, reading, workers) = (location.clone(), reading.clone(), workers.clone());
    let source = blocking(move || place.open(&reading, &workers)).await?;
    let table: Arc<dyn TableProvider> =
        match parquet::ParquetTable::of(&location.path(), &*source, state).await {
            Some(table) => Arc::new(table),
            None => Arc::new(source::SourceTable::new(location, source.clone())),
        };
    Ok((table, source))
}
