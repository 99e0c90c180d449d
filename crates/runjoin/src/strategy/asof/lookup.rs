//! Searching a right side that is in memory.

use std::sync::Arc;

use runjoin_arrays::gather::kernels::take;
use runjoin_arrays::gather::{NO_ROW, Selection, Shape};
use runjoin_runtime::Result;
use runjoin_table::source::Block;

use super::search::{GroupRange, Searcher};
use super::times::{Readers, Rule, Time, Times};
use crate::emit::{Emitter, Outlet, OutputSinks};
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::matches::{Entries, Matches};
use crate::spec::{Direction, Side, Sides};
use crate::strategy::hash::{BuildSide, Finder, HashTable, MatchedBits};

/// For each right row: its time by row, by position and while it is sorted, and its position and span.
const BYTES_PER_ROW: usize = 16 + 16 + 32 + 4 + 8;
/// Groups are shared out for sorting in stretches of about this many rows.
const SORTED_AT_ONCE: usize = 1 << 16;

/// The memory needed beside the held rows of `right`.
pub fn bytes_needed(job: &Job, right: &Input) -> usize {
    let usage = right.usage();
    usage.concat_bytes()
        + HashTable::bytes_needed(usage, &right.columns.keys)
        + usage.rows * (BYTES_PER_ROW + 5 * job.sizes.threads)
}

/// The right rows that have a time, by group and then time and then row.
struct Sorted<T> {
    /// With one more, which is in no span.
    times: Vec<T>,
    rows: Vec<u32>,
    /// For each group, and then an empty one for left rows that have none.
    spans: Vec<GroupRange>,
}

impl<T: Time> Sorted<T> {
    /// `rows` are arranged by group already, each group's from its place in `starts` and ascending.
    fn new(job: &Job, by_row: &Times<T>, starts: &[u32], mut rows: Vec<u32>) -> Result<Self> {
        let mut spans: Vec<GroupRange> =
            starts.windows(2).map(|pair| GroupRange { start: pair[0], end: pair[1] }).collect();
        let mut times = vec![T::default(); rows.len() + 1];
        let (mut stretches, mut rest) = (Vec::new(), (&mut spans[..], &mut rows[..], &mut times[..]));
        while let Some(base) = rest.0.first().map(|span| span.start as usize) {
            let groups = rest.0.partition_point(|span| span.start as usize - base < SORTED_AT_ONCE);
            let len = rest.0[groups - 1].end as usize - base;
            let (spans, rows, times) =
                (rest.0.split_at_mut(groups), rest.1.split_at_mut(len), rest.2.split_at_mut(len));
            stretches.push((base, spans.0, rows.0, times.0));
            rest = (spans.1, rows.1, times.1);
        }
        job.workers.map(stretches, |(base, spans, rows, times)| {
            times.iter_mut().zip(&*rows).for_each(|(time, &row)| *time = by_row.values[row as usize]);
            let mut pairs = Vec::new();
            for span in spans.iter_mut().filter(|span| span.start < span.end) {
                let own = span.start as usize - base..span.end as usize - base;
                let (rows, times) = (&mut rows[own.clone()], &mut times[own]);
                if by_row.known.is_none() && times.is_sorted() {
                    continue;
                }
                pairs.clear();
                pairs.extend(times.iter().copied().zip(rows.iter().copied()));
                by_row.known.iter().for_each(|known| pairs.retain(|&(_, row)| known.is_valid(row as usize)));
                if !pairs.is_sorted() {
                    pairs.sort_unstable();
                    job.sorted_rows.fetch_add(pairs.len() as u64, std::sync::atomic::Ordering::Relaxed);
                }
                pairs
                    .iter()
                    .zip(times.iter_mut().zip(rows))
                    .for_each(|(&pair, (time, row))| (*time, *row) = pair);
                span.end = span.start + pairs.len() as u32;
            }
            Ok(())
        })?;
        spans.push(GroupRange::default());
        rows.push(NO_ROW);
        Ok(Self { times, rows, spans })
    }

    /// The right row, or [`NO_ROW`], for each of `wanted` in its group.
    fn find(&self, rule: Rule, searcher: &mut Searcher, groups: &[u32], wanted: &[T]) -> Vec<u32> {
        let mut places = match rule.passes_equals() {
            true => searcher.places(&self.times, &self.spans, groups, wanted, |own, time| own > time),
            false => searcher.places(&self.times, &self.spans, groups, wanted, |own, time| own >= time),
        };
        let none = self.rows.len() as u32 - 1;
        let each = places.iter_mut().zip(groups.iter().map(|&group| self.spans[group as usize]));
        match (rule.direction, rule.scale.tolerance) {
            (Direction::Backward, None) => {
                each.for_each(|(place, span)| *place = if *place > span.start { *place - 1 } else { none })
            }
            (Direction::Forward, None) => {
                each.for_each(|(place, span)| *place = if *place < span.end { *place } else { none })
            }
            _ => each.zip(wanted).for_each(|((place, span), &time)| {
                let earlier = (*place > span.start).then(|| self.times[*place as usize - 1]);
                let later = (*place < span.end).then(|| self.times[*place as usize]);
                *place = rule
                    .takes_later(earlier, time, later)
                    .map_or(none, |later| *place + u32::from(later) - 1);
            }),
        }
        take(&self.rows, &places)
    }
}

