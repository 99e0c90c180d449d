//! The memory that reading a column takes, known from its page headers before any page is read.

use parquet::basic::CompressionCodec;
use parquet::file::metadata::ColumnChunkMetaData;

use super::cut::Span;
use super::file::{ParquetFile, Width};
use crate::parquet::format::page::{PageInfo, Pages, UNSUSPICIOUS_BYTES, encoding};
use crate::parquet::format::{Decoded, expand};

/// The least that a part is allowed for open cursors. Columns that do not fit are parked.
pub const CURSOR_BYTES: usize = 3 << 20;
/// The most that a part needs for a moment besides, unless it has memory to spare.
const PASSING_BYTES: usize = 4 << 20;
/// What a cursor takes apart from its pages.
const CURSOR_OVERHEAD: usize = 16 << 10;
const PIECE_BYTES: std::ops::Range<usize> = 4 << 10..256 << 10;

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
    // Within lists, the width is not that of one entry.
    text + (page.values as usize * (width.row + width.item).clamp(4, 32))
        .max(page.uncompressed_bytes as usize - text)
}

/// What each leaf of a column may take when memory is short.
#[derive(Clone, Copy)]
pub struct Share {
    held: usize,
    /// The size of the pieces of a chunk that is cut.
    pub piece: usize,
    /// Whether the order of the dictionary means something, so that it cannot be replaced by its values.
    is_ordered: bool,
}

impl Share {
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
        self.is_ordered || entries_bytes(page, width) <= (self.held - CURSOR_OVERHEAD) / 4 * 3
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

    fn need_once_cut(
        self,
        file: &ParquetFile,
        chunk: &ColumnChunkMetaData,
        pages: &Pages,
        width: Width,
    ) -> Decoded<Need> {
        // Besides decompressing, a piece is made from buffered levels and values.
        let mut passing = 4 * PIECE_BYTES.end;
        for page in pages.all() {
            passing = passing.max(expand::memory(&file.storage, chunk.compression_codec(), page)?);
        }
        passing += pages.dictionary.map_or(0, |page| {
            let offsets = if width.is_text { page.values as usize * size_of::<u32>() } else { 0 };
            if self.keeps_dictionary(&page, width) {
                offsets.max(page.uncompressed_bytes as usize)
            } else {
                offsets
            }
        });
        Ok(Need { held: self.held_once_cut(pages, width), passing })
    }
}

/// The memory that reading one column needs, in its most demanding row group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// With large pages cut.
    least: Need,
    /// For the large pages, to read them whole.
    large: Need,
    /// Held for the page headers, even with no cursor open.
    headers: usize,
}

impl Demand {
    fn of(file: &ParquetFile, index: usize) -> Decoded<Self> {
        let column = &file.columns[index];
        if let Some(known) = column.demand.get() {
            return Ok(*known);
        }
        let (mut total, share) = (Self::default(), Share::of(file, index));
        for (leaf, &width) in column.leaves.clone().zip(&column.widths) {
            let Self { mut least, mut large, mut headers } = Self::default();
            for group in file.groups() {
                let chunk = file.chunk(group, leaf);
                let size = chunk.uncompressed_size().max(chunk.compressed_size()).max(0) as usize;
                // A small chunk is bounded well enough by its size, which saves reading its headers.
                if size <= UNSUSPICIOUS_BYTES / 4 && CURSOR_OVERHEAD + 5 * size <= share.held {
                    least = least.or(Need { held: CURSOR_OVERHEAD + 5 * size, passing: 2 * size });
                    continue;
                }
                let pages = file.pages(group, leaf)?;
                let (mut need, mut own_headers) =
                    (Need::of(chunk, &pages, width), size_of_val(&pages.data[..]));
                if share.is_exceeded_by(need) {
                    large = large.or(need);
                    need = share.need_once_cut(file, chunk, &pages, width)?;
                    own_headers += share.spans() * size_of::<Span>();
                }
                (least, headers) = (least.or(need), headers.max(2 * own_headers));
            }
            total = Self {
                least: total.least.and(least),
                large: total.large.and(large),
                headers: total.headers + headers,
            };
        }
        Ok(*column.demand.get_or_init(|| total))
    }
}

/// What an open part of `columns` needs, and how much more makes it faster.
pub fn of_part(file: &ParquetFile, columns: impl Iterator<Item = usize>) -> Decoded<(usize, usize)> {
    let (Demand { mut least, mut large, mut headers }, mut largest) = (Demand::default(), 0);
    for column in columns {
        let demand = Demand::of(file, column)?;
        (least, large, headers) =
            (least.and(demand.least), large.and(demand.large), headers + demand.headers);
        largest = largest.max(demand.least.held + demand.least.passing);
    }
    // A column is open while it is parked, beside those that stay open.
    let cursors = (least.held + least.passing).min(CURSOR_BYTES + largest);
    Ok((cursors + headers, least.held.saturating_sub(CURSOR_BYTES) + large.held + large.passing))
}

/// The memory that the cursors of an open part have not taken.
pub struct Room {
    left: usize,
    /// How much of it may go to large pages.
    extra: usize,
    /// What has been set aside for decompressing them.
    passing: usize,
}

impl Room {
    pub fn new(extra: usize) -> Self {
        Self { left: CURSOR_BYTES.saturating_add(extra), extra, passing: 0 }
    }

    pub fn take(&mut self, bytes: usize) -> bool {
        self.left.checked_sub(bytes).map(|left| self.left = left).is_some()
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.left += bytes;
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
