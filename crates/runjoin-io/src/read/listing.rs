//! The files that a folder or a glob stands for.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use runjoin::{Error, Result};
use walkdir::WalkDir;

use crate::{Format, foreign};

/// What Hive, Spark and pyarrow write for a null.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The files that a folder or a glob stands for.
#[derive(Debug)]
pub struct Listing {
    /// In natural order: `part-2` before `part-10`. Never empty.
    pub files: Vec<Listed>,
    /// Files left out for their extensions.
    ignored: Vec<PathBuf>,
    /// CSV files of no bytes, which Spark and others write for a part without rows.
    empty: Vec<PathBuf>,
}

/// One file of a [`Listing`].
#[derive(Debug)]
pub struct Listed {
    /// Where it is.
    pub path: PathBuf,
    /// The name and value of each `name=value` folder on the way to it.
    pub partition: Vec<(String, Option<String>)>,
}

impl Listing {
    /// `None` if `path` is neither a folder nor a glob. A name that exists is never taken as a glob.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        foreign::check_local(path)?;
        let pattern = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists());
        let (paths, root) = match pattern {
            Some(pattern) => (matches_of(pattern)?, Path::new("")),
            None if path.is_dir() && path != Path::new("-") => (files_under(path)?, path),
            None => return Ok(None),
        };
        pattern.map_or_else(|| foreign::check_not_a_table(root), |_| Ok(()))?;
        foreign::check_no_table_format(paths.iter().map(PathBuf::as_path))?;
        // Where no extension is known, as in Hive's folders, every file is data.
        let (mut paths, mut ignored): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| Format::of_extension(path).is_some());
        if paths.is_empty() {
            std::mem::swap(&mut paths, &mut ignored);
        }
        if paths.is_empty() {
            let what = if pattern.is_some() { "no file matches" } else { "there are no files in" };
            let message = format!("{what} {}", path.display());
            return Err(Error::Io { kind: io::ErrorKind::NotFound, message });
        }
        alphanumeric_sort::sort_path_slice(&mut paths);
        paths.dedup();
        let (mut empty, mut paths): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| is_empty_text(path));
        if paths.is_empty() {
            std::mem::swap(&mut paths, &mut empty);
        }
        let listed =
            |path: PathBuf| Listed { partition: partition(path.strip_prefix(root).unwrap_or(&path)), path };
        Ok(Some(Self { files: paths.into_iter().map(listed).collect(), ignored, empty }))
    }

    /// What the report says of the files left out.
    pub fn notes(&self) -> Vec<String> {
        let note = |files: &[PathBuf], of_one: &str, of_several: &str| {
            Some(match files.split_first()? {
                (only, []) => format!("{} was left out, {of_one}", only.display()),
                (first, more) => {
                    format!("{} and {} more were left out, {of_several}", first.display(), more.len())
                }
            })
        };
        let ignored = note(&self.ignored, "for its extension", "for their extensions");
        ignored.into_iter().chain(note(&self.empty, "as it is empty", "as they are empty")).collect()
    }
}

fn is_empty_text(path: &Path) -> bool {
    Format::of_extension(path).is_some_and(Format::is_text)
        && path.metadata().is_ok_and(|found| found.is_file() && found.len() == 0)
}

/// Whether this is a writer's bookkeeping, such as `_SUCCESS` or `.part-0.crc`.
fn is_hidden(path: &Path) -> bool {
    match path.file_name().map(OsStrExt::as_bytes) {
        Some([b'.', ..]) => true,
        Some([b'_', rest @ ..]) => !rest.contains(&b'='),
        _ => false,
    }
}

fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).follow_links(true).into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        let entry = entry
            .map_err(|cause| Error::io(format_args!("cannot list {}", folder.display()), &cause.into()))?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn matches_of(pattern: &str) -> Result<Vec<PathBuf>> {
    let matches = glob::glob(pattern).map_err(|fault| Error::Io {
        kind: io::ErrorKind::NotFound,
        message: format!("{pattern} is neither a file nor a glob: {}", fault.msg),
    })?;
    // A hidden name counts only where the pattern spells out how it begins.
    let spelled = pattern.split('/').filter(|name| name.starts_with(['.', '_']));
    let spelled: Vec<_> = spelled.filter_map(|name| glob::Pattern::new(name).ok()).collect();
    let is_spelled = |name: &OsStr| spelled.iter().any(|spelled| spelled.matches_path(name.as_ref()));
    let is_wanted = |path: &Path| path.iter().all(|name| !is_hidden(name.as_ref()) || is_spelled(name));
    let mut files = Vec::new();
    for path in matches {
        let path = path.map_err(|cause| {
            Error::io(format_args!("cannot list {}", cause.path().display()), cause.error())
        })?;
        if is_wanted(&path) {
            files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
        }
    }
    Ok(files)
}

fn partition(file: &Path) -> Vec<(String, Option<String>)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or(text.into(), String::from);
    let folders = file.parent().into_iter().flatten();
    let pairs =
        folders.filter_map(|folder| folder.to_str()?.split_once('=')).filter(|(name, _)| !name.is_empty());
    pairs.map(|(name, value)| (decode(name), (value != NULL_PARTITION).then(|| decode(value)))).collect()
}
