//! runjoin's own encoder of one primitive column: a flat one from Arrow, or any from its `stored` form.
//!
//! A chunk starts with a dictionary, into which go values, runs or ready-made codes, and goes on in plain
//! pages if the dictionary stops paying.

mod bounds;
mod dictionary;
mod levels;
mod page;
mod plain;
mod reuse;
mod rows;
mod stored;
mod translation;
mod values;

use std::sync::{Arc, Weak};

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::FieldRef;
use runjoin::Result;
use runjoin_arrays::gather::NO_ROW;
use runjoin_arrays::size::plain_bytes;

use bounds::{Bounds, ChunkBounds};
pub use dictionary::Coding;
use dictionary::{DICTIONARY_BYTES, Dictionary, STEP};
pub use levels::Levels;
use page::PageBuilder;
pub use plain::{Picks, PlainValues};
pub use rows::ColumnRows;
pub use stored::PageSummary;
pub use translation::Translation;
pub use values::ValueLayout;
use values::{Flat, with_values};

use super::chunk::{ChunkBytes, FinishedChunk};
use super::compress::{Compressor, FinishedPage};
use super::errors::unexpected_null;
use crate::parquet::format::scratch::Scratch;

/// The most rows in a page.
const PAGE_ROWS: usize = 1 << 16;

/// One column chunk.
pub struct LeafEncoder {
    field: FieldRef,
    layout: ValueLayout,
    page_bytes: usize,
    /// A guess at the rows that the chunk will reach.
    pub expected_rows: usize,
    /// `None` once it has been given up.
    dictionary: Option<Dictionary>,
    /// The last coding used, and the codes that its entries have here.
    coding: (Weak<Coding>, Translation),
    /// Whether the dictionary began with the categories of an ordered column.
    is_ordered: bool,
    /// The rows looked up in the dictionary, and how many of them were new to it.
    looked_up: usize,
    added: usize,
    page: PageBuilder,
    bounds: ChunkBounds,
    /// The finished pages.
    chunk: FinishedChunk,
    page_memory: usize,
}

impl LeafEncoder {
    pub fn new(field: FieldRef, layout: ValueLayout, page_bytes: usize, expected_rows: usize) -> Self {
        Self {
            field,
            layout,
            page_bytes,
            expected_rows,
            dictionary: Some(Dictionary::new(layout)),
            coding: Default::default(),
            is_ordered: false,
            looked_up: 0,
            added: 0,
            page: PageBuilder::new(None),
            bounds: ChunkBounds::default(),
            chunk: FinishedChunk::default(),
            page_memory: 0,
        }
    }

    /// Begins the dictionary with `categories`, whether rows have them or not: they are the column's type.
    pub fn order_by(&mut self, categories: &ArrayRef) -> Result<()> {
        let dictionary = self.dictionary.as_mut().expect("a chunk starts with a dictionary");
        self.is_ordered = true;
        dictionary.add_array(categories, &self.field, &mut Vec::new()).map(drop)
    }

    pub fn field(&self) -> &FieldRef {
        &self.field
    }

    pub fn layout(&self) -> ValueLayout {
        self.layout
    }

    /// Whether it takes runs and codes as well as values.
    pub fn has_dictionary(&self) -> bool {
        self.dictionary.is_some()
    }

    pub fn is_using(&self, coding: &Arc<Coding>) -> bool {
        self.coding.0.as_ptr() == Arc::as_ptr(coding)
    }

    pub fn dictionary_memory(&self) -> usize {
        self.dictionary.as_ref().map_or(0, Dictionary::memory) + self.coding.1.memory()
    }

    pub fn memory(&self) -> usize {
        self.dictionary_memory() + self.page.memory() + self.page_memory + self.bounds.memory()
    }

    pub fn push(&mut self, input: ColumnRows, compressor: &mut Compressor) -> Result<()> {
        match input {
            ColumnRows::Values(array) => return self.push_values(&array, compressor),
            ColumnRows::Runs(values, ends) => self.push_runs(&values, &ends, compressor)?,
            ColumnRows::Codes(coding, entries) => self.push_codes(&coding, &entries, compressor)?,
        }
        self.judge_dictionary(compressor)
    }

