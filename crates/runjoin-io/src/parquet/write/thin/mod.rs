//! Thinning a column chunk: taking some of its rows, in order, without making Arrow arrays of them.
//!
//! A page is levels and values, whatever its column's type, so lists and structs need nothing special:
//!
//! ```text
//! row          0        1  2      kept: 0, 2, 2
//! repetition   0  1  1  0  0  1   0  1  1  0  1  0  1
//! definition   2  2  2  0  2  2   2  2  2  2  2  2  2
//! values       a  b  c     d  e   a  b  c  d  e  d  e
//! ```
//!
//! A page with no row that is `kept` is never decompressed, and one of plain values that loses none is copied. The
//! others are read a `window` at a time. Codes stay codes, plain values move as ranges of bytes, and
//! a Snappy fragment that loses nothing keeps its compressed ones. The encoder makes
//! the dictionary and the bounds afresh from what it is given, so nothing of a dropped row is left in them.

mod kept;
mod room;
mod window;

use bytes::Bytes;
use parquet::basic::Type as Physical;

pub use kept::{KeptRows, ascending_span};
pub use room::GroupRoom;
use window::{Window, WindowValues, WindowedPage};

use super::compress::{Compressor, FinishedPage};
use super::leaf::{LeafEncoder, PageSummary, Picks, PlainValues, Translation, ValueLayout};
use crate::parquet::format::FormatResult;
use crate::parquet::read::LeafPages;

/// A smaller page is better merged with its neighbours than copied.
const LEAST_COPIED_BYTES: u32 = 16 << 10;

/// A place in a chunk, from which thinning can go on for the next row group of the output.
pub struct ThinCursor {
    /// The dictionary; for booleans, false and true.
    entries: PlainValues,
    place: Place,
}

struct Place {
    pages: LeafPages,
    layout: ValueLayout,
    page: Option<WindowedPage>,
    /// The last that was read, if it has rows still to come.
    window: Option<Window>,
    rows_begun: usize,
}

/// Where the rows go.
struct Output<'a, 'r> {
    encoder: &'a mut LeafEncoder,
    compressor: &'a mut Compressor,
    room: &'a GroupRoom<'r>,
    counted: usize,
    entries: &'a PlainValues,
    translation: Translation,
    /// A row that repeats and may not have ended: how many more times it comes, and the windows that end with its parts.
    owed: (usize, Vec<Window>),
}

impl ThinCursor {
    pub fn new(mut pages: LeafPages, layout: ValueLayout) -> FormatResult<Self> {
        let (mut bytes, count) = match pages.chunk.column_type() {
            Physical::BOOLEAN => (Bytes::from_static(&[0, 1]), 2),
            _ => pages.dictionary.take().unwrap_or_default(),
        };
        let entries = PlainValues::take_from(&mut bytes, count, layout)?;
        Ok(Self { entries, place: Place { pages, layout, page: None, window: None, rows_begun: 0 } })
    }

    /// Whether it has gone beyond the start of `row`.
    pub fn is_past(&self, row: usize) -> bool {
        row < self.place.window.as_ref().map_or(self.place.rows_begun, Window::first_begun)
    }

    /// Gives `encoder` the `kept` rows.
    pub fn thin(
        &mut self,
        kept: &KeptRows,
        encoder: &mut LeafEncoder,
        compressor: &mut Compressor,
        room: &GroupRoom,
    ) -> FormatResult<()> {
        let (Self { entries, place }, end) = (self, kept.span().end);
        let (counted, translation) = (encoder.memory(), Translation::new(entries.count));
        let out =
            &mut Output { encoder, compressor, room, counted, entries, translation, owed: (0, Vec::new()) };
        let is_in_list = place.pages.chunk.column_descr().max_rep_level() > 0;
        while let Some(window) = place.next_window(kept, out)? {
            let (first, last) = (window.rows.start, window.rows.end - 1);
            if window.first_begun() > first && kept.times(first) > 0 {
                out.push(&window, &[0])?;
            }
            if window.levels.rows == 0 {
                out.owed.1.extend((out.owed.0 > 0).then_some(window));
                continue;
            }
            out.repeat_owed((window.first_begun() > first).then_some(&window))?;
            let owed = if is_in_list { kept.times(last).saturating_sub(1) } else { 0 };
            let rows = window.first_begun()..if owed > 0 { last } else { last + 1 };
            kept.for_batches(rows, first, |rows| out.push(&window, rows))?;
            if owed > 0 {
                out.push(&window, &[(last - first) as u32])?;
                out.owed = (owed, vec![window]);
            } else if last + usize::from(!is_in_list) >= end {
                place.window = Some(window);
                break;
            }
        }
        out.repeat_owed(None)?;
        room.leave(out.encoder, &mut out.counted, out.compressor)?;
        if place.rows_begun < end { Err("a column has fewer rows than its row group".into()) } else { Ok(()) }
    }
}

