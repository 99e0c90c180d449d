//! Telling the dialect and the header from a file's first lines.
//!
//! The lines are read under several dialects, and another than the standard one wins only if it explains more.

mod dialects;
mod first_row;
mod titles;

pub use first_row::FirstRow;
use titles::{Line, lines, titles, usual_width};

use super::layout::{HashLines, RowLayout, backslashed_fields, starts_as_comment};
use crate::csv::syntax::{Dialect, Rows, after_line_end, count_lines};
use crate::csv::types::Spelling;
use crate::csv::{CsvOptions, Setting};

/// In order of preference. Commas turn up in values more often than tabs and semicolons do.
const DELIMITERS: [u8; 4] = *b"\t;,|";

/// The rows that are examined.
const SAMPLE_ROWS: usize = 1000;

/// A file's first lines.
pub struct FirstLines<'a> {
    pub bytes: &'a [u8],
    /// Whether the file ends with them.
    pub is_whole: bool,
    /// Whether there may be titles above the header.
    pub may_have_titles: bool,
    pub options: &'a CsvOptions,
    /// The dialect of another file of the table, which wins where this one shows nothing against it.
    pub sibling: Option<&'a Dialect>,
}

/// How the sample reads under one dialect.
pub struct Guess {
    pub layout: RowLayout,
    /// Where the header starts, unless every row is blank.
    pub header: Option<usize>,
    /// What the report should say of the dialect.
    pub notes: Vec<&'static str>,
    rows: Rows,
    titles: usize,
    /// The header and the rows below it.
    table: Vec<Line>,
    /// The rows that do not fit the header, besides what may be comments or a footer.
    ragged: usize,
    /// The titles and all rows that do not fit: the lines that this dialect fails to explain.
    oddities: usize,
    /// The lines from that of an open quote on.
    unread: usize,
}

impl FirstLines<'_> {
    /// The likeliest reading. `usual` is the separator that the file's name suggests.
    pub fn best_guess(&self, delimiter: Option<u8>, usual: u8) -> Guess {
        let guess = |delimiter| self.guess(self.options.dialect(delimiter));
        let fits = |guess: &Guess| {
            guess.layout.width > 1
                && (usual != b'\t' || guess.layout.dialect.delimiter == usual || guess.oddities == 0)
        };
        let detect = || {
            let free = DELIMITERS.into_iter().filter(|&delimiter| self.options.check(delimiter).is_ok());
            let present = free.filter(|&delimiter| memchr::memchr(delimiter, self.bytes).is_some());
            let best = present.map(guess).filter(fits).min_by_key(|guess| guess.oddities);
            best.unwrap_or_else(|| {
                guess(if usual == b',' && self.is_decimal_commas() { b';' } else { usual })
            })
        };
        self.refine(delimiter.map_or_else(detect, guess))
    }

    /// Whether it is one column of numbers such as `1,5`, which a spreadsheet leaves unquoted.
    fn is_decimal_commas(&self) -> bool {
        let lines = self.bytes.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
        let values: Vec<_> = lines.skip(1).take(SAMPLE_ROWS).collect();
        let with_comma = values.iter().filter(|value| value.contains(&b',')).count();
        2 * with_comma > values.len()
            && values.iter().all(|value| Spelling::DecimalComma.standardise(value, &mut Vec::new()).is_some())
    }

    fn guess(&self, dialect: Dialect) -> Guess {
        let mut rows = Rows::split(self.bytes.to_vec(), &dialect);
        if !self.is_whole && rows.open_quote.is_none() && rows.list.len() > 1 {
            rows.list.pop();
        }
        let mut table = lines(&rows);
        let pads_rows = self.options.pad_rows;
        let finds_comments = self.options.comment == Setting::Detect;
        let titles = match self.may_have_titles {
            true => titles(&rows, &table, dialect.delimiter, pads_rows, finds_comments),
            false => 0,
        };
        let has_comments_above = table.drain(..titles).any(|title| title.starts_with_hash);
        let after_blanks =
            || rows.list.last().map_or(0, |&blank| after_line_end(&rows.bytes, rows.end(blank)));
        let header =
            table.first().map(|header| header.row.start as usize).or(rows.open_quote.map(|_| after_blanks()));

        let (width, trailing) = self.columns(&table);
        let mut layout = RowLayout { trailing, pads_rows, ..RowLayout::plain(dialect, width) };
        let body = table.get(usize::from(!self.options.no_header)..).unwrap_or_default();
        if finds_comments {
            layout.hash_lines = hash_lines(&rows, body, &layout, has_comments_above);
        }
        let is_odd = |line: &&Line| line.width != layout.fields();
        let footer = body.iter().rev().take_while(|line| self.is_whole && line.width == 1).count();
        let ragged =
            body[..body.len() - footer].iter().filter(is_odd).filter(|line| !line.starts_with_hash).count();
        let unread =
            rows.open_quote.map_or(0, |at| 1 + count_lines(0, &self.bytes[rows.origin(at)..]) as usize);
        // A quote that is still open may only run past the sample.
        let oddities = titles + usize::from(unread > 0 && self.is_whole) + body.iter().filter(is_odd).count();
        let header = header.map(|at| rows.origin(at));
        Guess { layout, header, notes: Vec::new(), rows, titles, table, ragged, oddities, unread }
    }

    /// The table's width, and the empty fields that its rows have beyond it.
    fn columns(&self, table: &[Line]) -> (usize, usize) {
        let Some((header, body)) = table.split_first() else { return (0, 0) };
        if self.options.no_header {
            let widest = table.iter().filter(|line| !line.starts_with_hash).map(|line| line.width).max();
            return (widest.filter(|_| self.options.pad_rows).unwrap_or(header.width), 0);
        }
        // One row that is as wide as the header shows that the others have an unquoted separator, or lack a value.
        let mut rows = body.iter().filter(|line| !line.starts_with_hash);
        match usual_width(rows.clone()) {
            Some(usual) if rows.clone().all(|line| line.width != header.width) => {
                if usual > header.width && rows.all(|line| line.width != usual || line.extent <= header.width)
                {
                    (header.width, usual - header.width)
                } else if usual < header.width && header.extent <= usual {
                    (usual, 0)
                } else {
                    (header.width, 0)
                }
            }
            _ => (header.width, 0),
        }
    }
}

