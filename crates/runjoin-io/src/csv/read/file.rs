//! Finding the table in one file: its separator, its header and the span of its rows.

use encoding_rs::Encoding;
use runjoin::{Error, Result};

use super::body::{Body, endless_row, row_end, split};
use super::input::{Input, NAME_THE_ENCODING, WINDOW};
use super::sniff::Sample;
use crate::csv::options::is_delimiter;
use crate::csv::syntax::{State, after_line_end, unquote};
use crate::csv::{CsvFile, CsvOptions};
use crate::limits::{self, MAX_COLUMNS};

/// The table in a file.
#[derive(Debug)]
pub struct FileTable {
    pub body: Body,
    pub names: Vec<String>,
    pub lines_above: u64,
    pub blank_lines_below: u64,
    /// Whether it is one column that ends in `""`, which is how a last null is kept from being a blank line.
    pub ends_in_quoted_null: bool,
}

impl FileTable {
    /// Reads only the file's first and last lines.
    pub fn open(file: CsvFile, options: &CsvOptions, part_bytes: u64) -> Result<Self> {
        if let Some(byte) = options.delimiter.filter(|&byte| !is_delimiter(byte)) {
            return Err(Error::Usage(format!("{:?} cannot separate fields", char::from(byte))));
        }
        let input = Input::open(file, options.text_encoding.as_deref().map(encoding).transpose()?)?;
        let end = end_of_text(&input)?;
        let (delimiter, start) = find_header(&input, options, end)?;

        let Some(header_end) = row_end(&input, start..end, State::MayOpen, delimiter)? else {
            return Err(endless_row(
                &input,
                start,
                input.read(start..end.min(start + WINDOW))?,
                delimiter,
                None,
            ));
        };
        let header = split(&input, start, input.read(start..header_end)?, delimiter, None)?;
        let row = header.list[0];
        if !options.no_header && header.bytes.contains(&0) {
            return Err(input
                .fault(start, format!("the header holds zero bytes; if this is text, {NAME_THE_ENCODING}")));
        }
        if row.width as usize > MAX_COLUMNS {
            let what = format!("{}; check --delimiter", limits::too_wide(row.width as usize));
            return Err(input.fault(start, what));
        }
        let name = |(column, field)| match String::from_utf8_lossy(&unquote(field)) {
            name if options.no_header || name.is_empty() => format!("column_{}", column + 1),
            name => name.into_owned(),
        };
        let names: Vec<String> = header.fields(row).enumerate().map(name).collect();

        let lines_above = input.lines_in(0..start)?;
        let blank_lines_below = input.lines_in(end..input.len)?.saturating_sub(1);
        let ends_in_quoted_null = names.len() == 1 && input.read(end.saturating_sub(3)..end)? == b"\n\"\"";
        let span = if options.no_header { start } else { header_end }..end;
        let body = Body::new(input, delimiter, names.len(), span, part_bytes);
        Ok(Self { body, names, lines_above, blank_lines_below, ends_in_quoted_null })
    }
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    // Python's names, such as `latin_1` and `utf-16-le`, differ from the standard's only by punctuation.
    let spellings =
        [label.into(), label.replace(['-', '_'], ""), label.replace("-sig", "").replace("16-", "16")];
    spellings
        .iter()
        .find_map(|label: &String| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            Error::Usage(format!(
                "{label:?} is not a text encoding; give one such as windows-1252, utf-16 or shift_jis"
            ))
        })
}

/// The position before the line ends with which the file ends.
fn end_of_text(input: &Input) -> Result<u64> {
    let mut end = input.len;
    while end > input.start {
        let from = input.start.max(end.saturating_sub(4096));
        match input.read(from..end)?.iter().rposition(|byte| !b"\r\n".contains(byte)) {
            Some(last) => return Ok(from + last as u64 + 1),
            None => end = from,
        }
    }
    Ok(end)
}

/// The position after the first `lines` lines, whatever quotes they hold.
fn after_lines(input: &Input, mut lines: usize) -> Result<u64> {
    let mut position = input.start;
    while lines > 0 && position < input.len {
        // One byte more than is searched, to see the second half of a CRLF.
        let bytes = input.read(position..position + WINDOW + 1)?;
        let (searched, mut at) = (bytes.len().min(WINDOW as usize), 0);
        while lines > 0 && at < searched {
            let found = memchr::memchr2(b'\r', b'\n', &bytes[at..searched]);
            at = found.map_or(searched, |found| after_line_end(&bytes, at + found));
            lines -= usize::from(found.is_some());
        }
        position += at as u64;
    }
    Ok(position)
}

/// The separator in a first line such as `sep=;`, which tells Excel how to read the file.
fn declared_delimiter(input: &Input) -> Result<Option<u8>> {
    Ok(match input.read(input.start..input.start + 6)?.strip_prefix(b"sep=") {
        Some(&[delimiter, b'\r' | b'\n']) if is_delimiter(delimiter) => Some(delimiter),
        _ => None,
    })
}

/// The separator, and where the table's first row starts.
fn find_header(input: &Input, options: &CsvOptions, end: u64) -> Result<(u8, u64)> {
    let name = input.name.to_ascii_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    let usual = if name.ends_with(".tsv") || name.ends_with(".tab") { b'\t' } else { b',' };
    let may_have_titles = options.skip_rows.is_none() && !options.no_header;
    let declared = if options.skip_rows.is_none() { declared_delimiter(input)? } else { None };
    let delimiter = options.delimiter.or(declared);
    let mut from = after_lines(input, options.skip_rows.unwrap_or(usize::from(declared.is_some())))?;
    while from < end {
        let mut bytes = input.read(from..end.min(from + WINDOW))?;
        if memchr::memchr2_iter(b'\r', b'\n', &bytes).nth(8).is_none() {
            bytes = input.read(from..end.min(from + 16 * WINDOW))?;
        }
        let sample = Sample { bytes: &bytes, is_whole: from + bytes.len() as u64 == end, may_have_titles };
        let guess = delimiter.map_or_else(|| sample.best_guess(usual), |given| sample.guess(given));
        if let Some(header) = guess.header {
            return Ok((guess.delimiter, from + header as u64));
        }
        // All blank so far. The last line may be the start of the header.
        from += memchr::memrchr2(b'\r', b'\n', &bytes).map_or(bytes.len(), |at| at + 1) as u64;
    }
    let after =
        options.skip_rows.filter(|&lines| lines > 0).map(|lines| format!(" after --skip-rows {lines}"));
    Err(Error::Data(format!(
        "{} is empty{}: it has no header and no rows",
        input.name,
        after.unwrap_or_default()
    )))
}
