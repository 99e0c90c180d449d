//! Walking both sides in order of group and time.

use std::collections::BTreeSet;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use runjoin_arrays::gather::NO_ROW;
use runjoin_runtime::Result;

use super::times::{Readers, Rule, Time, Times};
use crate::emit::{Emitter, Outlet, OutputSinks};
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::matches::{Entries, Matches};
use crate::key::{KeyReader, Keys, gallop};
use crate::spec::{Side, Sides};
use crate::strategy::merge;
use crate::strategy::sort::{KeyOrder, Ordered, SortedBlock, Walk};

/// Right rows with one group and time stay in their input's order, which decides between them.
pub fn order_both(job: &Job, inputs: Sides<Input>, mut orders: Sides<KeyOrder>) -> Result<Sides<Ordered>> {
    let Sides { left, mut right } = inputs;
    if !orders.right.is_sorted() {
        let number = right.columns.schema.fields().len() - 1;
        let by_number = KeyReader::for_sorting([(number, right.columns.schema.field(number))])?;
        right.columns.keys.columns.extend(by_number.columns);
        orders.right = KeyOrder::Unordered;
    }
    merge::order_both(job, Sides { left, right }, orders)
}

pub fn join<T: Time>(job: &Job, out: &OutputSinks, sides: &Sides<Ordered>, rule: Rule) -> Result<()> {
    let mut reservation = job.budget.reservation();
    reservation.set(job.sizes.threads * (sides.left.walk_bytes() + sides.right.walk_bytes()));
    let readers = &Sides::from_fn(|side| Readers::new(&sides[side].columns.keys, job.options.on.len() + 1));
    let mut morsels = sides.left.morsels(Some(&sides.right), job.sizes.threads).into_iter();
    let new_walker = || Walker::<T> {
        job,
        rule,
        readers,
        emitter: Emitter::new(out, Side::Left),
        right: &sides.right,
        walk: Some(sides.right.walk()),
        previous: None,
        current: None,
        used: Used::default(),
        missed_group: false,
    };
    let walkers = out.run(
        || Ok(morsels.next()),
        new_walker,
        |walker, morsel, out| {
            sides.left.visit(&morsel, |span, entries| {
                if span.starts_part {
                    out.end_part()?;
                }
                walker.join_span(span, entries, out)
            })?;
            walker.used.end_share();
            Ok(())
        },
    )?;
    let missed_group = walkers.iter().any(|walker| walker.missed_group);
    let within: u64 = walkers.iter().map(|walker| walker.used.within).sum();
    let at_edges: BTreeSet<i64> = walkers.into_iter().flat_map(|walker| walker.used.at_edges).collect();
    job.count_matched(Side::Right, within + at_edges.len() as u64);
    // The walkers skip the groups that the left lacks, which are the very ones that it may have misspelt.
    if let Some(sampler) = job.sampler.as_ref().filter(|_| missed_group) {
        let mut walk = sides.right.walk();
        while let Some(SortedBlock { block, keys, .. }) = walk.next()? {
            job.workers.check()?;
            sampler.observe_groups(&block, Entries::of(&keys, 0..keys.len()), keys.len())?;
        }
    }
    Ok(())
}

/// A span with its groups and times apart.
struct Timed<T: Time> {
    span: SortedBlock,
    groups: Keys,
    times: Times<T>,
}

/// The right rows that have been matched. Matches ascend, so a morsel can have only its first and its last in
/// common with another, and those are told apart by their numbers.
#[derive(Default)]
struct Used {
    within: u64,
    at_edges: BTreeSet<i64>,
    /// The first and the last of the current morsel, and how many it has.
    current: Option<(i64, i64, u64)>,
}

impl Used {
    /// Adds `count` different rows, from number `first` to `last`.
    fn add(&mut self, first: i64, last: i64, count: u64) {
        self.current = Some(match self.current {
            Some((start, before, sum)) => (start, last, sum + count - u64::from(before == first)),
            None => (first, last, count),
        });
    }

    fn end_share(&mut self) {
        if let Some((first, last, count)) = self.current.take() {
            self.within += count.saturating_sub(2);
            self.at_edges.extend([first, last]);
        }
    }
}

/// One thread's place in the right side, which only moves forward.
struct Walker<'a, T: Time> {
    job: &'a Job<'a>,
    rule: Rule,
    readers: &'a Sides<Readers>,
    emitter: Emitter<'a>,
    right: &'a Ordered,
    /// Until its end.
    walk: Option<Walk<'a>>,
    previous: Option<Timed<T>>,
    current: Option<Timed<T>>,
    used: Used,
    /// Whether the right side lacks the group of some left row.
    missed_group: bool,
}

