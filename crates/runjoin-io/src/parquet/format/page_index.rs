//! A column chunk's offset index (where each page and its rows are) and column index (their statistics).

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;

use super::FormatResult;
use super::page::{Pages, byte_range};
use super::thrift::{ThriftReader, code, write_binary, write_integer, write_struct};
use crate::ranged::Contents;

/// Adds to `pages` what the chunk's offset index knows, if it has one that agrees with their headers.
pub fn apply_offset_index(
    contents: &Contents,
    chunk: &ColumnChunkMetaData,
    pages: &mut Pages,
) -> FormatResult<()> {
    let Some(range) = byte_range(chunk.offset_index_offset(), chunk.offset_index_length()) else {
        return Ok(());
    };
    let (mut places, mut text_bytes) = (Vec::new(), Vec::new());
    let place = |reader: &mut ThriftReader| {
        let (mut offset, mut first_row) = (0u64, 0usize);
        reader.fields(|reader, id, code| match id {
            1 => reader.integer().map(|value| offset = value),
            3 => reader.integer().map(|value| first_row = value),
            _ => reader.skip(code),
        })?;
        Some((offset, first_row))
    };
    let parsed = ThriftReader(&contents.read(range)?).fields(|reader, id, code| match id {
        1 => reader.list(place).map(|list| places = list),
        2 => reader.list(ThriftReader::integer::<u64>).map(|list| text_bytes = list),
        _ => reader.skip(code),
    });
    let agrees = parsed.is_some()
        && places.iter().map(|place| place.0).eq(pages.data.iter().map(|page| page.offset))
        && places.first().is_some_and(|place| place.1 == 0)
        && places.iter().map(|place| place.1).chain([pages.rows]).is_sorted_by(|a, b| a < b);
    if agrees && !pages.has_rows {
        pages.data.iter_mut().zip(&places).for_each(|(page, place)| page.first_row = place.1);
        pages.has_rows = true;
    }
    if agrees && text_bytes.len() == places.len() {
        pages.data.iter_mut().zip(text_bytes).for_each(|(page, bytes)| page.text_bytes = Some(bytes));
    }
    Ok(())
}

/// Appends the offset index of `pages`, which follow one another from `offset`.
pub fn write_offset_index(pages: &Pages, mut offset: u64, out: &mut Vec<u8>) {
    offset += pages.dictionary.map_or(0, |page| page.stored_bytes());
    write_struct(out, |index| {
        index.structs(1, &pages.data, |page, place| {
            place.i64(1, offset);
            place.i32(2, page.stored_bytes() as u32);
            place.i64(3, page.first_row as u64);
            offset += page.stored_bytes();
        });
        if let Some(sizes) = pages.data.iter().map(|page| page.text_bytes).collect::<Option<Vec<_>>>() {
            index.list(2, code::I64, &sizes, |&bytes, out| write_integer(bytes as i64, out));
        }
    });
}

/// The statistics of one page.
#[derive(Clone, Debug, Default)]
pub struct PageStatistics {
    /// Bounds of its values in their plain form, or `None` if all are null.
    pub bounds: Option<(Vec<u8>, Vec<u8>)>,
    pub nulls: Option<u64>,
}

/// The chunk's column index, as stored and parsed, if it has one with an entry for each of `pages`.
pub fn read_column_index(
    contents: &Contents,
    chunk: &ColumnChunkMetaData,
    pages: &Pages,
) -> FormatResult<Option<(Bytes, Vec<PageStatistics>)>> {
    let range = byte_range(chunk.column_index_offset(), chunk.column_index_length());
    let Some(range) = range.filter(|_| pages.has_rows) else { return Ok(None) };
    let bytes = contents.read(range)?;
    let (mut all_null, mut lows, mut highs, mut nulls) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let parsed = ThriftReader(&bytes).fields(|reader, id, code| match id {
        1 => reader.list(ThriftReader::byte).map(|list| all_null = list),
        2 => reader.list(ThriftReader::binary).map(|list| lows = list),
        3 => reader.list(ThriftReader::binary).map(|list| highs = list),
        5 => reader.list(ThriftReader::integer::<u64>).map(|list| nulls = list),
        _ => reader.skip(code),
    });
    if parsed.is_none() || [all_null.len(), lows.len(), highs.len()] != [pages.data.len(); 3] {
        return Ok(None);
    }
    let statistics = (0..pages.data.len()).map(|page| PageStatistics {
        bounds: (all_null[page] != code::TRUE).then(|| (lows[page].to_vec(), highs[page].to_vec())),
        nulls: nulls.get(page).copied(),
    });
    let statistics = statistics.collect();
    Ok(Some((bytes, statistics)))
}

/// A column index of `pages`, whose lower and upper bounds both `ascend` or are in no order.
pub fn write_column_index(pages: &[PageStatistics], ascend: bool) -> Bytes {
    let mut out = Vec::new();
    write_struct(&mut out, |index| {
        index.list(1, code::TRUE, pages, |page, out| {
            out.push(if page.bounds.is_none() { code::TRUE } else { code::FALSE });
        });
        index.list(2, code::BINARY, pages, |page, out| {
            write_binary(page.bounds.as_ref().map_or(&[], |bounds| &bounds.0), out);
        });
        index.list(3, code::BINARY, pages, |page, out| {
            write_binary(page.bounds.as_ref().map_or(&[], |bounds| &bounds.1), out);
        });
        index.i32(4, u8::from(ascend));
        if let Some(nulls) = pages.iter().map(|page| page.nulls).collect::<Option<Vec<_>>>() {
            index.list(5, code::I64, &nulls, |&nulls, out| write_integer(nulls as i64, out));
        }
    });
    out.into()
}
