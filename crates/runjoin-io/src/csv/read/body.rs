//! The rows of one file, cut into parts that are read in any order.
//!
//! The bytes are cut at fixed intervals, and a part starts after the first line end at or past its cut that
//! is outside quotes. Each interval publishes its [`Transition`] as it is read, so the state at a cut is
//! exact although nobody reads from the beginning.

use std::ops::Range;
use std::sync::OnceLock;

use runjoin::memory::format_size;
use runjoin::{Error, Result};

use super::MAX_ROW_BYTES;
use super::input::{Input, NAME_THE_ENCODING, WINDOW};
use crate::csv::syntax::{Row, Rows, State, Transition, after_line_end, line_end};

/// Read past a part's interval at once, in the hope that its last row ends there.
const OVERLAP: u64 = 4096;

const CLOSE_THE_QUOTE: &str = "close it, and write each quote inside a quoted field twice";

/// The rows below a header.
#[derive(Debug)]
pub struct Body {
    pub input: Input,
    pub delimiter: u8,
    pub width: usize,
    pub span: Range<u64>,
    interval: u64,
    parts: Vec<Known>,
}

#[derive(Debug, Default)]
struct Known {
    transition: OnceLock<Result<Transition>>,
    state_after: OnceLock<State>,
    /// The blank rows, once the part has been read without a fault.
    skipped: OnceLock<u64>,
}

impl Body {
    /// The rows in `span`, which starts at a row, in parts of about `interval` bytes.
    pub fn new(input: Input, delimiter: u8, width: usize, span: Range<u64>, interval: u64) -> Self {
        let parts = span.clone().step_by(interval as usize).map(|_| Known::default()).collect();
        Self { input, delimiter, width, span, interval, parts }
    }

    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// The blank rows in a part, if it has been read without a fault.
    pub fn skipped(&self, part: usize) -> Option<u64> {
        self.parts[part].skipped.get().copied()
    }

    /// The rows of a part, all of them valid and of the body's width.
    pub fn read(&self, part: usize) -> Result<Rows> {
        let (start, bytes) = self.bytes_of(part)?;
        let mut rows = split(&self.input, start, bytes, self.delimiter, Some(self.width))?;
        let mut list = std::mem::take(&mut rows.list);
        let all = list.len();
        list.retain(|&row| row.width as usize == self.width && (self.width == 1 || !rows.is_empty(row)));
        let _ = self.parts[part].skipped.set((all - list.len()) as u64);
        rows.list = list;
        Ok(rows)
    }

    fn cut(&self, part: usize) -> u64 {
        self.span.end.min(self.span.start + part as u64 * self.interval)
    }

    fn state_at(&self, part: usize) -> Result<State> {
        let transition = |part: usize| {
            let find =
                || Ok(Transition::of(&self.input.read(self.cut(part)..self.cut(part + 1))?, self.delimiter));
            self.parts[part].transition.get_or_init(find).clone()
        };
        // Go back to a state that is certain: that at the body's start, or after a part already read.
        let mut pending = Vec::new();
        let mut state = State::MayOpen;
        for earlier in (0..part).rev() {
            let transition = transition(earlier)?;
            if let Some(settled) = transition.settled().or(self.parts[earlier].state_after.get().copied()) {
                state = settled;
                break;
            }
            pending.push((earlier, transition));
        }
        for (earlier, transition) in pending.into_iter().rev() {
            state = *self.parts[earlier].state_after.get_or_init(|| transition.apply(state));
        }
        Ok(state)
    }

    /// The text of a part, and its position.
    fn bytes_of(&self, part: usize) -> Result<(u64, Vec<u8>)> {
        let (from, to) = (self.cut(part), self.cut(part + 1));
        let own = (to - from) as usize;
        let mut bytes = self.input.read(from..self.span.end.min(to + OVERLAP))?;
        self.parts[part]
            .transition
            .get_or_init(|| Ok(Transition::of(&bytes[..own], self.delimiter)))
            .clone()?;
        let skip = match part {
            0 => 0,
            _ => match line_end(&bytes[..own], &mut self.state_at(part)?, self.delimiter) {
                Some(at) => after_line_end(&bytes, at),
                None => return Ok((from, Vec::new())),
            },
        };
        let (start, state) = (from + skip as u64, self.state_at(part + 1)?);
        let end = match line_end(&bytes[own..], &mut { state }, self.delimiter) {
            Some(at) if own + at + 1 < bytes.len() => Some(from + after_line_end(&bytes, own + at) as u64),
            _ => row_end(&self.input, to..self.span.end, state, self.delimiter)?,
        };
        match end {
            Some(end) if end - from <= bytes.len() as u64 => {
                bytes.truncate((end - from) as usize);
                bytes.drain(..skip);
                Ok((start, bytes))
            }
            Some(end) => Ok((start, self.input.read(start..end)?)),
            None => {
                let bytes = self.input.read(start..self.span.end.min(to + WINDOW))?;
                Err(endless_row(&self.input, start, bytes, self.delimiter, Some(self.width)))
            }
        }
    }
}

