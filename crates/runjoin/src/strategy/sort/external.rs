//! Sorting a side of any size: as much as fits at a time, and then merging stretches until few enough remain.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use runjoin_runtime::Result;
use runjoin_table::source::Block;

use super::permutation::{BYTES_PER_ENTRY, permutation};
use super::stretch::{COPIES_IN_A_WALK, Stretch, StretchWriter, WORKING_FOR_A_MARKED_BYTE};
use super::{Ordered, SortedBlock, Walk};
use crate::execution::input::{BlockColumns, Input, Usage};
use crate::execution::job::Job;
use crate::key::{KeyBound, Keys};
use crate::memory::spill::{Segment, SpoolWriter};

/// Segments are sized so that at least this many stretches can be merged at once.
const FAN_IN: usize = 24;
/// A walk this small is allowed however little memory there is.
const SLIGHT_WALK_BYTES: usize = 1 << 20;

/// The memory for all threads' walks of one side.
fn walk_share(job: &Job) -> usize {
    job.sizes.working / 3
}

pub(super) fn segment_bytes(job: &Job, columns: &BlockColumns) -> usize {
    let least = (32 << 10).max(columns.schema.fields().len() << 10);
    (walk_share(job) / (job.sizes.threads * COPIES_IN_A_WALK * FAN_IN)).max(least).min(job.sizes.block_bytes)
}

/// The memory for the marks of each of many stretches.
fn mark_bytes(job: &Job) -> usize {
    job.sizes.working / (WORKING_FOR_A_MARKED_BYTE / 2 * FAN_IN * job.sizes.threads)
}

fn new_writer(job: &Job, columns: &BlockColumns, segment_bytes: usize, in_memory: usize) -> Arc<SpoolWriter> {
    let keys =
        columns.keys.columns.iter().flat_map(|key| key.text_position.into_iter().chain([key.position]));
    Arc::new(job.spool_writer(&columns.schema, segment_bytes, in_memory).with_keys(keys.collect()))
}

fn disk_writer(job: &Job, columns: &BlockColumns) -> Arc<SpoolWriter> {
    new_writer(job, columns, segment_bytes(job, columns), 0)
}

/// Sorts `input`. Rows with equal keys come in no particular order.
pub fn sort(job: &Job, mut input: Input) -> Result<Ordered> {
    let columns = input.columns.clone();
    let extra = |usage: &Usage| {
        usage.concat_bytes()
            + usage.key_bytes
            + usage.entries * (BYTES_PER_ENTRY + 16 * columns.keys.part_count())
    };
    let is_full = |usage: &Usage| {
        usage.rows > 0 && (!job.budget.has_room(extra(usage)) || usage.rows > i32::MAX as usize)
    };
    let mut tiers = Tiers { job, columns: &columns, tiers: Vec::new() };
    // The latest stretch, with its last key, since the next rows may carry it on.
    let (mut open, mut rows) = (None::<(StretchWriter, KeyBound)>, 0);
    loop {
        input.read_ahead(job, is_full, None)?;
        if input.usage().rows == 0 {
            break;
        }
        let (extra, bytes) = (extra(input.usage()), input.usage().bytes);
        let workers = job.workers.at_most(input.usage().entries / job.sizes.block_rows.div_ceil(4));
        let chunks = workers.map(input.held_blocks(), |block| columns.keys.read(&block)?.with_long_runs())?;
        let (block, mut reservation) = input.take_held(job);
        reservation.set(reservation.bytes() + extra);
        rows += block.rows() as u64;
        let keys = Keys::concat(&chunks.iter().collect::<Vec<_>>(), &workers)?;
        drop(chunks);
        let order = permutation(&keys, false, &workers)?;

        let mut stretch = match open.take() {
            None if input.has_ended() => Stretcher::new(job, &columns).stretch,
            Some((stretch, last)) if last <= keys.bound(order[0] as usize) => stretch,
            ended => {
                ended.into_iter().for_each(|(stretch, _)| tiers.add(0, stretch.finish(job)));
                StretchWriter::new(&tiers.writer(0), mark_bytes(job))
            }
        };
        let writer = stretch.writer().clone();
        let step = (order.len() / (bytes + bytes / 8).div_ceil(writer.segment_bytes()).max(1))
            .min(order.len().div_ceil(workers.threads()))
            .clamp(1, job.sizes.block_rows);
        let writers = job.large_rows.workers(job.room_to_read()).at_most(workers.threads());
        let written = writers.map(order.chunks(step), |entries| write(&writer, &block, &keys, entries))?;
        written.into_iter().flatten().try_for_each(|(segment, ends)| stretch.push(segment, &keys, ends))?;
        open = Some((stretch, keys.bound(order[order.len() - 1] as usize)));

        drop((block, keys, order, reservation, writer));
        if !input.has_ended() {
            tiers.merge_full()?;
        }
    }
    job.sorted_rows.fetch_add(rows, Relaxed);
    drop(input);
    let mut stretches: Vec<Stretch> = tiers.tiers.into_iter().flat_map(|tier| tier.stretches).collect();
    stretches.extend(open.map(|(stretch, _)| stretch.finish(job)));
    reduce(job, Ordered { columns, stretches, rows, _readers: None })
}

