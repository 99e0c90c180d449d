//! Counting each key's rows on both sides, which tells a join's size without making any of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_buffer::BooleanBuffer;
use parking_lot::Mutex;
use runjoin_runtime::Result;
use runjoin_table::source::Block;

use super::partition::Scatter;
use super::{BuildSide, Finder, Work, find_smaller, join_at};
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::matches::{Entries, Settled};
use crate::key::{KeyBound, KeyReader};
use crate::memory::spill::Spool;
use crate::report::{HeavyKey, Key};
use crate::spec::{Side, Sides};

/// How many of the heaviest keys are named.
const KEYS_NAMED: usize = 5;
/// Each thread counts this many ids at a time by itself, since all would contend for the counters of frequent keys.
const PRIVATE_IDS: usize = 1 << 10;

/// What the keys that count add up to: those that match, or those that repeat.
#[derive(Default)]
pub struct Census {
    pub keys: u64,
    pub rows: Sides<u64>,
    pub pairs: u128,
    /// The heaviest first.
    pub heaviest: Vec<HeavyKey>,
}

/// Which keys count, and what they are ranked by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CensusScope {
    /// Those that match, by their pairs of rows.
    Pairs,
    /// Those that match, by their left rows.
    LeftRows,
    /// Those that this side has more than once, by its rows.
    Repeats(Side),
}

impl CensusScope {
    /// 0 for a key that does not count.
    fn weight(self, rows: Sides<u64>) -> u64 {
        match self {
            Self::Pairs => rows.left.saturating_mul(rows.right),
            Self::LeftRows if rows.right > 0 => rows.left,
            Self::Repeats(side) if rows[side] > 1 => rows[side],
            _ => 0,
        }
    }

    fn has_both_sides(self) -> bool {
        !matches!(self, Self::Repeats(_))
    }
}

/// Counts the keys that `inputs` have in common.
pub fn count_both(job: &Job, mut inputs: Sides<Input>, counted: CensusScope) -> Result<Census> {
    let build_side = job.unreported(|| find_smaller(job, &mut inputs))?;
    inputs[build_side.other()].rewind();
    Counter { job, counted, census: Mutex::default() }.run(inputs, build_side)
}

/// Counts the keys that `input` has more than once.
pub fn count_repeats(job: &Job, side: Side, input: Input) -> Result<Census> {
    let nothing = Input::of_spool(&input.columns, Spool::new(job.spool_writer(&input.columns.schema, 0, 0)))?;
    Counter { job, counted: CensusScope::Repeats(side), census: Mutex::default() }
        .run(Sides::with(side, input, nothing), side)
}

struct Counter<'a> {
    job: &'a Job<'a>,
    counted: CensusScope,
    census: Mutex<Census>,
}

impl Counter<'_> {
    fn run(self, inputs: Sides<Input>, build_side: Side) -> Result<Census> {
        self.job.unreported(|| join_at(self.job, &self, inputs, build_side, 0))?;
        Ok(self.census.into_inner())
    }

    /// Adds up `keys`, of which only the heaviest are given to `name`.
    fn add<K>(
        &self,
        keys: impl Iterator<Item = (K, Sides<u64>)>,
        name: impl Fn(K) -> Result<Key>,
    ) -> Result<()> {
        let census = &mut *self.census.lock();
        let mut top: Vec<(u64, K, Sides<u64>)> = Vec::new();
        for (key, rows) in keys {
            let weight = self.counted.weight(rows);
            if weight == 0 {
                continue;
            }
            census.keys += 1;
            census.rows = Sides::from_fn(|side| census.rows[side] + rows[side]);
            census.pairs += u128::from(rows.left) * u128::from(rows.right);
            if top.len() < KEYS_NAMED || weight > top[KEYS_NAMED - 1].0 {
                top.insert(top.partition_point(|heavier| heavier.0 >= weight), (weight, key, rows));
                top.truncate(KEYS_NAMED);
            }
        }
        for (output_rows, key, Sides { left: left_rows, right: right_rows }) in top {
            census.heaviest.push(HeavyKey { key: name(key)?, left_rows, right_rows, output_rows });
        }
        census.heaviest.sort_by_key(|key| Reverse(key.output_rows));
        census.heaviest.truncate(KEYS_NAMED);
        Ok(())
    }

    fn observe(&self, rows: &Settled) -> Result<()> {
        self.job
            .sampler
            .iter()
            .filter(|_| self.counted.has_both_sides())
            .try_for_each(|sampler| sampler.observe(rows))
    }

    /// How many probe rows match each id.
    fn count_probe(
        &self,
        build: &BuildSide,
        probe: Input,
        side: Side,
        elsewhere: Option<&Scatter>,
    ) -> Result<Vec<u64>> {
        let (reader, ids) = (probe.columns.keys.clone(), build.table.groups.ids);
        let counts: Vec<AtomicU64> = (0..ids).map(|_| AtomicU64::new(0)).collect();
        let share = |(id, rows): (usize, u64)| {
            if rows > 0 {
                counts[id].fetch_add(rows, Relaxed);
            }
        };
        self.job.workers.map_as_they_come(probe.into_parts(self.job, Vec::new())?, |mut part| {
            let mut finder = Finder::new(self.job, &build.table, &reader);
            let mut own = vec![(0, 0); PRIVATE_IDS];
            while let Some(block) = part.next()?.map(Arc::new) {
                self.job.workers.check()?;
                let (matches, here) = finder.find_or_divert(&block, elsewhere)?;
                let (entries, matched) = (matches.entries(), &matches.matched);
                let hits = matched
                    .set_indices()
                    .map(|entry| (matches.first[entry] as usize, entries.rows(entry).len() as u64));
                for (id, rows) in hits {
                    let slot = &mut own[id % PRIVATE_IDS];
                    if slot.0 != id {
                        share(std::mem::replace(slot, (id, 0)));
                    }
                    slot.1 += rows;
                }
                self.observe(&Settled { side, block: &block, entries, matched, here: here.as_ref() })?;
                self.job.meter.matched(side, here.map_or(block.rows() as u64, |here| entries.count(&here)));
            }
            own.into_iter().for_each(share);
            Ok(())
        })?;
        Ok(counts.into_iter().map(AtomicU64::into_inner).collect())
    }
}

