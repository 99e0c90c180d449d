//! Finding the table in one file: its separator, its header and the span of its rows.

use std::ops::Range;

use encoding_rs::Encoding;
use runjoin::{Error, Result};

use super::body::{TableBody, endless_row, row_end, split};
use super::footer;
use super::input::{CsvText, NAME_THE_ENCODING, WINDOW};
use super::layout::{HashLines, RowLayout, starts_as_comment};
use super::notes::counted;
use super::sniff::{FirstLines, FirstRow, Guess};
use crate::csv::options::is_delimiter;
use crate::csv::syntax::{Dialect, after_line_end, unquote};
use crate::csv::{CsvFile, CsvOptions, Setting};
use crate::limits::{self, MAX_COLUMNS};

/// The table in a file.
#[derive(Debug)]
pub struct FileTable {
    pub body: TableBody,
    pub names: Vec<String>,
    pub first_row: FirstRow,
    pub lines_above: u64,
    pub blank_lines_below: u64,
    /// Whether it is one column that ends in `""`, which is how a last null is kept from being a blank line.
    pub ends_in_quoted_null: bool,
    /// What the report should say of this file.
    pub notes: Vec<String>,
}

impl FileTable {
    /// Reads only the file's first and last lines.
    pub fn open(file: CsvFile, options: &CsvOptions, part_bytes: u64) -> Result<Self> {
        let input = CsvText::open(file, options.text_encoding.as_deref().map(encoding).transpose()?)?;
        Self::find(input, options, None, part_bytes)
    }

    /// Looks again, knowing the dialect of another file of the table.
    pub fn like(self, sibling: &Dialect, options: &CsvOptions) -> Result<Self> {
        Self::find(self.body.input, options, Some(sibling), self.body.interval)
    }

    /// Looks again, knowing that the first row holds values.
    pub fn without_header(self, options: &CsvOptions) -> Result<Self> {
        let dialect = self.body.layout.dialect.clone();
        self.like(&dialect, &CsvOptions { no_header: true, ..options.clone() })
    }

    pub fn name(&self) -> &str {
        &self.body.input.name
    }

    fn find(
        input: CsvText,
        options: &CsvOptions,
        sibling: Option<&Dialect>,
        part_bytes: u64,
    ) -> Result<Self> {
        let text_end = end_of_text(&input, input.len)?;
        let mut end = before_lines(&input, text_end, options.skip_footer.unwrap_or(0))?;
        let (guess, start) = find_header(&input, options, sibling, end)?;
        let (first_row, mut layout) = (guess.first_row(), guess.layout);
        options.check(layout.dialect.delimiter)?;
        let mut notes: Vec<String> = guess.notes.into_iter().map(String::from).collect();
        let (mut names, header_end) = read_header(&input, start..end, options, &mut layout)?;
        let body_start = if options.no_header { start } else { header_end };

        if options.skip_footer.is_none() {
            let ending = footer::find(&input, &layout, body_start..end)?;
            if let Some(at) = ending.doubtful {
                let (line, lines) = (line_at(&input, at)?, input.lines_in(at..text_end)? + 1);
                notes.push(format!(
                    "kept the row {line:?}; if it is a footer, --skip-footer {lines} leaves it out"
                ));
            }
            if let Some(at) = ending.footer {
                let (line, lines) = (line_at(&input, at)?, input.lines_in(at..text_end)? + 1);
                notes.push(format!("skipped a footer of {}, from {line:?}", counted(lines, "line")));
                end = end_of_text(&input, at)?.max(body_start);
            }
        }
        if end < input.len && ends_in_escape(&input, body_start..end, &layout.dialect)? {
            end += 1;
        }
        let lines_above = input.lines_in(0..start)?;
        if !options.no_header {
            drop_spare_columns(&input, start..end, &mut names, &mut layout)?;
        }
        if layout.trailing > 0 {
            notes.push("dropped the separator with which each row ends".into());
        }
        let blank_lines_below = input.lines_in(text_end..input.len)?.saturating_sub(1);
        let ends_in_quoted_null = names.len() == 1 && input.read(end.saturating_sub(3)..end)? == b"\n\"\"";
        let body = TableBody::new(input, layout, body_start..end, part_bytes);
        Ok(Self { body, names, first_row, lines_above, blank_lines_below, ends_in_quoted_null, notes })
    }
}

