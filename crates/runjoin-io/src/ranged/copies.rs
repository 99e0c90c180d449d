//! Seekable copies of pipes and compressed files, in unnamed files that vanish with the process.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use runjoin::{Error, Result};
use runjoin_runtime::workers::Workers;

use crate::decompress::DecompressFailure;
use crate::ranged::{Contents, Temporary};

const COPY_BYTES: usize = 256 << 10;

/// Copies are laid end to end in one file for each thread, so thousands of them need few descriptors.
pub struct Copies {
    folder: Option<PathBuf>,
    /// The files that no thread is writing, with their lengths.
    idle: Mutex<Vec<(Arc<File>, u64)>>,
}

impl Copies {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, idle: Mutex::default() }
    }

    /// A copy of all that `reader` yields, which is or reads a [`crate::decompress::Compressed`].
    pub fn copy(&self, name: &str, reader: impl Read, workers: &Workers) -> Result<Contents> {
        let idle = self.idle.lock().pop();
        let (file, start) = idle.map_or_else(|| self.new_file(name).map(|file| (Arc::new(file), 0)), Ok)?;
        let end = self.fill(name, reader, &file, start, workers)?;
        self.idle.lock().push((file.clone(), end));
        Ok(Arc::new(Temporary { file, range: start..end }))
    }

    /// Finding the default touches the disk, so it waits until a copy is needed.
    fn folder(&self) -> PathBuf {
        self.folder.clone().unwrap_or_else(runjoin_runtime::disk::default_spill_dir)
    }

    fn new_file(&self, name: &str) -> Result<File> {
        runjoin_runtime::disk::private_file(self.folder()).map_err(|cause| self.failure(name, &cause))
    }

    fn fill(
        &self,
        name: &str,
        mut reader: impl Read,
        file: &File,
        mut end: u64,
        workers: &Workers,
    ) -> Result<u64> {
        let mut buffer = vec![0; COPY_BYTES];
        loop {
            workers.check()?;
            let count = match reader.read(&mut buffer).map_err(DecompressFailure::from) {
                Ok(0) => return Ok(end),
                Ok(count) => count,
                Err(DecompressFailure::Unreadable(cause)) => {
                    return Err(Error::io(format_args!("cannot read {name}"), &cause));
                }
                Err(DecompressFailure::Refused(error)) => return Err(error),
                Err(DecompressFailure::Corrupt(cause)) => {
                    return Err(Error::Data(format!("{name} is corrupt or cut short: {cause}")));
                }
            };
            file.write_all_at(&buffer[..count], end).map_err(|cause| self.failure(name, &cause))?;
            end += count as u64;
        }
    }

    fn failure(&self, name: &str, cause: &io::Error) -> Error {
        let folder = self.folder();
        let folder = folder.display();
        let message =
            format!("cannot copy {name} into {folder}: {cause}; choose another folder with --spill-dir");
        Error::Io { kind: cause.kind(), message }
    }
}
