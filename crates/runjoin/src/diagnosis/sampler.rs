//! Random samples of each side's matched and unmatched keys, which are complete while they are small.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use parking_lot::Mutex;
use runjoin_arrays::gather::bits::set_positions;
use runjoin_arrays::gather::{Allowance, Column, Gathered, Refusal, Selection};
use runjoin_arrays::size::physical_bytes;
use runjoin_runtime::Result;
use runjoin_table::source::Block;

use crate::key::matches::{Entries, Settled};
use crate::key::{KeyReader, mix, show};
use crate::report::Key;
use crate::spec::{Side, Sides};

/// A sample is complete up to this many keys.
const MOST_COMPLETE: usize = 1 << 15;
/// Beyond that it has about this many: two such samples of ten million keys still have a dozen in common.
const MOST_SAMPLED: usize = 1 << 14;
/// The bytes of one sample, and what each piece of it costs besides its values.
const MOST_BYTES: usize = 2 << 20;
const PIECE_BYTES: usize = 256;

/// Some keys, as the input has them.
pub struct SampledKeys {
    pub arrays: Vec<ArrayRef>,
    /// How many rows each stands for: the length of its run.
    pub rows: Vec<u32>,
}

/// Each key was taken with a chance of one in 2^`level`.
#[derive(Default)]
pub struct KeySample {
    pub pieces: Vec<SampledKeys>,
    pub level: u32,
    /// The rows that it is a sample of.
    pub of_rows: u64,
    /// Whether keys were left out for their length.
    pub has_gaps: bool,
    keys: usize,
    bytes: usize,
    draws: u64,
}

#[derive(Default)]
pub struct Samples {
    pub matched: Sides<KeySample>,
    pub unmatched: Sides<KeySample>,
}

impl Samples {
    /// A side's unmatched and matched keys.
    pub fn of(&self, side: Side) -> [&KeySample; 2] {
        [&self.unmatched[side], &self.matched[side]]
    }
}

pub struct Sampler {
    /// The positions of the keys in each side's blocks.
    positions: Sides<Vec<usize>>,
    most_bytes: usize,
    /// Of the unmatched, then the matched.
    samples: [Sides<Mutex<KeySample>>; 2],
}

impl Sampler {
    /// Samples the first `keys` columns, which leaves out an as-of join's time.
    pub fn new(readers: Sides<&KeyReader>, keys: usize, working_bytes: usize) -> Self {
        let positions = Sides::from_fn(|side| {
            readers[side].columns[..keys].iter().map(|column| column.given_position()).collect()
        });
        Self {
            positions,
            most_bytes: (working_bytes / 32).clamp(MOST_BYTES / 8, MOST_BYTES),
            samples: Default::default(),
        }
    }

    pub fn observe(&self, rows: &Settled) -> Result<()> {
        for (samples, chosen) in self.samples.iter().zip([rows.among(!rows.matched), rows.matched.clone()]) {
            if chosen.has_true() {
                samples[rows.side].lock().add(rows, &chosen, &self.positions[rows.side], self.most_bytes)?;
            }
        }
        Ok(())
    }

    /// Takes in `count` right `entries` of an as-of join. They count as matched, since none is meant to be missed.
    pub fn observe_groups(&self, block: &Arc<Block>, entries: Entries, count: usize) -> Result<()> {
        self.observe(&Settled {
            side: Side::Right,
            block,
            entries,
            matched: &BooleanBuffer::new_set(count),
            here: None,
        })
    }

    /// What has been sampled since the last call.
    pub fn take(&self) -> Samples {
        let [unmatched, matched] =
            self.samples.each_ref().map(|of| Sides::from_fn(|side| std::mem::take(&mut *of[side].lock())));
        Samples { matched, unmatched }
    }
}

impl KeySample {
    pub fn is_complete(&self) -> bool {
        self.level == 0 && !self.has_gaps
    }

    /// How many rows `rows` of the sample stand for.
    pub fn scaled(&self, rows: u64) -> u64 {
        rows.saturating_mul(1 << self.level).min(self.of_rows)
    }

    /// The first few different keys.
    pub fn examples(&self, count: usize) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        let places = self.pieces.iter().flat_map(|piece| (0..piece.rows.len()).map(move |row| (piece, row)));
        for (piece, row) in places.take(100 * count) {
            let key = show(&piece.arrays, row)?;
            if keys.len() < count && !keys.contains(&key) {
                keys.push(key);
            }
        }
        Ok(keys)
    }

    fn draw(&mut self) -> u64 {
        self.draws += 1;
        mix(mix(self.draws))
    }

    fn add(
        &mut self,
        rows: &Settled,
        chosen: &BooleanBuffer,
        positions: &[usize],
        most_bytes: usize,
    ) -> Result<()> {
        self.of_rows += rows.entries.count(chosen);
        let count = chosen.count_set_bits();
        while self.keys + (count >> self.level) > if self.level == 0 { MOST_COMPLETE } else { MOST_SAMPLED }
            || self.bytes > most_bytes
        {
            self.halve()?;
        }
        let mut entries = if self.level == 0 { set_positions(chosen, 0) } else { Vec::new() };
        let mut entry = self.draw() % (1 << self.level);
        while self.level > 0 && entry < chosen.len() as u64 {
            entries.extend(chosen.value(entry as usize).then_some(entry as u32));
            entry += 1 + self.draw() % ((2 << self.level) - 1);
        }
        if entries.is_empty() {
            return Ok(());
        }
        let runs = entries.iter().map(|&entry| rows.entries.rows(entry as usize));
        let (firsts, lengths): (Vec<u32>, _) = runs.map(|run| (run.start, run.end - run.start)).unzip();
        let mut allowance = Allowance { bytes: most_bytes, compact: true };
        let arrays =
            positions.iter().map(|&position| rows.block.column(position)?.pick(&firsts, &mut allowance));
        match arrays.collect::<Gathered<_>>() {
            Ok(arrays) => self.keep(SampledKeys { arrays, rows: lengths }),
            Err(Refusal::TooLarge) => self.has_gaps = true,
            Err(Refusal::Failed(error)) => return Err(error),
        }
        Ok(())
    }

    fn keep(&mut self, piece: SampledKeys) {
        self.keys += piece.rows.len();
        self.bytes += piece.arrays.iter().map(|array| PIECE_BYTES + physical_bytes(array)).sum::<usize>();
        self.pieces.push(piece);
    }

    fn halve(&mut self) -> Result<()> {
        (self.level, self.keys, self.bytes) = (self.level + 1, 0, 0);
        for piece in std::mem::take(&mut self.pieces) {
            let kept: Vec<u32> = (0..piece.rows.len() as u32).filter(|_| self.draw() & 1 == 0).collect();
            let (rows, kept) =
                (kept.iter().map(|&key| piece.rows[key as usize]).collect(), Selection::of_rows(kept));
            let compact = || Allowance { compact: true, ..Allowance::unlimited() };
            let arrays = piece.arrays.into_iter().map(|array| Column::new(array).take(&kept, &mut compact()));
            if !kept.is_empty() {
                self.keep(SampledKeys { arrays: arrays.collect::<Gathered<_>>()?, rows });
            }
        }
        Ok(())
    }
}