/// Writes `entries`, which ascend. Gives each segment with its first and its last entry.
fn write(
    writer: &SpoolWriter,
    block: &Block,
    keys: &Keys,
    entries: &[u32],
) -> Result<Vec<(Segment, (usize, usize))>> {
    let segments = writer.write(block, &keys.select(entries.to_vec()))?;
    let rows_of = |entry: u32| keys.rows_of(entry as usize..entry as usize + 1).len();
    let (mut position, mut entry_end, mut segment_end) = (0, rows_of(entries[0]), 0);
    let mut entry_of = |row: usize| {
        while entry_end <= row {
            position += 1;
            entry_end += rows_of(entries[position]);
        }
        entries[position] as usize
    };
    let with_ends = |segment: Segment| {
        let first = entry_of(segment_end);
        segment_end += segment.rows();
        (segment, (first, entry_of(segment_end - 1)))
    };
    Ok(segments.into_iter().map(with_ends).collect())
}

/// A sort's stretches by how often their rows have been merged. A tier that fills is merged into the next, so the
/// stretches stay few however long the input is.
struct Tiers<'a> {
    job: &'a Job<'a>,
    columns: &'a BlockColumns,
    tiers: Vec<Tier>,
}

/// Its stretches share their files, which close once they have been merged.
#[derive(Default)]
struct Tier {
    writer: Option<Arc<SpoolWriter>>,
    stretches: Vec<Stretch>,
}

impl Tiers<'_> {
    /// The writer for stretches of `tier`.
    fn writer(&mut self, tier: usize) -> Arc<SpoolWriter> {
        self.tiers.resize_with(self.tiers.len().max(tier + 1), Tier::default);
        self.tiers[tier].writer.get_or_insert_with(|| disk_writer(self.job, self.columns)).clone()
    }

    fn add(&mut self, tier: usize, stretch: Stretch) {
        self.tiers[tier].stretches.push(stretch);
    }

    fn merge_full(&mut self) -> Result<()> {
        let job = self.job;
        let is_full =
            |tier: &Tier| tier.stretches.len() >= job.sizes.threads * fan_in(job, &tier.stretches).max(2);
        while let Some(tier) = self.tiers.iter().position(is_full) {
            let full = std::mem::take(&mut self.tiers[tier]).stretches;
            let merged = merge(job, self.columns, &full, &self.writer(tier + 1))?;
            self.tiers[tier + 1].stretches.extend(merged);
        }
        Ok(())
    }
}

fn most_walk_bytes(stretches: &[Stretch]) -> usize {
    stretches.iter().map(|stretch| stretch.walk_bytes).max().unwrap_or(0).max(1)
}

/// How many such stretches every thread can walk at once.
fn fan_in(job: &Job, stretches: &[Stretch]) -> usize {
    let each = most_walk_bytes(stretches);
    // A second stretch spares a whole pass, and is worth more than the usual share.
    let has_second = each <= SLIGHT_WALK_BYTES.max(job.sizes.working / 2 / job.sizes.threads);
    1 + (walk_share(job) / (job.sizes.threads * each)).max(usize::from(has_second))
}

/// Merges `stretches` in as few groups as memory allows.
fn merge(
    job: &Job,
    columns: &BlockColumns,
    stretches: &[Stretch],
    writer: &Arc<SpoolWriter>,
) -> Result<Vec<Stretch>> {
    job.decide("too many sorted stretches to read at once were merged on disk first");
    let group = stretches.len().div_ceil(stretches.len().div_ceil(fan_in(job, stretches).max(2)));
    let walk_bytes = (group - 1).max(1) * most_walk_bytes(stretches);
    let workers = job.large_rows.workers(job.room_to_read());
    let workers = workers.at_most((job.sizes.working / 2).max(SLIGHT_WALK_BYTES) / walk_bytes);
    let mut reservation = job.budget.reservation();
    reservation.set(workers.threads() * walk_bytes);
    workers.map(stretches.chunks(group), |group| {
        let (mut walk, mut merged) = (Walk::new(columns, group), StretchWriter::new(writer, mark_bytes(job)));
        while let Some(span) = walk.next()? {
            workers.check()?;
            merged.add(&span, 0..span.keys.len())?;
        }
        Ok(merged.finish(job))
    })
}

/// The same rows in few enough stretches for every thread to walk them all at once.
pub fn reduce(job: &Job, mut side: Ordered) -> Result<Ordered> {
    loop {
        let (count, fan_in) = (side.stretches.len(), fan_in(job, &side.stretches));
        if count <= fan_in {
            return Ok(side);
        }
        // Only the shortest are merged, and no more of them than must be.
        let excess = count - fan_in;
        let merged_count = count.min(excess + excess.div_ceil(fan_in.max(2) - 1));
        side.stretches.sort_by_key(|stretch| std::cmp::Reverse(stretch.bytes));
        let shortest = side.stretches.split_off(count - merged_count);
        side.stretches.extend(merge(job, &side.columns, &shortest, &disk_writer(job, &side.columns))?);
    }
}

/// Makes a side of rows that already ascend, in memory as far as a spool may be.
pub struct Stretcher {
    columns: BlockColumns,
    stretch: StretchWriter,
}

impl Stretcher {
    pub fn new(job: &Job, columns: &BlockColumns) -> Self {
        let writer = new_writer(job, columns, job.sizes.block_bytes, job.spool_share());
        let stretch = StretchWriter::new(&writer, job.sizes.working / WORKING_FOR_A_MARKED_BYTE);
        Self { columns: columns.clone(), stretch }
    }

    pub fn add(&mut self, span: &SortedBlock, entries: Range<usize>) -> Result<()> {
        self.stretch.add(span, entries)
    }

    pub fn bytes(&self) -> usize {
        self.stretch.weight().bytes as usize
    }

    pub fn finish(self, job: &Job) -> Ordered {
        let rows = self.stretch.weight().rows;
        Ordered { columns: self.columns, stretches: vec![self.stretch.finish(job)], rows, _readers: None }
    }
}
