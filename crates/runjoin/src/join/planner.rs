//! Measuring the inputs, choosing a plan, and changing it when a measurement says so.

use runjoin_runtime::Result;

use super::Prepared;
use crate::emit::Output;
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::TimeScale;
use crate::memory::Weight;
use crate::plan::{Found, Method, Situation};
use crate::spec::{Build, Direction, JoinKind, Order, Side, Sides, Strategy};
use crate::strategy::sort::{self, KeyOrder};
use crate::strategy::{asof, hash, merge};

/// A join between its first measurement and its first output row.
pub struct Planner<'a> {
    prepared: &'a Prepared,
    job: &'a Job<'a>,
    inputs: Sides<Input>,
    orders: Sides<KeyOrder>,
    output_rows: Option<u64>,
}

/// How the rows will be matched.
#[derive(Clone, Copy)]
pub enum Plan {
    Hash {
        build: Side,
    },
    Merge {
        streamed: Side,
    },
    /// A merge of sides whose order is guaranteed.
    MergeAsTheyArrive {
        streamed: Side,
    },
    AsOf {
        /// Whether the right side is searched in memory, and not walked.
        searches: bool,
        scale: TimeScale,
        direction: Direction,
    },
}

impl Plan {
    /// The strategy, and the side that is loaded.
    pub fn described(self) -> (Strategy, Option<Side>) {
        match self {
            Self::Hash { build } => (Strategy::Hash, Some(build)),
            Self::AsOf { searches: true, .. } => (Strategy::Hash, Some(Side::Right)),
            _ => (Strategy::Merge, None),
        }
    }
}

impl<'a> Planner<'a> {
    pub fn new(prepared: &'a Prepared, job: &'a Job<'a>, inputs: Sides<Input>) -> Self {
        Self { prepared, job, inputs, orders: Sides::default(), output_rows: None }
    }

