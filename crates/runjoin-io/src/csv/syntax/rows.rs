//! Where the rows and fields of some text are.

use std::ops::Range;

use multiversion::multiversion;

use super::rewrite::rewrite;
use super::{Dialect, State, unescape};

/// One row: a line, or several if its quoted fields hold line ends.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Its first byte.
    pub start: u32,
    /// The number of its fields.
    pub width: u32,
    first_field: u32,
}

/// Text that starts at a row and is under 4 GiB, with the positions of its fields.
#[derive(Debug)]
pub struct Rows {
    /// The text, in the standard dialect.
    pub bytes: Vec<u8>,
    /// Every row, blank ones included, up to that of [`Self::open_quote`].
    pub list: Vec<Row>,
    /// The first quote that opens a field and is not properly closed.
    pub open_quote: Option<usize>,
    /// The fields that start with a quote and have another before their last byte.
    pub odd_fields: Vec<Range<usize>>,
    /// Whether some row has several lines.
    pub has_quoted_line_ends: bool,
    /// The dialect's comments, which are not in the text.
    pub comments: u64,
    field_ends: Vec<u32>,
    /// If the text was rewritten, where each row starts in it and where it did in the original.
    starts: Vec<[u32; 2]>,
}

impl Rows {
    /// Splits `bytes`, whose last row needs no line end.
    pub fn split(bytes: Vec<u8>, dialect: &Dialect) -> Self {
        if dialect.is_standard_in(&bytes) {
            return Self::split_standard(bytes, dialect.delimiter);
        }
        let new = rewrite(&bytes, dialect);
        drop(bytes);
        Self {
            comments: new.comments,
            starts: new.starts,
            ..Self::split_standard(new.bytes, dialect.delimiter)
        }
    }

    fn split_standard(bytes: Vec<u8>, delimiter: u8) -> Self {
        let Ends { field_ends, mut list, odd_fields, has_quoted_line_ends, state } =
            find_ends(&bytes, delimiter);
        let span_of = |field: usize| {
            field.checked_sub(1).map_or(0, |before| field_ends[before] as usize + 1)
                ..field_ends[field] as usize
        };
        // `"Al" Smith` is plain text, but where such quotes hide a separator, one of them has lost its mate.
        let hides_separator = |field: &&Range<usize>| {
            let field = &bytes[field.start..field.end];
            memchr::memchr3(delimiter, b'\r', b'\n', field).is_some() && unescape(field).is_none()
        };
        let unclosed = (state == State::Quoted).then(|| span_of(field_ends.len() - 1));
        let odd_fields: Vec<_> = odd_fields.into_iter().map(|field| span_of(field as usize)).collect();
        let open_quote = odd_fields.iter().find(hides_separator).cloned().or(unclosed);
        let open_quote = open_quote.map(|field| field.start);
        if let Some(at) = open_quote {
            list.truncate(list.partition_point(|row| row.start as usize <= at) - 1);
        }
        Self {
            bytes,
            list,
            open_quote,
            odd_fields,
            has_quoted_line_ends,
            comments: 0,
            field_ends,
            starts: Vec::new(),
        }
    }

    /// Where the byte `at` was in the text as given, or where its row was if that was rewritten.
    pub fn origin(&self, at: usize) -> usize {
        let row = self.starts.partition_point(|&[start, _]| start as usize <= at).checked_sub(1);
        row.map_or(at, |row| self.starts[row][1] as usize)
    }

    /// The start of the row that holds the byte `at`.
    pub fn row_start(&self, at: usize) -> usize {
        let ends = self.field_ends[..self.field_ends.partition_point(|&end| (end as usize) < at)].iter();
        ends.rev()
            .map(|&end| end as usize)
            .find(|&end| b"\r\n".contains(&self.bytes[end]))
            .map_or(0, |end| end + 1)
    }

    /// The memory that this takes.
    pub fn held_bytes(&self) -> usize {
        let unescaped: usize = self.odd_fields.iter().map(|field| field.len() + 64).sum();
        self.bytes.capacity()
            + 4 * self.field_ends.capacity()
            + 8 * self.starts.capacity()
            + size_of::<Row>() * self.list.capacity()
            + unescaped
    }