    fn push_values(&mut self, array: &ArrayRef, compressor: &mut Compressor) -> Result<()> {
        let row_bytes = self.layout.width.unwrap_or_else(|| plain_bytes(array).div_ceil(array.len().max(1)));
        let mut start = 0;
        while start < array.len() {
            let room =
                self.make_room(if self.has_dictionary() { size_of::<u32>() } else { row_bytes }, compressor)?;
            let step = room.min(STEP).min((self.page_bytes / row_bytes.max(1)).max(1));
            let part = array.slice(start, step.min(array.len() - start));
            start += part.len();
            let flat = Flat::of_present(&part, self.layout, &self.field)?;
            self.page.add_rows(part.len(), part.nulls());
            match &mut self.dictionary {
                Some(dictionary) => {
                    let codes = self.page.codes();
                    self.added += with_values!(&flat, values => dictionary.add_all(values, codes));
                    self.looked_up += part.len() - part.null_count();
                    self.judge_dictionary(compressor)?;
                }
                None => with_values!(&flat, values => self.page.add_plain(values, self.layout)),
            }
        }
        Ok(())
    }

    fn push_runs(&mut self, values: &ArrayRef, ends: &[u32], compressor: &mut Compressor) -> Result<()> {
        let dictionary = self.dictionary.as_mut().expect("runs come only with a dictionary");
        let mut codes = Vec::with_capacity(ends.len());
        self.added += dictionary.add_array(values, &self.field, &mut codes)?;
        let (mut run, mut position) = (0, 0);
        while run < ends.len() {
            if self.page.rows >= PAGE_ROWS || self.page.bytes() >= self.page_bytes {
                self.finish_page(compressor)?;
            }
            let last = (ends.len() - 1).min(run + self.page_bytes / 16);
            let end = ends[last].min(position + (PAGE_ROWS - self.page.rows) as u32);
            let runs = run..run + ends[run..].partition_point(|&run_end| run_end < end) + 1;
            self.looked_up += self.page.add_runs(
                &codes[runs.clone()],
                &ends[runs.clone()],
                position..end,
                values.null_count() > 0,
            );
            (run, position) = (runs.end - usize::from(ends[runs.end - 1] > end), end);
        }
        Ok(())
    }

    fn push_codes(
        &mut self,
        coding: &Arc<Coding>,
        entries: &[u32],
        compressor: &mut Compressor,
    ) -> Result<()> {
        if !self.is_using(coding) {
            self.coding = (Arc::downgrade(coding), Translation::new(coding.entries()));
        }
        let dictionary = self.dictionary.as_mut().expect("codes come only with a dictionary");
        let (mut codes, are_new) = (Vec::new(), dictionary.len() == self.coding.1.count);
        self.coding.1.translate(entries, &mut codes, |fresh, codes| {
            dictionary.add_entries(&coding.dictionary, fresh, are_new, codes);
        });
        let mut rest = &codes[..];
        while !rest.is_empty() {
            let room = self.make_room(size_of::<u32>(), compressor)?;
            let part = rest.split_off(..room.min(rest.len())).expect("it is no longer than the rest");
            if part.contains(&NO_ROW) {
                let present = BooleanBuffer::collect_bool(part.len(), |row| part[row] != NO_ROW);
                self.page.codes().extend(present.set_indices().map(|row| part[row]));
                self.page.add_rows(part.len(), Some(&NullBuffer::new(present)));
            } else {
                self.page.codes().extend_from_slice(part);
                self.page.add_rows(part.len(), None);
            }
        }
        Ok(())
    }

    /// Finishes the page if it is full, and returns how many rows of `row_bytes` it then has room for.
    fn make_room(&mut self, row_bytes: usize, compressor: &mut Compressor) -> Result<usize> {
        let room = |encoder: &Self| {
            let used =
                if encoder.has_dictionary() { encoder.page.rows * row_bytes } else { encoder.page.bytes() };
            (encoder.page_bytes.saturating_sub(used) / row_bytes.max(1))
                .min(PAGE_ROWS.saturating_sub(encoder.page.rows))
        };
        if room(self) == 0 {
            self.finish_page(compressor)?;
        }
        Ok(room(self).max(1))
    }

