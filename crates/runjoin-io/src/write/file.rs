//! A file that appears whole or not at all.
//!
//! It is written with no name, so the system removes it however the process ends, and is given one last.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, IoSlice, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use runjoin::disk::GrowingFile;
use runjoin::{Error, Result};
use rustix::fs::{AtFlags, CWD, linkat};

/// The most symbolic links followed, as in Linux.
const MAX_LINKS: usize = 40;

/// Whether an output's `path` is `-` or another name for standard output.
pub fn is_standard_output(path: &Path) -> bool {
    ["-", "/dev/stdout"].iter().any(|name| path == Path::new(name))
}

/// Whether `path` is standard output, a device or a pipe: written directly, and never replaced.
pub(crate) fn is_stream(path: &Path) -> bool {
    // These name a descriptor, even where a shell has pointed it at a regular file.
    let descriptors = ["/dev/stderr", "/dev/fd", "/proc/self/fd"];
    is_standard_output(path)
        || descriptors.iter().any(|prefix| path.starts_with(prefix))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// An output that leaves nothing behind unless it is [published](Self::publish).
#[derive(Debug)]
pub struct OutputFile {
    name: String,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Stream(File),
    Unnamed { file: GrowingFile, target: PathBuf, overwrite: bool },
}

impl OutputFile {
    /// Prepares to write `path`, or standard output for `-`. An existing file is refused unless `overwrite`.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let is_stdout = is_standard_output(path);
        let name = if is_stdout { "standard output".into() } else { path.display().to_string() };
        let opened = if is_stdout {
            io::stdout().as_fd().try_clone_to_owned().map(|descriptor| Place::Stream(descriptor.into()))
        } else if is_stream(path) {
            OpenOptions::new().append(true).open(path).map(Place::Stream)
        } else {
            unnamed_beside(path, overwrite).map(|(file, target)| Place::Unnamed {
                file: GrowingFile::new(file),
                target,
                overwrite,
            })
        };
        Ok(Self { place: opened.map_err(|cause| failure(&name, &cause))?, name })
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<()> {
        let Place::Unnamed { file, target, overwrite } = self.place else { return Ok(()) };
        let published = file.finish().and_then(|file| match link(&file, &target) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && !overwrite => Err(cause),
            Err(_) => rename_over(&file, &target, overwrite),
            Ok(()) => Ok(()),
        });
        published.map_err(|cause| failure(&self.name, &cause))
    }
}

/// No system call links over an existing name, so the complete file has a temporary one for a moment.
fn rename_over(mut file: &File, target: &Path, overwrite: bool) -> io::Result<()> {
    let old = fs::metadata(target).ok();
    let take_place = |file: &File| old.as_ref().map_or(Ok(()), |old| succeed(old, file));
    take_place(file)?;
    let mut names = tempfile::Builder::new();
    names.prefix(".runjoin-");
    let named = match names.make_in(folder_of(target), |path| link(file, path)) {
        // Btrfs ignores the sync of a file that has no name.
        Ok(linked) => file.sync_data().map(|()| linked.into_temp_path())?,
        // This file system cannot name an unnamed file.
        Err(_) => {
            let mode = old.as_ref().map_or(Permissions::from_mode(0o666), Metadata::permissions);
            let mut copy = names.permissions(mode).tempfile_in(folder_of(target))?;
            file.rewind()?;
            io::copy(&mut file, copy.as_file_mut())?;
            take_place(copy.as_file())?;
            copy.into_temp_path()
        }
    };
    Ok(if overwrite { named.persist(target) } else { named.persist_noclobber(target) }?)
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        let written = match &mut self.place {
            Place::Stream(file) => file.write_vectored(pieces),
            Place::Unnamed { file, .. } => file.write_vectored(pieces),
        };
        written.map_err(|cause| {
            let remedy = match cause.kind() {
                io::ErrorKind::StorageFull => "; free some space or write to another disk",
                _ => "",
            };
            io::Error::new(cause.kind(), format!("{}: {cause}{remedy}", self.name))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn failure(name: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        kind @ io::ErrorKind::AlreadyExists => {
            Error::Io { kind, message: format!("{name} already exists; give --overwrite to replace it") }
        }
        _ => Error::io(format_args!("cannot write {name}"), cause),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An unnamed file on the file system of `path`, and where `path` leads once its links are followed.
fn unnamed_beside(path: &Path, overwrite: bool) -> io::Result<(File, PathBuf)> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(_) if !overwrite => return Err(io::ErrorKind::AlreadyExists.into()),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
        _ => {}
    }
    let follow = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
    let target = std::iter::successors(Some(std::path::absolute(path)?), follow).take(MAX_LINKS).last();
    let target = target.expect("the path itself comes first");
    fs::metadata(folder_of(&target))?;
    Ok((tempfile::tempfile_in(folder_of(&target))?, target))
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
