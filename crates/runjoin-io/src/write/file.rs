//! A file that appears whole or not at all.
//!
//! It is written with no name, so the system removes it however the process ends, and is given one last.
//!
//! The `atomic-write-file` crate (0.3) cannot take this place. It always replaces, so it cannot refuse a file that
//! appeared meanwhile; it replaces a symbolic link, not the link's target; and it cannot take a file back when
//! another output of the same join fails. It also waits for the disk where nothing is being replaced: 0.45 s for
//! 300 MiB, against 0.06 s here.

use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};

use runjoin::{Error, Result};
use runjoin_runtime::disk::GrowingFile;
use runjoin_table::sink::{Publication, Staging};

use super::staged::StagedFile;
use super::stream::Stream;
use crate::paths::{is_standard_output, is_stream};

/// The most symbolic links followed, as in Linux.
const MAX_LINKS: usize = 40;

/// An output that leaves nothing behind unless it is [published](Self::publish).
#[derive(Debug)]
pub struct OutputFile {
    name: String,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Stream(Stream),
    Unnamed { file: GrowingFile, target: PathBuf, overwrite: bool },
}

impl OutputFile {
    /// Prepares to write `path`, or standard output for `-`. An existing file is refused unless `overwrite`.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let name =
            if is_standard_output(path) { "standard output".into() } else { path.display().to_string() };
        let opened = if is_stream(path) {
            Stream::new(path).map(Place::Stream)
        } else {
            unnamed_beside(path, overwrite).map(|(file, target)| Place::Unnamed {
                file: GrowingFile::new(file),
                target,
                overwrite,
            })
        };
        Ok(Self { place: opened.map_err(|cause| failure(&name, &cause))?, name })
    }

    /// As [`super::WriteOptions::outlast_reader`].
    pub fn outlast_reader(&mut self) {
        if let Place::Stream(stream) = &mut self.place {
            stream.outlasts_reader = true;
        }
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<()> {
        let publication = Publication::default();
        self.stage(&publication.staging())?;
        publication.publish()
    }

    /// Leaves the file in `staging`, to be given its name with others. A pipe or a device is just closed.
    pub fn stage(self, staging: &Staging) -> Result<()> {
        let Place::Unnamed { file, target, overwrite } = self.place else { return Ok(()) };
        let staged =
            file.finish().and_then(|file| StagedFile::new(self.name.clone(), file, target, overwrite));
        staging.add(staged.map_err(|cause| failure(&self.name, &cause))?);
        Ok(())
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        let written = match &mut self.place {
            Place::Stream(stream) => stream.write_vectored(pieces),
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

pub(super) fn failure(name: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        kind @ io::ErrorKind::AlreadyExists => {
            Error::Io { kind, message: format!("{name} already exists; give --overwrite to replace it") }
        }
        _ => Error::io(format_args!("cannot write {name}"), cause),
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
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
    let target = target_of(path)?;
    fs::metadata(folder_of(&target))?;
    Ok((tempfile::tempfile_in(folder_of(&target))?, target))
}

/// Where `path` leads once its links are followed, whether or not anything is there.
pub(super) fn target_of(path: &Path) -> io::Result<PathBuf> {
    let follow = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
    let target = std::iter::successors(Some(std::path::absolute(path)?), follow).take(MAX_LINKS).last();
    Ok(target.expect("the path itself comes first"))
}