/// Where the next row starts, looking through `range` from `state` without holding what is passed.
/// `None` if this row has an open quote or is longer than [`MAX_ROW_BYTES`].
pub fn row_end(input: &Input, range: Range<u64>, mut state: State, delimiter: u8) -> Result<Option<u64>> {
    let limit = range.end.min(range.start + MAX_ROW_BYTES as u64);
    for window in input.windows(range.start..limit) {
        let (from, bytes) = window?;
        if let Some(at) = line_end(&bytes, &mut state, delimiter).map(|at| from + at as u64) {
            return Ok(Some(at + after_line_end(&input.read(at..range.end.min(at + 2))?, 0) as u64));
        }
    }
    Ok((limit == range.end && state != State::Quoted).then_some(limit))
}

/// The first fault in `bytes`, which stop inside a row for which [`row_end`] found no end.
pub fn endless_row(input: &Input, start: u64, bytes: Vec<u8>, delimiter: u8, width: Option<usize>) -> Error {
    let rows = Rows::split(bytes, delimiter);
    let whole_rows = &rows.list[..rows.list.len().saturating_sub(usize::from(rows.open_quote.is_none()))];
    let whole = whole_rows.last().map_or(0, |&row| after_line_end(&rows.bytes, rows.end(row)));
    let limit = format_size(MAX_ROW_BYTES);
    split(input, start, rows.bytes[..whole].to_vec(), delimiter, width).err().unwrap_or_else(|| {
        let what = match rows.open_quote {
            Some(_) if input.len - start <= MAX_ROW_BYTES as u64 => format!("a quote is never closed; {CLOSE_THE_QUOTE}"),
            Some(_) => format!("a quote is not closed within {limit}, the limit for a row; {CLOSE_THE_QUOTE}"),
            None => format!("the row has an open quote or is longer than the limit of {limit}; check its quotes and line ends"),
        };
        input.fault(start + rows.open_quote.unwrap_or(whole) as u64, what)
    })
}

/// Splits whole rows that lie at `start`, or gives the first fault in them.
pub fn split(input: &Input, start: u64, bytes: Vec<u8>, delimiter: u8, width: Option<usize>) -> Result<Rows> {
    let rows = Rows::split(bytes, delimiter);
    let not_utf8 = simdutf8::compat::from_utf8(&rows.bytes)
        .err()
        .map(|error| (error.valid_up_to(), format!("the text is not UTF-8; {NAME_THE_ENCODING}")));
    let open_quote = rows
        .open_quote
        .map(|at| (at, format!("a quote is not closed where its field ends; {CLOSE_THE_QUOTE}")));
    let ragged = width.and_then(|width| {
        let row = rows.list.iter().find(|&&row| row.width as usize != width && !rows.is_blank(row))?;
        Some((row.start as usize, ragged(&rows, *row, width, delimiter)))
    });
    match [not_utf8, open_quote, ragged].into_iter().flatten().min_by_key(|fault| fault.0) {
        Some((at, what)) => Err(input.fault(start + at as u64, what)),
        None => Ok(rows),
    }
}

fn ragged(rows: &Rows, row: Row, width: usize, delimiter: u8) -> String {
    let has_late_quote =
        |field: &[u8]| field.starts_with(b" ") && field.trim_ascii_start().starts_with(b"\"");
    let remedy = match rows.fields(row).any(has_late_quote) {
        true => "a quote opens a field only straight after the separator, so remove the space between".into(),
        false => format!(
            "quote any value that holds {:?} or a line end, \
             or set --delimiter or --skip-rows if the table starts otherwise",
            char::from(delimiter)
        ),
    };
    let plural = if row.width == 1 { "" } else { "s" };
    format!("the row has {} field{plural} where the table has {width}; {remedy}", row.width)
}
