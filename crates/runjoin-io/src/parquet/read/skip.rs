//! Leaving out the row groups and pages whose statistics show that no key of theirs is of use.

use std::ops::{Range, RangeInclusive};

use arrow_schema::DataType;
use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;
use runjoin_arrays::runs::value_type;
use runjoin_table::source::{ScanRequest, Skipped};

use super::file::{ParquetFile, PartPlace};
use crate::parquet::format::FormatResult;
use crate::parquet::format::page_index::read_column_index;

/// The rows of a part that are worth reading, and the count of the others.
///
/// Rows are left out only where the nulls among their keys can be counted exactly.
pub fn useful_rows(
    file: &ParquetFile,
    part: &PartPlace,
    request: &ScanRequest,
) -> FormatResult<(Vec<Range<usize>>, Skipped)> {
    let everything = (vec![part.rows.clone()], Skipped::default());
    let keys = request.columns[..request.key_columns].iter().map(|key| key.index);
    let leaf_of = |key: usize| file.columns[key].leaves.start;
    let chunk_of = |key: usize| file.chunk(part.group, leaf_of(key));
    let bounded = keys.clone().zip(&request.useful_keys).filter_map(|(key, useful)| {
        Some((
            key,
            useful.as_ref().filter(|_| {
                is_stored_as_is(file.schema.field(key).data_type(), chunk_of(key))
                    && file.columns[key].assembly.is_as_stored()
            })?,
        ))
    });
    let bounded: Vec<(usize, &RangeInclusive<i64>)> = bounded.collect();
    let is_plain =
        |key: usize| !matches!(file.schema.field(key).data_type(), t if t.is_nested() || t.is_null());
    let nullable: Vec<usize> =
        keys.filter(|&key| !is_plain(key) || nulls(chunk_of(key)) != Some(0)).collect();
    let group_nulls = match nullable[..] {
        [] => Some(0),
        [key] if is_plain(key) => nulls(chunk_of(key)),
        _ => None,
    };

    let rows = file.group_rows(part.group) as u64;
    let rules_out_group = |&(key, useful): &(usize, &RangeInclusive<i64>)| {
        let bounds = chunk_of(key).statistics().and_then(|s| Some((s.min_bytes_opt()?, s.max_bytes_opt()?)));
        nulls(chunk_of(key)) == Some(rows) || bounds.is_some_and(|(low, high)| is_outside(low, high, useful))
    };
    let is_whole = part.rows.len() as u64 == rows;
    if let Some(null_keys) = group_nulls.filter(|&nulls| nulls <= rows && (is_whole || nulls == 0))
        && bounded.iter().any(rules_out_group)
    {
        return Ok((Vec::new(), Skipped { rows: part.rows.len() as u64, null_keys }));
    }

    let mut best = everything;
    for &(key, useful) in bounded.iter().filter(|(key, _)| nullable.iter().all(|other| other == key)) {
        if chunk_of(key).column_index_offset().is_none() {
            continue;
        }
        let pages = file.pages(part.group, leaf_of(key))?;
        let Some((_, statistics)) = read_column_index(&file.contents, chunk_of(key), &pages)? else {
            continue;
        };
        let (mut kept, mut skipped) = (Vec::<Range<usize>>::new(), Skipped::default());
        for page in pages.holding(&part.rows) {
            let all = pages.rows_of(page);
            let rows = all.start.max(part.rows.start)..all.end.min(part.rows.end);
            let page_nulls = if nullable.is_empty() { Some(0) } else { statistics[page].nulls };
            let is_useless = match &statistics[page].bounds {
                Some((low, high)) => is_outside(low, high, useful),
                // Some writers call a page null when they only lack its bounds.
                None => page_nulls == Some(all.len() as u64),
            };
            match (page_nulls, kept.last_mut()) {
                (Some(nulls), _)
                    if is_useless && (nulls == 0 || (rows == all && nulls <= all.len() as u64)) =>
                {
                    skipped.rows += rows.len() as u64;
                    skipped.null_keys += nulls;
                }
                (_, Some(last)) if last.end == rows.start => last.end = rows.end,
                _ if rows.is_empty() => {}
                _ => kept.push(rows),
            }
        }
        if skipped.rows > best.1.rows {
            best = (kept, skipped);
        }
    }
    Ok(best)
}

/// Whether the column's statistics are signed integers on the scale of its Arrow values.
fn is_stored_as_is(data_type: &DataType, chunk: &ColumnChunkMetaData) -> bool {
    use DataType::*;
    matches!(
        (value_type(data_type), chunk.column_type()),
        (Int8 | Int16 | Int32 | Date32, Physical::INT32) | (Int64 | Date64 | Timestamp(..), Physical::INT64)
    )
}

fn nulls(chunk: &ColumnChunkMetaData) -> Option<u64> {
    if chunk.column_descr().max_def_level() == 0 { Some(0) } else { chunk.statistics()?.null_count_opt() }
}

fn is_outside(low: &[u8], high: &[u8], useful: &RangeInclusive<i64>) -> bool {
    let integer = |bytes: &[u8]| {
        let narrow = bytes.try_into().map(|bytes| i32::from_le_bytes(bytes).into());
        narrow.or(bytes.try_into().map(i64::from_le_bytes)).ok()
    };
    let bounds = integer(low).zip(integer(high)).filter(|(low, high)| low <= high);
    bounds.is_some_and(|(low, high)| useful.is_empty() || high < *useful.start() || low > *useful.end())
}
