//! Finding order, and so verifying any claim of it, by reading only the keys.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use runjoin_runtime::Result;
use runjoin_table::source::{Access, Part};

use super::stretch::{Marks, Outline, WORKING_FOR_A_MARKED_BYTE};
use crate::execution::input::{Input, absorb_in_order};
use crate::execution::job::Job;
use crate::key::{KeyBound, KeyReader, Keys, NullRule};

/// Merging more stretches than this costs more than sorting.
const MOST_STRETCHES: usize = 128;

/// What reading a side's keys has shown.
pub struct Survey {
    pub order: KeyOrder,
    pub saw_nulls: bool,
}

/// What is known of the order of a side's keys.
#[derive(Default)]
pub enum KeyOrder {
    #[default]
    Unchecked,
    Unordered,
    /// The side is these stretches, each of which ascends.
    Stretches(Vec<Outline>),
}

impl KeyOrder {
    pub fn is_checked(&self) -> bool {
        !matches!(self, Self::Unchecked)
    }

    pub fn is_sorted(&self) -> bool {
        matches!(self, Self::Stretches(stretches) if stretches.len() <= 1)
    }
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
    let read = |mut part: Box<dyn Part>| {
        let (mut extremes, mut longest_key) = (None, 0);
        while let Some(block) = part.next()? {
            job.workers.check()?;
            let keys = reader.read(&block)?;
            saw_nulls.fetch_or(keys.parts.iter().any(|part| part.nulls.is_some()), Relaxed);
            unordered.fetch_or(!extend(&mut extremes, &keys), Relaxed);
            if let Some((_, last)) = &extremes {
                longest_key = last.len().max(longest_key);
            }
            if unordered.load(Relaxed) {
                break;
            }
        }
        Ok(extremes.map(|extremes| (extremes, longest_key)))
    };
    let mut chain = Chain::new(job);
    absorb_in_order(&workers, next, read, |keys| {
        chain.add(keys);
        unordered.fetch_or(chain.stretches.len() > MOST_STRETCHES, Relaxed);
        Ok(())
    })?;
    Ok(Survey {
        order: if unordered.into_inner() { KeyOrder::Unordered } else { KeyOrder::Stretches(chain.finish()) },
        saw_nulls: saw_nulls.into_inner(),
    })
}

/// Joins neighbouring parts into as few stretches as their keys allow.
struct Chain {
    stretches: Vec<Outline>,
    marks: Marks,
    parts: usize,
    last: Option<KeyBound>,
}

impl Chain {
    fn new(job: &Job) -> Self {
        let marks = Marks::new(job.sizes.working / WORKING_FOR_A_MARKED_BYTE);
        Self { stretches: Vec::new(), marks, parts: 0, last: None }
    }

    /// Adds the next part, with its first and last key and the length of its longest, unless it has no rows.
    fn add(&mut self, keys: Option<((KeyBound, KeyBound), usize)>) {
        let part = self.parts;
        self.parts += 1;
        let Some(((first, last), longest_key)) = keys else { return };
        let goes_on = self.last.replace(last.clone()).is_some_and(|before| before <= first);
        match self.stretches.last_mut().filter(|_| goes_on) {
            Some(stretch) => {
                stretch.parts.end = part + 1;
                stretch.longest_key = stretch.longest_key.max(longest_key);
            }
            None => self.stretches.push(Outline { parts: part..part + 1, marks: Vec::new(), longest_key }),
        }
        self.marks.offer(part, || (first, last));
    }

    fn finish(mut self) -> Vec<Outline> {
        let marks = &mut self.marks.list;
        for stretch in self.stretches.iter_mut().rev() {
            stretch.marks = marks.split_off(marks.partition_point(|mark| mark.part < stretch.parts.start));
        }
        self.stretches
    }
}

/// Moves the last of `extremes` to the end of `keys`, unless that breaks the order.
fn extend(extremes: &mut Option<(KeyBound, KeyBound)>, keys: &Keys) -> bool {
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
