//! The merge join: walk both sides in key order.
//!
//! Each thread takes a share of the *streamed* side and searches the other, the *loaded* side, of which it
//! holds a few blocks at most. A key that has more rows than that is joined block by block, reading its
//! loaded rows again as often as needed. That is also how the hash join copes with such a key.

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

use cursor::Cursor;
pub use streams::join_as_they_arrive;

use crate::emit::{Emitter, Outlet, Output, Passed};
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::Bound;
use crate::key::matches::{Entries, Matches, Settled};
use crate::spec::{Order, Side, Sides};
use crate::strategy::sort::{self, KeyOrder, Ordered, Share, Span};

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

/// Joins two ordered sides. For a semi or anti join, `streamed` is the left.
pub fn join(job: &Job, out: &Output, sides: Sides<Ordered>, streamed: Side) -> Result<()> {
    let emitter = Emitter::new(out, streamed);
    if emitter.condition.is_none() {
        return pass(job, out, &sides, emitter, true);
    }
    // Several threads may test the loaded rows of one key, so those are settled in a pass of their own.
    let (first, second) = emitter.in_two_passes();
    pass(job, out, &sides, first, true)?;
    second.map_or(Ok(()), |second| pass(job, out, &sides, second, false))
}

fn pass(job: &Job, out: &Output, sides: &Sides<Ordered>, emitter: Emitter, counts: bool) -> Result<()> {
    let (own, loaded) = (&sides[emitter.streamed], &sides[emitter.streamed.other()]);
    let mut reservation = job.budget.reservation();
    reservation.set(job.sizes.threads * (own.walk_bytes() + loaded.walk_bytes()));
    let mut shares = own.shares_of_search(loaded, job.sizes.threads).into_iter();
    let new_merger = || Merger {
        job,
        emitter,
        counts,
        interleaves: out.ordered && job.options.order == Order::Key && emitter.gives_unmatched_loaded(),
        cursor: Cursor::new(loaded),
        settled: None,
    };
    out.run(|| Ok(shares.next()), new_merger, |merger, share, out| merger.join_share(own, &share, out))
        .map(drop)
}

struct Merger<'a> {
    job: &'a Job<'a>,
    emitter: Emitter<'a>,
    /// Whether this pass is the one that counts matches for the report.
    counts: bool,
    /// Whether unmatched loaded rows go among the pairs, in key order.
    interleaves: bool,
    cursor: Cursor<'a>,
    /// The latest streamed key. Loaded rows up to it have been counted and, if unmatched, emitted.
    settled: Option<Bound>,
}

