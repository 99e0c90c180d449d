//! Everything about a join that must not change its answer.

use std::fmt;

use runjoin::Stress;
use runjoin::embedding::Nulls;
use runjoin::{Build, Encoding, Join, JoinOptions, Order, Sides, Strategy, Unmatched};

use super::Case;
use crate::generate::Gen;
use crate::sources::Delivery;
use crate::updated;

/// Each strategy, and each side that a hash join can load.
pub const PLANS: [(Strategy, Build); 4] = [
    (Strategy::Hash, Build::Left),
    (Strategy::Hash, Build::Right),
    (Strategy::Merge, Build::Auto),
    (Strategy::Auto, Build::Auto),
];

/// One way to run a [`Case`].
#[derive(Clone, Debug)]
pub struct Setup {
    /// The case's options, with those that choose how it is run.
    pub options: JoinOptions,
    /// What drives it down the paths of a large join.
    pub stress: Stress,
    /// How the tables are handed over.
    pub deliveries: Sides<Delivery>,
    /// Whether the result is read as a stream rather than collected.
    pub streamed: bool,
    /// The seed that chooses some of the output's columns; all of them if `None`.
    pub selection_seed: Option<u64>,
    /// Whether the unmatched rows of each side are asked for too.
    pub sets_aside: Sides<bool>,
}

impl Setup {
    /// Tables in memory, under no stress.
    pub fn plain(case: &Case, (strategy, build): (Strategy, Build), order: Order) -> Self {
        Self {
            options: updated! { strategy, build, order, ..case.options.clone() },
            stress: Stress::default(),
            deliveries: Sides::from_fn(|_| Delivery::Table),
            streamed: false,
            selection_seed: None,
            sets_aside: Sides::default(),
        }
    }

    /// Random sources, hints, threads and stress.
    pub fn random(random: &mut Gen, case: &Case, plan: (Strategy, Build), order: Order) -> Self {
        let mut setup = Self::plain(case, plan, order);
        let options = &mut setup.options;
        if random.one_in(6) && options.strategy != Strategy::Merge {
            options.build = random.pick(Build::ALL);
        }
        options.threads = Some(1 + random.below(4));
        options.sorted_hint = Sides::from_fn(|_| random.one_in(3));
        options.guaranteed_order = (random.one_in(3) && options.asof.is_none()).then_some(Nulls::Last);
        options.diagnose = random.one_in(2);
        // Larger cases get larger budgets, so that all take about as many steps.
        let scale = 1 + (case.tables.left.rows.len() + case.tables.right.rows.len()) / 25;
        // With no room at all every row gets files of its own, which only the smallest cases can afford.
        let least_bytes = if scale == 1 { 1 } else { 300 };
        if !random.one_in(4) {
            setup.stress = Stress {
                batch_rows: random
                    .pick(&[None, Some(1), Some(2), Some(7), Some(64)])
                    .map(|rows| rows * scale),
                hash_bits: random
                    .pick(&[None, None, None, Some(0), Some(1), Some(4)])
                    .map(|bits| bits + scale.ilog2()),
                working_bytes: random
                    .pick(&[None, None, None, Some(least_bytes), Some(600), Some(2000), Some(10_000)])
                    .map(|bytes| bytes * scale),
                ..Stress::default()
            };
        }
        if !random.one_in(4) {
            setup.deliveries = Sides::from_fn(|side| match random.below(3) {
                0 => Delivery::Table,
                1 => Delivery::Stream,
                _ => {
                    let rows = case.tables[side].rows.len() as u64;
                    Delivery::File {
                        rows: random.pick(&[Some(rows), Some(rows), None, Some(0), Some(1 << 40)]),
                        bytes: random.pick(&[Some(24 * rows), Some(24 * rows), None, Some(0), Some(1 << 50)]),
                        sorted_by: random.pick(&[Vec::new(), case.key_columns(side), vec![0]]),
                        part_batches: random.pick(&[1, 1, 3, 100]),
                        skips: random.one_in(2),
                    }
                }
            });
        }
        setup.options.encoding =
            random.pick(&[Encoding::Keep, Encoding::Keep, Encoding::Auto, Encoding::Plain]);
        setup.streamed = random.one_in(3);
        setup.sets_aside =
            Sides { left: random.one_in(4), right: random.one_in(4) && case.options.asof.is_none() };
        setup.selection_seed = random.one_in(4).then(|| random.below(1 << 20) as u64);
        setup
    }

    /// The join of `case`, on new sources.
    pub fn join(&self, case: &Case, select: Option<Vec<String>>) -> runjoin::Result<Join> {
        self.join_with(case, select, Sides::default())
    }

    pub(super) fn join_with(
        &self,
        case: &Case,
        select: Option<Vec<String>>,
        unmatched: Sides<Option<Unmatched>>,
    ) -> runjoin::Result<Join> {
        let Sides { left, right } = Sides::from_fn(|side| {
            self.deliveries[side].source(&case.tables[side].schema, &case.tables[side].batches)
        });
        Join::with_unmatched(left, right, updated! { select, ..self.options.clone() }, unmatched)
            .map(|join| join.under_stress(self.stress))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let JoinOptions { strategy, build, order, encoding, threads, sorted_hint, .. } = &self.options;
        write!(
            f,
            "encoding {encoding}, guaranteed {:?}, {:?}, aside {:?}, ",
            self.options.guaranteed_order, self.options.asof, self.sets_aside
        )?;
        write!(f, "{strategy}, build {build}, order {order}, threads {threads:?}, hints {sorted_hint:?}, ")?;
        write!(f, "{:?}, streamed {}, selection {:?}", self.stress, self.streamed, self.selection_seed)?;
        write!(f, "\n  {:?} with {:?}", self.deliveries.left, self.deliveries.right)
    }
}
