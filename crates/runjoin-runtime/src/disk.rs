//! Files that are written from start to end.

use std::fs::File;
use std::fs::Permissions;
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A shorter file gains nothing by having its blocks allocated ahead.
const LEAST_BYTES: u64 = 2 << 20;
const MOST_AHEAD_BYTES: u64 = 16 << 20;

/// A new file whose blocks are allocated somewhat ahead of its writes, which on ext4 then take a third less time.
#[derive(Debug)]
pub struct GrowingFile {
    file: File,
    len: u64,
    allocated: u64,
}

impl GrowingFile {
    /// `file` must be empty.
    pub fn new(file: File) -> Self {
        Self { file, len: 0, allocated: 0 }
    }

    /// The file, to be read by position.
    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// The file, without the blocks beyond its end.
    pub fn finish(self) -> io::Result<File> {
        if self.allocated > self.len {
            self.file.set_len(self.len)?;
        }
        Ok(self.file)
    }
}

impl Write for GrowingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        let end = self.len + pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        if end > self.allocated.max(LEAST_BYTES) {
            self.allocated = end + (end / 4).min(MOST_AHEAD_BYTES);
            // If this fails, the write finds out whether that matters.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fallocate(
                &self.file,
                rustix::fs::FallocateFlags::KEEP_SIZE,
                self.len,
                self.allocated - self.len,
            );
        }
        self.file.write_vectored(pieces).inspect(|&written| self.len += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The folder for spill files when none is given: `TMPDIR`, or else `/var/tmp` if it can be written, since
/// many systems keep `/tmp` in memory.
pub fn default_spill_dir() -> PathBuf {
    let on_disk = PathBuf::from("/var/tmp");
    let usable = std::env::var_os("TMPDIR").is_none() && tempfile::tempfile_in(&on_disk).is_ok();
    if usable { on_disk } else { std::env::temp_dir() }
}

/// A new file in `folder` that has no name, and that only its owner can open.
pub fn private_file(folder: impl AsRef<Path>) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}
