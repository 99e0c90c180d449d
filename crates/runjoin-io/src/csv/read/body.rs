//! The rows of one file, cut into parts that are read in any order.
//!
//! The bytes are cut at fixed intervals, and a part starts after the first line end at or past its cut that
//! is outside quotes. Each interval publishes its [`Transition`] as it is read, so the state at a cut is
//! exact although nobody reads from the beginning.

use std::ops::Range;
use std::sync::OnceLock;

use runjoin::{Error, Result};
use runjoin_runtime::figures::format_size;

use super::MAX_ROW_BYTES;
use super::advice::{explain, remedy};
use super::input::{CsvText, NAME_THE_ENCODING, WINDOW};
use super::layout::{LineCounts, RowFault, RowLayout};
use crate::csv::syntax::{Dialect, Rows, State, Transition, after_line_end, line_end};

/// Read past a part's interval at once, in the hope that its last row ends there.
const OVERLAP: u64 = 4096;

/// The rows below a header.
#[derive(Debug)]
pub struct TableBody {
    pub input: CsvText,
    pub layout: RowLayout,
    pub span: Range<u64>,
    pub interval: u64,
    parts: Vec<Known>,
}

#[derive(Debug, Default)]
struct Known {
    transition: OnceLock<Result<Transition>>,
    state_after: OnceLock<State>,
    /// Set once the part has been read without a fault.
    tally: OnceLock<LineCounts>,
}

impl TableBody {
    /// The rows in `span`, which starts at a row, in parts of about `interval` bytes.
    pub fn new(input: CsvText, layout: RowLayout, span: Range<u64>, interval: u64) -> Self {
        let parts = span.clone().step_by(interval as usize).map(|_| Known::default()).collect();
        Self { input, layout, span, interval, parts }
    }

    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// The lines of a part that the report tells of, if it has been read without a fault.
    pub fn tally(&self, part: usize) -> Option<LineCounts> {
        self.parts[part].tally.get().copied()
    }

    /// The rows of a part, all of them valid and none wider than the table.
    pub fn read(&self, part: usize) -> Result<Rows> {
        let (start, bytes) = self.bytes_of(part)?;
        let (rows, tally) = split(&self.input, start, bytes, &self.layout)?;
        let _ = self.parts[part].tally.set(tally);
        Ok(rows)
    }

    fn cut(&self, part: usize) -> u64 {
        self.span.end.min(self.span.start + part as u64 * self.interval)
    }

    fn state_at(&self, part: usize) -> Result<State> {
        let transition = |part: usize| {
            let find = || {
                Ok(Transition::of(
                    &self.input.read(self.cut(part)..self.cut(part + 1))?,
                    &self.layout.dialect,
                ))
            };
            self.parts[part].transition.get_or_init(find).clone()
        };
        // Go back to a state that is certain: that at the body's start, or after a part already read.
        let mut pending = Vec::new();
        let mut state = self.layout.dialect.row_start();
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
        let (from, to, dialect) = (self.cut(part), self.cut(part + 1), &self.layout.dialect);
        let own = (to - from) as usize;
        let mut bytes = self.input.read(from..self.span.end.min(to + OVERLAP))?;
        self.parts[part].transition.get_or_init(|| Ok(Transition::of(&bytes[..own], dialect))).clone()?;
        let skip = match part {
            0 => 0,
            _ => match line_end(&bytes[..own], &mut self.state_at(part)?, dialect) {
                Some(at) => after_line_end(&bytes, at),
                None => return Ok((from, Vec::new())),
            },
        };
        let (start, state) = (from + skip as u64, self.state_at(part + 1)?);
        let end = match line_end(&bytes[own..], &mut { state }, dialect) {
            Some(at) if own + at + 1 < bytes.len() => Some(from + after_line_end(&bytes, own + at) as u64),
            _ => row_end(&self.input, to..self.span.end, state, dialect)?,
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
                Err(endless_row(&self.input, start, bytes, &self.layout))
            }
        }
    }
}

/// Where the next row starts, looking through `range` from `state` without holding what is passed.
/// `None` if this row has an open quote or is longer than [`MAX_ROW_BYTES`].
pub fn row_end(
    input: &CsvText,
    range: Range<u64>,
    mut state: State,
    dialect: &Dialect,
) -> Result<Option<u64>> {
    let limit = range.end.min(range.start + MAX_ROW_BYTES as u64);
    for window in input.windows(range.start..limit) {
        let (from, bytes) = window?;
        if let Some(at) = line_end(&bytes, &mut state, dialect).map(|at| from + at as u64) {
            return Ok(Some(at + after_line_end(&input.read(at..range.end.min(at + 2))?, 0) as u64));
        }
    }
    Ok((limit == range.end && !state.is_quoted()).then_some(limit))
}

/// The first fault in `bytes`, which stop inside a row for which [`row_end`] found no end.
pub fn endless_row(input: &CsvText, start: u64, mut bytes: Vec<u8>, layout: &RowLayout) -> Error {
    let rows = Rows::split(bytes.clone(), &layout.dialect);
    let last = rows.open_quote.or(rows.list.last().map(|row| row.start as usize)).unwrap_or_default();
    let (whole, at) = (rows.origin(rows.row_start(last)), start + rows.origin(last) as u64);
    bytes.truncate(whole);
    let limit = format_size(MAX_ROW_BYTES);
    let what = match rows.open_quote {
        Some(_) if input.len - start <= MAX_ROW_BYTES as u64 => "a quote is never closed".into(),
        Some(_) => format!("a quote is not closed within {limit}, the limit for a row"),
        None => format!("the row has an open quote or is longer than the limit of {limit}"),
    };
    let remedy = split(input, start, bytes, layout).and_then(|_| match rows.open_quote {
        Some(_) => remedy(input, layout, start + whole as u64, RowFault::OpenQuote),
        None => Ok("check its quotes and line ends".into()),
    });
    remedy.map_or_else(|earlier| earlier, |remedy| input.fault(at, format_args!("{what}; {remedy}")))
}

/// Splits whole lines that lie at `start` into the table's rows, or gives the first fault in them.
pub fn split(input: &CsvText, start: u64, bytes: Vec<u8>, layout: &RowLayout) -> Result<(Rows, LineCounts)> {
    let mut rows = Rows::split(bytes, &layout.dialect);
    let not_utf8 = simdutf8::compat::from_utf8(&rows.bytes).err().map(|error| error.valid_up_to());
    let sifted = layout.sift(&mut rows);
    let position = |at: usize| start + rows.origin(at) as u64;
    if let Some(at) = not_utf8.filter(|&at| sifted.err().is_none_or(|(fault, _)| at <= fault)) {
        return Err(input.fault(position(at), format_args!("the text is not UTF-8; {NAME_THE_ENCODING}")));
    }
    match sifted {
        Ok(tally) => Ok((rows, tally)),
        Err((at, fault)) => Err(explain(input, layout, position(rows.row_start(at)), position(at), fault)),
    }
}
