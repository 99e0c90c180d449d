//! An input that is a path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use runjoin::{Result, Source};
use runjoin_io::ReadOptions;
use runjoin_io::csv::CsvOptions;

use super::{Purpose, Reading};

pub struct File {
    path: PathBuf,
    csv: CsvOptions,
    /// A pipe cannot be opened twice. Anything else is, so that each read sees it as it then is.
    opened_pipe: Option<Mutex<Option<Arc<dyn Source>>>>,
}

impl File {
    pub fn new(path: PathBuf, csv: CsvOptions) -> Self {
        let standard_input = path == Path::new("-");
        let is_pipe = standard_input || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        // The working folder may change before the result is read.
        let path = if standard_input { path } else { std::path::absolute(&path).unwrap_or(path) };
        Self { path, csv, opened_pipe: is_pipe.then(Mutex::default) }
    }

    pub fn is_pipe(&self) -> bool {
        self.opened_pipe.is_some()
    }

    pub fn source(&self, reading: &Reading) -> Result<Arc<dyn Source>> {
        let typed = matches!(reading.purpose, Purpose::Arrow | Purpose::TypedFile);
        let options = ReadOptions { csv: self.csv.clone(), typed, spill_dir: reading.spill_dir.clone() };
        let open = || runjoin_io::open(&self.path, &options, &reading.workers);
        let Some(opened) = &self.opened_pipe else { return open() };
        let mut opened = opened.lock();
        let source = opened.clone().map_or_else(open, Ok)?;
        Ok(opened.insert(source).clone())
    }
}
