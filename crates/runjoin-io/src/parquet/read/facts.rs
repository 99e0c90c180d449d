//! What a file's columns take once decoded, and what decoding them takes.

use parquet::basic::CompressionCodec;
use runjoin::source::{Access, Facts, ScanColumn};

use super::file::{ParquetFile, Width};
use super::measure::Ruler;
use crate::parquet::format::Decoded;
use crate::parquet::format::page::{PageInfo, Pages, UNSUSPICIOUS_BYTES, encoding};

/// The least that a part is allowed for open cursors. Columns that do not fit are parked.
pub const CURSOR_BYTES: usize = 3 << 20;
/// What a cursor takes apart from its pages.
const CURSOR_OVERHEAD: usize = 16 << 10;
/// The chunks of a column that are sampled when they record no decoded size.
const SAMPLED_CHUNKS: usize = 5;
/// A larger page is not sampled, since it is not yet known to fit in memory.
const SAMPLED_PAGE_BYTES: u32 = 4 << 20;

/// The memory that reading one column needs, in its most demanding row group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// Held by an open cursor.
    held: usize,
    /// Needed for a moment as well, while a page is decompressed or its longest value is decoded.
    passing: usize,
    /// Held for the page headers, even with no cursor open.
    headers: usize,
    /// About the size of the whole column once decoded.
    decoded: u64,
}

pub fn of(file: &ParquetFile, columns: &[ScanColumn]) -> Decoded<Facts> {
    let demands = columns.iter().map(|column| demand(file, column.index)).collect::<Decoded<Vec<_>>>()?;
    let sum = |part: fn(&Demand) -> usize| demands.iter().map(part).sum::<usize>();
    let most = |part: fn(&Demand) -> usize| demands.iter().map(part).max().unwrap_or(0);
    let cursors = match sum(|demand| demand.held) {
        all if all <= CURSOR_BYTES => all + most(|demand| demand.passing),
        all => (all + most(|demand| demand.passing))
            .min(CURSOR_BYTES + most(|demand| demand.held + demand.passing)),
    };
    Ok(Facts {
        access: Access::Seekable,
        rows: Some(file.parts.iter().map(|part| part.rows.len() as u64).sum()),
        bytes: Some(demands.iter().map(|demand| demand.decoded).fold(0, u64::saturating_add)),
        sorted_by: sorted_by(file),
        part_bytes: cursors + sum(|demand| demand.headers),
        extra_part_bytes: sum(|demand| demand.held).saturating_sub(CURSOR_BYTES),
        held_bytes: file.metadata.memory_size() + size_of_val(&file.parts[..]),
    })
}

/// What a cursor over `pages` holds: its dictionary, decoded, and a page.
pub fn held_bytes(pages: &Pages, width: Width) -> usize {
    let entries = pages.dictionary.map_or(0, |page| {
        let text = if width.is_text { page.uncompressed_bytes as usize } else { 0 };
        // Within lists, the width is not that of one entry.
        text + (page.values as usize * (width.row + width.item).clamp(4, 32))
            .max(page.uncompressed_bytes as usize - text)
    });
    let page_bytes = |page: &PageInfo| match page.encoding {
        encoding::PLAIN => page.uncompressed_bytes as usize,
        _ if page.is_coded() || !width.is_text => page.uncompressed_bytes as usize,
        // The delta encodings' lengths are all decoded at once.
        _ => page.uncompressed_bytes as usize + 8 * page.values as usize,
    };
    CURSOR_OVERHEAD + entries + pages.data.iter().map(page_bytes).max().unwrap_or(0)
}

fn demand(file: &ParquetFile, column: usize) -> Decoded<Demand> {
    let column = &file.columns[column];
    if let Some(known) = column.demand.get() {
        return Ok(*known);
    }
    let mut total = Demand::default();
    for (leaf, &width) in column.leaves.clone().zip(&column.widths) {
        let (mut held, mut headers) = (0, 0);
        for group in file.groups() {
            let chunk = file.chunk(group, leaf);
            let size = chunk.uncompressed_size().max(chunk.compressed_size()).max(0) as usize;
            // A small chunk is bounded well enough by its size, which saves reading its headers.
            if size <= UNSUSPICIOUS_BYTES / 4 {
                held = held.max(CURSOR_OVERHEAD + 5 * size);
                total.passing = total.passing.max(2 * size);
                continue;
            }
            let pages = file.pages(group, leaf)?;
            held = held.max(held_bytes(&pages, width));
            headers = headers.max(2 * size_of_val(&pages.data[..]));
            let passing = |page: &PageInfo| match chunk.compression_codec() {
                CompressionCodec::UNCOMPRESSED => page.uncompressed_bytes as usize,
                _ => page.uncompressed_bytes as usize + page.compressed_bytes as usize,
            };
            total.passing = pages.all().map(passing).fold(total.passing, usize::max);
        }
        total.held += held;
        total.headers += headers;
        total.decoded = total.decoded.saturating_add(decoded_bytes(file, leaf, width)?);
    }
    Ok(*column.demand.get_or_init(|| total))
}

