//! Estimating a join's size from all keys of one side and a few blocks of the other.

use runjoin_runtime::Result;
use runjoin_table::source::spread_parts;

use super::{BuildSide, Finder, load};
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::spec::{Side, Sides};

const PARTS_READ: usize = 4;
/// More than any input has, with room to be doubled.
const UNKNOWN: u64 = u64::MAX / 2;

/// About the most rows that the output has. Neither side may be a stream.
pub fn estimate_rows(job: &Job, inputs: &Sides<Input>, build_side: Side) -> Result<u64> {
    let (kind, probe) = (job.options.kind, build_side.other());
    let rows = Sides::from_fn(|side| inputs[side].weight().rows);
    if !kind.gives_pairs() && build_side == Side::Left {
        return Ok(rows.left);
    }
    let mut keys = inputs[build_side].keys_only()?;
    if !load(job, &mut keys)? {
        return Ok(UNKNOWN);
    }
    let build = BuildSide::new(job, keys, &inputs[build_side].columns.keys, kind.gives_pairs())?;
    let mut finder = Finder::new(job, &build.table, &inputs[probe].columns.keys);
    let (scan, mut read, mut found, mut pairs) = (inputs[probe].scan_keys(job)?, 0, 0, 0.0);
    for index in spread_parts(&*scan, PARTS_READ).0 {
        let Some(block) = scan.part(index)?.map(|mut part| part.next()).transpose()?.flatten() else {
            continue;
        };
        let matches = build.table.groups.resolve(finder.find(&block)?);
        let (entries, count) =
            (matches.entries(), |entry: usize| matches.counts.as_ref().map_or(1, |counts| counts[entry]));
        let pairs_of = |entry| f64::from(count(entry)) * entries.rows(entry).len() as f64;
        pairs += matches.matched.set_indices().map(pairs_of).sum::<f64>();
        found += entries.count(&matches.matched);
        read += block.rows();
    }
    let growth = rows[probe] as f64 / read.max(1) as f64;
    // Any build row may be unmatched.
    let matched = Sides::with(build_side, 0, rows[probe].min((found as f64 * growth) as u64));
    Ok(kind.output_rows(rows, matched, (pairs * growth) as u64 as u128).min(UNKNOWN.into()) as u64)
}
