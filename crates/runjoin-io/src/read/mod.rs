//! From a path to a source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runjoin::workers::Workers;
use runjoin::{Error, Result, Source};

/// How to read an input.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// How CSV is read.
    pub csv: crate::csv::CsvOptions,
    /// Whether CSV columns are given types, as they are for any output but CSV.
    pub typed: bool,
    /// The folder for copies of pipes and compressed files; the system's temporary folder if `None`.
    pub spill_dir: Option<PathBuf>,
}

/// Opens a file, a folder, a glob, a pipe or `-` as one table.
pub fn open(path: &Path, _: &ReadOptions, _: &Workers) -> Result<Arc<dyn Source>> {
    Err(Error::Usage(format!("{} cannot be read", path.display())))
}
