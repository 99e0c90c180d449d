//! An input that is a path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use runjoin::{Result, Source};
use runjoin_io::ReadOptions;
use runjoin_io::csv::CsvOptions;
use runjoin_io::ranged::FileVersion;

use super::ReadRequest;

pub struct File {
    pub path: PathBuf,
    csv: CsvOptions,
    is_pipe: bool,
    /// Opening can read a whole file, and a pipe cannot be opened twice.
    latest: Mutex<Option<Opened>>,
}

struct Opened {
    source: Arc<dyn Source>,
    typed: bool,
    cut_row_groups: bool,
    /// A folder or glob has none, and is listed for each read.
    version: Option<FileVersion>,
}

impl File {
    pub fn new(path: PathBuf, csv: CsvOptions) -> Self {
        let standard_input = path == Path::new("-");
        let is_pipe =
            standard_input || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        // The working folder may change before the result is read.
        let path = if standard_input || runjoin_io::url_scheme(&path).is_some() {
            path
        } else {
            std::path::absolute(&path).unwrap_or(path)
        };
        Self { path, csv, is_pipe, latest: Mutex::default() }
    }

    pub fn is_pipe(&self) -> bool {
        self.is_pipe
    }

    pub fn source(&self, reading: &ReadRequest) -> Result<Arc<dyn Source>> {
        let ReadOptions { typed, cut_row_groups, .. } = reading.options;
        let file = self.path.metadata().ok().filter(|found| found.is_file());
        let version = file.as_ref().map(FileVersion::from);
        let serves = |opened: &&Opened| {
            let unchanged = version.is_some() && opened.version == version;
            self.is_pipe
                || (unchanged
                    && if opened.source.is_text() {
                        opened.typed == typed
                    } else {
                        opened.cut_row_groups == cut_row_groups
                    })
        };
        let mut latest = self.latest.lock();
        if let Some(opened) = latest.as_ref().filter(serves) {
            return Ok(opened.source.clone());
        }
        let options = reading.options.clone().with_csv(self.csv.clone());
        let source = runjoin_io::open(&self.path, &options, &reading.workers)?;
        *latest = Some(Opened { source: source.clone(), typed, cut_row_groups, version });
        Ok(source)
    }
}
