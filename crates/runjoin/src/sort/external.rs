//! Sorting a side of any size: as much as fits at a time, and then merging stretches until few enough remain.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::permutation::{BYTES_PER_ENTRY, permutation};
use super::{Ordered, PartKeys, Span, Stretch, Walk, chain};
use crate::error::Result;
use crate::gather::{Selection, Shape};
use crate::input::{Columns, Input, Usage};
use crate::job::Job;
use crate::key::{Bound, Keys};
use crate::source::Block;
use crate::spill::{Piece, Spool, SpoolWriter};

/// Of a stretch's block, a walk has the block itself, its share of the merged ones, and their keys.
pub(super) const COPIES_IN_A_WALK: usize = 4;
/// Pieces are sized so that at least this many stretches can be merged at once.
const FAN_IN: usize = 24;

/// The memory for all threads' walks of one side.
fn walk_share(job: &Job) -> usize {
    job.sizes.working / 3
}

pub(super) fn piece_bytes(job: &Job, columns: &Columns) -> usize {
    let least = (32 << 10).max(columns.schema.fields().len() << 10);
    (walk_share(job) / (job.sizes.threads * COPIES_IN_A_WALK * FAN_IN)).max(least).min(job.sizes.block_bytes)
}

/// Pieces whose keys ascend, with the first and the last key.
type Written = (Vec<Piece>, Bound, Bound);

/// The keys noted for pieces stay in memory, so they may take one part in this many of what the pieces do.
const BYTES_FOR_A_NOTED_BYTE: u64 = 128;

/// Adds `more`, joining pieces whose keys are too long to be noted for each.
fn append(written: &mut Vec<Written>, more: impl IntoIterator<Item = Written>) {
    for (pieces, first, last) in more {
        match written.last_mut() {
            Some((own, own_first, own_last))
                if *own_last <= first
                    && Spool::weigh(own).bytes
                        < BYTES_FOR_A_NOTED_BYTE * (own_first.len() + own_last.len()) as u64 =>
            {
                own.extend(pieces);
                *own_last = last;
            }
            _ => written.push((pieces, first, last)),
        }
    }
}

/// Sorts `input`. Rows with equal keys come in no particular order.
pub fn sort(job: &Job, mut input: Input) -> Result<Ordered> {
    let columns = input.columns.clone();
    // Long keys may each be noted twice, as the first and the last of a piece.
    let extra = |usage: &Usage| {
        usage.concat_bytes()
            + usage.key_bytes * if usage.key_bytes > 256 * usage.rows { 3 } else { 1 }
            + usage.entries * (BYTES_PER_ENTRY + 16 * columns.keys.part_count())
    };
    let is_full = |usage: &Usage| {
        usage.rows > 0 && (!job.budget.has_room(extra(usage)) || usage.rows > i32::MAX as usize)
    };
    let (mut writer, mut written) = (None, Vec::new());
    while !input.has_ended() || input.usage().rows > 0 {
        input.read_ahead(job, is_full, None)?;
        let (extra, bytes) = (extra(input.usage()), input.usage().bytes);
        let (piece_bytes, writer) = &*writer.get_or_insert_with(|| {
            let (piece_bytes, in_memory) = if input.has_ended() {
                (job.sizes.block_bytes, job.spool_share())
            } else {
                (piece_bytes(job, &columns), 0)
            };
            (piece_bytes, job.spool_writer(&columns.schema, piece_bytes, in_memory))
        });
        let workers = job.workers.at_most(input.usage().entries / job.sizes.block_rows.div_ceil(4));
        let chunks = workers.map(input.held_blocks(), |block| columns.keys.read(&block)?.with_long_runs())?;
        if chunks.is_empty() {
            break;
        }
        let (block, mut reservation) = input.take_held(job);
        reservation.set(reservation.bytes() + extra);
        job.sorted_rows.fetch_add(block.rows() as u64, Relaxed);
        let keys = Keys::concat(&chunks.iter().collect::<Vec<_>>(), &workers)?;
        drop(chunks);
        let order = permutation(&keys, false, &workers)?;
        let step = (order.len() / (bytes + bytes / 8).div_ceil(*piece_bytes).max(1))
            .min(order.len().div_ceil(workers.threads()))
            .clamp(1, job.sizes.block_rows);
        append(
            &mut written,
            workers
                .map(order.chunks(step), |entries| write(writer, &block, &keys, entries))?
                .into_iter()
                .flatten(),
        );
    }
    reduce(job, of_written(job, &columns, written)?)
}

