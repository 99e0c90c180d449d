//! Step 3 of a join: the join kind turns matches into recipes. No strategy looks at the kind itself.

mod condition;
mod layers;
mod outlet;
mod pairs;
mod turns;

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use runjoin_arrays::gather::bits::set_positions;
use runjoin_arrays::gather::kernels::take;
use runjoin_arrays::gather::{NO_ROW, Selection, Shape};
use runjoin_runtime::Result;
use runjoin_table::source::{Block, Pick};

pub use condition::Passed;
pub use outlet::{Outlet, OutputSinks, SinkAndColumns};
use pairs::Pairs;

use crate::execution::job::BoundCondition;
use crate::key::matches::{Matches, Settled};
use crate::spec::{Side, Sides};

/// A join kind as data, seen from the probe side.
#[derive(Clone, Copy, Debug)]
pub struct Emitter<'a> {
    pub probe: Side,
    pub condition: Option<&'a BoundCondition>,
    pairs: bool,
    alone: Sides<Alone>,
}

/// What becomes of a side's rows apart from their pairs.
#[derive(Clone, Copy, Debug, Default)]
struct Alone {
    /// Those that match are in the output, once each.
    matched: bool,
    /// Those that match nothing are in the output.
    unmatched: bool,
    /// Those that match nothing have an output of their own.
    set_aside: bool,
    /// Their keys are sampled.
    sampled: bool,
}

impl<'a> Emitter<'a> {
    pub fn new(out: &OutputSinks<'a>, probe: Side) -> Self {
        let kind = out.job.options.kind;
        let alone = Sides::from_fn(|side| Alone {
            matched: kind.keeps_matched_alone(side),
            unmatched: kind.keeps_unmatched(side),
            set_aside: out.sets_aside(side),
            sampled: out.job.sampler.is_some(),
        });
        Self { probe, condition: out.job.condition.as_ref(), pairs: kind.gives_pairs(), alone }
    }

    /// The same work in two passes that each settle only the rows they stream: this side's with the pairs,
    /// and then the other's, if any are wanted.
    pub fn in_two_passes(self) -> (Self, Option<Self>) {
        let only = |side: Side| Sides::with(side, self.alone[side], Alone::default());
        let build = self.probe.other();
        let second = Self { probe: build, pairs: false, alone: only(build), ..self };
        (Self { alone: only(self.probe), ..self }, self.needs_lone(build).then_some(second))
    }

    /// Whether the output has pairs of rows, and not only the left's.
    pub fn gives_pairs(self) -> bool {
        self.pairs
    }

    /// Whether it matters which build rows a probe row matches, and not just that it does.
    pub fn needs_pairs(self) -> bool {
        self.pairs || self.condition.is_some()
    }

    /// Whether rows of `side` that match nothing go anywhere.
    pub fn needs_unmatched(self, side: Side) -> bool {
        self.alone[side].unmatched || self.alone[side].set_aside
    }

    /// Whether it must be told which rows of `side` match, even where they are in no pair.
    pub fn needs_lone(self, side: Side) -> bool {
        self.alone[side].matched || self.alone[side].sampled || self.needs_unmatched(side)
    }

    /// Whether build rows that match nothing are in the output itself.
    pub fn gives_unmatched_build(self) -> bool {
        self.alone[self.probe.other()].unmatched
    }

    /// Emits the rows that go by themselves, now that it is known which have `matched`.
    pub fn lone_rows(self, out: &mut Outlet, rows: &Settled) -> Result<()> {
        self.set_aside(out, rows)?;
        let (alone, pick) = (self.alone[rows.side], |chosen| pick(rows, chosen));
        let (own, theirs) = match (alone.matched, alone.unmatched) {
            (false, false) => return Ok(()),
            (true, false) => (pick(rows.matched.clone()), None),
            (false, true) => (pick(!rows.matched), None),
            // The other side's pick is never read: it only tells the two sorts of rows apart.
            (true, true) => {
                let own = pick(BooleanBuffer::new_set(rows.matched.len()));
                let (matched, first) = (rows.entries.spread(rows.matched), rows.entries.first_row);
                let mark = |&row: &u32| if matched.value((row - first) as usize) { 0 } else { NO_ROW };
                let marks = Selection::new(Shape::Indices(own.rows.indices().iter().map(mark).collect()));
                (own, Some(Pick { block: rows.block.clone(), rows: marks }))
            }
        };
        out.push(self.probe, Sides::with(rows.side, Some(own), theirs))
    }

    /// The part of [`Self::lone_rows`] that is no concern of the output itself.
    pub fn set_aside(self, out: &mut Outlet, rows: &Settled) -> Result<()> {
        out.job().sampler.iter().try_for_each(|sampler| sampler.observe(rows))?;
        match self.alone[rows.side].set_aside {
            true => out.push_unmatched(rows.side, self.probe, pick(rows, !rows.matched)),
            false => Ok(()),
        }
    }