    fn situation(&self) -> Situation<'a> {
        Situation {
            options: self.job.options,
            weights: Sides::from_fn(|side| Weight::of(&self.inputs[side].facts)),
            has_stream: self.inputs.left.is_stream() || self.inputs.right.is_stream(),
            found: Sides::from_fn(|side| match &self.orders[side] {
                KeyOrder::Unchecked => Found::Unchecked,
                KeyOrder::Unordered => Found::Unordered,
                KeyOrder::Stretches(stretches) => Found::Stretches(stretches.len().max(1)),
            }),
            output_rows: self.output_rows,
            working_bytes: self.job.sizes.working,
            merge_gives_key_order: self.prepared.bound.merge_gives_key_order,
        }
    }

    /// Reads a side's keys for their order, once.
    fn survey(&mut self, side: Side) -> Result<Found> {
        if !self.orders[side].is_checked() {
            let survey = sort::survey(self.job, &self.inputs[side])?;
            let is_sorted = survey.order.is_sorted();
            self.orders[side] = survey.order;
            if survey.saw_nulls
                && !is_sorted
                && self.may_put_nulls_first()
                && sort::nulls_come_first(self.job, &self.inputs[side])?
            {
                Side::ALL.iter().for_each(|&side| self.inputs[side].columns.keys.nulls.first = true);
                let orders = std::mem::take(&mut self.orders);
                for &side in Side::ALL.iter().filter(|&&side| orders[side].is_checked()) {
                    self.survey(side)?;
                }
            }
        }
        let found = self.situation().found[side];
        let keys = &self.prepared.bound.key_indices[side];
        let claimed =
            self.job.options.sorted_hint[side] || self.inputs[side].facts.sorted_by.starts_with(keys);
        if claimed && found == Found::Unordered {
            self.job.decide(format!("the {side} side is said to be sorted by the key, but its rows are not"));
        }
        Ok(found)
    }

    /// Whether nulls sort last so far, and nothing asks for that.
    fn may_put_nulls_first(&self) -> bool {
        let options = self.job.options;
        !self.inputs.left.columns.keys.nulls.first
            && options.order != Order::Key
            && options.guaranteed_order.is_none()
            && options.asof.is_none()
    }

    fn choose_strategy(&mut self) -> Result<Strategy> {
        let must_merge =
            self.job.options.order == Order::Key && self.prepared.bound.sortable_layout.is_none();
        loop {
            let (strategy, reason) = match self.situation().method() {
                Method::Check(side) => {
                    self.survey(side)?;
                    continue;
                }
                Method::Estimate => {
                    self.output_rows =
                        Some(hash::estimate_rows(self.job, &self.inputs, self.situation().smaller())?);
                    continue;
                }
                Method::Hash(_) if must_merge => (
                    Strategy::Merge,
                    "no output column holds the keys as they compare, so only a merge gives their order"
                        .into(),
                ),
                Method::Hash(reason) => (Strategy::Hash, reason),
                Method::Merge(reason) => (Strategy::Merge, reason),
            };
            self.job.decide(format!("{strategy} join: {reason}"));
            return Ok(strategy);
        }
    }

    fn tell_build(&self, side: Side, reason: &str) {
        let size = |side: Side| match &self.inputs[side] {
            input if input.has_ended() => format!("{}", input.weight()),
            input if Weight::of(&input.facts).is_some() => format!("about {}", input.weight()),
            input if input.read().rows > 0 => format!("over {}", input.weight()),
            _ => "of unknown size".into(),
        };
        let other = side.other();
        self.job.decide(format!(
            "the {side} side ({}) is loaded, {reason}; the {other} ({}) streams past",
            size(side),
            size(other)
        ));
    }

    pub fn plan(mut self) -> Result<(Self, Plan)> {
        if let Some((asof, scale)) = self.job.options.asof.as_ref().zip(self.prepared.bound.time_scale) {
            let searches = self.may_search() && asof::load(self.job, &mut self.inputs.right)?;
            self.tell_asof(searches);
            if !searches {
                self.inputs.right.rewind();
                self = self.with_orders_known()?;
            }
            return Ok((self, Plan::AsOf { searches, scale, direction: asof.direction }));
        }
        if self.choose_strategy()? == Strategy::Hash {
            let (build, reason) = match self.situation().required_build() {
                Some(required) => required,
                None => (hash::find_smaller(self.job, &mut self.inputs)?, "as the smaller"),
            };
            self.inputs[build.other()].rewind();
            if !self.streams_are_better_merged(build)? {
                self.tell_build(build, reason);
                return Ok((self, Plan::Hash { build }));
            }
            self.job
                .decide("changed to a merge join: neither side fits in memory, and both are sorted so far");
            self.inputs[build].rewind();
        }
        if self.job.options.guaranteed_order.is_some() {
            let streamed = self.situation().merge_streamed(None);
            return Ok((self, Plan::MergeAsTheyArrive { streamed }));
        }
        self = self.with_orders_known()?;
        let situation = self.situation();
        let (small, large) = (situation.smaller(), situation.smaller().other());
        let repeat = |side: Side| sort::keys_repeat(self.job, &self.inputs[side]);
        let are_sorted = situation.found == Sides::from_fn(|_| Found::Stretches(1));
        let streamed =
            situation.merge_streamed((are_sorted && repeat(small)? && !repeat(large)?).then_some(small));
        Ok((self, Plan::Merge { streamed }))
    }

    /// Makes both sides ready for a merge: readable again, and checked.
    fn with_orders_known(mut self) -> Result<Self> {
        if self.inputs.left.is_stream() || self.inputs.right.is_stream() {
            self.job.decide(
                "a stream is set aside whole, so that its order is verified before any output depends on it",
            );
        }
        let Sides { left, right } = self.inputs;
        self.inputs =
            Sides { left: left.into_rereadable(self.job)?, right: right.into_rereadable(self.job)? };
        self.survey(Side::Left)?;
        self.survey(Side::Right)?;
        Ok(self)
    }

    /// Whether an as-of join is free to search its right side in memory.
    fn may_search(&self) -> bool {
        self.job.options.strategy != Strategy::Merge && self.job.options.order != Order::Key
    }

    fn tell_asof(&self, searches: bool) {
        self.job.decide(match (searches, self.may_search()) {
            (true, _) => "as-of join: the right side is held in order of group and time, and each left row searches it",
            (false, true) => "as-of join: the right side does not fit in memory, so both are walked in order of group and time",
            (false, false) => "as-of join: both sides are walked in order of group and time, as the strategy or order asks",
        });
    }

    /// Tells the plan as far as it is known without loading a side. `smaller` is the side that has been found so.
    pub fn forecast(&mut self, smaller: Option<Side>) -> Result<(Strategy, Option<Side>)> {
        if self.job.options.asof.is_some() {
            let fits = self
                .situation()
                .weights
                .right
                .is_none_or(|right| 3 * right.cost() <= self.job.sizes.working as u64);
            let searches = self.may_search() && fits;
            self.tell_asof(searches);
            return Ok(if searches { (Strategy::Hash, Some(Side::Right)) } else { (Strategy::Merge, None) });
        }
        if self.choose_strategy()? == Strategy::Merge {
            return Ok((Strategy::Merge, None));
        }
        let situation = self.situation();
        let smaller =
            situation.weights.left.and(situation.weights.right).map(|_| situation.smaller()).or(smaller);
        let build = situation.required_build().or(smaller.map(|side| (side, "as the smaller")));
        match build {
            Some((side, reason)) => self.tell_build(side, reason),
            None => self
                .job
                .decide("both sides are read until one shows itself the smaller, and that one is loaded"),
        }
        if build
            .and_then(|(side, _)| situation.weights[side])
            .is_some_and(|weight| weight.cost() > self.job.sizes.working as u64)
        {
            self.job.decide("it is not expected to fit in memory, so part of both sides would go to disk");
        }
        Ok((Strategy::Hash, build.map(|(side, _)| side)))
    }

    /// Matches the rows as `plan` says.
    pub fn follow(self, plan: Plan, out: &Output) -> Result<()> {
        let Self { job, inputs, orders, .. } = self;
        match plan {
            Plan::Hash { build } => hash::join(job, out, inputs, build),
            Plan::Merge { streamed } => {
                merge::join(job, out, merge::order_both(job, inputs, orders)?, streamed)
            }
            Plan::MergeAsTheyArrive { streamed } => merge::join_as_they_arrive(job, out, inputs, streamed),
            Plan::AsOf { searches: true, scale, direction } => {
                asof::look_up(job, out, inputs, scale, direction)
            }
            Plan::AsOf { searches: false, scale, direction } => {
                asof::walk(job, out, inputs, orders, scale, direction)
            }
        }
    }

    fn streams_are_better_merged(&mut self, build: Side) -> Result<bool> {
        let is_free = self.job.options.strategy == Strategy::Auto && self.job.options.build == Build::Auto;
        let has_stream = self.inputs.left.is_stream() || self.inputs.right.is_stream();
        if !is_free || !has_stream || hash::load(self.job, &mut self.inputs[build])? {
            return Ok(false);
        }
        for side in [build, build.other()] {
            let sorted = match self.inputs[side].is_stream() {
                true => self.job.options.sorted_hint[side] || sort::held_rows_ascend(&self.inputs[side])?,
                false => self.survey(side)? != Found::Unordered,
            };
            if !sorted {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether `plan` gives the order wanted by itself.
    pub fn gives_order(&mut self, plan: Plan) -> Result<bool> {
        let (situation, kind) = (self.situation(), self.job.options.kind);
        let sorted = Found::Stretches(1);
        Ok(match (self.job.options.order, plan) {
            (Order::Any, _) => true,
            // A row fails a condition only once all its pairs have gone by, and those of later rows with them.
            _ if self.job.condition.is_some() && kind.gives_pairs() && kind != JoinKind::Inner => false,
            (Order::Left, Plan::AsOf { searches, .. }) => searches || situation.found.left == sorted,
            (Order::Left, Plan::MergeAsTheyArrive { .. }) => situation.merge_keeps_left_order(),
            (Order::Key, Plan::Merge { .. } | Plan::MergeAsTheyArrive { .. } | Plan::AsOf { .. }) => {
                situation.merge_gives_key_order
            }
            (Order::Left, Plan::Merge { .. }) => {
                situation.merge_keeps_left_order() && situation.found.left == sorted
            }
            (Order::Left, Plan::Hash { build }) => {
                (build == Side::Right || !kind.gives_pairs())
                    && hash::load(self.job, &mut self.inputs[build])?
            }
            (Order::Key, Plan::Hash { build }) => {
                let leading = if kind.gives_pairs() { build.other() } else { Side::Left };
                situation.merge_gives_key_order
                    && !kind.keeps_unmatched(leading.other())
                    && !self.inputs[leading].is_stream()
                    && self.survey(leading)? == sorted
                    && hash::load(self.job, &mut self.inputs[build])?
            }
        })
    }
}
