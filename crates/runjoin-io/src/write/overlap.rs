//! Refusing outputs that are in each other's way, or in an input's.

use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use runjoin::{Error, Result};

use super::file::target_of;
use crate::Listing;
use crate::paths::{is_standard_output, is_stream};

/// Refuses outputs, each with the option that names it, of which two are one file.
pub fn check_distinct<'a>(outputs: impl IntoIterator<Item = (&'a str, Option<&'a Path>)>) -> Result<()> {
    let outputs: Vec<_> = outputs.into_iter().filter_map(|(option, path)| Some((option, path?))).collect();
    // A shell may have pointed a stream at the very file that another output is to replace.
    let replaces = |file: &Path, stream: &Path| {
        !is_stream(file) && is_stream(stream) && is_same_file(file, spelled_out(stream))
    };
    for (position, &(option, path)) in outputs.iter().enumerate() {
        let is_same = |other| {
            place(path).is_some_and(|own| Some(own) == place(other))
                || replaces(path, other)
                || replaces(other, path)
        };
        if let Some((other, _)) = outputs[..position].iter().find(|(_, other)| is_same(other)) {
            return Err(Error::Usage(format!("{other} and {option} name the same file")));
        }
    }
    Ok(())
}

/// Devices and pipes have no place, and may well be named twice.
fn place(path: &Path) -> Option<PathBuf> {
    match path.canonicalize() {
        _ if is_standard_output(path) => Some("-".into()),
        Ok(found) => found.is_file().then_some(found),
        Err(_) if is_stream(path) => None,
        Err(_) => {
            let target = target_of(path).ok()?;
            Some(target.parent()?.canonicalize().ok()?.join(target.file_name()?))
        }
    }
}

fn spelled_out(output: &Path) -> &Path {
    if is_standard_output(output) { Path::new("/dev/stdout") } else { output }
}

/// Refuses outputs, each with the option that names it, that would be read as part of `inputs`: one that is written
/// directly, or one among several files of a folder or a glob, where the last run's output would pass for data.
///
/// A file may replace an input that is only that file, since it does so after the last read.
pub fn check_unread<'a>(
    outputs: impl IntoIterator<Item = (&'a str, Option<&'a Path>)>,
    inputs: &[&Path],
) -> Result<()> {
    let existing = |(option, path): (&'a str, Option<&'a Path>)| {
        let found = fs::metadata(spelled_out(path?)).ok()?;
        (found.is_file() || found.file_type().is_fifo()).then_some((option, path?, found))
    };
    let outputs: Vec<_> = outputs.into_iter().filter_map(existing).collect();
    // Listing takes time, and never finds a pipe.
    let has_files = outputs.iter().any(|(.., found)| found.is_file());
    for &input in inputs.iter().filter(|&&input| input != Path::new("-")) {
        // What cannot be listed is reported when it is opened.
        let listing = has_files.then(|| Listing::of(input).ok()).flatten().flatten();
        let files: Vec<&Path> = match &listing {
            Some(listing) => listing.files.iter().map(|file| &*file.path).collect(),
            None => vec![input],
        };
        for (file, read) in files.iter().filter_map(|file| Some((file.display(), fs::metadata(file).ok()?))) {
            let Some((option, path, _)) = outputs.iter().find(|(.., written)| is_same(written, &read)) else {
                continue;
            };
            if is_stream(path) {
                return Err(Error::Usage(format!(
                    "{option} goes into {file}, which is also read; write elsewhere"
                )));
            }
            if files.len() > 1 {
                return Err(Error::Usage(format!(
                    "{option} is {file}, which would be read as part of the input {}; write outside that input, \
                     or remove the file first",
                    input.display()
                )));
            }
        }
    }
    Ok(())
}

/// Whether both paths lead to one regular file.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let found = |path| fs::metadata(path).ok().filter(Metadata::is_file);
    found(one).zip(found(other)).is_some_and(|(one, other)| is_same(&one, &other))
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}