/// Writes `entries`, which ascend, and notes the first and last key of each piece.
fn write(writer: &SpoolWriter, block: &Block, keys: &Keys, entries: &[u32]) -> Result<Vec<Written>> {
    let pieces = writer.write(block, &keys.select(entries.to_vec()))?;
    let rows_of = |entry: &u32| keys.rows_of(*entry as usize..*entry as usize + 1).len();
    let (mut position, mut end) = (0, rows_of(&entries[0]));
    Ok(bounded(pieces, |row| {
        while end <= row {
            position += 1;
            end += rows_of(&entries[position]);
        }
        keys.bound(entries[position] as usize)
    }))
}

fn write_span(writer: &SpoolWriter, span: &Span, entries: Range<usize>) -> Result<Vec<Written>> {
    let rows = span.keys.rows_of(entries);
    let pieces = writer.write(&span.block, &Selection::new(Shape::Range(rows.clone())))?;
    Ok(bounded(pieces, |row| span.keys.bound(span.keys.entry_of(rows.start as usize + row))))
}

/// Makes one stretch of rows that already ascend, in memory as far as a spool may be.
pub struct Stretcher {
    columns: Columns,
    writer: SpoolWriter,
    written: Vec<Written>,
    bytes: usize,
}

impl Stretcher {
    pub fn new(job: &Job, columns: &Columns) -> Self {
        let writer = job.spool_writer(&columns.schema, job.sizes.block_bytes, job.spool_share());
        Self { columns: columns.clone(), writer, written: Vec::new(), bytes: 0 }
    }

    pub fn add(&mut self, span: &Span, entries: Range<usize>) -> Result<()> {
        let written = write_span(&self.writer, span, entries)?;
        self.bytes += written.iter().map(|(pieces, ..)| Spool::weigh(pieces).bytes as usize).sum::<usize>();
        append(&mut self.written, written);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn finish(self, job: &Job) -> Result<Ordered> {
        of_written(job, &self.columns, self.written)
    }
}

/// `key_at` is asked for rows in ascending order.
fn bounded(pieces: Vec<Piece>, mut key_at: impl FnMut(usize) -> Bound) -> Vec<Written> {
    let mut end = 0;
    let bounded = pieces.into_iter().map(|piece| {
        let first = key_at(end);
        end += piece.rows();
        (vec![piece], first, key_at(end - 1))
    });
    bounded.collect()
}

fn of_written(job: &Job, columns: &Columns, written: Vec<Written>) -> Result<Ordered> {
    let (mut pieces, mut parts) = (Vec::new(), Vec::new());
    for (own, first, last) in written {
        parts.push(PartKeys { parts: pieces.len()..pieces.len() + own.len(), first, last });
        pieces.extend(own);
    }
    Ordered::new(job, &Input::of_pieces(columns, pieces)?, chain(parts))
}

/// The same rows in few enough stretches for every thread to walk them all at once.
pub fn reduce(job: &Job, mut side: Ordered) -> Result<Ordered> {
    loop {
        let fan_in = (walk_share(job) / (job.sizes.threads * side.stretch_bytes) + 1).max(2);
        if side.stretches.len() <= fan_in {
            return Ok(side);
        }
        job.decide("too many sorted stretches to read at once were merged on disk first");
        let mut reservation = job.budget.reservation();
        reservation.set(job.sizes.threads * (fan_in - 1) * side.stretch_bytes);
        let writer = job.spool_writer(&side.columns.schema, piece_bytes(job, &side.columns), 0);
        let group = side.stretches.len().div_ceil(side.stretches.len().div_ceil(fan_in));
        let merged = job.workers.map(side.stretches.chunks(group), |group: &[Stretch]| {
            let (mut walk, mut written) = (Walk::new(&side, group.iter().map(Vec::as_slice)), Vec::new());
            while let Some(span) = walk.next()? {
                job.workers.check()?;
                append(&mut written, write_span(&writer, &span, 0..span.keys.len())?);
            }
            Ok(written)
        })?;
        side = of_written(job, &side.columns, merged.into_iter().flatten().collect())?;
    }
}
