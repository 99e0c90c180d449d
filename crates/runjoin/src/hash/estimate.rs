//! Estimating a join's size from all keys of one side and a few blocks of the other.

use super::{Finder, Loaded, load};
use crate::error::Result;
use crate::input::Input;
use crate::job::Job;
use crate::source::spread_parts;
use crate::spec::{Side, Sides};

const PARTS_READ: usize = 4;

/// About the most rows that the output has. Neither side may be a stream.
pub fn estimate_rows(job: &Job, inputs: &Sides<Input>, build: Side) -> Result<u64> {
    let (kind, streamed) = (job.options.kind, build.other());
    let rows = Sides::from_fn(|side| inputs[side].weight().rows);
    if !kind.gives_pairs() && build == Side::Left {
        return Ok(rows.left);
    }
    let mut keys = inputs[build].keys_only()?;
    if !load(job, &mut keys)? {
        return Ok(u64::MAX / 2);
    }
    let loaded = Loaded::new(job, keys, &inputs[build].columns.keys, kind.gives_pairs())?;
    let mut finder = Finder::new(job, &loaded.table, &inputs[streamed].columns.keys);
    let (scan, mut read, mut given) = (inputs[streamed].scan_keys(job)?, 0, 0.0);
    for index in spread_parts(&*scan, PARTS_READ).0 {
        let Some(block) = scan.part(index)?.map(|mut part| part.next()).transpose()?.flatten() else {
            continue;
        };
        let matches = loaded.table.groups.resolve(finder.find(&block)?);
        let (entries, count) =
            (matches.entries(), |entry: usize| matches.counts.as_ref().map_or(1, |counts| counts[entry]));
        let pairs = matches
            .matched
            .set_indices()
            .map(|entry| f64::from(count(entry)) * entries.rows(entry).len() as f64);
        if kind.gives_pairs() || kind.keeps_matched_alone(streamed) {
            given += pairs.sum::<f64>();
        }
        if kind.keeps_unmatched(streamed) {
            given += entries.count(&!&matches.matched) as f64;
        }
        read += block.rows();
    }
    let alone = if kind.keeps_unmatched(build) { rows[build] } else { 0 };
    Ok(((given / read.max(1) as f64 * rows[streamed] as f64) as u64).min(u64::MAX / 4) + alone)
}
