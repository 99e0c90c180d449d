//! Which of a file's lines are rows of its table.

use crate::csv::syntax::{Dialect, Row, Rows};

/// How the rows of one file are written.
#[derive(Clone, Debug)]
pub struct RowLayout {
    pub dialect: Dialect,
    /// The table's columns.
    pub width: usize,
    /// The empty fields that every row has after those.
    pub trailing: usize,
    pub pads_rows: bool,
    pub hash_lines: HashLines,
    /// Whether nothing has shown that the file has no backslash escapes.
    pub doubts_escapes: bool,
    /// Whether nothing has shown that its quotes are more than text.
    pub doubts_quotes: bool,
}

/// What is known of the lines that start with `#`, unless an option tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashLines {
    /// They are like any others.
    Rows,
    /// One is a comment if it both starts as comments do and does not fit the table.
    Unknown,
    /// The file has comments, so either sign is enough.
    Comments,
}

/// The lines of a part that the report tells of.
#[derive(Clone, Copy, Debug, Default)]
pub struct LineCounts {
    pub blank: u32,
    pub comments: u32,
    /// Rows that are kept although they start with `#`.
    pub hash_rows: u32,
}

/// Why a row cannot be read.
#[derive(Clone, Copy, Debug)]
pub enum RowFault {
    Ragged {
        width: u32,
    },
    OpenQuote,
    /// A field is well formed only if a backslash escapes its quotes.
    Backslash,
    /// A quoted field takes in lines that are whole rows.
    SwallowedRows,
}

/// Whether `line` starts as comments do and values such as `#ff0000` or `#12` do not.
pub fn starts_as_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ' | b'#' | b'!' | b'\r' | b'\n', ..])
}

impl RowLayout {
    /// Rows of `width` fields, about which nothing is in doubt.
    pub fn plain(dialect: Dialect, width: usize) -> Self {
        Self {
            dialect,
            width,
            trailing: 0,
            pads_rows: false,
            hash_lines: HashLines::Rows,
            doubts_escapes: false,
            doubts_quotes: false,
        }
    }

    /// The fields that a row is written with.
    pub fn fields(&self) -> usize {
        self.width + self.trailing
    }

    pub fn fits(&self, rows: &Rows, row: Row) -> bool {
        (row.width as usize == self.fields() || self.pads_rows) && rows.is_blank_from(row, self.width)
    }

    /// Leaves only the table's rows in `rows`, none wider than it, or gives the first fault and its position.
    pub fn sift(&self, rows: &mut Rows) -> Result<LineCounts, (usize, RowFault)> {
        let mut faults = self.misquotings(rows);
        let mut tally = LineCounts { comments: rows.comments as u32, ..LineCounts::default() };
        let has_hashes = self.hash_lines != HashLines::Rows && memchr::memchr(b'#', &rows.bytes).is_some();
        let (width, is_simple) = (self.width as u32, self.trailing == 0);
        let mut ragged = None;
        let mut list = std::mem::take(&mut rows.list);
        list.retain_mut(|row| {
            let may_be_comment = has_hashes && rows.bytes[row.start as usize] == b'#';
            if is_simple && row.width == width && !may_be_comment && !rows.is_empty(*row) {
                return true;
            }
            let is_row = self.is_row(rows, *row, may_be_comment, &mut tally);
            if is_row && !self.fits(rows, *row) {
                ragged.get_or_insert((row.start as usize, RowFault::Ragged { width: row.width }));
            }
            row.width = row.width.min(width);
            is_row
        });
        rows.list = list;
        faults.extend(ragged);
        faults.into_iter().min_by_key(|&(at, _)| at).map_or(Ok(tally), Err)
    }

    /// Whether `row` is neither blank nor a comment.
    #[inline(never)]
    fn is_row(&self, rows: &Rows, row: Row, may_be_comment: bool, tally: &mut LineCounts) -> bool {
        let is_full = row.width as usize == self.fields();
        if if is_full { self.width > 1 && rows.is_empty(row) } else { rows.is_blank(row) } {
            tally.blank += 1;
            return false;
        }
        if !may_be_comment {
            return true;
        }
        let looks_so = starts_as_comment(&rows.bytes[row.start as usize..]);
        let is_comment = match self.hash_lines {
            HashLines::Comments => looks_so || !self.fits(rows, row),
            _ => looks_so && !is_full,
        };
        *if is_comment { &mut tally.comments } else { &mut tally.hash_rows } += 1;
        !is_comment
    }

    /// The first place of each way in which quotes may have been misread.
    fn misquotings(&self, rows: &Rows) -> Vec<(usize, RowFault)> {
        let mut faults = Vec::new();
        if self.doubts_escapes {
            faults.extend(backslashed_fields(rows, &self.dialect).next().map(|at| (at, RowFault::Backslash)));
        }
        if self.doubts_quotes && rows.has_quoted_line_ends && self.width > 1 {
            let row = rows
                .list
                .iter()
                .find(|&&row| self.swallows_rows(&rows.bytes[row.start as usize..rows.end(row)]));
            faults.extend(row.map(|row| (row.start as usize, RowFault::SwallowedRows)));
        }
        faults.extend(rows.open_quote.map(|at| (at, RowFault::OpenQuote)));
        faults
    }

    fn swallows_rows(&self, row: &[u8]) -> bool {
        let is_whole_row =
            |line: &[u8]| memchr::memchr_iter(self.dialect.delimiter, line).count() + 1 == self.fields();
        memchr::memchr2(b'\r', b'\n', row).is_some()
            && row.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()).all(is_whole_row)
    }
}

/// Where the fields start that are malformed, and would not be if a backslash escaped their quotes.
pub fn backslashed_fields<'a>(rows: &'a Rows, dialect: &Dialect) -> impl Iterator<Item = usize> + 'a {
    let backslash = Dialect::standard(dialect.delimiter).with_backslash(false);
    let is_backslashed = move |field: &[u8]| {
        field.contains(&b'\\')
            && crate::csv::syntax::unescape(field).is_none()
            && backslash.unquote(field, &mut Vec::new())
    };
    rows.odd_fields
        .iter()
        .filter(move |&field| is_backslashed(&rows.bytes[field.clone()]))
        .map(|field| field.start)
}