fn hash_lines(rows: &Rows, body: &[Line], layout: &RowLayout, has_comments_above: bool) -> HashLines {
    let hashed = body.iter().filter(|line| line.starts_with_hash);
    let (fitting, others): (Vec<&Line>, Vec<&Line>) = hashed.partition(|line| line.width == layout.fields());
    let looks_so = |line: &&Line| starts_as_comment(&rows.bytes[line.row.start as usize..]);
    if 2 * fitting.len() > body.len() - others.len()
        && !(fitting.iter().all(looks_so) && fitting.len() < body.len())
    {
        HashLines::Rows
    } else if has_comments_above
        || others.iter().any(|line| looks_so(line) || fitting.is_empty() && has_words(rows, line))
    {
        HashLines::Comments
    } else {
        HashLines::Unknown
    }
}

/// Whether a letter follows the `#` with which `line` starts, as no number does.
fn has_words(rows: &Rows, line: &Line) -> bool {
    rows.field(line.row, 0).get(1).is_some_and(u8::is_ascii_alphabetic)
}

impl Guess {
    /// What the table's first row looks like.
    pub fn first_row(&self) -> FirstRow {
        FirstRow::of(&self.rows, &self.table)
    }

    /// Whether a line that starts as a comment, and stands just above the sample, is the table's first row.
    pub fn continues(&self, line: &[u8], has_header: bool) -> bool {
        let dialect = &self.layout.dialect;
        let rows = Rows::split(line.to_vec(), dialect);
        let (Some(&row), Some(next)) = (rows.list.first(), self.table.first()) else { return false };
        let has_spaced_separator =
            !dialect.skips_spaces && line.windows(2).any(|pair| pair == [dialect.delimiter, b' ']);
        let is_prose = has_spaced_separator || rows.field(row, 0).split(|&byte| byte == b' ').count() > 2;
        row.width as usize == next.width
            && self.titles == 0
            && !next.follows_blank
            && match self.first_row() {
                FirstRow::Names => !has_header,
                FirstRow::Values => has_header || !is_prose,
                FirstRow::Unclear => !is_prose && line.len() > 1,
            }
    }

    /// The lines and fields that make no sense under this dialect.
    fn misread(&self) -> usize {
        let dialect = &self.layout.dialect;
        let backslashed =
            if dialect.escape.is_none() { backslashed_fields(&self.rows, dialect).count() } else { 0 };
        self.oddities + self.unread + backslashed
    }
}