impl Work for Counter<'_> {
    fn needs_lone(&self, side: Side) -> bool {
        self.counted == CensusScope::Repeats(side)
            || (self.counted.has_both_sides() && self.job.sampler.is_some())
    }

    fn may_swap(&self) -> bool {
        self.counted.has_both_sides()
    }

    fn probe(&self, build: Input, probe: Input, build_side: Side, elsewhere: Option<&Scatter>) -> Result<()> {
        let reader = build.columns.keys.clone();
        let build = BuildSide::new(self.job, build, &reader, false)?;
        let theirs = self.count_probe(&build, probe, build_side.other(), elsewhere)?;
        let (segments, mut own) = (&build.table.groups.segments, vec![0u32; theirs.len()]);
        let is_matched = BooleanBuffer::collect_bool(theirs.len(), |id| theirs[id] > 0);
        for segment in segments {
            let entries = segment.entries();
            (0..segment.len())
                .for_each(|entry| own[segment.id(entry) as usize] += entries.rows(entry).len() as u32);
            self.observe(&Settled {
                side: build_side,
                block: &build.block,
                entries,
                matched: &segment.bits(&is_matched),
                here: None,
            })?;
        }
        self.job.meter.matched(build_side, build.block.rows() as u64);
        let usable = segments.iter().enumerate().flat_map(|(position, segment)| {
            let is_usable = |id: &u32| {
                segment
                    .usable
                    .as_ref()
                    .is_none_or(|usable| usable.is_valid((id - segment.own_ids.start) as usize))
            };
            segment.own_ids.clone().filter(is_usable).map(move |id| (position, id))
        });
        let keys = usable.map(|key @ (_, id)| {
            (key, Sides::with(build_side, own[id as usize].into(), theirs[id as usize]))
        });
        self.add(keys, |(position, id)| {
            let segment = &segments[position];
            let entry = (0..segment.len())
                .find(|&entry| segment.id(entry) == id)
                .expect("an id in use is its own entry's");
            reader.show(&build.block, segment.entries().rows(entry).start)
        })
    }

    fn without_table(&self, inputs: Sides<Input>, _: Side) -> Result<()> {
        let mut known: BTreeMap<KeyBound, (Key, Sides<u64>)> = BTreeMap::new();
        let mut add = |side: Side, reader: &KeyReader, block: &Block| {
            let keys = reader.read(block)?.with_whole_runs()?;
            let (usable, entries) = (reader.usable(&keys), Entries::of(&keys, 0..keys.len()));
            for entry in
                (0..keys.len()).filter(|&entry| usable.as_ref().is_none_or(|usable| usable.is_valid(entry)))
            {
                let (bound, rows) = (keys.bound(entry), entries.rows(entry));
                if !known.contains_key(&bound) {
                    known.insert(bound.clone(), (reader.show(block, rows.start)?, Sides::default()));
                }
                known.entry(bound).and_modify(|(_, counts)| counts[side] += rows.len() as u64);
            }
            self.job.workers.check()
        };
        for (side, input) in [(Side::Left, inputs.left), (Side::Right, inputs.right)] {
            let (reader, mut next) = (input.columns.keys.clone(), input.into_parts(self.job, Vec::new())?);
            while let Some(mut part) = next()? {
                while let Some(block) = part.next()? {
                    add(side, &reader, &block)?;
                }
            }
        }
        self.add(known.values().map(|(key, rows)| (key, *rows)), |key| Ok(key.clone()))
    }
}
