//! The merge join: walk both sides in key order, so that neither has to be in memory.
//!
//! `sort` first finds each side to be in order, or puts it in order. The *probe* side is then cut into *morsels*,
//! ranges of keys that threads take one at a time. For its morsel, a thread moves a cursor through the other side,
//! which is called the *build* side as in the hash join, although only a few of its blocks are ever held.
//!
//! ```text
//! probe   | 1 2 2 4 | 5 7 7 9 |     two morsels
//! build   | 2 3 | 4 7 | 7 7 | 8 |   four blocks; the key 7 lies across two
//! ```
//!
//! A probe block is matched with a build block by one search through both (`search`). The cursor then moves on from
//! whichever ends first. Build rows that it passes have met every key that could match them, so they are *settled*:
//! counted, and given by themselves if the join wants that.
//!
//! A key whose build rows lie across blocks is joined with one block after another, reading them again for each block
//! of its probe rows. That needs no more memory however large the key is, which is why the hash join hands such keys
//! over. Sides whose order is guaranteed need no second pass, and are merged as they arrive (`streams`).

mod cursor;
mod search;
mod streams;

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use runjoin_arrays::gather::{Allowance, NO_ROW, Selection, Shape};
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;
use runjoin_table::source::Block;

use cursor::BuildCursor;
pub use streams::join_as_they_arrive;

use crate::emit::{Emitter, Outlet, OutputSinks, Passed};
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::KeyBound;
use crate::key::matches::{Entries, Matches, Settled};
use crate::spec::{Order, Side, Sides};
use crate::strategy::sort::{self, KeyOrder, Morsel, Ordered, SortedBlock};

/// Puts both sides in key order, sorting only what is not in it.
pub fn order_both(job: &Job, inputs: Sides<Input>, orders: Sides<KeyOrder>) -> Result<Sides<Ordered>> {
    Ok(Sides {
        left: order(job, Side::Left, inputs.left, orders.left)?,
        right: order(job, Side::Right, inputs.right, orders.right)?,
    })
}

fn order(job: &Job, side: Side, input: Input, known: KeyOrder) -> Result<Ordered> {
    let known = if known.is_checked() { known } else { sort::survey(job, &input)?.order };
    let KeyOrder::Stretches(stretches) = known else {
        job.decide(format!("the {side} side is not in key order, so it is sorted"));
        return sort::sort(job, input);
    };
    if stretches.len() > 1 {
        job.decide(format!(
            "the {side} side is {} sorted stretches, merged as they are read",
            stretches.len()
        ));
    }
    sort::reduce(job, Ordered::new(job, &input, stretches)?)
}

/// Joins two ordered sides. For a semi or anti join, `probe` is the left.
pub fn join(job: &Job, out: &OutputSinks, sides: Sides<Ordered>, probe: Side) -> Result<()> {
    let emitter = Emitter::new(out, probe);
    if emitter.condition.is_none() {
        return pass(job, out, &sides, emitter, true);
    }
    // Several threads may test the build rows of one key, so those are settled in a pass of their own.
    let (first, second) = emitter.in_two_passes();
    pass(job, out, &sides, first, true)?;
    second.map_or(Ok(()), |second| pass(job, out, &sides, second, false))
}

fn pass(job: &Job, out: &OutputSinks, sides: &Sides<Ordered>, emitter: Emitter, counts: bool) -> Result<()> {
    let (own, build) = (&sides[emitter.probe], &sides[emitter.probe.other()]);
    let mut reservation = job.budget.reservation();
    reservation.set(job.sizes.threads * (own.walk_bytes() + build.walk_bytes()));
    let mut morsels = own.morsels_of_search(build, job.sizes.threads).into_iter();
    let new_merger = || Merger {
        job,
        emitter,
        counts,
        interleaves: out.ordered && job.options.order == Order::Key && emitter.gives_unmatched_build(),
        cursor: BuildCursor::new(build),
        settled: None,
    };
    out.run(|| Ok(morsels.next()), new_merger, |merger, morsel, out| merger.join_morsel(own, &morsel, out))
        .map(drop)
}

struct Merger<'a> {
    job: &'a Job<'a>,
    emitter: Emitter<'a>,
    /// Whether this pass is the one that counts matches for the report.
    counts: bool,
    /// Whether unmatched build rows go among the pairs, in key order.
    interleaves: bool,
    cursor: BuildCursor<'a>,
    /// The latest probe key. Build rows up to it have been counted and, if unmatched, emitted.
    settled: Option<KeyBound>,
}

