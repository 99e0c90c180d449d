//! The memory that reading a column takes.
//!
//! It is planned from the footer, which bounds each chunk but does not tell the sizes of its pages. A part learns
//! those when it opens the chunk, and cuts any that the plan has no room for.

use parquet::basic::{CompressionCodec, Encoding, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;

use super::cut::CutRows;
use super::file::{ParquetFile, Width};
use crate::parquet::format::page::{PageInfo, Pages, encoding, first_pages, kind};
use crate::parquet::format::{FormatResult, expand};
use crate::ranged::Contents;

/// Most writers end a page, or a dictionary, soon after it has reached 1 MiB.
const USUAL_PAGE_BYTES: usize = 9 << 17;
/// The least that a part is allowed for open cursors: a dictionary and a page. Columns that do not fit are parked.
pub const CURSOR_BYTES: usize = 2 * USUAL_PAGE_BYTES;
/// The most that a part needs for a moment besides, unless it has memory to spare: a page, compressed and not.
const PASSING_BYTES: usize = 2 * USUAL_PAGE_BYTES;
/// What a cursor takes apart from its pages.
const CURSOR_OVERHEAD: usize = 16 << 10;
const PIECE_BYTES: std::ops::Range<usize> = 4 << 10..256 << 10;
/// What cutting takes: a decompressor's buffers, and the levels and values of a piece.
const CUTTING_BYTES: usize = 4 * PIECE_BYTES.end;
/// Room is planned for the headers of pages that end at either of these, up to a limit.
const SMALL_PAGE_BYTES: usize = 128 << 10;
const SMALL_PAGE_VALUES: usize = 20_000;
const MOST_HEADER_BYTES: usize = 32 << 10;

/// A larger chunk is read a piece at a time, since fresh memory for all of it would cost more than the reads saved.
const MOST_PREFETCHED_BYTES: usize = 32 << 20;

/// The memory for one chunk, or for the most demanding of several.
#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    /// Held by an open cursor.
    pub held: usize,
    /// Needed for a moment as well, while a page is decompressed or its longest value is decoded.
    pub passing: usize,
}

impl Need {
    /// For reading a page at a time.
    pub fn of(chunk: &ColumnChunkMetaData, pages: &Pages, width: Width) -> Self {
        let held = |page: &PageInfo| match page.encoding {
            encoding::PLAIN => page.uncompressed_bytes as usize,
            _ if page.is_coded() || !width.is_text => page.uncompressed_bytes as usize,
            // The delta encodings' lengths are all decoded at once.
            _ => page.uncompressed_bytes as usize + 8 * page.values as usize,
        };
        let passing = |page: &PageInfo| match chunk.compression_codec() {
            CompressionCodec::UNCOMPRESSED => page.uncompressed_bytes.max(page.compressed_bytes) as usize,
            _ => page.uncompressed_bytes as usize + page.compressed_bytes as usize,
        };
        let entries = pages.dictionary.map_or(0, |page| entries_bytes(&page, width));
        Self {
            held: CURSOR_OVERHEAD + entries + pages.data.iter().map(held).max().unwrap_or(0),
            passing: pages.all().map(passing).max().unwrap_or(0),
        }
    }

    /// A bound from the footer alone: the whole chunk may be one page, or nearly all of it the dictionary.
    fn at_most(chunk: &ColumnChunkMetaData, width: Width) -> Self {
        let (size, values) = (chunk_bytes(chunk), chunk.num_values().clamp(0, u32::MAX.into()) as usize);
        // An entry of a dictionary takes 4 bytes or more as it is stored, and may take more once decoded.
        let stored = if matches!(chunk.column_type(), Physical::INT64 | Physical::DOUBLE) { 8 } else { 4 };
        let entries = values.min(size / stored).min(dictionary_bytes(chunk))
            * entry_bytes(width).saturating_sub(if width.is_text { 0 } else { stored });
        let has_lengths =
            |encoding| matches!(encoding, Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY);
        let lengths = if width.is_text && chunk.encodings().any(has_lengths) { 8 * values } else { 0 };
        Self {
            held: CURSOR_OVERHEAD + size + entries + lengths,
            passing: size + chunk.compressed_size().clamp(0, 1 << 40) as usize,
        }
    }

