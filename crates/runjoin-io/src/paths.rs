//! What a path says of its file: a stream or not, its extension, and any compression of the whole.

use std::fs;
use std::path::Path;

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

/// The extension in lower case, before any `.gz` or `.zst`.
pub(crate) fn bare_extension(path: &Path) -> Option<String> {
    extension(if Wrapper::of_extension(path).is_some() { Path::new(path.file_stem()?) } else { path })
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

/// Compression of a file as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wrapper {
    Gzip,
    Zstd,
}

impl Wrapper {
    pub fn of_extension(path: &Path) -> Option<Self> {
        match extension(path)?.as_str() {
            "gz" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn of_magic(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // A frame, or the skippable frame with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}