    /// The bytes of the fields `first..=last` of `row`, with the separators between them.
    #[inline(always)]
    pub fn span(&self, row: Row, first: usize, last: usize) -> Range<usize> {
        let fields = row.first_field as usize;
        let start = if first == 0 { row.start } else { self.field_ends[fields + first - 1] + 1 };
        start as usize..self.field_ends[fields + last] as usize
    }

    /// The bytes of one field of `row`, or none if the row is too short to have it.
    #[inline(always)]
    pub fn cell(&self, row: Row, column: usize) -> Range<usize> {
        if column < row.width as usize { self.span(row, column, column) } else { 0..0 }
    }

    /// A field as written, quotes included.
    #[inline(always)]
    pub fn field(&self, row: Row, column: usize) -> &[u8] {
        &self.bytes[self.span(row, column, column)]
    }

    /// The fields of `row` as written.
    pub fn fields(&self, row: Row) -> impl Iterator<Item = &[u8]> {
        (0..row.width as usize).map(move |column| self.field(row, column))
    }

    /// The position of the line end of `row`.
    #[inline]
    pub fn end(&self, row: Row) -> usize {
        self.field_ends[(row.first_field + row.width - 1) as usize] as usize
    }

    /// Whether `row` has nothing but separators.
    #[inline]
    pub fn is_empty(&self, row: Row) -> bool {
        self.end(row) + 1 == (row.start + row.width) as usize
    }

    /// Whether `row` has nothing but separators, spaces and empty quotes.
    pub fn is_blank(&self, row: Row) -> bool {
        self.is_blank_from(row, 0)
    }

    /// Whether that holds for the fields from `column` on.
    pub fn is_blank_from(&self, row: Row, column: usize) -> bool {
        (column..row.width as usize)
            .all(|column| matches!(self.field(row, column).trim_ascii(), b"" | b"\"\""))
    }
}

struct Ends {
    field_ends: Vec<u32>,
    list: Vec<Row>,
    /// The fields, counted through all rows, that go on after a closing quote.
    odd_fields: Vec<u32>,
    has_quoted_line_ends: bool,
    /// After the last byte.
    state: State,
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn find_ends(bytes: &[u8], delimiter: u8) -> Ends {
    let mut field_ends: Vec<u32> = Vec::with_capacity(bytes.len() / 6 + 64);
    let mut list = Vec::with_capacity(bytes.len() / 64);
    let mut odd_fields = Vec::new();
    let (mut state, mut quoted_line_ends) = (State::MayOpen, 0);
    let mut row = Row { start: 0, width: 0, first_field: 0 };

    for (index, stretch) in bytes.chunks(64).enumerate() {
        let (marks, base) = (state.advance(stretch, delimiter), index * 64);
        let ends = marks.delimiters | marks.line_ends;
        quoted_line_ends |= marks.quoted_line_ends;
        let before = field_ends.len() as u32;
        let fields_through = |bit: usize| before + (ends << (63 - bit)).count_ones();
        push_positions(&mut field_ends, base as u32, ends);
        for bit in set_bits(marks.line_ends) {
            let at = base + bit;
            let next_field = fields_through(bit);
            let is_second_of_crlf = at == row.start as usize && at > 0 && bytes[at - 1..=at] == *b"\r\n";
            if !is_second_of_crlf {
                list.push(Row { width: next_field - row.first_field, ..row });
            }
            row = Row { start: at as u32 + 1, width: 0, first_field: next_field };
        }
        for bit in set_bits(marks.doubtful_quotes) {
            let goes_on =
                bytes.get(base + bit + 1).is_some_and(|&next| next != delimiter && !b"\r\n".contains(&next));
            if goes_on && odd_fields.last() != Some(&fields_through(bit)) {
                odd_fields.push(fields_through(bit));
            }
        }
    }
    if (row.start as usize) < bytes.len() {
        field_ends.push(bytes.len() as u32);
        list.push(Row { width: field_ends.len() as u32 - row.first_field, ..row });
    }

    Ends { field_ends, list, odd_fields, has_quoted_line_ends: quoted_line_ends != 0, state }
}

#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Writes positions eight at a time and drops the excess, which spares a mispredicted branch for each stretch.
#[inline(always)]
fn push_positions(out: &mut Vec<u32>, base: u32, mut bits: u64) {
    let end = out.len() + bits.count_ones() as usize;
    while bits != 0 {
        let mut positions = [0; 8];
        for position in &mut positions {
            *position = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        out.extend_from_slice(&positions);
    }
    out.truncate(end);
}
