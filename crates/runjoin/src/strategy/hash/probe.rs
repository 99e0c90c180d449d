//! Streaming one side past a table.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_buffer::BooleanBuffer;
use runjoin_arrays::gather::bits::set_positions;
use runjoin_arrays::gather::kernels::take;
use runjoin_arrays::gather::{Allowance, LONG_STRETCH, Selection};
use runjoin_runtime::Result;
use runjoin_table::source::Block;

use super::groups::Segment;
use super::partition::Scatter;
use super::{BuildSide, Finder, HashTable, MatchedBits, Work};
use crate::emit::{Emitter, Outlet, OutputSinks};
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::matches::{Entries, Matches, Settled};
use crate::memory::Reservation;
use crate::spec::{Side, Sides};
use crate::strategy::merge;

impl Work for OutputSinks<'_> {
    fn needs_lone(&self, side: Side) -> bool {
        Emitter::new(self, side).needs_lone(side)
    }

    fn probe(&self, build: Input, probe: Input, build_side: Side, elsewhere: Option<&Scatter>) -> Result<()> {
        let (job, emitter, reader) =
            (self.job, Emitter::new(self, build_side.other()), build.columns.keys.clone());
        let BuildSide { table, block, .. } = &BuildSide::new(job, build, &reader, emitter.needs_pairs())?;
        // A join that spills will need all its room again for the next partition.
        if job.spill.written() == 0 && elsewhere.is_none() {
            job.budget.release_unused();
        }
        Probe { job, emitter, table, build: block, regrouping: Regrouping::default() }
            .run(self, probe, elsewhere)
    }

    fn without_table(&self, inputs: Sides<Input>, smaller: Side) -> Result<()> {
        let job = self.job;
        job.decide("a key was too large for memory on both sides, so its rows were merged block by block");
        let probe = if Emitter::new(self, smaller).gives_pairs() { smaller.other() } else { Side::Left };
        merge::join(job, self, job.unreported(|| merge::order_both(job, inputs, Sides::default()))?, probe)
    }
}

/// A build side, ready to be probed.
struct Probe<'a> {
    job: &'a Job<'a>,
    emitter: Emitter<'a>,
    table: &'a HashTable,
    build: &'a Arc<Block>,
    regrouping: Regrouping,
}

/// The build rows rearranged so that each key's are side by side, and can be copied rather than gathered.
/// It is made once the join has given more pairs than that takes.
#[derive(Default)]
struct Regrouping {
    pairs: AtomicUsize,
    block: OnceLock<Option<(Arc<Block>, Reservation)>>,
}

/// One thread's state.
struct Prober<'a> {
    finder: Finder<'a>,
    marks: MatchedBits,
    /// By build row rather than by key: those that have passed the condition, where that matters.
    passed: MatchedBits,
}

