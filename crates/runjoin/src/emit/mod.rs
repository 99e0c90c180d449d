//! Step 3 of a join: the join kind turns matches into recipes. No strategy looks at the kind itself.

mod outlet;
mod pairs;
mod turns;

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

pub use outlet::{Outlet, Output};
pub use pairs::LONG_STRETCH;
use pairs::Pairs;

use crate::error::Result;
use crate::gather::kernels::{set_positions, take};
use crate::gather::{NO_ROW, Selection, Shape};
use crate::matches::Matches;
use crate::output::Pick;
use crate::source::Block;
use crate::spec::{JoinKind, Side, Sides};

/// A join kind, seen from the side that is streamed.
#[derive(Clone, Copy, Debug)]
pub struct Emitter {
    kind: JoinKind,
    pub streamed: Side,
}

impl Emitter {
    pub fn new(kind: JoinKind, streamed: Side) -> Self {
        Self { kind, streamed }
    }

    /// Whether it matters which loaded rows a streamed row matches, and not just that it does.
    pub fn needs_pairs(self) -> bool {
        self.kind.gives_pairs()
    }

    /// Whether streamed rows that match nothing are in the output.
    pub fn needs_unmatched_streamed(self) -> bool {
        self.kind.keeps_unmatched(self.streamed)
    }

    /// Which loaded rows are in the output by themselves, if any: those that matched, or those that did not.
    pub fn lone_loaded(self) -> Option<bool> {
        let loaded = self.streamed.other();
        let matched = self.kind.keeps_matched_alone(loaded);
        (matched || self.kind.keeps_unmatched(loaded)).then_some(matched)
    }

    /// Emits the loaded rows that [`Self::lone_loaded`] asked for.
    pub fn loaded_alone(self, out: &mut Outlet, block: &Arc<Block>, rows: Selection) -> Result<()> {
        out.push(self.streamed, Sides::with(self.streamed, None, Some(Pick { block: block.clone(), rows })))
    }

    /// Emits what `matches` give. Entries not set in `here` are being joined elsewhere, and are left out.
    pub fn matches(
        self,
        out: &mut Outlet,
        streamed: &Arc<Block>,
        loaded: &Arc<Block>,
        mut matches: Matches,
        here: Option<&BooleanBuffer>,
    ) -> Result<()> {
        let gives_matched = self.needs_pairs() || self.kind.keeps_matched_alone(self.streamed);
        let kept = match (gives_matched, self.needs_unmatched_streamed(), here) {
            (false, false, _) => return Ok(()),
            (true, false, _) => Some(matches.matched.clone()),
            (true, true, here) => here.cloned(),
            (false, true, None) => Some(!&matches.matched),
            (false, true, Some(here)) => Some(&!&matches.matched & here),
        };
        let kept = kept.filter(|kept| kept.count_set_bits() < kept.len());
        let send = |out: &mut Outlet, own: Selection, theirs: Option<Selection>| {
            self.send(out, (streamed, own), (loaded, theirs))
        };

        if let (true, Some(counts)) = (self.needs_pairs(), &matches.counts) {
            let mut pairs =
                Pairs::new(out.batch_rows(), matches.order, out.keeps_row_order(), |own, theirs| {
                    send(out, own, Some(theirs))
                });
            let mut add =
                |entry: usize| pairs.add(matches.rows_of(entry), matches.first[entry], counts[entry]);
            match &kept {
                Some(kept) => kept.set_indices().try_for_each(&mut add)?,
                None => (0..counts.len()).try_for_each(&mut add)?,
            }
            return pairs.flush();
        }

        let first = std::mem::take(&mut matches.first);
        let all_matched = !self.needs_unmatched_streamed();
        let loaded_rows = |first: Vec<u32>| match matches.order {
            Some(order) => first
                .iter()
                .map(|&position| order.get(position as usize).copied().unwrap_or(NO_ROW))
                .collect(),
            None => first,
        };
        let (own, theirs) = match (&kept, matches.ends) {
            (None, None) => {
                (Selection::new(Shape::Range(matches.rows.clone())), self.needs_pairs().then_some(first))
            }
            (Some(kept), None) => {
                let mut rows = set_positions(kept, 0);
                let theirs = (self.needs_pairs() && !rows.is_empty()).then(|| take(&first, &rows));
                if matches.rows.start > 0 {
                    rows.iter_mut().for_each(|row| *row += matches.rows.start);
                }
                (Selection::of_ascending(rows), theirs)
            }
            (kept, Some(_)) => {
                let entries = kept
                    .as_ref()
                    .map_or_else(|| (0..first.len() as u32).collect(), |kept| set_positions(kept, 0));
                let runs = || entries.iter().map(|&entry| matches.rows_of(entry as usize));
                let theirs = (self.needs_pairs() && !entries.is_empty()).then(|| {
                    let ends = runs().scan(0, |end, run| {
                        *end += run.end - run.start;
                        Some(*end)
                    });
                    Selection::new(Shape::Repeats {
                        rows: loaded_rows(take(&first, &entries)),
                        ends: ends.collect(),
                    })
                });
                return send(out, Selection::of_ranges(runs()), theirs);
            }
        };
        let theirs = theirs.map(loaded_rows).map(|rows| match all_matched {
            true => Selection::of_rows(rows),
            false => Selection::new(Shape::Indices(rows)),
        });
        send(out, own, theirs)
    }

    /// Like [`Self::matches`], with the unmatched rows among `loaded_rows` in their places in key order.
    /// `places` gives for each entry the first loaded row that is not less than it.
    pub fn interleaved(
        self,
        out: &mut Outlet,
        streamed: &Arc<Block>,
        loaded: &Arc<Block>,
        matches: &Matches,
        places: impl Iterator<Item = u32>,
        mut loaded_rows: Range<u32>,
    ) -> Result<()> {
        let mut pairs = Pairs::new(out.batch_rows(), None, out.keeps_row_order(), |own, theirs| {
            self.send(out, (streamed, own), (loaded, Some(theirs)))
        });
        for (entry, place) in places.enumerate() {
            let count = matches
                .counts
                .as_ref()
                .map_or(u32::from(matches.first[entry] != NO_ROW), |counts| counts[entry]);
            pairs.add_loaded_alone(loaded_rows.start..place.min(loaded_rows.end))?;
            loaded_rows.start = loaded_rows.start.max(place + count);
            if count > 0 || self.needs_unmatched_streamed() {
                pairs.add(matches.rows_of(entry), matches.first[entry], count)?;
            }
        }
        pairs.add_loaded_alone(loaded_rows)?;
        pairs.flush()
    }

    fn send(
        self,
        out: &mut Outlet,
        own: (&Arc<Block>, Selection),
        theirs: (&Arc<Block>, Option<Selection>),
    ) -> Result<()> {
        let pick = |block: &Arc<Block>, rows: Selection| {
            (!rows.is_all_missing()).then(|| Pick { block: block.clone(), rows })
        };
        out.push(
            self.streamed,
            Sides::with(self.streamed, pick(own.0, own.1), theirs.1.and_then(|rows| pick(theirs.0, rows))),
        )
    }
}
