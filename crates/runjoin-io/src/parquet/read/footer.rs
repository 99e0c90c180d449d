//! Finding the footer, sizing it before it is parsed, and checking it for what the crate's parser would not survive.

use std::ops::Range;

use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, RowGroupMetaData,
};

use super::file::PartPlace;
use super::mend;
use crate::limits::{self, MAX_COLUMNS, MAX_NESTING};
use crate::parquet::format::thrift::ThriftReader;
use crate::parquet::format::{Fault, FormatResult};
use crate::ranged::Contents;

const CORRUPT: &str = "its footer is corrupt";
/// The crate numbers them with 15 bits.
const MAX_GROUPS: usize = 1 << 15;
/// How much of a footer is read to get past its schema, at first and at most.
const HEAD_BYTES: Range<u64> = 8 << 10..32 << 20;
/// What a node of the schema takes, as the crate, Arrow and the reader each describe it.
const NODE_BYTES: usize = 768;
/// A chunk's two histograms of levels, and its counts of pages.
const HISTOGRAM_BYTES: usize = 64;

pub fn read(contents: &Contents) -> FormatResult<ParquetMetaData> {
    let footer = contents.read(place(contents)?)?;
    let parse = |footer: &[u8]| -> FormatResult<_> {
        let mut child_counts = Vec::new();
        let groups = read_head(footer, |children| child_counts.push(children));
        // The crate reserves room for as many row groups as are claimed.
        let groups = groups.filter(|&groups| groups <= footer.len()).ok_or(CORRUPT)?;
        if groups > MAX_GROUPS {
            return Err(Fault::Beyond(format!(
                "{groups} row groups are more than the limit of {MAX_GROUPS}"
            )));
        }
        check_tree(&child_counts)?;
        // The counts of pages tell how large they are.
        let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
        Ok(ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?)
    };
    let metadata = parse(&footer).or_else(|fault| {
        let mended = mend::footer(&footer).ok_or(fault)?;
        drop(footer);
        parse(&mended)
    })?;
    Ok(mend::arrow_schema(metadata))
}

/// About the most memory that [`read`] takes, and the open file after it.
pub fn memory(contents: &Contents) -> FormatResult<usize> {
    let (place, mut head_len) = (place(contents)?, HEAD_BYTES.start);
    // Its bytes, and copies of the statistics and metadata among them.
    let bytes = 2 * (place.end - place.start) as usize;
    loop {
        let (end, mut nodes, mut leaves) = (place.end.min(place.start + head_len), 0, 0);
        let count = |children| (nodes, leaves) = (nodes + 1, leaves + usize::from(children == 0));
        if let Some(groups) = read_head(&contents.read(place.start..end)?, count) {
            let group = size_of::<(RowGroupMetaData, PartPlace)>()
                + leaves * (size_of::<ColumnChunkMetaData>() + HISTOGRAM_BYTES);
            // A chunk takes more than 16 bytes of the footer, so a greater count is false and is never reached.
            return Ok(bytes + nodes * NODE_BYTES + groups.min(bytes / 32 / leaves.max(1)) * group);
        } else if end == place.end || head_len >= HEAD_BYTES.end {
            return Ok(bytes);
        }
        head_len *= 4;
    }
}

fn place(contents: &Contents) -> FormatResult<Range<u64>> {
    check_ends(contents)?;
    // The footer, its length, and the closing mark.
    let (end, mut len) = (contents.len() - 8, [0; 4]);
    contents.read_into(end, &mut len)?;
    Ok(end.checked_sub(u32::from_le_bytes(len).into()).ok_or("its footer is longer than it is")?..end)
}

fn check_ends(contents: &Contents) -> FormatResult<()> {
    let len = contents.len();
    if len == 0 {
        return Err("it is empty".into());
    }
    match (&contents.read(0..len.min(4))?[..], &contents.read(len.saturating_sub(4)..len)?[..]) {
        (_, b"PAR1") if len >= 12 => Ok(()),
        (_, b"PARE") => Err("it is encrypted, which is not supported".into()),
        (b"PAR1", _) => Err("its footer is missing, so it may have been cut short".into()),
        _ => Err("it does not start or end as one".into()),
    }
}

/// Gives `node` the number of children of each node of the schema, depth first, and returns the number of row groups.
/// Those are not read.
fn read_head(footer: &[u8], mut node: impl FnMut(usize)) -> Option<usize> {
    // Like the crate, this takes a known field's type from its id rather than from its code.
    let children = |reader: &mut ThriftReader| {
        let mut children = 0;
        reader.fields(|reader, id, code| match id {
            4 => reader.binary().map(drop),
            5 => reader.integer().map(|count| children = count),
            1..=9 => reader.integer::<i64>().map(drop),
            _ => reader.skip(code),
        })?;
        Some(children)
    };
    let mut groups = None;
    ThriftReader(footer).fields(|reader, id, code| match id {
        1 | 3 => reader.integer::<i64>().map(drop),
        2 => reader.list(|reader| children(reader).map(&mut node)).map(drop),
        4 => {
            groups = reader.list_head().map(|(len, _)| len as usize);
            None
        }
        _ => reader.skip(code),
    });
    groups
}

/// The crate recurses for each level, and reserves room for as many children as a node claims.
fn check_tree(child_counts: &[usize]) -> FormatResult<()> {
    // For each group that is open, the children still to come.
    let mut open: Vec<usize> = Vec::new();
    for (position, &children) in child_counts.iter().enumerate() {
        if children >= child_counts.len() - position {
            return Err(CORRUPT.into());
        }
        if position == 0 && children > MAX_COLUMNS {
            return Err(Fault::Beyond(limits::too_wide(children)));
        }
        // Below the root, a list is two groups.
        if open.len() > 1 + 2 * MAX_NESTING {
            return Err(Fault::Beyond(limits::too_deep()));
        }
        open.last_mut().into_iter().for_each(|awaited| *awaited -= 1);
        open.push(children);
        while open.pop_if(|awaited| *awaited == 0).is_some() {}
    }
    Ok(())
}
