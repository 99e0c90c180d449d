//! Giving the encoder values that are still in stored form.

use arrow_schema::FieldRef;
use parquet::schema::types::ColumnDescriptor;
use runjoin::Result;

use super::bounds::Bounds;
use super::levels::{Levels, PageLevels};
use super::page::PageBuilder;
use super::plain::{Picks, PlainValues};
use super::translation::Translation;
use super::values::{Flat, Order, ValueLayout, with_values};
use super::{LeafEncoder, PAGE_ROWS};
use crate::parquet::write::chunk::Making;
use crate::parquet::write::compress::{Compressor, FinishedPage};

/// What the indexes say of a page that is copied.
#[derive(Default)]
pub struct PageSummary {
    rows: usize,
    nulls: usize,
    text_bytes: u64,
    bounds: Bounds,
}

impl PageSummary {
    pub fn add(&mut self, levels: &Levels, values: &PlainValues, layout: ValueLayout) {
        let all = 0..values.count as u32;
        let all = Picks::Ranges(std::slice::from_ref(&all));
        self.rows += levels.rows;
        self.nulls += levels.len - levels.present;
        self.text_bytes += values.bytes_of(&all).saturating_sub(4 * values.count) as u64;
        self.bounds.include(with_values!(&values.pick(&all), values => Bounds::of_all(values, layout)));
    }
}

impl LeafEncoder {
    /// An encoder of `leaf`, which is within the column `field`, that takes only stored values.
    pub fn of_leaf(
        field: FieldRef,
        leaf: &ColumnDescriptor,
        page_bytes: usize,
        expected_rows: usize,
    ) -> Self {
        let layout = ValueLayout::of_leaf(leaf);
        let mut encoder = Self::new(field, layout, page_bytes, expected_rows);
        encoder.page = PageBuilder::new(Some(PageLevels::new(leaf)));
        encoder.dictionary.take_if(|_| layout.order == Order::Boolean);
        encoder
    }

    /// About the most bytes to push at a time.
    pub fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    /// The next values begin a row, so the page may end here. Only then may the dictionary be given up.
    pub fn begin_row(&mut self, compressor: &mut Compressor) -> Result<()> {
        self.judge_dictionary(compressor)?;
        // Each end of a page spoils a fragment.
        let most = self.page_bytes * if self.page.reuse.whole.is_empty() { 1 } else { 4 };
        let is_full = self.page.rows >= PAGE_ROWS || self.page.bytes().max(self.page.len()) >= most;
        if is_full { self.finish_page(compressor) } else { Ok(()) }
    }

    /// Ends the page after a whole row, and frees its buffers.
    pub fn release_page(&mut self, compressor: &mut Compressor) -> Result<()> {
        self.finish_page(compressor)?;
        self.page.free_buffers();
        Ok(())
    }

    /// Adds `picks` of `values`.
    pub fn push_plain(&mut self, levels: &Levels, values: &PlainValues, picks: &Picks) {
        self.add_levels(levels);
        let picked = values.pick(picks);
        match &mut self.dictionary {
            Some(dictionary) => {
                self.added += with_values!(&picked, values => dictionary.add_all(values, self.page.codes()));
                self.looked_up += levels.present;
            }
            None => {
                values.offer_fragments(&picked, self.page.bytes(), &mut self.page.reuse);
                with_values!(&picked, values => self.page.add_plain(values, self.layout));
            }
        }
    }

    /// Adds the `entries` of the dictionary `values`, whose `translation` is kept from one call to the next.
    pub fn push_coded(
        &mut self,
        levels: &Levels,
        values: &PlainValues,
        entries: &[u32],
        translation: &mut Translation,
    ) {
        let Some(dictionary) = &mut self.dictionary else {
            return self.push_plain(levels, values, &Picks::Each(entries));
        };
        let are_new = dictionary.len() == translation.count;
        translation.translate(entries, self.page.codes(), |fresh, codes| {
            self.added += with_values!(&values.pick(&Picks::Each(fresh)), fresh => match are_new {
                true => dictionary.add_new(fresh, codes),
                false => dictionary.add_all(fresh, codes),
            });
        });
        self.looked_up += levels.present;
        self.add_levels(levels);
    }

    /// Whether a plain page of `leaf` could come next. Readers expect no dictionary codes after one.
    pub fn takes_pages_of(&self, leaf: &ColumnDescriptor) -> bool {
        !self.has_dictionary()
            && (self.page.has_levels() || self.field.is_nullable() == (leaf.max_def_level() > 0))
    }

    /// Adds a page of plain values as it is.
    pub fn push_page(
        &mut self,
        mut page: FinishedPage,
        summary: PageSummary,
        compressor: &mut Compressor,
    ) -> Result<()> {
        self.finish_page(compressor)?;
        page.info.text_bytes = self.layout.width.is_none().then_some(summary.text_bytes);
        self.add_page(page, summary.rows, summary.nulls, summary.bounds);
        Ok(())
    }

    fn add_levels(&mut self, levels: &Levels) {
        self.chunk.making = Making::Thinned;
        self.page.add_levels(levels);
    }
}
