//! The merge join: walk both sides in key order.
//!
//! Each thread takes a share of the *streamed* side and searches the other, the *loaded* side, of which it
//! holds a few blocks at most. A key that has more rows than that is joined block by block, reading its
//! loaded rows again as often as needed. That is also how the hash join copes with such a key.

mod cursor;
mod search;

use std::ops::Range;

use cursor::Cursor;

use crate::emit::{Emitter, Outlet, Output};
use crate::error::Result;
use crate::gather::kernels::set_positions;
use crate::gather::{NO_ROW, Selection};
use crate::input::Input;
use crate::job::Job;
use crate::key::Bound;
use crate::matches::Matches;
use crate::sort::{self, Ordered, Share, Span, Stretch};
use crate::spec::{Order, Side, Sides};

/// What a survey of a side found, if there has been one.
pub type Surveyed = Option<Option<Vec<Stretch>>>;

/// Puts both sides in key order, sorting only what is not in it. With `tell`, the report says which.
pub fn order_both(
    job: &Job,
    inputs: Sides<Input>,
    surveyed: Sides<Surveyed>,
    tell: bool,
) -> Result<Sides<Ordered>> {
    let order = |side: Side, input: Input, surveyed: Surveyed| {
        let stretches = surveyed.map_or_else(|| sort::survey(job, &input), Ok)?;
        match &stretches {
            Some(stretches) if tell && stretches.len() > 1 => {
                job.decide(format!(
                    "the {side} side is {} sorted stretches, merged as they are read",
                    stretches.len()
                ));
            }
            None if tell => job.decide(format!("the {side} side is not in key order, so it is sorted")),
            _ => {}
        }
        match stretches {
            Some(stretches) => sort::reduce(job, Ordered::new(job, &input, stretches)?),
            None => sort::sort(job, input),
        }
    };
    Ok(Sides {
        left: order(Side::Left, inputs.left, surveyed.left)?,
        right: order(Side::Right, inputs.right, surveyed.right)?,
    })
}

/// Joins two ordered sides. For a semi or anti join, `streamed` is the left.
pub fn join(job: &Job, out: &Output, sides: Sides<Ordered>, streamed: Side) -> Result<()> {
    let (own, loaded) = (&sides[streamed], &sides[streamed.other()]);
    let mut reservation = job.budget.reservation();
    reservation.set(job.sizes.threads * (own.walk_bytes() + loaded.walk_bytes()));
    let mut shares = own.shares(Some(loaded), job.sizes.threads).into_iter();
    let new_merger = || Merger {
        job,
        emitter: Emitter::new(job.options.kind, streamed),
        in_key_order: out.ordered && job.options.order == Order::Key,
        cursor: Cursor::new(loaded),
        settled: None,
    };
    out.run(|| Ok(shares.next()), new_merger, |merger, share, out| merger.join_share(own, &share, out))
        .map(drop)
}

struct Merger<'a> {
    job: &'a Job<'a>,
    emitter: Emitter,
    in_key_order: bool,
    cursor: Cursor<'a>,
    /// The latest streamed key. Loaded rows up to it have been counted and, if unmatched, emitted.
    settled: Option<Bound>,
}

impl Merger<'_> {
    fn keeps_loaded(&self) -> bool {
        self.emitter.lone_loaded().is_some()
    }

    fn join_share(&mut self, streamed: &Ordered, share: &Share, out: &mut Outlet) -> Result<()> {
        self.settled = share.after.clone();
        streamed.visit(share, |span, entries| {
            if span.starts_part {
                out.end_part()?;
            }
            self.join_span(span, entries, out)
        })?;
        if share.through.is_none() && self.keeps_loaded() {
            self.cursor.seek(self.settled.as_ref());
            while let Some(loaded) = self.cursor.current()? {
                let rows = loaded.keys.rows_of(self.first_unsettled(&loaded)..loaded.keys.len());
                self.emitter.loaded_alone(
                    out,
                    &loaded.block,
                    Selection::range(rows.start as usize..rows.end as usize),
                )?;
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
            self.cursor.seek(self.settled.as_ref());
        }
        while !entries.is_empty() {
            self.job.workers.check()?;
            if !self.keeps_loaded() {
                self.cursor.seek(Some(&span.keys.bound(entries.start)));
            }
            let Some(loaded) = self.cursor.current()? else {
                self.settled = Some(span.keys.bound(entries.end - 1));
                let none = Matches::new(&span.keys, entries.clone(), vec![NO_ROW; entries.len()]);
                return self.emitter.matches(out, &span.block, &span.block, none, None);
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
        let places = search::places(&span.keys, entries.clone(), &loaded.keys);
        let matches = Matches::new(
            &span.keys,
            entries.clone(),
            search::hits(&span.keys, entries.clone(), &loaded.keys, &places),
        );
        self.job.count_matched(self.emitter.streamed, matches.matched_rows());
        self.job.count_matched(
            self.emitter.streamed.other(),
            search::rows_hit(&matches.first, &loaded.keys, unsettled.start),
        );
        if !entries.is_empty() {
            self.settled = Some(span.keys.bound(entries.end - 1));
        }
        if self.keeps_loaded() && !self.in_key_order {
            let missed =
                set_positions(&search::missed(&matches.first, unsettled.clone()), unsettled.start as u32);
            self.emitter.loaded_alone(out, &loaded.block, loaded.keys.select(missed))?;
        }
        let matches = match loaded.keys.ends {
            Some(_) if self.emitter.needs_pairs() => {
                matches.in_groups(|entry| loaded.keys.rows_of(entry as usize..entry as usize + 1))
            }
            _ => matches,
        };
        if self.keeps_loaded() && self.in_key_order {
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
        self.emitter.matches(out, &span.block, &loaded.block, matches, None)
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
        self.job.count_matched(self.emitter.streamed, rows.len() as u64);
        let mut is_new = self.settled.replace(key.clone()).as_ref() != Some(key);
        let pairs = self.emitter.needs_pairs();
        if !pairs {
            self.emitter.matches(
                out,
                &span.block,
                &span.block,
                Matches::of_rows(rows.clone(), Some(&[rows.end]), vec![0]),
                None,
            )?;
        }
        // In left order, a row's matches must all come before the next row's.
        let step = if pairs && out.keeps_row_order() { 1 } else { rows.len() };
        for start in rows.clone().step_by(step).take(if pairs || is_new { usize::MAX } else { 0 }) {
            self.cursor.seek(Some(key));
            while let Some(loaded) = self.cursor.current()? {
                self.job.workers.check()?;
                let theirs = loaded.keys.rows_of(loaded.keys.first_from(key)..loaded.keys.first_after(key));
                self.job.count_matched(
                    self.emitter.streamed.other(),
                    if is_new { theirs.len() as u64 } else { 0 },
                );
                if pairs {
                    let end = [start + step as u32];
                    let matches =
                        Matches::of_rows(start..end[0], Some(&end), vec![0]).in_groups(|_| theirs.clone());
                    self.emitter.matches(out, &span.block, &loaded.block, matches, None)?;
                }
                if loaded.last != *key || !self.cursor.next_starts_with(key)? {
                    break;
                }
                self.cursor.advance();
            }
            is_new = false;
        }
        Ok(())
    }
}
