//! Finding order, and so verifying any claim of it, by reading only the keys.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{PartKeys, Stretch, chain};
use crate::error::Result;
use crate::input::Input;
use crate::job::Job;
use crate::key::{Bound, KeyReader, Keys, NullRule};
use crate::source::Access;

/// Merging more stretches than this costs more than sorting.
const MOST_STRETCHES: usize = 128;

/// What reading a side's keys has shown.
pub struct Survey {
    /// `None` if it is unordered.
    pub stretches: Option<Vec<Stretch>>,
    pub saw_nulls: bool,
}

/// Reads the keys of `input` until it shows itself unordered. Not for a stream.
pub fn survey(job: &Job, input: &Input) -> Result<Survey> {
    let (scan, reader) = (input.scan_keys(job)?, &input.columns.keys);
    let (unordered, saw_nulls) = (AtomicBool::new(false), AtomicBool::new(false));
    let mut indices = 0..;
    let next = || if unordered.load(Relaxed) { Ok(None) } else { scan.part(indices.next().unwrap_or(0)) };
    // Keys in memory are checked far faster than a thread starts.
    let rows = input.facts.rows.filter(|_| input.facts.access == Access::InMemory).unwrap_or(u64::MAX);
    let workers = job.workers.at_most((rows / job.sizes.block_rows as u64) as usize);
    let parts = workers.map_as_they_come(next, |mut part| {
        let mut extremes = None;
        while let Some(block) = part.next()? {
            job.workers.check()?;
            let keys = reader.read(&block)?;
            saw_nulls.fetch_or(keys.parts.iter().any(|part| part.nulls.is_some()), Relaxed);
            unordered.fetch_or(!extend(&mut extremes, &keys), Relaxed);
            if unordered.load(Relaxed) {
                break;
            }
        }
        Ok(extremes)
    })?;
    let parts = parts
        .into_iter()
        .enumerate()
        .filter_map(|(part, keys)| keys.map(|(first, last)| PartKeys { parts: part..part + 1, first, last }));
    let stretches =
        (!unordered.into_inner()).then(|| chain(parts)).filter(|stretches| stretches.len() <= MOST_STRETCHES);
    Ok(Survey { stretches, saw_nulls: saw_nulls.into_inner() })
}

/// Moves the last of `extremes` to the end of `keys`, unless that breaks the order.
fn extend(extremes: &mut Option<(Bound, Bound)>, keys: &Keys) -> bool {
    let (first, last) = (keys.bound(0), keys.bound(keys.len() - 1));
    let ascends = extremes.as_ref().is_none_or(|(_, before)| *before <= first) && keys.ascend();
    *extremes = Some((extremes.take().map_or(first, |(first, _)| first), last));
    ascends
}

/// Whether what has been read of a stream is in key order.
pub fn held_rows_ascend(input: &Input) -> Result<bool> {
    let mut extremes = None;
    input
        .held_blocks()
        .iter()
        .try_fold(true, |all, block| Ok(all && extend(&mut extremes, &input.columns.keys.read(block)?)))
}

/// Whether `input` starts as if it was sorted with nulls first, and not last. Not for a stream.
pub fn nulls_come_first(job: &Job, input: &Input) -> Result<bool> {
    let (scan, nulls_last) = (input.scan_keys(job)?, &input.columns.keys);
    let nulls_first = KeyReader { nulls: NullRule { first: true, ..nulls_last.nulls }, ..nulls_last.clone() };
    let (mut if_first, mut if_last, mut index) = (None, None, 0);
    while let Some(mut part) = scan.part(index)? {
        while let Some(block) = part.next()? {
            let has_nulls = nulls_last.count_missing(&block)?.0 > 0;
            if (if_first.is_none() && !has_nulls) || !extend(&mut if_first, &nulls_first.read(&block)?) {
                return Ok(false);
            }
            let could_be_last = extend(&mut if_last, &nulls_last.read(&block)?);
            if !could_be_last || !has_nulls {
                return Ok(!could_be_last);
            }
            job.workers.check()?;
        }
        index += 1;
    }
    Ok(false)
}

/// Whether `input`, which is in key order, has a key twice in its first block. Not for a stream.
pub fn keys_repeat(job: &Job, input: &Input) -> Result<bool> {
    let Some(mut part) = input.scan_keys(job)?.part(0)? else { return Ok(false) };
    let Some(block) = part.next()? else { return Ok(false) };
    Ok(input.columns.keys.read(&block)?.with_whole_runs()?.len() < block.rows())
}
