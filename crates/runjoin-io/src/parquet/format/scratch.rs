//! Bytes set aside in a temporary file, for what would not fit in memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use runjoin::{Error, Result};
use runjoin_runtime::disk::default_spill_dir;

use crate::ranged::{Contents, Temporary};

/// An unnamed file, made when it is first written to.
pub struct Scratch {
    folder: Option<PathBuf>,
    file: Option<Arc<File>>,
    len: u64,
}

impl Scratch {
    /// A file in `folder`, or in the default one.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, file: None, len: 0 }
    }

    /// Adds `bytes`, and says where they are.
    pub fn append(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        if self.file.is_none() {
            let made = runjoin_runtime::disk::private_file(self.folder.get_or_insert_with(default_spill_dir));
            self.file = Some(made.map_err(|cause| self.failed(cause))?.into());
        }
        let file = self.file.as_deref().expect("it was made");
        file.write_all_at(bytes, self.len).map_err(|cause| self.failed(cause))?;
        let start = self.len;
        self.len += bytes.len() as u64;
        Ok(start..self.len)
    }

    /// What has been added so far.
    pub fn contents(&self) -> Contents {
        match self.file.clone() {
            Some(file) => Arc::new(Temporary { file, range: 0..self.len }),
            None => Arc::new(Bytes::new()),
        }
    }

    /// Where the next bytes will be.
    pub fn end(&self) -> u64 {
        self.len
    }

    /// Starts afresh. The old file lasts for as long as its [`Contents`] are kept.
    pub fn renew(&mut self) {
        (self.file, self.len) = (None, 0);
    }

    /// The error for a file that cannot be made, written or read.
    pub fn failed(&self, cause: io::Error) -> Error {
        let folder = self.folder.clone().unwrap_or_default();
        let action = format_args!(
            "cannot use a temporary file in {} (--spill-dir names another folder)",
            folder.display()
        );
        Error::io(action, &cause)
    }
}
