//! Noticing that a file has changed under DataFusion's scan, which does not look.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};
use runjoin::Error;
use runjoin_io::ranged::FileVersion;

use crate::error::to_datafusion;

/// Files, as they were at one moment.
#[derive(Clone, Default)]
pub struct Versions(Arc<Vec<(PathBuf, Option<FileVersion>)>>);

fn version(path: &Path) -> Option<FileVersion> {
    path.metadata().ok().as_ref().map(FileVersion::from)
}

impl Versions {
    pub fn of<'a>(files: impl Iterator<Item = &'a Path>) -> Self {
        Self(Arc::new(files.map(|path| (path.into(), version(path))).collect()))
    }

    /// `rows`, which fail at their end, or in place of their own failure, if one of the files has changed.
    pub fn guard(&self, rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let (files, schema) = (self.0.clone(), rows.schema());
        let change = move || {
            let (path, _) = files.iter().find(|(path, before)| version(path) != *before)?;
            Some(to_datafusion(Error::Data(format!("{} changed while it was being read", path.display()))))
        };
        let at_end = change.clone();
        let rows = rows.map(move |batch| batch.map_err(|cause| change().unwrap_or(cause)));
        let end = stream::iter(std::iter::once_with(at_end).flatten().map(Err));
        Box::pin(RecordBatchStreamAdapter::new(schema, rows.chain(end)))
    }
}