/// One thread's state.
struct Seeker<'a> {
    finder: Option<Finder<'a>>,
    searcher: Searcher,
    marks: MatchedBits,
}

struct Lookup<'a, T> {
    job: &'a Job<'a>,
    rule: Rule,
    readers: &'a Readers,
    sorted: Sorted<T>,
    right: &'a Arc<Block>,
}

pub fn join<T: Time>(job: &Job, out: &OutputSinks, inputs: Sides<Input>, rule: Rule) -> Result<()> {
    let readers = Sides::from_fn(|side| Readers::new(&inputs[side].columns.keys, job.options.on.len() + 1));
    let Sides { left, mut right } = inputs;
    let (rows, mut reservation) = (right.usage().rows, job.budget.reservation());
    reservation.set(rows * (BYTES_PER_ROW + 5 * job.sizes.threads));
    let (mut build, ungrouped) = (None, readers.right.group.columns.is_empty());
    let (block, _held, (starts, order)) = match ungrouped {
        true => {
            let (block, held) = right.take_held(job);
            (Arc::new(block), Some(held), (vec![0, rows as u32], (0..rows as u32).collect()))
        }
        false => {
            let build = build.insert(BuildSide::new(job, right, &readers.right.group, true)?);
            (build.block.clone(), None, build.table.groups.take_arrangement())
        }
    };
    job.sampler.iter().try_for_each(|sampler| sampler.observe_groups(&block, Entries::rows_from(0), rows))?;
    let times =
        rule.times::<T>(Side::Right, &readers.right.time, &readers.right.time.read(&block)?.by_row()?)?;
    let sorted = Sorted::new(job, &times, &starts, order)?;
    drop((times, starts));

    let lookup = Lookup { job, rule, readers: &readers.left, sorted, right: &block };
    let seekers = out.run(
        left.into_parts(job, Vec::new())?,
        || Seeker {
            finder: build.as_ref().map(|build| Finder::new(job, &build.table, &readers.left.group)),
            searcher: Searcher::new(lookup.sorted.spans.len()),
            marks: MatchedBits::new(rows),
        },
        |seeker, mut part, outlet| {
            while let Some(block) = part.next()? {
                lookup.join_block(seeker, &Arc::new(block), Emitter::new(out, Side::Left), outlet)?;
            }
            Ok(())
        },
    )?;
    let marks = MatchedBits::union(seekers.into_iter().map(|seeker| seeker.marks).collect(), rows);
    job.count_matched(Side::Right, marks.count_set_bits() as u64);
    Ok(())
}

impl<T: Time> Lookup<'_, T> {
    fn join_block(
        &self,
        seeker: &mut Seeker,
        block: &Arc<Block>,
        emitter: Emitter,
        out: &mut Outlet,
    ) -> Result<()> {
        let rows = block.rows() as u32;
        let groups = match &mut seeker.finder {
            Some(finder) => finder.find(block)?,
            None => Matches::of_rows(0..rows, Some(std::slice::from_ref(&rows)), vec![0]),
        };
        let groups = Selection::new(match groups.ends {
            Some(ends) => Shape::Repeats { ends: ends.to_vec(), rows: groups.first },
            None => Shape::Indices(groups.first),
        });
        let keys = self.readers.time.read(block)?;
        let (times, no_group) = (
            self.rule.times::<T>(Side::Left, &self.readers.time, &keys)?,
            self.sorted.spans.len() as u32 - 1,
        );
        let entries = match keys.ends {
            Some(ends) => Selection::new(Shape::Repeats { rows: (0..ends.len() as u32).collect(), ends }),
            None => Selection::range(0..block.rows()),
        };
        // A block of runs may have far more rows than there is room to list.
        for start in (0..block.rows()).step_by(out.batch_rows()) {
            self.job.workers.check()?;
            let part = start..block.rows().min(start + out.batch_rows());
            let (entries, expanded) = (entries.slice(part.clone()), &mut Vec::new());
            let mut groups: Vec<u32> =
                groups.slice(part.clone()).indices().iter().map(|&group| group.min(no_group)).collect();
            if let Some(known) = &times.known {
                let unknown = groups
                    .iter_mut()
                    .zip(entries.indices())
                    .filter(|(_, entry)| known.is_null(**entry as usize));
                unknown.for_each(|(group, _)| *group = no_group);
            }
            let wanted = match entries.shape() {
                Shape::Range(_) => &times.values[part.clone()],
                _ => {
                    expanded.extend(entries.indices().iter().map(|&entry| times.values[entry as usize]));
                    expanded
                }
            };
            let found = self.sorted.find(self.rule, &mut seeker.searcher, &groups, wanted);
            seeker.marks.set(&found);
            let matches = Matches::of_rows(part.start as u32..part.end as u32, None, found);
            self.job.count_matched(Side::Left, matches.matched.count_set_bits() as u64);
            emitter.matches(out, block, self.right, matches, None, |_| ())?;
            self.job.meter.matched(Side::Left, part.len() as u64);
        }
        Ok(())
    }
}
