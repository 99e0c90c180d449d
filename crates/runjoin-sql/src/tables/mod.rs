//! Paths as tables.
//!
//! Every path is opened by `runjoin-io`, which decides what its files and columns are. Parquet that
//! needs no conversion is then read by
//! DataFusion's scan, which prunes (`parquet`), and everything else by runjoin's readers (`source`).

mod codec;
mod location;
mod parquet;
mod relabelled;
mod source;
mod versions;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use runjoin::{Result, Source};
use runjoin_io::ReadOptions;
use runjoin_runtime::workers::Workers;

pub use codec::ScanCodec;
pub use location::{Reopener, TableLocation};
pub use relabelled::Relabelled;
pub use versions::Versions;

use crate::machine::blocking;

pub struct NamedTable {
    pub provider: Arc<dyn TableProvider>,
    /// What it was opened as. It has the provider's columns, though not as views.
    pub source: Arc<dyn Source>,
    /// Of the files that DataFusion may read.
    pub versions: Versions,
}

pub async fn open(
    location: TableLocation,
    reading: &ReadOptions,
    workers: &Workers,
    state: &SessionState,
) -> Result<NamedTable> {
    // These come first, so that any change after the columns were found is noticed.
    let listed = parquet::files_at(&location.path());
    let versions = Versions::of(listed.iter().flatten().map(|file| &*file.path));
    let (place, reading, workers) = (location.clone(), reading.clone(), workers.clone());
    let source = blocking(move || place.open(&reading, &workers)).await?;
    let fallback = source::SourceTable::new(location, source.clone());
    let Some(listed) = listed.filter(|_| !source.is_text()) else {
        return Ok(NamedTable { provider: Arc::new(fallback), source, versions: Versions::default() });
    };
    Ok(NamedTable { provider: parquet::table(listed, fallback, state), source, versions })
}
