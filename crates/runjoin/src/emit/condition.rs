//! Residual conditions: pairs with equal keys are tested, a batch at a time, on the columns that the test reads.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, Buffer};
use runjoin_arrays::gather::bits::set_positions;
use runjoin_arrays::gather::kernels::take;
use runjoin_arrays::gather::{Allowance, Gathered, Selection, in_pieces};
use runjoin_runtime::{Error, Result};
use runjoin_table::source::Block;

use super::pairs::Pairs;
use super::{Emitter, Outlet, single_pairs};
use crate::execution::job::BoundCondition;
use crate::key::matches::{Entries, Matches, Settled};
use crate::spec::Sides;

/// Which of some probe rows have been in a pair that passed.
pub struct Passed {
    rows: Range<u32>,
    words: Vec<u64>,
}

impl Passed {
    pub fn none(rows: Range<u32>) -> Self {
        Self { words: vec![0; rows.len().div_ceil(64)], rows }
    }

    fn set(&mut self, rows: &[u32]) {
        for at in rows.iter().map(|row| (row - self.rows.start) as usize) {
            self.words[at / 64] |= (1u64 << (at % 64)).to_le();
        }
    }

    fn has_all(&self, rows: Range<u32>) -> bool {
        rows.map(|row| (row - self.rows.start) as usize)
            .all(|at| u64::from_le(self.words[at / 64]) >> (at % 64) & 1 == 1)
    }
}

impl Emitter<'_> {
    /// Tests the pairs of `matches`, and emits those that pass if the join gives pairs.
    pub fn test_pairs(
        self,
        out: &mut Outlet,
        probe: &Arc<Block>,
        build: &Arc<Block>,
        matches: &Matches,
        passed: &mut Passed,
        mut passed_build: impl FnMut(&[u32]),
    ) -> Result<()> {
        let entries = matches.entries();
        let mut test = |out: &mut Outlet, passed: &mut Passed, own: Selection, theirs: Selection| {
            let bits = self.evaluate(out, Sides::with(self.probe, (&**probe, &own), (&**build, &theirs)))?;
            let (own, theirs) = match (bits.has_true(), bits.has_false()) {
                (false, _) => return Ok(()),
                (true, false) => (own, theirs),
                (true, true) => {
                    let kept = set_positions(&bits, 0);
                    (
                        Selection::of_rows(take(own.indices(), &kept)),
                        Selection::of_rows(take(theirs.indices(), &kept)),
                    )
                }
            };
            if self.needs_lone(self.probe) {
                passed.set(own.indices());
            }
            if self.needs_lone(self.probe.other()) {
                passed_build(theirs.indices());
            }
            if self.pairs { self.send(out, (probe, own), (build, theirs)) } else { Ok(()) }
        };
        if matches.counts.is_none() && matches.ends.is_none() {
            let kept = Some(&matches.matched).filter(|matched| matched.has_false());
            let (own, theirs) = single_pairs(&mut matches.clone(), kept, false);
            return test(out, passed, own, theirs);
        }

        // Where one pair that passes settles a row, its pairs are tried in growing rounds until one does.
        let one_is_enough = !self.pairs && !self.needs_lone(self.probe.other());
        let count = |entry: usize| matches.counts.as_ref().map_or(1, |counts| counts[entry]);
        let (mut open, mut tried) = (set_positions(&matches.matched, 0), 0u32);
        while !open.is_empty() {
            let until = if one_is_enough { tried.saturating_mul(8).max(8) } else { u32::MAX };
            let mut pairs =
                Pairs::new(out.batch_rows(), matches.order, out.keeps_row_order(), |own, theirs| {
                    test(out, passed, own, theirs)
                });
            for entry in open.iter().map(|&entry| entry as usize) {
                pairs.add(
                    entries.rows(entry),
                    matches.first[entry] + tried,
                    count(entry).min(until) - tried,
                )?;
            }
            pairs.flush()?;
            open.retain(|&entry| {
                count(entry as usize) > until && !passed.has_all(entries.rows(entry as usize))
            });
            tried = until;
        }
        Ok(())
    }

    /// Emits the probe rows that go by themselves, once all their pairs have been tested.
    pub fn settle(
        self,
        out: &mut Outlet,
        block: &Arc<Block>,
        passed: Passed,
        here: Option<&BooleanBuffer>,
    ) -> Result<()> {
        let matched = &BooleanBuffer::new(Buffer::from_vec(passed.words), 0, passed.rows.len());
        let entries = Entries::rows_from(passed.rows.start);
        self.lone_rows(out, &Settled { side: self.probe, block, entries, matched, here })
    }

    fn evaluate(self, out: &Outlet, pairs: Sides<(&Block, &Selection)>) -> Result<BooleanBuffer> {
        let (job, len) = (out.job(), pairs.left.1.len());
        let Some(BoundCondition { condition, columns }) = self.condition else {
            return Ok(BooleanBuffer::new_set(len));
        };
        let mut bits = arrow_buffer::BooleanBufferBuilder::new(len);
        let allowance = Allowance { bytes: job.sizes.block_bytes, compact: false };
        in_pieces(len, job.sizes.block_rows, allowance, |part, allowance| {
            job.workers.check()?;
            let sliced = Sides::from_fn(|side| (part.len() < len).then(|| pairs[side].1.slice(part.clone())));
            let columns = columns.iter().map(|&(side, position, ref data_type)| {
                let (block, rows) = pairs[side];

                block.column(position)?.take_as(data_type, sliced[side].as_ref().unwrap_or(rows), allowance)
            });
            let passed = (condition.test)(columns.collect::<Gathered<_>>()?, part.len())?;
            if passed.len() != part.len() {
                return Err(Error::Usage(format!(
                    "a condition gave {} answers for {} pairs",
                    passed.len(),
                    part.len()
                ))
                .into());
            }
            bits.append_buffer(&passed);
            Ok(())
        })?;
        Ok(bits.finish())
    }
}
