//! A private folder for spill and shuffle files, which, unlike runjoin's own, have names.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use runjoin::{Error, Result};
use tempfile::TempDir;

const PREFIX: &str = "runjoin-sql-";
/// A file in the folder that is locked for as long as its process lives.
const LOCK: &str = "owner.lock";

/// Removed when dropped or, if the process is killed, by the next one to make a folder beside it.
pub struct WorkFolder {
    folder: TempDir,
    _lock: File,
}

impl WorkFolder {
    pub fn create(parent: Option<PathBuf>) -> Result<Self> {
        let parent = parent.unwrap_or_else(runjoin_runtime::disk::default_spill_dir);
        remove_abandoned(&parent);
        Self::create_in(&parent)
            .map_err(|cause| Error::io(format_args!("cannot write in {}", parent.display()), &cause))
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        // It gets its name only once it is locked, so no other process takes the folder for abandoned.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let lock = entry.path().join(LOCK);
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && lock.is_file()
            && File::open(lock).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            // Another process may be removing it too.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
