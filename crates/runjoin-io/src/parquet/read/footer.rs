//! Finding the footer, and checking it for what the crate's parser would not survive.

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::Length;

use crate::limits::{self, MAX_COLUMNS, MAX_NESTING};
use crate::parquet::format::storage::Storage;
use crate::parquet::format::thrift::Reader;
use crate::parquet::format::{Decoded, Fault};

const CORRUPT: &str = "its footer is corrupt";

pub fn read(storage: &Storage) -> Decoded<ParquetMetaData> {
    check_ends(storage)?;
    // The footer, its length, and the closing mark.
    let (end, mut len) = (storage.len() - 8, [0; 4]);
    storage.read_into(end, &mut len)?;
    let start = end.checked_sub(u32::from_le_bytes(len).into()).ok_or("its footer is longer than it is")?;
    let footer = storage.read(start..end)?;
    check_tree(&child_counts(&footer).ok_or(CORRUPT)?)?;
    Ok(ParquetMetaDataReader::decode_metadata(&footer)?)
}

fn check_ends(storage: &Storage) -> Decoded<()> {
    let len = storage.len();
    if len == 0 {
        return Err("it is empty".into());
    }
    match (&storage.read(0..len.min(4))?[..], &storage.read(len.saturating_sub(4)..len)?[..]) {
        (_, b"PAR1") if len >= 12 => Ok(()),
        (_, b"PARE") => Err("it is encrypted, which is not supported".into()),
        (b"PAR1", _) => Err("its footer is missing, so it may have been cut short".into()),
        _ => Err("it does not start or end as one".into()),
    }
}

/// The number of children of each node of the schema, depth first. The row groups after it are not read.
fn child_counts(footer: &[u8]) -> Option<Vec<usize>> {
    // Like the crate, this takes a known field's type from its id rather than from its code.
    let children = |reader: &mut Reader| {
        let mut children = 0;
        reader.fields(|reader, id, code| match id {
            4 => reader.binary().map(drop),
            5 => reader.integer().map(|count| children = count),
            1..=9 => reader.integer::<i64>().map(drop),
            _ => reader.skip(code),
        })?;
        Some(children)
    };
    let mut counts = None;
    Reader(footer).fields(|reader, id, code| match id {
        1 => reader.integer::<i64>().map(drop),
        2 => {
            counts = reader.list(children);
            None
        }
        _ => reader.skip(code),
    });
    counts
}

/// The crate recurses for each level, and reserves room for as many children as a node claims.
fn check_tree(child_counts: &[usize]) -> Decoded<()> {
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