    /// For either this or `other`.
    fn or(self, other: Self) -> Self {
        Self { held: self.held.max(other.held), passing: self.passing.max(other.passing) }
    }

    /// For two cursors, of which one moves at a time.
    pub fn and(self, other: Self) -> Self {
        Self { held: self.held + other.held, passing: self.passing.max(other.passing) }
    }
}

/// A dictionary, decoded.
fn entries_bytes(page: &PageInfo, width: Width) -> usize {
    let text = if width.is_text { page.uncompressed_bytes as usize } else { 0 };
    text + (page.values as usize * entry_bytes(width)).max(page.uncompressed_bytes as usize - text)
}

/// Within lists, the width is not that of one entry.
fn entry_bytes(width: Width) -> usize {
    (width.row + width.item).clamp(4, 32)
}

/// A bound on a chunk's pages, compressed or not. No footer is believed beyond a terabyte, so that sums cannot overflow.
fn chunk_bytes(chunk: &ColumnChunkMetaData) -> usize {
    chunk.uncompressed_size().max(chunk.compressed_size()).clamp(0, 1 << 40) as usize
}

/// The stored size of a chunk's dictionary, or 0. If the footer does not say where that ends, it is the chunk's.
fn dictionary_bytes(chunk: &ColumnChunkMetaData) -> usize {
    let has_codes =
        chunk.encodings().any(|own| matches!(own, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY));
    let start =
        chunk.dictionary_page_offset().filter(|&start| (1..chunk.data_page_offset()).contains(&start));
    let stored = start.map_or(usize::MAX, |start| (chunk.data_page_offset() - start) as usize);
    if has_codes { stored.min(chunk_bytes(chunk)) } else { 0 }
}

/// What each leaf of a column may take when memory is short.
#[derive(Clone, Copy)]
pub struct LeafShare {
    held: usize,
    /// The size of the pieces of a chunk that is cut.
    pub piece: usize,
    /// Whether the order of the dictionary means something, so that it cannot be replaced by its values.
    is_ordered: bool,
}

impl LeafShare {
    pub fn of(file: &ParquetFile, column: usize) -> Self {
        let held = (CURSOR_BYTES / file.columns[column].leaves.len().max(1))
            .max(CURSOR_OVERHEAD + 4 * PIECE_BYTES.start);
        let is_ordered = file.schema.field(column).dict_is_ordered() == Some(true);
        Self { held, piece: (held / 8).clamp(PIECE_BYTES.start, PIECE_BYTES.end), is_ordered }
    }

    /// Whether a chunk must be cut, unless there is memory to spare.
    pub fn is_exceeded_by(self, need: Need) -> bool {
        need.held > self.held || need.passing > PASSING_BYTES
    }

    /// Whether the reader of a chunk that is cut holds its dictionary.
    pub fn keeps_dictionary(self, page: &PageInfo, width: Width) -> bool {
        self.is_ordered || entries_bytes(page, width) <= self.most_kept_dictionary()
    }

    /// The most spans in a chunk that is cut.
    pub fn spans(self) -> usize {
        (self.piece / 256).max(16)
    }

    /// What the cursor of a chunk that is cut holds.
    pub fn held_once_cut(self, pages: &Pages, width: Width) -> usize {
        let kept = pages.dictionary.filter(|page| self.keeps_dictionary(page, width));
        CURSOR_OVERHEAD + self.piece + kept.map_or(0, |page| entries_bytes(&page, width))
    }

    /// Whether the footer suggests pages so large that only room to cut them is planned. A writer that records
    /// nothing of its pages is taken to write one for each chunk.
    pub fn expects_cut(self, chunk: &ColumnChunkMetaData) -> bool {
        /// The least that a page takes in an offset index.
        const LOCATION_BYTES: usize = 7;
        let most_pages = match (chunk.page_encoding_stats(), chunk.offset_index_length()) {
            (Some(kinds), _) => kinds.iter().map(|kind| kind.count.max(0) as usize).sum(),
            (None, Some(len)) => len.max(0) as usize / LOCATION_BYTES,
            (None, None) => 1,
        };
        chunk_bytes(chunk) / most_pages.max(1) > self.held
    }