/// The names in the row with which `text` starts, and where that row ends. Sets the width of `layout`.
fn read_header(
    input: &CsvText,
    text: Range<u64>,
    options: &CsvOptions,
    layout: &mut RowLayout,
) -> Result<(Vec<String>, u64)> {
    let (start, dialect) = (text.start, &layout.dialect);
    let any_width = RowLayout { pads_rows: true, ..RowLayout::plain(dialect.clone(), u32::MAX as usize) };
    let Some(end) = row_end(input, text.clone(), dialect.row_start(), dialect)? else {
        return Err(endless_row(input, start, input.read(start..text.end.min(start + WINDOW))?, &any_width));
    };
    let (header, _) = split(input, start, input.read(start..end)?, &any_width)?;
    let Some(&row) = header.list.first() else { return Err(input.fault(start, "the header is blank")) };
    if !options.no_header && header.bytes.contains(&0) {
        return Err(
            input.fault(start, format!("the header holds zero bytes; if this is text, {NAME_THE_ENCODING}"))
        );
    }
    // The sample may have ended inside the header.
    if layout.width == 0 || !header.is_blank_from(row, layout.width) || end - start >= WINDOW {
        layout.width = row.width as usize;
    }
    if layout.width > MAX_COLUMNS {
        return Err(input.fault(start, format!("{}; check --delimiter", limits::too_wide(layout.width))));
    }
    let name = |column| match String::from_utf8_lossy(&unquote(&header.bytes[header.cell(row, column)])) {
        name if options.no_header || name.is_empty() => unnamed(column),
        name => name.into_owned(),
    };
    Ok(((0..layout.width).map(name).collect(), end))
}

/// Drops the last columns if they have no name and no value. Only the whole of `text` can show that.
fn drop_spare_columns(
    input: &CsvText,
    text: Range<u64>,
    names: &mut Vec<String>,
    layout: &mut RowLayout,
) -> Result<()> {
    let is_unnamed = |&column: &usize| names[column] == unnamed(column);
    let mut spare = (1..names.len()).rev().take_while(is_unnamed).count();
    if layout.trailing > 0 || layout.pads_rows || layout.dialect.bare_escape().is_some() {
        return Ok(());
    }
    let mut from = text.start;
    while spare > 0 && from < text.end {
        // The windows overlap, so that each line end has the separators before it in sight.
        let (seen, to) = ((from - text.start).min(spare as u64), text.end.min(from + 4 * WINDOW));
        let bytes = input.read(from - seen..to)?;
        let last = (to == text.end).then_some(bytes.len());
        for end in memchr::memchr2_iter(b'\r', b'\n', &bytes).chain(last) {
            if end >= seen as usize && bytes[..end].last().is_some_and(|byte| !b"\r\n".contains(byte)) {
                let before = bytes[..end].iter().rev().take(spare);
                spare = before.take_while(|&&byte| byte == layout.dialect.delimiter).count();
            }
        }
        from = to;
    }
    names.truncate(names.len() - spare);
    (layout.width, layout.trailing) = (names.len(), spare);
    Ok(())
}

fn unnamed(column: usize) -> String {
    format!("column_{}", column + 1)
}

/// The start of the line at `at`, for a message.
fn line_at(input: &CsvText, at: u64) -> Result<String> {
    let bytes = input.read(at..at + 60)?;
    Ok(String::from_utf8_lossy(&bytes).split(['\r', '\n']).next().unwrap_or_default().into())
}

