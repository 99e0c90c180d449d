//! Describing large pages as pieces, each of which becomes a small version 1 page.
//!
//! ```text
//! Header | the size of each row | the page's front: levels, and any codes | the places of its plain values
//! ```

use bytemuck::{Pod, Zeroable};
use parquet::schema::types::ColumnDescriptor;

use super::CutRows;
use super::values::{LENGTH_BYTES, PageValues, Value, ValueForm};
use crate::parquet::format::FormatResult;
use crate::parquet::format::hybrid::{self, Decoder, width_of};
use crate::parquet::format::page::encoding;
use crate::parquet::format::scratch::Scratch;
use crate::parquet::read::demand::LeafShare;
use crate::parquet::read::file::Width;

/// The levels read at a time.
const STEP: usize = 2048;
/// What a value takes besides its bytes, while its piece is made or read.
const VALUE_OVERHEAD: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// Nulls included.
    pub values: u32,
    /// The rows of which it has any part.
    pub rows: u32,
    pub front_bytes: u32,
    pub places: u32,
    pub encoding: u16,
    /// 1 if its first row began in the piece before.
    pub continues_row: u16,
}

/// The start and the length of some plain values.
pub type ValueSpan = [u64; 2];

impl Header {
    pub const BYTES: u64 = size_of::<Self>() as u64;

    pub fn row_sizes_bytes(&self) -> u64 {
        u64::from(self.rows) * size_of::<u64>() as u64
    }

    /// The size of all that follows it in its piece.
    pub fn body_bytes(&self) -> u64 {
        self.row_sizes_bytes()
            + u64::from(self.front_bytes)
            + u64::from(self.places) * size_of::<ValueSpan>() as u64
    }
}

/// A piece that is being made.
#[derive(Default)]
struct Draft {
    continues_row: bool,
    /// The memory that reading it will take.
    weight: usize,
    row_sizes: Vec<u64>,
    repetitions: Vec<u32>,
    definitions: Vec<u32>,
    codes: Vec<u32>,
    places: Vec<ValueSpan>,
}

/// Cuts the pages of one chunk.
pub struct Cutter<'a> {
    column: &'a ColumnDescriptor,
    width: Width,
    share: LeafShare,
    file: &'a mut Scratch,
    draft: Draft,
    spans: Vec<CutRows>,
    /// How many pieces begin a row in each span, and how many have in the last.
    starts_a_span: usize,
    starts: usize,
    /// The size so far of the last row.
    row_size: usize,
}

impl<'a> Cutter<'a> {
    pub fn new(column: &'a ColumnDescriptor, width: Width, share: LeafShare, file: &'a mut Scratch) -> Self {
        let (draft, spans) = Default::default();
        Self { column, width, share, file, draft, spans, starts_a_span: 1, starts: 1, row_size: 0 }
    }

