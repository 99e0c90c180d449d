//! Measuring the inputs for [`choose`], and then following its plan.

use runjoin_runtime::Result;

use super::Prepared;
use crate::emit::OutputSinks;
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::memory::Weight;
use crate::plan::{FoundOrder, Measurements, Plan, Situation, choose};
use crate::spec::{JoinKind, Order, Side, Sides};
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

/// Measurements that read keys for their order, but load neither side.
struct Forecast<'p, 'a> {
    planner: &'p mut Planner<'a>,
    smaller: Option<Side>,
}

impl Measurements for Forecast<'_, '_> {
    fn situation(&self) -> Situation<'_> {
        self.planner.situation()
    }

    fn check_order(&mut self, side: Side) -> Result<()> {
        self.planner.check_order(side)
    }

    fn estimate_output(&mut self) -> Result<()> {
        self.planner.estimate_output()
    }

    fn find_smaller(&mut self) -> Result<Option<Side>> {
        Ok(self.situation().known_smaller().or(self.smaller))
    }

    fn tell(&self, decision: String) {
        self.planner.tell(decision);
    }
}

impl Measurements for Planner<'_> {
    fn situation(&self) -> Situation<'_> {
        let (Job { options, sizes, .. }, bound) = (self.job, &self.prepared.bound);
        let estimated = Situation::new(options, Sides::from_fn(|side| Weight::of(&self.inputs[side].facts)));
        Situation {
            has_stream: self.inputs.left.is_stream() || self.inputs.right.is_stream(),
            found: Sides::from_fn(|side| match &self.orders[side] {
                KeyOrder::Unchecked => FoundOrder::Unchecked,
                KeyOrder::Unordered => FoundOrder::Unordered,
                KeyOrder::Stretches(stretches) => FoundOrder::Stretches(stretches.len().max(1)),
            }),
            output_rows: self.output_rows,
            working_bytes: sizes.working,
            merge_gives_key_order: bound.merge_gives_key_order,
            only_merge_gives_order: options.order == Order::Key && bound.sortable_layout.is_none(),
            quick_sort_rows: if sizes.stress.batch_rows.is_some() { 0 } else { estimated.quick_sort_rows },
            ..estimated
        }
    }

    fn check_order(&mut self, side: Side) -> Result<()> {
        self.survey(side).map(drop)
    }

    fn estimate_output(&mut self) -> Result<()> {
        self.output_rows = Some(hash::estimate_rows(self.job, &self.inputs, self.situation().smaller())?);
        Ok(())
    }

    fn find_smaller(&mut self) -> Result<Option<Side>> {
        let smaller = hash::find_smaller(self.job, &mut self.inputs)?;
        self.inputs[smaller.other()].rewind();
        Ok(Some(smaller))
    }

    fn right_side_fits(&mut self) -> Result<bool> {
        asof::load(self.job, &mut self.inputs.right)
    }

    fn overflows_in_order(&mut self, build: Side) -> Result<bool> {
        if hash::load(self.job, &mut self.inputs[build])? {
            return Ok(false);
        }
        for side in [build, build.other()] {
            let sorted = match self.inputs[side].is_stream() {
                true => self.job.options.sorted_hint[side] || sort::held_rows_ascend(&self.inputs[side])?,
                false => self.survey(side)? != FoundOrder::Unordered,
            };
            if !sorted {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn find_repeating(&mut self) -> Result<Option<Side>> {
        self.check_both_orders()?;
        let small = self.situation().smaller();
        let repeat = |side: Side| sort::keys_repeat(self.job, &self.inputs[side]);
        let are_sorted = self.orders.left.is_sorted() && self.orders.right.is_sorted();
        Ok((are_sorted && repeat(small)? && !repeat(small.other())?).then_some(small))
    }

    fn tell(&self, decision: String) {
        self.job.decide(decision);
    }

    fn size_of(&self, side: Side) -> String {
        match &self.inputs[side] {
            input if input.has_ended() => input.weight().to_string(),
            input if Weight::of(&input.facts).is_some() => format!("about {}", input.weight()),
            input if input.read().rows > 0 => format!("over {}", input.weight()),
            _ => "of unknown size".into(),
        }
    }
}

impl<'a> Planner<'a> {
    pub fn new(prepared: &'a Prepared, job: &'a Job<'a>, inputs: Sides<Input>) -> Self {
        Self { prepared, job, inputs, orders: Sides::default(), output_rows: None }
    }

    /// Chooses the plan, reading as much of the inputs as that takes.
    pub fn plan(&mut self) -> Result<Plan> {
        let plan = choose(self)?;
        if plan == Plan::AsOfWalk {
            self.check_both_orders()?;
        }
        Ok(plan)
    }

    /// The plan as far as it is known without loading a side. `smaller` is the side that has been found so.
    pub fn forecast(&mut self, smaller: Option<Side>) -> Result<Plan> {
        let plan = choose(&mut Forecast { planner: self, smaller })?;
        let situation = self.situation();
        if let Plan::Hash { build } = plan
            && situation.weights[build].is_some_and(|weight| weight.cost() > situation.working_bytes as u64)
        {
            self.job.decide("it is not expected to fit in memory, so part of both sides would go to disk");
        }
        Ok(plan)
    }

    /// Reads a side's keys for their order, once.
    fn survey(&mut self, side: Side) -> Result<FoundOrder> {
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
        if claimed && found == FoundOrder::Unordered {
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

    /// Makes both sides ready for a merge: readable again from the start, and checked for their order.
    fn check_both_orders(&mut self) -> Result<()> {
        if self.situation().has_stream {
            self.job.decide(
                "a stream is set aside whole, so that its order is verified before any output depends on it",
            );
        }
        Side::ALL.iter().for_each(|&side| self.inputs[side].rewind());
        Side::ALL.iter().try_for_each(|&side| self.inputs[side].make_rereadable(self.job))?;
        Side::ALL.iter().try_for_each(|&side| self.check_order(side))
    }

    /// Matches the rows as `plan` says.
    pub fn follow(self, plan: Plan, out: &OutputSinks) -> Result<()> {
        let Self { prepared, job, inputs, orders, .. } = self;
        let asof = || {
            let direction = job.options.asof.as_ref().map(|asof| asof.direction);
            prepared.bound.time_scale.zip(direction).expect("only an as-of join has such a plan")
        };
        match plan {
            Plan::Hash { build } => hash::join(job, out, inputs, build),
            Plan::Merge { probe } => merge::join(job, out, merge::order_both(job, inputs, orders)?, probe),
            Plan::MergeAsTheyArrive { probe } => merge::join_as_they_arrive(job, out, inputs, probe),
            Plan::AsOfSearch => {
                let (scale, direction) = asof();
                asof::look_up(job, out, inputs, scale, direction)
            }
            Plan::AsOfWalk => {
                let (scale, direction) = asof();
                asof::walk(job, out, inputs, orders, scale, direction)
            }
        }
    }

    /// Whether `plan` gives the order wanted by itself.
    pub fn gives_order(&mut self, plan: Plan) -> Result<bool> {
        let (Situation { found, merge_gives_key_order, .. }, kind) =
            (self.situation(), self.job.options.kind);
        let merge_keeps_left_order = self.situation().merge_keeps_left_order();
        let sorted = FoundOrder::Stretches(1);
        Ok(match (self.job.options.order, plan) {
            (Order::Any, _) => true,
            // A row fails a condition only once all its pairs have gone by, and those of later rows with them.
            _ if self.job.condition.is_some() && kind.gives_pairs() && kind != JoinKind::Inner => false,
            (Order::Left, Plan::AsOfSearch) => true,
            (Order::Left, Plan::AsOfWalk) => found.left == sorted,
            (Order::Left, Plan::MergeAsTheyArrive { .. }) => merge_keeps_left_order,
            (
                Order::Key,
                Plan::Merge { .. } | Plan::MergeAsTheyArrive { .. } | Plan::AsOfSearch | Plan::AsOfWalk,
            ) => merge_gives_key_order,
            (Order::Left, Plan::Merge { .. }) => merge_keeps_left_order && found.left == sorted,
            (Order::Left, Plan::Hash { build }) => {
                (build == Side::Right || !kind.gives_pairs())
                    && hash::load(self.job, &mut self.inputs[build])?
            }
            (Order::Key, Plan::Hash { build }) => {
                let leading = if kind.gives_pairs() { build.other() } else { Side::Left };
                merge_gives_key_order
                    && !kind.keeps_unmatched(leading.other())
                    && !self.inputs[leading].is_stream()
                    && self.survey(leading)? == sorted
                    && hash::load(self.job, &mut self.inputs[build])?
            }
        })
    }
}