impl Merger<'_> {
    fn keeps_build(&self) -> bool {
        self.emitter.needs_lone(self.emitter.probe.other())
    }

    fn count(&self, side: Side, rows: u64) {
        self.job.count_matched(side, if self.counts { rows } else { 0 });
    }

    fn build_rows<'s>(
        &self,
        build: &'s SortedBlock,
        entries: Range<usize>,
        matched: &'s BooleanBuffer,
    ) -> Settled<'s> {
        let (side, entries) = (self.emitter.probe.other(), Entries::of(&build.keys, entries));
        Settled { side, block: &build.block, entries, matched, here: None }
    }

    fn join_morsel(&mut self, probe: &Ordered, morsel: &Morsel, out: &mut Outlet) -> Result<()> {
        self.settled = morsel.after.clone();
        probe.visit(morsel, |span, entries| {
            if span.starts_part {
                out.end_part()?;
            }
            let rows = span.keys.rows_of(entries.clone()).len() as u64;
            self.join_span(span, entries, out)?;
            self.job.meter.matched(self.emitter.probe, rows);
            Ok(())
        })?;
        if self.keeps_build() && (morsel.through.is_none() || self.settled != morsel.through) {
            self.cursor.seek(self.settled.as_ref().map(KeyBound::successor).as_ref());
            while let Some(build) = self.cursor.current()? {
                let end =
                    morsel.through.as_ref().map_or(build.keys.len(), |last| build.keys.first_after(last));
                let rest = self.first_unsettled(&build).min(end)..end;
                let none = BooleanBuffer::new_unset(rest.len());
                self.emitter.lone_rows(out, &self.build_rows(&build, rest, &none))?;
                if end < build.keys.len() {
                    break;
                }
                self.cursor.advance();
            }
        }
        Ok(())
    }

    fn first_unsettled(&self, build: &SortedBlock) -> usize {
        self.settled.as_ref().map_or(0, |settled| build.keys.first_after(settled))
    }

    fn join_span(&mut self, span: &SortedBlock, mut entries: Range<usize>, out: &mut Outlet) -> Result<()> {
        if self.keeps_build() {
            // The rows of a settled key are read again only if the key goes on.
            let first = span.keys.bound(entries.start);
            self.cursor.seek(self.settled.as_ref().map(|settled| settled.successor().min(first)).as_ref());
        }
        while !entries.is_empty() {
            self.job.workers.check()?;
            if !self.keeps_build() {
                self.cursor.seek(Some(&span.keys.bound(entries.start)));
            }
            let Some(build) = self.cursor.current()? else {
                self.settled = Some(span.keys.bound(entries.end - 1));
                let none = Matches::new(&span.keys, entries.clone(), vec![NO_ROW; entries.len()]);
                return self.emitter.matches(out, &span.block, &span.block, none, None, |_| ());
            };
            let within = |entry: usize| entry.clamp(entries.start, entries.end);
            let (last_key, end) =
                (within(span.keys.first_from(&build.last)), within(span.keys.first_after(&build.last)));
            let key_goes_on = last_key < end && self.cursor.next_starts_with(&build.last)?;
            let (whole_keys, settles) = match () {
                () if key_goes_on => (entries.start..last_key, build.keys.len() - 1),
                () if end < entries.end => (entries.start..end, build.keys.len()),
                () => (entries.start..end, build.keys.first_after(&span.keys.bound(end - 1))),
            };
            self.join_within(span, whole_keys, &build, settles, out)?;
            if key_goes_on {
                self.join_across(span, last_key..end, &build.last, out)?;
            } else if end < entries.end {
                self.cursor.advance();
            }
            entries.start = end;
        }
        Ok(())
    }

    /// Joins `entries`, which match nothing outside `build`, and settles its entries before `settles`.
    fn join_within(
        &mut self,
        span: &SortedBlock,
        entries: Range<usize>,
        build: &SortedBlock,
        settles: usize,
        out: &mut Outlet,
    ) -> Result<()> {
        let unsettled = self.first_unsettled(build).min(settles)..settles;
        let search::KeyPlaces { places, hits } = search::find(&span.keys, entries.clone(), &build.keys);
        let matches = Matches::new(&span.keys, entries.clone(), hits);
        self.count(self.emitter.probe, matches.entries().count(&matches.matched));
        self.count(
            self.emitter.probe.other(),
            search::rows_hit(&matches.first, &build.keys, unsettled.start),
        );
        if !entries.is_empty() {
            self.settled = Some(span.keys.bound(entries.end - 1));
        }
        if self.keeps_build() {
            let hit = search::were_hit(&matches.first, unsettled.clone());
            let rows = self.build_rows(build, unsettled.clone(), &hit);
            match self.interleaves {
                true => self.emitter.set_aside(out, &rows)?,
                false => self.emitter.lone_rows(out, &rows)?,
            }
        }
        let matches = match build.keys.ends {
            Some(_) if self.emitter.needs_pairs() => {
                matches.in_groups(|entry| build.keys.rows_of(entry as usize..entry as usize + 1))
            }
            _ => matches,
        };
        if self.interleaves {
            let places = places.iter().map(|&place| build.keys.row_of(place as usize));
            return self.emitter.interleaved(
                out,
                &span.block,
                &build.block,
                &matches,
                places,
                build.keys.rows_of(unsettled),
            );
        }
        self.emitter.matches(out, &span.block, &build.block, matches, None, |_| ())
    }

    /// The build rows with `key`, unless they are too many for a block.
    fn rows_in_one_block(&mut self, key: &KeyBound) -> Result<Option<Block>> {
        let (schema, sizes) = (self.cursor.schema(), &self.job.sizes);
        let (mut chunks, mut rows, mut bytes) = (Vec::new(), 0, 0);
        self.cursor.seek(Some(key));
        while let Some(build) = self.cursor.current()? {
            let own = Selection::new(Shape::Range(build.rows_with(key)));
            // The blocks themselves stay in memory for as long as these slices do.
            (rows, bytes) = (rows + own.len(), bytes + build.block.bytes()?);
            if rows > sizes.block_rows || bytes > 2 * sizes.block_bytes {
                return Ok(None);
            }
            chunks.push(build.block.take(schema, &own, &mut Allowance::unlimited())?);
            if !self.cursor.advance_within(&build, key)? {
                break;
            }
        }
        Ok(Some(Block::concat(schema, rows, chunks, &Workers::default())))
    }

    /// Joins `entries`, which all have `key`, with that key's rows in several build blocks.
    fn join_across(
        &mut self,
        span: &SortedBlock,
        entries: Range<usize>,
        key: &KeyBound,
        out: &mut Outlet,
    ) -> Result<()> {
        let rows = span.keys.rows_of(entries);
        self.count(self.emitter.probe, rows.len() as u64);
        let mut is_new = self.settled.replace(key.clone()).as_ref() != Some(key);
        let (pairs, mut passed) =
            (self.emitter.needs_pairs(), self.emitter.condition.map(|_| Passed::none(rows.clone())));
        if !pairs {
            self.emitter.matches(
                out,
                &span.block,
                &span.block,
                Matches::of_rows(rows.clone(), Some(&[rows.end]), vec![0]),
                None,
                |_| (),
            )?;
        }
        // In left order, a row's matches must all come before the next row's.
        let step = if pairs && out.keeps_row_order() { 1 } else { rows.len() };
        if step < rows.len()
            && passed.is_none()
            && let Some(theirs) = self.rows_in_one_block(key)?
        {
            let count = theirs.rows() as u32;
            self.count(self.emitter.probe.other(), if is_new { count.into() } else { 0 });
            let end = [rows.end];
            let matches = Matches::of_rows(rows, Some(&end), vec![0]).in_groups(|_| 0..count);
            return self.emitter.matches(out, &span.block, &Arc::new(theirs), matches, None, |_| ());
        }
        for start in rows.clone().step_by(step).take(if pairs || is_new { usize::MAX } else { 0 }) {
            self.cursor.seek(Some(key));
            while let Some(build) = self.cursor.current()? {
                self.job.workers.check()?;
                let theirs = build.rows_with(key);
                self.count(self.emitter.probe.other(), if is_new { theirs.len() as u64 } else { 0 });
                if pairs {
                    let end = [start + step as u32];
                    let matches =
                        Matches::of_rows(start..end[0], Some(&end), vec![0]).in_groups(|_| theirs.clone());
                    match &mut passed {
                        Some(passed) => self.emitter.test_pairs(
                            out,
                            &span.block,
                            &build.block,
                            &matches,
                            passed,
                            |_| (),
                        )?,
                        None => {
                            self.emitter.matches(out, &span.block, &build.block, matches, None, |_| ())?
                        }
                    }
                }
                if !self.cursor.advance_within(&build, key)? {
                    break;
                }
            }
            is_new = false;
        }
        passed.map_or(Ok(()), |passed| self.emitter.settle(out, &span.block, passed, None))
    }
}
