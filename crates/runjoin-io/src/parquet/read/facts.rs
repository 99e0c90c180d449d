//! What a file's columns take once decoded, and what decoding them takes.

use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use runjoin_table::source::{Access, Facts, ScanColumn};

use super::demand::PartDemand;
use super::file::{ParquetFile, Width};
use super::measure::Ruler;
use crate::parquet::format::FormatResult;
use crate::parquet::format::page::{PageInfo, encoding};

/// The chunks of a column that are looked at when they record no decoded size.
const SAMPLED_CHUNKS: usize = 5;
/// Writers shorten bounds to 64 bytes or more, so two of this mean length may stand for any.
const SHORTENED_BOUND: f64 = 32.0;
/// A larger page is not sampled, since it is not yet known to fit in memory.
const SAMPLED_PAGE_BYTES: u32 = 4 << 20;

pub fn of(file: &ParquetFile, columns: &[ScanColumn]) -> FormatResult<Facts> {
    let demand = PartDemand::of(file, columns.iter().map(|column| column.index))?;
    let sizes =
        columns.iter().map(|column| column_bytes(file, column.index)).collect::<FormatResult<Vec<_>>>()?;
    Ok(Facts {
        access: Access::Seekable,
        rows: Some(file.parts.iter().map(|part| part.rows.len() as u64).sum()),
        bytes: Some(sizes.into_iter().fold(0, u64::saturating_add)),
        sorted_by: sorted_by(file),
        part_bytes: demand.least,
        extra_part_bytes: demand.for_pages + demand.for_chunks,
        optional_part_bytes: demand.for_pages + demand.for_chunks - demand.likely_for_pages,
        held_bytes: file.metadata.memory_size() + size_of_val(&file.parts[..]),
    })
}

fn column_bytes(file: &ParquetFile, column: usize) -> FormatResult<u64> {
    let column = &file.columns[column];
    if let Some(&known) = column.decoded_bytes.get() {
        return Ok(known);
    }
    let mut total = 0u64;
    for (leaf, &width) in column.leaves.clone().zip(&column.widths) {
        total = total.saturating_add(decoded_bytes(file, leaf, width)?);
    }
    Ok(*column.decoded_bytes.get_or_init(|| total))
}

fn decoded_bytes(file: &ParquetFile, leaf: usize, width: Width) -> FormatResult<u64> {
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
        let group = alike[alike.len() / 2];
        let length =
            footer_length(file.chunk(group, leaf)).map_or_else(|| sampled_length(file, group, leaf), Ok)?;
        let text = |&group: &usize| {
            (length * values(group))
                .max(file.chunk(group, leaf).uncompressed_size() as f64 - 4.0 * values(group))
        };
        bytes += alike.iter().map(text).sum::<f64>();
    }
    Ok(bytes as u64)
}

/// About the mean length of a chunk's byte arrays beyond what its size shows, if the footer gives any sign of it.
fn footer_length(chunk: &ColumnChunkMetaData) -> Option<f64> {
    let is_compact = |encoding| {
        matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY | Encoding::DELTA_BYTE_ARRAY)
    };
    if !chunk.encodings().any(is_compact) {
        return Some(0.0);
    }
    let (statistics, values) = (chunk.statistics()?, chunk.num_values().max(1) as f64);
    let present = 1.0 - (statistics.null_count_opt().unwrap_or(0) as f64 / values).min(1.0);
    // What the codes cannot take is the dictionary, where each entry has its length in front.
    let of_dictionary = statistics.distinct_count_opt().filter(|&count| count > 0).map(|count| {
        let codes = values * f64::from(count.ilog2() + 2) / 8.0;
        (chunk.uncompressed_size() as f64 - codes) / count as f64 - 4.0
    });
    let bounds = statistics.min_bytes_opt().zip(statistics.max_bytes_opt());
    let of_bounds =
        bounds.map(|(low, high)| (low.len() + high.len()) as f64 / 2.0).filter(|&len| len < SHORTENED_BOUND);
    let lengths = of_dictionary.filter(|&len| len > 0.0).into_iter().chain(of_bounds);
    lengths.reduce(f64::max).map(|len| len * present)
}

/// About the mean length of a chunk's byte arrays, counting nulls as empty, from one of its pages.
fn sampled_length(file: &ParquetFile, group: usize, leaf: usize) -> FormatResult<f64> {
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
            Ruler::new(file.chunk(group, leaf), &pages, text_only)?.values(page, |_, len| bytes += len)?;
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