    /// What the cursor of `chunk` may take when memory is short, if [`Need::at_most`] is too much.
    fn planned_need(self, chunk: &ColumnChunkMetaData, width: Width) -> Need {
        let dictionary = dictionary_bytes(chunk);
        // A dictionary that is kept is held, and decompressed first. Of any other, where each entry starts is.
        let kept = if dictionary > 0 { self.most_kept_dictionary() } else { 0 };
        let starts = if width.is_text { dictionary.min(4 * chunk.num_values().max(0) as usize) } else { 0 };
        let once_cut =
            Need { held: CURSOR_OVERHEAD + self.piece + kept, passing: CUTTING_BYTES + kept.max(starts) };
        if self.expects_cut(chunk) {
            once_cut
        } else {
            once_cut.or(Need { held: self.held, passing: PASSING_BYTES })
        }
    }

    fn most_kept_dictionary(self) -> usize {
        (self.held - CURSOR_OVERHEAD) / 4 * 3
    }

    /// What cannot be cut, which only the headers at the start of `chunk` tell: a decompressor's window, and the
    /// dictionary of an ordered column.
    fn uncuttable_need(
        self,
        contents: &Contents,
        chunk: &ColumnChunkMetaData,
        width: Width,
    ) -> FormatResult<Need> {
        let has_window = expand::has_window(chunk.compression_codec()) && chunk_bytes(chunk) > CUTTING_BYTES;
        let mut need = Need::default();
        if has_window || self.is_ordered {
            for page in first_pages(contents, chunk)? {
                let kept = Some(page).filter(|page| self.is_ordered && page.kind == kind::DICTIONARY);
                let passing = expand::memory(contents, chunk.compression_codec(), &page)?;
                need = need.or(Need {
                    held: kept.map_or(0, |page| CURSOR_OVERHEAD + self.piece + entries_bytes(&page, width)),
                    passing: passing + kept.map_or(0, |page| page.uncompressed_bytes as usize),
                });
            }
        }
        Ok(need)
    }
}

/// The memory that reading one column needs, in its most demanding row group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// With large pages cut.
    least: Need,
    /// For the chunks that may have large pages, to read those whole.
    large: Need,
    /// The same for those that are expected to.
    likely_large: Need,
    /// Held for the page headers, even with no cursor open.
    headers: usize,
    /// For its chunks as they are stored.
    chunks: usize,
}

impl Demand {
    fn of(file: &ParquetFile, index: usize) -> FormatResult<Self> {
        let column = &file.columns[index];
        if let Some(known) = column.demand.get() {
            return Ok(*known);
        }
        let mut total = Self::default();
        for (leaf, &width) in column.leaves.clone().zip(&column.widths) {
            total = total.and(Self::of_leaf(file, leaf, width, LeafShare::of(file, index))?);
        }
        Ok(*column.demand.get_or_init(|| total))
    }

    fn of_leaf(file: &ParquetFile, leaf: usize, width: Width, share: LeafShare) -> FormatResult<Self> {
        let (mut demand, chunks) = (Self::default(), || file.groups().map(|group| file.chunk(group, leaf)));
        let may_be_cut = |chunk: &&ColumnChunkMetaData| share.is_exceeded_by(Need::at_most(chunk, width));
        for chunk in chunks() {
            let mut need = Need::at_most(chunk, width);
            let values = chunk.num_values().clamp(0, u32::MAX.into()) as usize;
            let pages = (chunk_bytes(chunk) / SMALL_PAGE_BYTES).max(values / SMALL_PAGE_VALUES);
            let mut headers = pages * size_of::<PageInfo>();
            if may_be_cut(&chunk) {
                demand.large = demand.large.or(need);
                if share.expects_cut(chunk) {
                    demand.likely_large = demand.likely_large.or(need);
                }
                need = share.planned_need(chunk, width);
                headers = headers.min(MOST_HEADER_BYTES) + share.spans() * size_of::<CutRows>();
            }
            demand.least = demand.least.or(need);
            demand.headers = demand.headers.max(2 * headers);
            demand.chunks =
                demand.chunks.max(chunk.compressed_size().clamp(0, MOST_PREFETCHED_BYTES as i64) as usize);
        }
        // One writer made all the chunks, so the largest speaks for the others.
        if let Some(largest) = chunks().filter(may_be_cut).max_by_key(|chunk| chunk_bytes(chunk)) {
            demand.least = demand.least.or(share.uncuttable_need(&file.contents, largest, width)?);
        }
        Ok(demand)
    }