impl Place {
    /// `None` once no more can have a row that is kept. Whole pages on the way are skipped or copied.
    fn next_window(&mut self, kept: &KeptRows, out: &mut Output) -> FormatResult<Option<Window>> {
        if self.window.is_some() {
            return Ok(self.window.take());
        }
        loop {
            if let Some(window) = self.next_in_page(out.entries.count)? {
                return Ok(Some(window));
            }
            let Some(count) = self.pages.rows_ahead()? else {
                if !self.open_page()? {
                    return Ok(None);
                }
                continue;
            };
            let rows = self.rows_begun..self.rows_begun + count;
            if rows.start >= kept.span().end {
                return Ok(None);
            }
            out.repeat_owed(None)?;
            if kept.distinct(&rows) == 0 {
                self.pages.skip()?;
                self.rows_begun = rows.end;
            } else if !(kept.has_once(&rows) && self.copy_page(out)?) {
                self.open_page()?;
            }
        }
    }

    fn next_in_page(&mut self, entries: usize) -> FormatResult<Option<Window>> {
        self.page.take_if(|page| page.is_spent());
        let Some(page) = &mut self.page else { return Ok(None) };
        let window = page.next(self.rows_begun, self.pages.chunk.column_descr(), self.layout, entries)?;
        self.rows_begun = window.rows.end;
        Ok(Some(window))
    }

    fn open_page(&mut self) -> FormatResult<bool> {
        let is_boolean = self.pages.chunk.column_type() == Physical::BOOLEAN;
        self.page = self
            .pages
            .open_next()?
            .map(|(page, inflow)| WindowedPage::new(page, inflow, is_boolean))
            .transpose()?;
        Ok(self.page.is_some())
    }

    /// Copies the next page, if it means the same in the output. It is still read, for its bounds.
    fn copy_page(&mut self, out: &mut Output) -> FormatResult<bool> {
        out.begin_row()?;
        let chunk = &self.pages.chunk;
        let is_alike = chunk.compression_codec() == out.compressor.codec()
            && chunk.column_type() != Physical::BOOLEAN
            && out.encoder.takes_pages_of(chunk.column_descr());
        let stored = self.pages.stored().filter(|(info, _)| is_alike && !info.is_coded());
        let Some((info, pages)) = stored.filter(|(info, _)| info.uncompressed_bytes >= LEAST_COPIED_BYTES)
        else {
            return Ok(false);
        };
        let mut summary = PageSummary::default();
        self.open_page()?;
        while let Some(Window { levels, values: WindowValues::Plain(values), .. }) = self.next_in_page(0)? {
            summary.add(&levels, &values, self.layout);
        }
        // A slice of the chunk would keep all of it in memory.
        let mut bytes = vec![0; info.stored_bytes() as usize];
        pages.contents.read_into(info.offset, &mut bytes)?;
        out.encoder.push_page(FinishedPage { info, bytes: bytes.into() }, summary, out.compressor)?;
        Ok(true)
    }
}

impl Output<'_, '_> {
    fn begin_row(&mut self) -> FormatResult<()> {
        self.encoder.begin_row(self.compressor)?;
        Ok(self.room.admit(self.encoder, &mut self.counted, self.compressor)?)
    }

    /// Adds `rows`, counted from the first of `window`, in as many steps as keep pages near their size.
    fn push(&mut self, window: &Window, rows: &[u32]) -> FormatResult<()> {
        if window.rows.start + rows[0] as usize >= window.first_begun() {
            self.begin_row()?;
        }
        let most = if rows.len() == 1 { usize::MAX } else { self.encoder.page_bytes() / 2 };
        let has_fitted = size_of::<u32>() * window.len_of(rows) <= most
            && window
                .pick(rows, |levels, picks| match &window.values {
                    WindowValues::Plain(values) => (values.bytes_of(picks) <= most)
                        .then(|| self.encoder.push_plain(levels, values, picks)),
                    WindowValues::Codes(codes) => {
                        let codes = picks.of(codes);
                        (self.encoder.has_dictionary() || self.entries.bytes_of(&Picks::Each(&codes)) <= most)
                            .then(|| {
                                self.encoder.push_coded(levels, self.entries, &codes, &mut self.translation)
                            })
                    }
                })
                .is_some();
        if has_fitted {
            return Ok(());
        }
        let (first, second) = rows.split_at(rows.len() / 2);
        self.push(window, first)?;
        self.push(window, second)
    }

    /// Gives the row that is owed its other times, now that it has ended, perhaps at the start of `last`.
    fn repeat_owed(&mut self, last: Option<&Window>) -> FormatResult<()> {
        let (times, windows) = std::mem::take(&mut self.owed);
        for _ in 0..times {
            windows.iter().try_for_each(|window| self.push(window, &[window.rows.len() as u32 - 1]))?;
            last.map_or(Ok(()), |window| self.push(window, &[0]))?;
        }
        Ok(())
    }
}