impl Merger<'_> {
    fn keeps_loaded(&self) -> bool {
        self.emitter.needs_lone(self.emitter.streamed.other())
    }

    fn count(&self, side: Side, rows: u64) {
        self.job.count_matched(side, if self.counts { rows } else { 0 });
    }

    fn loaded_rows<'s>(
        &self,
        loaded: &'s Span,
        entries: Range<usize>,
        matched: &'s BooleanBuffer,
    ) -> Settled<'s> {
        let (side, entries) = (self.emitter.streamed.other(), Entries::of(&loaded.keys, entries));
        Settled { side, block: &loaded.block, entries, matched, here: None }
    }

    fn join_share(&mut self, streamed: &Ordered, share: &Share, out: &mut Outlet) -> Result<()> {
        self.settled = share.after.clone();
        streamed.visit(share, |span, entries| {
            if span.starts_part {
                out.end_part()?;
            }
            let rows = span.keys.rows_of(entries.clone()).len() as u64;
            self.join_span(span, entries, out)?;
            self.job.meter.matched(self.emitter.streamed, rows);
            Ok(())
        })?;
        if self.keeps_loaded() && (share.through.is_none() || self.settled != share.through) {
            self.cursor.seek(self.settled.as_ref().map(Bound::successor).as_ref());
            while let Some(loaded) = self.cursor.current()? {
                let end =
                    share.through.as_ref().map_or(loaded.keys.len(), |last| loaded.keys.first_after(last));
                let rest = self.first_unsettled(&loaded).min(end)..end;
                let none = BooleanBuffer::new_unset(rest.len());
                self.emitter.lone_rows(out, &self.loaded_rows(&loaded, rest, &none))?;
                if end < loaded.keys.len() {
                    break;
                }
                self.cursor.advance();
            }
        }
        Ok(())
    }

    fn first_unsettled(&self, loaded: &Span) -> usize {
        self.settled.as_ref().map_or(0, |settled| loaded.keys.first_after(settled))
    }

    fn join_span(&mut self, span: &Span, mut entries: Range<usize>, out: &mut Outlet) -> Result<()> {
        if self.keeps_loaded() {
            // The rows of a settled key are read again only if the key goes on.
            let first = span.keys.bound(entries.start);
            self.cursor.seek(self.settled.as_ref().map(|settled| settled.successor().min(first)).as_ref());
        }
        while !entries.is_empty() {
            self.job.workers.check()?;
            if !self.keeps_loaded() {
                self.cursor.seek(Some(&span.keys.bound(entries.start)));
            }
            let Some(loaded) = self.cursor.current()? else {
                self.settled = Some(span.keys.bound(entries.end - 1));
                let none = Matches::new(&span.keys, entries.clone(), vec![NO_ROW; entries.len()]);
                return self.emitter.matches(out, &span.block, &span.block, none, None, |_| ());
            };
            let within = |entry: usize| entry.clamp(entries.start, entries.end);
            let (last_key, end) =
                (within(span.keys.first_from(&loaded.last)), within(span.keys.first_after(&loaded.last)));
            let key_goes_on = last_key < end && self.cursor.next_starts_with(&loaded.last)?;
            let (whole_keys, settles) = match () {
                () if key_goes_on => (entries.start..last_key, loaded.keys.len() - 1),
                () if end < entries.end => (entries.start..end, loaded.keys.len()),
                () => (entries.start..end, loaded.keys.first_after(&span.keys.bound(end - 1))),
            };
            self.join_within(span, whole_keys, &loaded, settles, out)?;
            if key_goes_on {
                self.join_across(span, last_key..end, &loaded.last, out)?;
            } else if end < entries.end {
                self.cursor.advance();
            }
            entries.start = end;
        }
        Ok(())
    }

    /// Joins `entries`, which match nothing outside `loaded`, and settles its entries before `settles`.
    fn join_within(
        &mut self,
        span: &Span,
        entries: Range<usize>,
        loaded: &Span,
        settles: usize,
        out: &mut Outlet,
    ) -> Result<()> {
        let unsettled = self.first_unsettled(loaded).min(settles)..settles;
        let search::Found { places, hits } = search::find(&span.keys, entries.clone(), &loaded.keys);
        let matches = Matches::new(&span.keys, entries.clone(), hits);
        self.count(self.emitter.streamed, matches.entries().count(&matches.matched));
        self.count(
            self.emitter.streamed.other(),
            search::rows_hit(&matches.first, &loaded.keys, unsettled.start),
        );
        if !entries.is_empty() {
            self.settled = Some(span.keys.bound(entries.end - 1));
        }
        if self.keeps_loaded() {
            let hit = search::were_hit(&matches.first, unsettled.clone());
            let rows = self.loaded_rows(loaded, unsettled.clone(), &hit);
            match self.interleaves {
                true => self.emitter.set_aside(out, &rows)?,
                false => self.emitter.lone_rows(out, &rows)?,
            }
        }
        let matches = match loaded.keys.ends {
            Some(_) if self.emitter.needs_pairs() => {
                matches.in_groups(|entry| loaded.keys.rows_of(entry as usize..entry as usize + 1))
            }
            _ => matches,
        };
        if self.interleaves {
            let places = places.iter().map(|&place| loaded.keys.row_of(place as usize));
            return self.emitter.interleaved(
                out,
                &span.block,
                &loaded.block,
                &matches,
                places,
                loaded.keys.rows_of(unsettled),
            );
        }
        self.emitter.matches(out, &span.block, &loaded.block, matches, None, |_| ())
    }

    /// The loaded rows with `key`, unless they are too many for a block.
    fn rows_in_one_block(&mut self, key: &Bound) -> Result<Option<Block>> {
        let (schema, sizes) = (self.cursor.schema(), &self.job.sizes);
        let (mut chunks, mut rows, mut bytes) = (Vec::new(), 0, 0);
        self.cursor.seek(Some(key));
        while let Some(loaded) = self.cursor.current()? {
            let own = Selection::new(Shape::Range(loaded.rows_with(key)));
            // The blocks themselves stay in memory for as long as these slices do.
            (rows, bytes) = (rows + own.len(), bytes + loaded.block.bytes()?);
            if rows > sizes.block_rows || bytes > 2 * sizes.block_bytes {
                return Ok(None);
            }
            chunks.push(loaded.block.take(schema, &own, &mut Allowance::unlimited())?);
            if !self.cursor.advance_within(&loaded, key)? {
                break;
            }
        }
        Ok(Some(Block::concat(schema, rows, chunks, &Workers::default())))
    }

    /// Joins `entries`, which all have `key`, with that key's rows in several loaded blocks.
    fn join_across(
        &mut self,
        span: &Span,
        entries: Range<usize>,
        key: &Bound,
        out: &mut Outlet,
    ) -> Result<()> {
        let rows = span.keys.rows_of(entries);
        self.count(self.emitter.streamed, rows.len() as u64);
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
            self.count(self.emitter.streamed.other(), if is_new { count.into() } else { 0 });
            let end = [rows.end];
            let matches = Matches::of_rows(rows, Some(&end), vec![0]).in_groups(|_| 0..count);
            return self.emitter.matches(out, &span.block, &Arc::new(theirs), matches, None, |_| ());
        }
        for start in rows.clone().step_by(step).take(if pairs || is_new { usize::MAX } else { 0 }) {
            self.cursor.seek(Some(key));
            while let Some(loaded) = self.cursor.current()? {
                self.job.workers.check()?;
                let theirs = loaded.rows_with(key);
                self.count(self.emitter.streamed.other(), if is_new { theirs.len() as u64 } else { 0 });
                if pairs {
                    let end = [start + step as u32];
                    let matches =
                        Matches::of_rows(start..end[0], Some(&end), vec![0]).in_groups(|_| theirs.clone());
                    match &mut passed {
                        Some(passed) => self.emitter.test_pairs(
                            out,
                            &span.block,
                            &loaded.block,
                            &matches,
                            passed,
                            |_| (),
                        )?,
                        None => {
                            self.emitter.matches(out, &span.block, &loaded.block, matches, None, |_| ())?
                        }
                    }
                }
                if !self.cursor.advance_within(&loaded, key)? {
                    break;
                }
            }
            is_new = false;
        }
        passed.map_or(Ok(()), |passed| self.emitter.settle(out, &span.block, passed, None))
    }
}