    /// Whether there will be too few rows for each distinct value by the time there are `rows`: under one for
    /// text, and under two for numbers, whose codes are not much smaller than they are. Among values drawn at
    /// random, repeats grow with the square of their number.
    fn is_nearly_unique(&self, rows: usize) -> bool {
        let (looked_up, repeats) =
            (self.looked_up as u128, self.looked_up.saturating_sub(self.added) as u128);
        let factor = if self.layout.width.is_some() { 1 } else { 2 };
        factor * repeats * looked_up.max(rows as u128) < looked_up * looked_up && 2 * repeats < looked_up
    }

    fn judge_dictionary(&mut self, compressor: &mut Compressor) -> Result<()> {
        let Some(dictionary) = self.dictionary.as_ref().filter(|_| !self.is_ordered) else { return Ok(()) };
        let is_telling =
            self.looked_up >= STEP.min(self.page_bytes / 8) || dictionary.bytes() > 4 * self.page_bytes;
        if dictionary.bytes() > DICTIONARY_BYTES
            || (self.added > 0 && is_telling && self.is_nearly_unique(self.expected_rows))
        {
            self.give_up_dictionary(compressor)?;
        }
        Ok(())
    }

    /// Goes on in plain pages.
    pub fn give_up_dictionary(&mut self, compressor: &mut Compressor) -> Result<()> {
        let Some(dictionary) = &self.dictionary else { return Ok(()) };
        let is_unused = !self.is_ordered && self.chunk.pages.data.is_empty() && self.is_nearly_unique(0);
        if !(is_unused && self.page.make_plain(dictionary, self.layout, 4 * self.page_bytes)) {
            let page = dictionary.page(compressor)?;
            self.finish_page(compressor)?;
            self.page_memory += page.bytes.len();
            self.chunk.pages.dictionary = Some(page.info);
            self.chunk.pieces.insert(0, ChunkBytes::Memory(page.bytes));
        }
        (self.dictionary, self.coding) = Default::default();
        Ok(())
    }

    fn finish_page(&mut self, compressor: &mut Compressor) -> Result<()> {
        let (rows, nulls) = (self.page.rows, self.page.nulls());
        if rows == 0 {
            return Ok(());
        }
        if nulls > 0 && !self.field.is_nullable() && !self.page.has_levels() {
            return Err(unexpected_null(&self.field));
        }
        let (page, bounds) =
            self.page.finish(self.layout, self.field.is_nullable(), self.dictionary.as_ref(), compressor)?;
        self.add_page(page, rows, nulls, bounds);
        Ok(())
    }

    fn add_page(&mut self, mut page: FinishedPage, rows: usize, nulls: usize, bounds: Bounds) {
        self.bounds.add_page(bounds, nulls, self.layout);
        page.info.first_row = self.chunk.pages.rows;
        self.chunk.pages.rows += rows;
        self.chunk.pages.data.push(page.info);
        self.page_memory += page.bytes.len();
        self.chunk.pieces.push(ChunkBytes::Memory(page.bytes));
    }

    /// Moves the finished pages out of memory.
    pub fn set_pages_aside(&mut self, scratch: &mut Scratch) -> Result<()> {
        // Those in memory are the latest, and perhaps the dictionary, which comes first.
        let latest =
            self.chunk.pieces.iter().rev().take_while(|piece| matches!(piece, ChunkBytes::Memory(_))).count();
        let earlier = self.chunk.pieces.len() - latest;
        let (earlier, latest) = self.chunk.pieces.split_at_mut(earlier);
        earlier.iter_mut().take(1).chain(latest).try_for_each(|piece| piece.set_aside(scratch))?;
        self.page_memory = 0;
        Ok(())
    }

    pub fn finish(mut self, compressor: &mut Compressor) -> Result<FinishedChunk> {
        self.give_up_dictionary(compressor)?;
        self.finish_page(compressor)?;
        let mut chunk = self.chunk;
        (chunk.pages.has_rows, chunk.codec) = (true, compressor.codec());
        chunk.text_bytes = chunk.pages.data.iter().map(|page| page.text_bytes).sum();
        (chunk.statistics, chunk.column_index) = self.bounds.finish(self.layout);
        Ok(chunk)
    }
}
