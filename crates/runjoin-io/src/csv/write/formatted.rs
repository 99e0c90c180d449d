//! The rows of a build side, formatted once however often they are matched.
//!
//! Gathering a row column by column misses the cache twice for each column; fetching its text, twice in all.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use runjoin_arrays::gather::{Allowance, Gathered, NO_ROW, Refusal, Selection};
use runjoin_table::source::Block;

use super::cells::{FieldTexts, Lines};
use super::format::format;

/// The rows that are formatted together.
const PAGE_ROWS: usize = 1024;

/// Formatting all rows starts once the output has taken one in this many: it is then likely to take most.
const PAYBACK_SHARE: usize = 16;

/// The formatted rows of the blocks in use, which all lanes share.
#[derive(Default)]
pub struct FormattedBlocks {
    pub limit: AtomicUsize,
    sides: Mutex<Vec<Arc<FormattedBlock>>>,
}

impl FormattedBlocks {
    /// The text of `columns` of `block`, if it is worth having now that `rows` more are wanted.
    pub fn get(
        &self,
        block: &Arc<Block>,
        columns: &[usize],
        rows: usize,
    ) -> Gathered<Option<Arc<FormattedBlock>>> {
        let mut sides = self.sides.lock();
        sides.retain(|side| side.block.strong_count() > 0);
        let is_same =
            |side: &Arc<FormattedBlock>| side.block.as_ptr() == Arc::as_ptr(block) && side.columns == columns;
        if !sides.iter().any(is_same) {
            let bytes =
                columns.iter().map(|&column| Ok(block.column(column)?.bytes())).sum::<Gathered<usize>>()?;
            let free = self.limit.load(Relaxed).saturating_sub(sides.iter().map(|side| side.reserved).sum());
            let needed = bytes + 8 * block.rows();
            let reserved = if needed <= free { free.min(3 * needed) } else { 0 };
            let pages = if reserved > 0 { block.rows().div_ceil(PAGE_ROWS) } else { 0 };
            sides.push(Arc::new(FormattedBlock {
                block: Arc::downgrade(block),
                columns: columns.to_vec(),
                reserved,
                free: AtomicUsize::new(reserved),
                wanted: AtomicUsize::new(0),
                pages: (0..pages).map(|_| OnceLock::new()).collect(),
            }));
        }
        let pays = |side: &&Arc<FormattedBlock>| {
            side.free.load(Relaxed) > 0
                && side.wanted.fetch_add(rows, Relaxed) * PAYBACK_SHARE >= block.rows()
        };
        Ok(sides.iter().find(|side| is_same(side)).filter(pays).cloned())
    }
}

/// Some columns of one block, in pages that are formatted when first needed.
pub struct FormattedBlock {
    block: Weak<Block>,
    columns: Vec<usize>,
    reserved: usize,
    /// What is left of `reserved`: nothing once a page has not fitted.
    free: AtomicUsize,
    wanted: AtomicUsize,
    pages: Vec<OnceLock<Option<FieldTexts>>>,
}

impl FormattedBlock {
    /// The text of `rows`, or `None` if some of it could not be kept. A page is formatted within `page_bytes`.
    pub fn take(
        &self,
        block: &Block,
        rows: &[u32],
        delimiter: u8,
        page_bytes: usize,
        allowance: &mut Allowance,
    ) -> Gathered<Option<FieldTexts>> {
        let nulls = vec![delimiter; self.columns.len() - 1];
        let mut texts: Vec<&[u8]> = Vec::with_capacity(rows.len());
        for &row in rows {
            if row == NO_ROW {
                texts.push(&nulls);
                continue;
            }
            let index = row as usize / PAGE_ROWS;
            let format = || {
                self.page(block, index, delimiter, page_bytes)
                    .inspect_err(|_| self.free.store(0, Relaxed))
                    .ok()
            };
            let Some(page) = self.pages[index].get_or_init(format) else { return Ok(None) };
            let [start, len] = page.spans[row as usize % PAGE_ROWS];
            texts.push(&page.bytes[start as usize..][..len as usize]);
        }
        let bytes = texts.iter().map(|text| text.len()).sum();
        if bytes > allowance.bytes {
            return Err(Refusal::TooLarge);
        }
        let cells = FieldTexts::build(rows.len(), bytes, allowance, |row, out| {
            if row % 64 == 0 {
                // Loads in a tight loop miss the cache side by side; the copies would miss one by one.
                let ends = texts[row..].iter().take(64).flat_map(|text| text.first().zip(text.last()));
                black_box(ends.fold(0, |sum, (first, last)| sum ^ first ^ last));
            }
            out.extend_from_slice(texts[row]);
            Ok(())
        });
        cells.map(Some)
    }

    fn page(&self, block: &Block, index: usize, delimiter: u8, page_bytes: usize) -> Gathered<FieldTexts> {
        let rows = Selection::range(index * PAGE_ROWS..block.rows().min((index + 1) * PAGE_ROWS));
        let allowance = &mut Allowance { bytes: page_bytes, compact: false };
        let fields =
            |&column: &usize| format(&block.column(column)?.take(&rows, allowance)?, delimiter, allowance);
        let fields = self.columns.iter().map(fields).collect::<Gathered<Vec<_>>>()?;
        let text: usize =
            fields.iter().flat_map(|cells| &cells.spans).map(|&[_, len]| len as usize + 1).sum();
        let held = text + 8 * rows.len();
        self.free
            .fetch_update(Relaxed, Relaxed, |free| free.checked_sub(held))
            .map_err(|_| Refusal::TooLarge)?;
        let lines = Lines::new(&fields, delimiter);
        FieldTexts::build(rows.len(), text, &mut Allowance::unlimited(), |row, out| {
            lines.write(row, out);
            Ok(())
        })
    }
}