    fn and(self, other: Self) -> Self {
        Self {
            least: self.least.and(other.least),
            large: self.large.and(other.large),
            likely_large: self.likely_large.and(other.likely_large),
            headers: self.headers + other.headers,
            chunks: self.chunks + other.chunks,
        }
    }
}

/// The memory for one open part.
pub struct PartDemand {
    /// With which it can be read at all.
    pub least: usize,
    /// How much more keeps every cursor open and every page whole.
    pub for_pages: usize,
    /// How much of that is likely to be used. Cursors take about half of their plan, and a few can be parked cheaply.
    pub likely_for_pages: usize,
    /// How much more again lets each chunk be read in one piece.
    pub for_chunks: usize,
}

impl PartDemand {
    pub fn of(file: &ParquetFile, columns: impl Iterator<Item = usize>) -> FormatResult<Self> {
        let (mut all, mut largest) = (Demand::default(), 0);
        for column in columns {
            let demand = Demand::of(file, column)?;
            (all, largest) = (all.and(demand), largest.max(demand.least.held + demand.least.passing));
        }
        // A column is open while it is parked, beside those that stay open.
        let cursors = (all.least.held + all.least.passing).min(CURSOR_BYTES + largest);
        // Rows in giant pages are measured, unless there is room for any block of them twice.
        let for_blocks = 2 * all.likely_large.held;
        Ok(Self {
            least: cursors + all.headers,
            for_pages: all.least.held.saturating_sub(CURSOR_BYTES)
                + all.large.held
                + all.large.passing
                + for_blocks,
            likely_for_pages: (all.least.held / 2).saturating_sub(2 * CURSOR_BYTES)
                + all.likely_large.held
                + all.likely_large.passing
                + for_blocks,
            for_chunks: all.chunks,
        })
    }
}

/// The memory that the cursors of an open part have not taken.
pub struct PartRoom {
    left: usize,
    /// How much of it may go to large pages.
    extra: usize,
    /// What has been set aside for decompressing them.
    passing: usize,
    /// What is left for whole chunks, apart from all that.
    for_chunks: usize,
}

impl PartRoom {
    pub fn new(extra: usize, for_chunks: usize) -> Self {
        Self { left: CURSOR_BYTES.saturating_add(extra), extra, passing: 0, for_chunks }
    }

    /// Takes what `chunk` is stored in, for as long as the part is open.
    pub fn take_for_chunk(&mut self, chunk: &ColumnChunkMetaData) -> bool {
        let left = usize::try_from(chunk.compressed_size())
            .ok()
            .filter(|&bytes| bytes <= MOST_PREFETCHED_BYTES)
            .and_then(|bytes| self.for_chunks.checked_sub(bytes));
        left.inspect(|&left| self.for_chunks = left).is_some()
    }

    pub fn take(&mut self, bytes: usize) -> bool {
        self.left.checked_sub(bytes).map(|left| self.left = left).is_some()
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.left += bytes;
    }

    /// Takes the room for a block of up to `bytes` and a copy of it, for as long as the part is open.
    pub fn take_for_large_blocks(&mut self, bytes: usize) -> bool {
        self.take_for_large_pages(Need { held: 2 * bytes, passing: 0 })
    }

    /// Takes what it needs to read large pages whole, for as long as the part is open.
    pub fn take_for_large_pages(&mut self, need: Need) -> bool {
        let bytes = need.held + need.passing.saturating_sub(self.passing);
        let fits = bytes <= self.extra && self.take(bytes);
        if fits {
            (self.extra, self.passing) = (self.extra - bytes, self.passing.max(need.passing));
        }
        fits
    }
}