impl Probe<'_> {
    /// Joins all of `probe`, but for the rows that `elsewhere` takes, and then emits lone build rows.
    fn run(&self, out: &OutputSinks, probe: Input, elsewhere: Option<&Scatter>) -> Result<()> {
        let reader = probe.columns.keys.clone();
        let mut useful_keys = Vec::new();
        if elsewhere.is_none()
            && !self.emitter.needs_unmatched(self.emitter.probe)
            && !reader.nulls.can_match()
        {
            useful_keys = vec![None; probe.columns.key_columns];
            reader
                .stored_integers()
                .for_each(|(position, part)| useful_keys[position] = self.table.range(part));
        }
        let (ids, tested_rows) =
            (self.table.groups.ids, if self.tracks_rows() { self.build.rows() } else { 0 });
        let probers = out.run(
            probe.into_parts(self.job, useful_keys)?,
            || Prober {
                marks: MatchedBits::new(ids),
                passed: MatchedBits::new(tested_rows),
                finder: Finder::new(self.job, self.table, &reader),
            },
            |prober, mut part, out| {
                while let Some(block) = part.next()? {
                    self.job.workers.check()?;
                    self.join_block(prober, &Arc::new(block), elsewhere, out)?;
                }
                Ok(())
            },
        )?;
        let (marks, passed): (Vec<_>, Vec<_>) =
            probers.into_iter().map(|prober| (prober.marks, prober.passed)).unzip();
        self.finish(out, &MatchedBits::union(marks, ids), &MatchedBits::union(passed, tested_rows))
    }

    fn marks_keys(&self) -> bool {
        self.job.options.count_matched || self.emitter.needs_lone(self.emitter.probe.other())
    }

    /// Whether build rows with one key may fare differently.
    fn tracks_rows(&self) -> bool {
        self.emitter.condition.is_some() && self.emitter.needs_lone(self.emitter.probe.other())
    }

    fn join_block(
        &self,
        prober: &mut Prober,
        block: &Arc<Block>,
        elsewhere: Option<&Scatter>,
        out: &mut Outlet,
    ) -> Result<()> {
        let (matches, here) = prober.finder.find_or_divert(block, elsewhere)?;
        let rows_here = here.as_ref().map_or(block.rows() as u64, |here| matches.entries().count(here));
        match matches.are_few() {
            _ if !self.marks_keys() => {}
            true => prober.marks.set(&take(&matches.first, &set_positions(&matches.matched, 0))),
            false => prober.marks.set(&matches.first),
        }
        self.job.count_matched(self.emitter.probe, matches.entries().count(&matches.matched));
        let matches = self.table.groups.resolve(matches);
        let (build, matches) = match self.regrouped(&matches) {
            Some(build) => (build, Matches { order: None, ..matches }),
            None => (self.build, matches),
        };
        self.emitter.matches(out, block, build, matches, here.as_ref(), |rows| prober.passed.set(rows))?;
        self.job.meter.matched(self.emitter.probe, rows_here);
        Ok(())
    }

    fn regrouped(&self, matches: &Matches) -> Option<&Arc<Block>> {
        let (order, counts) = (matches.order.filter(|_| !self.tracks_rows())?, matches.counts.as_ref()?);
        let pairs: usize = counts.iter().map(|&count| count as usize).sum();
        let so_far = self.regrouping.pairs.fetch_add(pairs, Relaxed) + pairs;
        if pairs < LONG_STRETCH * matches.matched.count_set_bits() || so_far < 2 * order.len() {
            return None;
        }
        let regroup = || {
            let (mut reservation, bytes) = (self.job.budget.reservation(), self.build.bytes().ok()?);
            let mut allowance = Allowance { bytes: 2 * bytes, compact: false };
            let rows = reservation
                .try_grow(allowance.bytes + size_of_val(order))
                .then(|| Selection::of_rows(order.to_vec()))?;
            Some((Arc::new(self.build.gathered(&rows, &mut allowance).ok()?), reservation))
        };
        self.regrouping.block.get_or_init(regroup).as_ref().map(|(block, _)| block)
    }

    /// Counts the build rows that matched, and emits those that the join gives by themselves.
    fn finish(&self, out: &OutputSinks, marks: &BooleanBuffer, passed: &BooleanBuffer) -> Result<()> {
        let side = self.emitter.probe.other();
        self.job.meter.matched(side, self.build.rows() as u64);
        let count = |segment: &Segment| {
            let marked = segment.bits(marks);
            self.job.count_matched(side, segment.entries().count(&marked));
            marked
        };
        if !self.marks_keys() {
            return Ok(());
        }
        let mut segments = self.table.groups.segments.iter();
        if !self.emitter.needs_lone(side) {
            let workers = self.job.workers.at_most(self.table.groups.ids >> 20);
            return workers.map(segments, |segment| Ok(count(segment).len())).map(drop);
        }
        let emit = |(): &mut (), segment: &Segment, out: &mut Outlet| {
            let (mut entries, mut matched) = (segment.entries(), count(segment));
            if self.tracks_rows() {
                let rows = entries.first_row..entries.rows(segment.len() - 1).end;
                (entries, matched) =
                    (Entries::rows_from(rows.start), passed.slice(rows.start as usize, rows.len()));
            }
            self.emitter
                .lone_rows(out, &Settled { side, block: self.build, entries, matched: &matched, here: None })
        };
        out.run(|| Ok(segments.next()), || (), emit).map(drop)
    }
}
