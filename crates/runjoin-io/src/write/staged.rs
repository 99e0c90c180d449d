//! Giving a complete file its name, in a way that can be taken back.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use runjoin::Result;
use runjoin_table::sink::Staged;
use rustix::fs::{AtFlags, CWD, RenameFlags, linkat, renameat_with};
use tempfile::TempPath;

use super::file::{failure, folder_of};

/// A complete file that has no name yet.
pub(super) struct StagedFile {
    name: String,
    file: File,
    target: PathBuf,
    overwrite: bool,
    /// Once it is published.
    undo: Option<Undo>,
}

enum Undo {
    Remove,
    /// The file that was replaced, which is deleted when this is dropped.
    Restore(TempPath),
}

impl StagedFile {
    pub fn new(name: String, file: File, target: PathBuf, overwrite: bool) -> io::Result<Self> {
        // This is the slow part of replacing a file, and may fail, so it comes before any output appears.
        if overwrite && target.exists() {
            file.sync_all()?;
        }
        Ok(Self { name, file, target, overwrite, undo: None })
    }

    /// `None` if the file system has no way to keep the file that is replaced.
    fn take_place(&self) -> io::Result<Option<Undo>> {
        let target = &self.target;
        match link(&self.file, target) {
            Ok(()) => return Ok(Some(Undo::Remove)),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && !self.overwrite => {
                return Err(cause);
            }
            // No system call links over an existing name, so the file has a temporary one for a moment.
            Err(_) => {}
        }
        let old = fs::metadata(target).ok().filter(|_| self.overwrite);
        if old.as_ref().is_some_and(Metadata::is_dir) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let named = self.with_temporary_name(old.as_ref())?;
        if old.is_none() {
            if self.overwrite { named.persist(target) } else { named.persist_noclobber(target) }?;
            return Ok(Some(Undo::Remove));
        }
        if renameat_with(CWD, &*named, CWD, target, RenameFlags::EXCHANGE).is_ok() {
            return Ok(Some(Undo::Restore(named)));
        }
        // NFS and others cannot exchange names.
        let kept = temporary_names().make_in(folder_of(target), |path| fs::hard_link(target, path));
        named.persist(target)?;
        Ok(kept.ok().map(|kept| Undo::Restore(kept.into_temp_path())))
    }

    fn with_temporary_name(&self, old: Option<&Metadata>) -> io::Result<TempPath> {
        let (mut file, folder) = (&self.file, folder_of(&self.target));
        let inherit = |file: &File| old.map_or(Ok(()), |old| succeed(old, file));
        inherit(file)?;
        match temporary_names().make_in(folder, |path| link(file, path)) {
            // Btrfs ignores the sync of a file that has no name.
            Ok(linked) => file.sync_data().map(|()| linked.into_temp_path()),
            // This file system cannot name an unnamed file.
            Err(_) => {
                let mode = old.map_or(Permissions::from_mode(0o666), Metadata::permissions);
                let mut copy = temporary_names().permissions(mode).tempfile_in(folder)?;
                file.rewind()?;
                io::copy(&mut file, copy.as_file_mut())?;
                inherit(copy.as_file())?;
                Ok(copy.into_temp_path())
            }
        }
    }
}

impl Staged for StagedFile {
    fn publish(&mut self) -> Result<()> {
        self.undo = self.take_place().map_err(|cause| failure(&self.name, &cause))?;
        Ok(())
    }

    fn withdraw(&mut self) {
        match self.undo.take() {
            Some(Undo::Remove) => drop(fs::remove_file(&self.target)),
            // An old file that cannot have its name back must still not be deleted.
            Some(Undo::Restore(old)) => {
                drop(old.persist(&self.target).map_err(|refusal| refusal.path.keep()))
            }
            None => {}
        }
    }
}

fn temporary_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".runjoin-");
    names
}

/// Names an unnamed file. It fails if the name is taken.
fn link(file: &File, path: &Path) -> io::Result<()> {
    Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

/// Makes `new` fit to replace `old`: with its owner and permissions, and on disk.
fn succeed(old: &Metadata, new: &File) -> io::Result<()> {
    // Only root may give a file away, and only a member may give it to a group.
    let _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
    new.set_permissions(old.permissions())?;
    new.sync_all()
}