fn decoded_bytes(file: &ParquetFile, leaf: usize, width: Width) -> Decoded<u64> {
    let values = |group: usize| file.chunk(group, leaf).num_values() as f64;
    let (mut bytes, mut unrecorded) = (0.0, Vec::new());
    for group in file.groups() {
        bytes += file.group_rows(group) as f64 * width.row as f64 + values(group) * width.item as f64;
        match file.chunk(group, leaf).unencoded_byte_array_data_bytes() {
            _ if !width.is_text => {}
            Some(text) => bytes += text as f64,
            None => unrecorded.push(group),
        }
    }
    for alike in unrecorded.chunks(unrecorded.len().div_ceil(SAMPLED_CHUNKS).max(1)) {
        let length = mean_length(file, alike[alike.len() / 2], leaf)?;
        let text = |&group: &usize| {
            (length * values(group))
                .max(file.chunk(group, leaf).uncompressed_size() as f64 - 4.0 * values(group))
        };
        bytes += alike.iter().map(text).sum::<f64>();
    }
    Ok(bytes as u64)
}

/// About the mean length of a chunk's byte arrays, counting nulls as empty.
fn mean_length(file: &ParquetFile, group: usize, leaf: usize) -> Decoded<f64> {
    let pages = file.pages(group, leaf)?;
    let is_compact = |page: &&PageInfo| page.is_coded() || page.encoding == encoding::DELTA_BYTE_ARRAY;
    let (compact, plain): (Vec<&PageInfo>, Vec<&PageInfo>) = pages.data.iter().partition(is_compact);
    let values = |pages: &[&PageInfo]| pages.iter().map(|page| f64::from(page.values)).sum::<f64>();
    let stored =
        |pages: &[&PageInfo]| pages.iter().map(|page| f64::from(page.uncompressed_bytes)).sum::<f64>();
    let is_small = |page: &PageInfo| page.uncompressed_bytes <= SAMPLED_PAGE_BYTES;
    let compact_bytes = match (compact.get(compact.len() / 2), pages.dictionary) {
        (Some(page), dictionary) if is_small(page) && dictionary.as_ref().is_none_or(is_small) => {
            let (mut bytes, text_only) = (0, Width { row: 0, item: 0, is_text: true });
            Ruler::new(file, file.chunk(group, leaf), &pages, text_only)?
                .values(page, |_, len| bytes += len)?;
            bytes as f64 / f64::from(page.values.max(1)) * values(&compact)
        }
        (_, Some(page)) => {
            f64::from(page.uncompressed_bytes) / f64::from(page.values.max(1)) * values(&compact)
        }
        _ => stored(&compact),
    };
    Ok((compact_bytes + (stored(&plain) - 4.0 * values(&plain)).max(0.0))
        / (values(&compact) + values(&plain)))
}

/// The columns by which every row group claims to ascend.
fn sorted_by(file: &ParquetFile) -> Vec<usize> {
    let claim = |group: usize| -> Vec<usize> {
        let sorting = file.metadata.row_group(group).sorting_columns().into_iter().flatten();
        let column_of =
            |leaf: usize| file.columns.iter().position(|column| column.leaves == (leaf..leaf + 1));
        let ascending =
            sorting.map_while(|sort| column_of(sort.column_idx as usize).filter(|_| !sort.descending));
        ascending.take_while(|&column| !file.schema.field(column).data_type().is_nested()).collect()
    };
    let shared = |a: Vec<usize>, b: Vec<usize>| {
        a.into_iter().zip(b).map_while(|(a, b)| (a == b).then_some(a)).collect()
    };
    file.groups().map(claim).reduce(shared).unwrap_or_default()
}
