//! What a user can say about a CSV input.

use std::path::PathBuf;

use runjoin::{Error, Result};

/// How to read CSV files. The default finds out everything from the files themselves.
#[derive(Clone, Debug, Default)]
pub struct CsvOptions {
    /// The separator between fields.
    pub delimiter: Option<u8>,
    /// Words that mean null when they are not quoted, besides the empty field.
    pub nulls: Vec<String>,
    /// The label of an encoding, such as `windows-1252`, for files without a byte-order mark.
    pub text_encoding: Option<String>,
    /// Exactly how many lines come before the table.
    pub skip_rows: Option<usize>,
    /// Whether the first row holds values. The columns are then `column_1`, `column_2` and so on.
    pub no_header: bool,
}

/// A seekable, uncompressed file of CSV text.
#[derive(Debug)]
pub struct CsvFile {
    /// What messages call it. A name that ends in `.tsv` suggests tabs.
    pub name: String,
    /// Its bytes.
    pub file: crate::Stored,
    /// Where a UTF-8 copy goes if the text has another encoding, instead of the default spill folder.
    pub spill_dir: Option<PathBuf>,
    /// How long a row may be.
    pub row_limit: runjoin::memory::RowLimit,
}

/// Reads a separator as people write it: one ASCII character, `\t` or `tab`.
///
/// ```
/// assert_eq!(runjoin_io::csv::parse_delimiter("tab")?, b'\t');
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn parse_delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        word if word == b"\\t" || word.eq_ignore_ascii_case(b"tab") => Ok(b'\t'),
        &[byte] if is_delimiter(byte) => Ok(byte),
        _ => Err(Error::Usage(format!(
            "{text:?} cannot separate fields; give `tab` or one ASCII character, but no quote or line end"
        ))),
    }
}

pub(super) fn is_delimiter(byte: u8) -> bool {
    byte.is_ascii() && !matches!(byte, b'"' | b'\r' | b'\n' | 0)
}