    /// Adds a page of `count` values, nulls included.
    pub fn page(
        &mut self,
        count: usize,
        mut levels: [Decoder; 2],
        mut source: PageValues,
    ) -> FormatResult<()> {
        let defined = self.column.max_def_level() as u32;
        let (mut repetitions, mut definitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for start in (0..count).step_by(STEP) {
            for (decoder, out) in levels.iter_mut().zip([&mut repetitions, &mut definitions]) {
                out.clear();
                decoder.read_into(STEP.min(count - start), out)?;
            }
            source.read(definitions.iter().filter(|&&level| level == defined).count(), &mut values)?;
            let mut values = values.drain(..);
            for (&repetition, &definition) in repetitions.iter().zip(&definitions) {
                let value = if definition == defined { values.next() } else { None };
                self.add(repetition, definition, value, source.form)?;
            }
        }
        self.end_piece(source.form)
    }

    pub fn finish(self) -> Vec<CutRows> {
        self.spans
    }

    #[inline]
    fn add(
        &mut self,
        repetition: u32,
        definition: u32,
        value: Option<Value>,
        form: ValueForm,
    ) -> FormatResult<()> {
        let (starts_row, len) = (repetition == 0, value.map_or(0, |value| value.len));
        let weight = VALUE_OVERHEAD + if form == ValueForm::Plain { len as usize } else { 0 };
        // The rest of a row has a piece to itself, so that the next row can begin a span.
        if self.draft.weight + weight > self.share.piece || (starts_row && self.draft.continues_row) {
            self.end_piece(form)?;
        }
        let draft = &mut self.draft;
        let text = if self.width.is_text { len.saturating_sub(LENGTH_BYTES) } else { 0 };
        let size = self.width.item as u64 + u64::from(text);
        match draft.row_sizes.last_mut() {
            Some(row) if !starts_row => *row += size,
            _ => {
                draft.continues_row = !starts_row;
                draft.row_sizes.push(size);
            }
        }
        draft.weight += weight;
        draft.repetitions.push(repetition);
        draft.definitions.push(definition);
        match (value, draft.places.last_mut()) {
            (None, _) => {}
            (Some(value), _) if form != ValueForm::Plain => draft.codes.push(value.at as u32),
            (Some(value), Some([start, run])) if *start + *run == value.at => *run += u64::from(len),
            (Some(value), _) => draft.places.push([value.at, len.into()]),
        }
        Ok(())
    }

    fn end_piece(&mut self, form: ValueForm) -> FormatResult<()> {
        let draft = &self.draft;
        if draft.row_sizes.is_empty() {
            return Ok(());
        }
        let mut front = Vec::new();
        let levels = [&draft.repetitions, &draft.definitions].into_iter();
        for (levels, largest) in levels.zip([self.column.max_rep_level(), self.column.max_def_level()]) {
            if largest > 0 {
                hybrid::with_length(&mut front, |out| hybrid::encode(levels, width_of(largest as u32), out));
            }
        }
        let encoding = match form {
            ValueForm::Plain => encoding::PLAIN,
            ValueForm::Codes(bits) => {
                front.push(bits);
                hybrid::encode(&draft.codes, bits, &mut front);
                encoding::RLE_DICTIONARY
            }
            ValueForm::Booleans => {
                hybrid::with_length(&mut front, |out| hybrid::encode(&draft.codes, 1, out));
                encoding::RLE
            }
        };
        let header = Header {
            values: draft.definitions.len() as u32,
            rows: draft.row_sizes.len() as u32,
            front_bytes: front.len() as u32,
            places: draft.places.len() as u32,
            encoding: encoding.into(),
            continues_row: draft.continues_row.into(),
        };
        let (sizes, places) = (bytemuck::cast_slice(&draft.row_sizes), bytemuck::cast_slice(&draft.places));
        let place = self.file.append(&[bytemuck::bytes_of(&header), sizes, &front, places].concat())?;
        if !draft.continues_row {
            self.begin_rows(place.start);
        }
        let (span, draft) = (self.spans.last_mut().ok_or("a column begins within a row")?, &mut self.draft);
        span.place.end = place.end;
        for size in draft.row_sizes.drain(..) {
            if !std::mem::take(&mut draft.continues_row) {
                (span.rows.end, self.row_size) = (span.rows.end + 1, 0);
            }
            self.row_size += size as usize;
            span.bytes += size as usize;
            span.largest_row = span.largest_row.max(self.row_size);
        }
        [&mut draft.repetitions, &mut draft.definitions, &mut draft.codes].into_iter().for_each(Vec::clear);
        draft.places.clear();
        draft.weight = 0;
        Ok(())
    }

    /// Notes a piece at `start` that begins with a row. Spans grow longer rather than too many.
    fn begin_rows(&mut self, start: u64) {
        if self.starts < self.starts_a_span {
            self.starts += 1;
            return;
        }
        if self.spans.len() >= self.share.spans() {
            let merge = |pair: &[CutRows]| {
                let (first, last) = (&pair[0], &pair[pair.len() - 1]);
                CutRows {
                    rows: first.rows.start..last.rows.end,
                    place: first.place.start..last.place.end,
                    bytes: pair.iter().map(|span| span.bytes).sum(),
                    largest_row: first.largest_row.max(last.largest_row),
                }
            };
            self.spans = self.spans.chunks(2).map(merge).collect();
            self.starts_a_span *= 2;
        }
        let row = self.spans.last().map_or(0, |span| span.rows.end);
        self.spans.push(CutRows { rows: row..row, place: start..start, bytes: 0, largest_row: 0 });
        self.starts = 1;
    }
}