    /// Emits what `matches` give. Entries not set in `here` are being joined elsewhere, and are left out.
    /// With a condition, `passed_build` hears of the build rows that pass it.
    pub fn matches(
        self,
        out: &mut Outlet,
        probe: &Arc<Block>,
        build: &Arc<Block>,
        mut matches: Matches,
        here: Option<&BooleanBuffer>,
        passed_build: impl FnMut(&[u32]),
    ) -> Result<()> {
        let entries = matches.entries();
        if self.condition.is_some() {
            let mut passed = Passed::none(matches.rows.clone());
            self.test_pairs(out, probe, build, &matches, &mut passed, passed_build)?;
            return self.settle(out, probe, passed, here.map(|here| entries.spread(here)).as_ref());
        }
        let rows = Settled { side: self.probe, block: probe, entries, matched: &matches.matched, here };
        if !self.pairs {
            return self.lone_rows(out, &rows);
        }
        self.set_aside(out, &rows)?;
        let keeps_unmatched = self.alone[self.probe].unmatched;
        let kept = if keeps_unmatched { here.cloned() } else { Some(matches.matched.clone()) };
        let kept = kept.filter(BooleanBuffer::has_false);
        let send = |out: &mut Outlet, own, theirs| self.send(out, (probe, own), (build, theirs));

        if let Some(counts) = &matches.counts {
            let mut open =
                kept.map_or_else(|| (0..counts.len() as u32).collect(), |kept| set_positions(&kept, 0));
            let done = self.send_layers(out, probe, build, &matches, &mut open)?;
            let mut pairs =
                Pairs::new(out.batch_rows(), matches.order, out.keeps_row_order(), |own, theirs| {
                    send(out, own, theirs)
                });
            pairs.add_all(&matches, counts, &open, done)?;
            return pairs.flush();
        }
        let (own, theirs) = single_pairs(&mut matches, kept.as_ref(), keeps_unmatched);
        send(out, own, theirs)
    }

    /// Like [`Self::matches`], with the unmatched rows among `build_rows` in their places in key order.
    /// `places` gives for each entry the first build row that is not less than it.
    pub fn interleaved(
        self,
        out: &mut Outlet,
        probe: &Arc<Block>,
        build: &Arc<Block>,
        matches: &Matches,
        places: impl Iterator<Item = u32>,
        mut build_rows: Range<u32>,
    ) -> Result<()> {
        let (entries, matched) = (matches.entries(), &matches.matched);
        self.set_aside(out, &Settled { side: self.probe, block: probe, entries, matched, here: None })?;
        let mut pairs = Pairs::new(out.batch_rows(), None, out.keeps_row_order(), |own, theirs| {
            self.send(out, (probe, own), (build, theirs))
        });
        for (entry, place) in places.enumerate() {
            let count = matches
                .counts
                .as_ref()
                .map_or(u32::from(matches.first[entry] != NO_ROW), |counts| counts[entry]);
            pairs.add_build_alone(build_rows.start..place.min(build_rows.end))?;
            build_rows.start = build_rows.start.max(place + count);
            if count > 0 || self.alone[self.probe].unmatched {
                pairs.add(entries.rows(entry), matches.first[entry], count)?;
            }
        }
        pairs.add_build_alone(build_rows)?;
        pairs.flush()
    }

    fn send(
        self,
        out: &mut Outlet,
        own: (&Arc<Block>, Selection),
        theirs: (&Arc<Block>, Selection),
    ) -> Result<()> {
        let pick = |(block, rows): (&Arc<Block>, Selection)| {
            (!rows.is_all_missing()).then(|| Pick { block: block.clone(), rows })
        };
        out.push(self.probe, Sides::with(self.probe, pick(own), pick(theirs)))
    }
}

fn pick(rows: &Settled, chosen: BooleanBuffer) -> Pick {
    Pick { block: rows.block.clone(), rows: rows.entries.select(&rows.among(chosen)) }
}

/// The probe and the build rows of the `kept` entries, or of all, where none has more than one match.
fn single_pairs(
    matches: &mut Matches,
    kept: Option<&BooleanBuffer>,
    may_miss: bool,
) -> (Selection, Selection) {
    let (first, entries) = (std::mem::take(&mut matches.first), matches.entries());
    let build_rows = |first: Vec<u32>| match matches.order {
        Some(order) => {
            first.iter().map(|&position| order.get(position as usize).copied().unwrap_or(NO_ROW)).collect()
        }
        None => first,
    };
    let (own, theirs) = match (kept, matches.ends) {
        (None, None) => (Selection::new(Shape::Range(matches.rows.clone())), first),
        (Some(kept), None) => {
            let own = Selection::of_mask(matches.rows.start, kept);
            let theirs = own.indices().iter().map(|row| first[(row - matches.rows.start) as usize]).collect();
            (own, theirs)
        }
        (kept, Some(_)) => {
            let chosen =
                kept.map_or_else(|| (0..first.len() as u32).collect(), |kept| set_positions(kept, 0));
            let runs = chosen.iter().map(|&entry| entries.rows(entry as usize));
            let rows = if chosen.is_empty() { Vec::new() } else { build_rows(take(&first, &chosen)) };
            return (Selection::of_ranges(runs), entries.repeating(&chosen, rows));
        }
    };
    let theirs = build_rows(theirs);
    (own, if may_miss { Selection::new(Shape::Indices(theirs)) } else { Selection::of_rows(theirs) })
}
