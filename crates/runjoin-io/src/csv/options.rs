//! What a user can say about a CSV input.

use std::path::PathBuf;

use runjoin::{Error, Result};

use super::syntax::{Dialect, MAX_COMMENT_BYTES};

/// How to read CSV files. The default finds out everything from the files themselves.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CsvOptions {
    /// The separator between fields.
    pub delimiter: Option<u8>,
    /// The character around a field that holds a separator or a line end.
    pub quote: Setting<u8>,
    /// The character that makes a quote, a separator, a line end or itself plain text.
    pub escape: Setting<u8>,
    /// The text that starts a line that is no row.
    pub comment: Setting<String>,
    /// Words that mean null, besides the empty field. Quoted ones do only in a column that gets a type.
    pub nulls: Vec<String>,
    /// The label of an encoding, such as `windows-1252`, for files without a byte-order mark.
    pub text_encoding: Option<String>,
    /// Exactly how many lines come before the table.
    pub skip_rows: Option<usize>,
    /// Exactly how many lines come after the table, besides blank ones at the very end.
    pub skip_footer: Option<usize>,
    /// Whether the first row holds values. The columns are then `column_1`, `column_2` and so on.
    pub no_header: bool,
    /// Whether a short row ends in nulls, and a long one loses its last fields if they are empty.
    pub pad_rows: bool,
}

/// A part of a dialect that a file may lack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Setting<T> {
    /// The file's first lines tell.
    #[default]
    Detect,
    /// The file has none.
    Off,
    /// The file has this one.
    Given(T),
}

impl<T> Setting<T> {
    fn given(&self) -> Option<&T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }
}

impl CsvOptions {
    /// What these options say of the dialect, with the standard's for the rest.
    pub(super) fn dialect(&self, delimiter: u8) -> Dialect {
        let quote = if self.quote == Setting::Detect { Some(b'"') } else { self.quote.given().copied() };
        Dialect {
            quote,
            // A quote that escapes is a doubled one, which is always understood.
            escape: self.escape.given().copied().filter(|&escape| Some(escape) != quote),
            comment: self.comment.given().cloned().unwrap_or_default().into(),
            ..Dialect::standard(delimiter)
        }
    }

    /// Refuses characters that cannot do their job, or that have two if `delimiter` is the separator.
    pub(super) fn check(&self, delimiter: u8) -> Result<()> {
        if !is_delimiter(delimiter) {
            return Err(Error::Usage(format!("{:?} cannot separate fields", char::from(delimiter))));
        }
        let Dialect { quote, escape, comment, .. } = self.dialect(delimiter);
        if let Some(comment) = self.comment.given() {
            check_comment(comment)?;
        }
        for (option, mark) in [("--delimiter", Some(delimiter)), ("--quote", quote), ("--escape", escape)] {
            let Some(mark) = mark else { continue };
            let fault = match option {
                _ if comment.contains(&mark) => "cannot also be in --comment",
                "--delimiter" => continue,
                _ if mark == delimiter => "cannot also separate fields",
                _ if !mark.is_ascii_punctuation() => "must be ASCII punctuation",
                _ => continue,
            };
            return Err(Error::Usage(format!("{option} {:?} {fault}", char::from(mark))));
        }
        Ok(())
    }
}

/// A seekable, uncompressed file of CSV text.
#[derive(Debug)]
pub struct CsvFile {
    /// What messages call it. A name that ends in `.tsv` suggests tabs.
    pub name: String,
    /// Its bytes.
    pub file: crate::ranged::Contents,
    /// Where a UTF-8 copy goes if the text has another encoding, instead of the default spill folder.
    pub spill_dir: Option<PathBuf>,
    /// How long a row may be.
    pub row_limit: runjoin_runtime::limits::RowLimit,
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

/// Reads a quote or an escape as people write it: one character of ASCII punctuation, or `none`.
pub fn parse_character(text: &str) -> Result<Setting<u8>> {
    match text.as_bytes() {
        _ if means_none(text) => Ok(Setting::Off),
        &[byte] if byte.is_ascii_punctuation() => Ok(Setting::Given(byte)),
        b"\\\\" => Ok(Setting::Given(b'\\')),
        _ => Err(Error::Usage(format!(
            "{text:?} cannot quote or escape; give `none` or one character of ASCII punctuation"
        ))),
    }
}

/// Reads what starts a comment: a short text, or `none`.
pub fn parse_comment(text: &str) -> Result<Setting<String>> {
    if means_none(text) {
        Ok(Setting::Off)
    } else {
        check_comment(text).map(|()| Setting::Given(text.into()))
    }
}

fn means_none(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("none")
}

fn check_comment(text: &str) -> Result<()> {
    if (1..=MAX_COMMENT_BYTES).contains(&text.len()) && !text.contains(['\r', '\n']) && !text.starts_with(' ')
    {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{text:?} cannot start a comment; give `none`, or up to {MAX_COMMENT_BYTES} bytes \
         with no line end and no space in front"
    )))
}

pub(super) fn is_delimiter(byte: u8) -> bool {
    byte.is_ascii() && !matches!(byte, b'"' | b'\r' | b'\n' | 0)
}