impl<T: Time> Walker<'_, T> {
    fn timed(&self, side: Side, span: SortedBlock) -> Result<Timed<T>> {
        let (readers, group_parts) = (&self.readers[side], self.readers[side].group.part_count());
        let time = span.keys.with_parts(group_parts..group_parts + readers.time.part_count());
        Ok(Timed {
            groups: span.keys.with_parts(..group_parts),
            times: self.rule.times(side, &readers.time, &time)?,
            span,
        })
    }

    /// Whether entry `theirs` of `right` comes before the place of entry `own` of `left`.
    fn is_before(&self, right: &Keys, theirs: usize, left: &Keys, own: usize) -> bool {
        let order = right.compare(theirs, left, own);
        order.is_lt() || (order.is_eq() && self.rule.passes_equals())
    }

    fn join_span(&mut self, span: &SortedBlock, mut entries: Range<usize>, out: &mut Outlet) -> Result<()> {
        let (left, rows) = (self.timed(Side::Left, span.clone())?, span.keys.rows_of(entries.clone()).len());
        while !entries.is_empty() {
            self.job.workers.check()?;
            let end = match &self.current {
                Some(Timed { span: right, .. }) => gallop(entries.clone(), |own| {
                    !self.is_before(&right.keys, right.keys.len() - 1, &span.keys, own)
                }),
                None if self.walk.is_none() => entries.end,
                None => entries.start,
            };
            self.join_within(&left, entries.start..end, out)?;
            entries.start = end;
            if let Some(walk) = self.walk.as_mut().filter(|_| !entries.is_empty()) {
                self.right.key_before(&span.keys.bound(end)).inspect(|floor| walk.skip_to(floor));
                let next = walk.next()?;
                self.walk.take_if(|_| next.is_none());
                let next = next.map(|next| self.timed(Side::Right, next)).transpose()?;
                self.previous = std::mem::replace(&mut self.current, next);
            }
        }
        self.job.meter.matched(Side::Left, rows as u64);
        Ok(())
    }

    /// Joins `entries`, whose places are all in the current block, or at the end if there is none.
    fn join_within(&mut self, left: &Timed<T>, entries: Range<usize>, out: &mut Outlet) -> Result<()> {
        let usable =
            (!left.groups.parts.is_empty()).then(|| self.readers.left.group.usable(&left.groups)).flatten();
        let (mut place, mut from_previous, mut found) = (0, 0, Vec::with_capacity(entries.len()));
        for own in entries.clone() {
            let later = self.current.as_ref().map(|right| {
                place = gallop(place..right.span.keys.len(), |theirs| {
                    self.is_before(&right.span.keys, theirs, &left.span.keys, own)
                });
                (right, place)
            });
            let earlier = match place {
                0 => self.previous.as_ref().map(|right| (right, right.span.keys.len() - 1)),
                _ => later.map(|(right, _)| (right, place - 1)),
            };
            let time_of = |(right, theirs): (&Timed<T>, usize)| {
                right.times.get(theirs).filter(|_| left.groups.same(own, &right.groups, theirs))
            };
            let time =
                left.times.get(own).filter(|_| usable.as_ref().is_none_or(|usable| usable.is_valid(own)));
            let choice = time.and_then(|time| {
                self.rule.takes_later(earlier.and_then(time_of), time, later.and_then(time_of))
            });
            if choice.is_none() && !self.missed_group {
                let is_of_group =
                    |(right, theirs): (&Timed<T>, usize)| left.groups.same(own, &right.groups, theirs);
                self.missed_group = time.is_some() && !earlier.into_iter().chain(later).any(is_of_group);
            }
            found.push(match (choice, earlier, later) {
                (Some(true), _, Some((right, theirs))) => right.span.keys.row_of(theirs),
                (Some(false), Some((right, theirs)), _) => right.span.keys.row_of(theirs + 1) - 1,
                _ => NO_ROW,
            });
            if choice == Some(false) && place == 0 {
                from_previous = found.len();
            }
        }
        let (rest, cut) = (found.split_off(from_previous), entries.start + from_previous);
        for (right, entries, found) in
            [(&self.previous, entries.start..cut, found), (&self.current, cut..entries.end, rest)]
        {
            if entries.is_empty() {
                continue;
            }
            let block = &right.as_ref().unwrap_or(left).span.block;
            let mut distinct: Vec<u32> = found.iter().copied().filter(|&row| row != NO_ROW).collect();
            distinct.dedup();
            if let Some((&first, &last)) = distinct.first().zip(distinct.last()) {
                let numbers = block.column(block.width() - 1)?.array()?;
                let number = |row: u32| numbers.as_primitive::<Int64Type>().value(row as usize);
                self.used.add(number(first), number(last), distinct.len() as u64);
            }
            let matches = Matches::new(&left.span.keys, entries, found);
            self.job.count_matched(Side::Left, matches.entries().count(&matches.matched));
            self.emitter.matches(out, &left.span.block, block, matches, None, |_| ())?;
        }
        Ok(())
    }
}
