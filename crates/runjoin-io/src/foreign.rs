//! Formats and places that runjoin does not read, and would otherwise mistake for ones that it does.

use std::path::Path;

use foldhash::HashSet;
use runjoin::{Error, Result};

use crate::paths::bare_extension;

const JSON_LINES: &str = "JSON Lines, which runjoin does not read; convert it, or from Python pass \
                          pyarrow.json.read_json(path)";
const JSON: &str = "JSON or JSON Lines, which runjoin does not read; convert it to Parquet or CSV";

/// The scheme of `path`, if it is a URL rather than the name of something here.
pub fn url_scheme(path: &Path) -> Option<&str> {
    let (scheme, _) = path.to_str()?.split_once("://")?;
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|character| character.is_ascii_alphanumeric() || "+-.".contains(character));
    (is_scheme && !path.exists()).then_some(scheme)
}

/// Refuses a URL. The message leaves out all but its scheme, since it may be signed.
pub fn check_local(path: &Path) -> Result<()> {
    let Some(scheme) = url_scheme(path) else { return Ok(()) };
    Err(Error::Usage(format!(
        "{scheme}://… is a URL, and runjoin reads and writes only local files; copy the data here, or give its path"
    )))
}

/// What a file is by its name, and what to do with it, if it is foreign.
pub fn by_name(path: &Path) -> Option<&'static str> {
    match bare_extension(path)?.as_str() {
        "jsonl" | "ndjson" => Some(JSON_LINES),
        "json" => Some(JSON),
        _ => None,
    }
}

/// What a file that begins with `head` is, and what to do with it, if it is foreign.
pub fn by_content(head: &[u8]) -> Option<&'static str> {
    let mut marks =
        head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).iter().filter(|byte| !byte.is_ascii_whitespace());
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a workbook or another ZIP archive; save it as CSV, or unpack it",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "a workbook or another Office document; save it as CSV",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] | [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            "compressed with bzip2 or xz; expand it, as only gzip and Zstandard are read"
        }
        [b'O', b'b', b'j', 1, ..] => "an Avro file; convert it to Parquet",
        [b'O', b'R', b'C', rest @ ..] if rest.contains(&0) => "an ORC file; convert it to Parquet",
        _ if head.starts_with(b"SQLite format 3\0")
            || head.get(8..12) == Some(b"DUCK") && head.contains(&0) =>
        {
            "a database; export its table as Parquet or CSV"
        }
        _ => match [marks.next(), marks.next(), marks.next()] {
            [Some(b'{'), Some(b'"'), _] | [Some(b'['), Some(b'{'), Some(b'"')] => JSON,
            _ => return None,
        },
    })
}

/// Refuses `files` that belong to a table with a log. Only the log tells which of their rows are still the table's.
pub fn check_no_table_format<'a>(files: impl Iterator<Item = &'a Path>) -> Result<()> {
    let parents: HashSet<&Path> = files.filter_map(Path::parent).collect();
    let mut seen = HashSet::default();
    for parent in parents {
        let parent = if parent == Path::new("") { Path::new(".") } else { parent };
        let Ok(parent) = parent.canonicalize() else { continue };
        for folder in parent.ancestors().take_while(|folder| seen.insert(folder.to_path_buf())) {
            check_not_a_table(folder)?;
        }
    }
    Ok(())
}

/// Refuses a folder that is the root of such a table.
pub fn check_not_a_table(folder: &Path) -> Result<()> {
    let is_iceberg = || {
        let mut entries = folder.join("metadata").read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().contains(".metadata.json"))
    };
    let (format, reader) = match () {
        () if folder.join("_delta_log").is_dir() => ("a Delta Lake", "polars.scan_delta(path)"),
        () if folder.join(".hoodie").is_dir() => ("a Hudi", "the batches that the hudi package reads"),
        () if is_iceberg() => ("an Iceberg", "pyiceberg's table.scan().to_arrow_batch_reader()"),
        () => return Ok(()),
    };
    Err(Error::Data(format!(
        "{} is {format} table, which runjoin does not read: its files may hold rows that were deleted; from Python \
         pass {reader}",
        folder.display()
    )))
}