/// Whether the line end after `text` is escaped, and so belongs to the last value.
fn ends_in_escape(input: &CsvText, text: Range<u64>, dialect: &Dialect) -> Result<bool> {
    let Some(escape) = dialect.bare_escape() else { return Ok(false) };
    let tail = input.read(text.start.max(text.end.saturating_sub(WINDOW))..text.end + 2)?;
    let Some((tail, b"\n\n" | b"\n\r" | b"\r\r" | b"\r\n")) = tail.split_last_chunk::<2>() else {
        return Ok(false);
    };
    Ok(tail.iter().rev().take_while(|&&byte| byte == escape).count() % 2 == 1)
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

/// The position before the line ends that come just before `end`.
fn end_of_text(input: &CsvText, mut end: u64) -> Result<u64> {
    while end > input.start {
        let from = input.start.max(end.saturating_sub(4096));
        match input.read(from..end)?.iter().rposition(|byte| !b"\r\n".contains(byte)) {
            Some(last) => return Ok(from + last as u64 + 1),
            None => end = from,
        }
    }
    Ok(end)
}

/// The end of the text without the last `lines` lines before `end`, whatever quotes they hold.
fn before_lines(input: &CsvText, mut end: u64, mut lines: usize) -> Result<u64> {
    while lines > 0 && end > input.start {
        // One byte more than is searched, to see the second half of a CRLF.
        let from = input.start.max(end.saturating_sub(WINDOW));
        let (bytes, searched) = (input.read(from..end + 1)?, (end - from) as usize);
        let mut line_ends = memchr::memchr2_iter(b'\r', b'\n', &bytes[..searched]).rev();
        let last = line_ends.find(|&at| {
            lines -= usize::from(!bytes[at..].starts_with(b"\r\n"));
            lines == 0
        });
        end = from + last.unwrap_or(0) as u64;
    }
    end_of_text(input, end)
}

/// The position after the first `lines` lines, whatever quotes they hold.
fn after_lines(input: &CsvText, mut lines: usize) -> Result<u64> {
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
fn declared_delimiter(input: &CsvText) -> Result<Option<u8>> {
    Ok(match input.read(input.start..input.start + 6)?.strip_prefix(b"sep=") {
        Some(&[delimiter, b'\r' | b'\n']) if is_delimiter(delimiter) => Some(delimiter),
        _ => None,
    })
}

/// The last of the lines from `from` on that start as comments do, with any blank ones between.
fn last_comment(input: &CsvText, mut from: u64, end: u64) -> Result<Option<Range<u64>>> {
    let mut last = None;
    if input.read(from..from + 1)? != b"#" {
        return Ok(None);
    }
    loop {
        let (bytes, mut at) = (input.read(from..end.min(from + WINDOW))?, 0);
        while let Some(len) = memchr::memchr2(b'\r', b'\n', &bytes[at..]) {
            let next = after_line_end(&bytes, at + len);
            match len {
                0 => {}
                _ if starts_as_comment(&bytes[at..next]) => last = Some(from + at as u64..from + next as u64),
                _ => return Ok(last),
            }
            at = next;
        }
        if at == 0 {
            // Where all lines start so, they are the table.
            return Ok(last.filter(|_| !starts_as_comment(&bytes)));
        }
        from += at as u64;
    }
}

/// How the file reads, and where the table's first row starts.
fn find_header(
    input: &CsvText,
    options: &CsvOptions,
    sibling: Option<&Dialect>,
    end: u64,
) -> Result<(Guess, u64)> {
    let name = input.name.to_ascii_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    let usual = if name.ends_with(".tsv") || name.ends_with(".tab") { b'\t' } else { b',' };
    let declared = if options.skip_rows.is_none() { declared_delimiter(input)? } else { None };
    let delimiter = options.delimiter.or(declared);
    let sniff = |mut from: u64, may_have_titles: bool| {
        while from < end {
            let mut bytes = input.read(from..end.min(from + WINDOW))?;
            if memchr::memchr2_iter(b'\r', b'\n', &bytes).nth(8).is_none() {
                bytes = input.read(from..end.min(from + 16 * WINDOW))?;
            }
            let is_whole = from + bytes.len() as u64 == end;
            let guess = FirstLines { bytes: &bytes, is_whole, may_have_titles, options, sibling }
                .best_guess(delimiter, usual);
            if let Some(header) = guess.header {
                return Ok((guess, from + header as u64));
            }
            // All blank so far. The last line may be the start of the header.
            from += memchr::memrchr2(b'\r', b'\n', &bytes).map_or(bytes.len(), |at| at + 1) as u64;
        }
        let skips = [("rows", options.skip_rows), ("footer", options.skip_footer)].into_iter();
        let skips = skips.filter_map(|(what, lines)| {
            Some(format!(" after --skip-{what} {}", lines.filter(|&lines| lines > 0)?))
        });
        let skips: String = skips.collect();
        Err(Error::Data(format!("{} is empty{skips}: it has no header and no rows", input.name)))
    };

    let from = after_lines(input, options.skip_rows.unwrap_or(usize::from(declared.is_some())))?;
    let may_have_titles = options.skip_rows.is_none() && !options.no_header;
    let finds_comments = options.skip_rows.is_none() && options.comment == Setting::Detect;
    let comment = if finds_comments { last_comment(input, from, end)? } else { None };
    let Some(comment) = comment else { return sniff(from, may_have_titles) };
    let (mut guess, mut start) = sniff(comment.end, may_have_titles)?;
    if guess.continues(input.read(comment.clone())?.trim_ascii_end(), !options.no_header) {
        (guess, start) = sniff(comment.start, false)?;
    }
    if start > from && guess.layout.hash_lines == HashLines::Unknown {
        guess.layout.hash_lines = HashLines::Comments;
    }
    Ok((guess, start))
}
