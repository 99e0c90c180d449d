//! Measuring the inputs, following the plan, and changing it when a measurement says so.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Prepared, reorder};
use crate::emit::Output;
use crate::error::{Error, Result};
use crate::input::{Input, Tally};
use crate::job::Job;
use crate::merge::{self, Surveyed};
use crate::output::{OutputInfo, Sink};
use crate::plan::{Demands, Found, Method, Situation, Sizes, Weight};
use crate::report::Report;
use crate::spec::{Build, JoinKind, Order, Side, Sides, Strategy};
use crate::workers::{Cancel, cores};
use crate::{hash, sort};

/// A join between its first measurement and its first output row.
struct Planner<'a> {
    prepared: &'a Prepared,
    job: &'a Job<'a>,
    inputs: Sides<Input>,
    surveyed: Sides<Surveyed>,
    nulls_placed: bool,
}

/// How the rows will be matched.
#[derive(Clone, Copy)]
enum Plan {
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
}

impl Prepared {
    fn job(&self, sizes: Sizes, cancel: &Cancel) -> Job<'_> {
        let mut job = Job::new(&self.options, sizes, cancel);
        job.condition = self.bound.condition.clone();
        job
    }
}

fn open(
    prepared: &Prepared,
    tallies: &Sides<Arc<Tally>>,
    lane_bytes: std::ops::RangeInclusive<usize>,
) -> Result<(Sides<Input>, Sizes)> {
    let Prepared { sources, options, bound } = prepared;
    let inputs = Sides::try_from_fn(|side| {
        Input::new(
            sources[side].clone(),
            bound.wanted[side].clone(),
            bound.columns[side].clone(),
            Some(tallies[side].clone()),
        )
    })?;
    let sizes = Sizes::new(
        options,
        &Demands { inputs: Sides::from_fn(|side| &inputs[side].facts), lane_bytes, cores: cores() },
    )?;
    Ok((inputs, sizes))
}

pub fn explain(prepared: &Prepared) -> Result<Vec<String>> {
    let (inputs, sizes) = open(prepared, &Sides::default(), 0..=0)?;
    let job = prepared.job(sizes, &Cancel::default());
    let mut planner = Planner::new(prepared, &job, inputs);
    if planner.choose_strategy()? == Strategy::Hash {
        let situation = planner.situation();
        match (situation.required_build(), situation.weights.left.and(situation.weights.right)) {
            (Some((side, reason)), _) => planner.tell_build(side, reason),
            (None, Some(_)) => planner.tell_build(situation.smaller(), "as the smaller"),
            (None, None) => {
                job.decide("both sides are read until one shows itself the smaller, and that one is loaded")
            }
        }
    }
    Ok(job.decisions())
}

pub fn run(prepared: &Prepared, sink: &dyn Sink, cancel: &Cancel) -> Result<Report> {
    let started = Instant::now();
    let Prepared { sources, options, bound } = prepared;
    let tallies = Sides::default();
    let (inputs, sizes) = open(prepared, &tallies, sink.lane_bytes(&bound.layout.schema))?;
    let (schema, sorted_by) = (bound.layout.schema.clone(), bound.sorted_by.clone());
    sink.start(&OutputInfo {
        schema,
        sorted_by,
        lanes: sizes.threads,
        lane_bytes: sizes.lane_bytes,
        spill_dir: options.spill_dir.clone(),
    })?;

    let job = prepared.job(sizes, cancel);
    let (mut planner, plan) = Planner::new(prepared, &job, inputs).plan()?;
    let in_order = planner.gives_order(plan)?;
    let Planner { inputs, surveyed, .. } = planner;
    let join = |out: &Output| match plan {
        Plan::Hash { build } => hash::join(&job, out, inputs, build),
        Plan::Merge { streamed } => {
            merge::join(&job, out, merge::order_both(&job, inputs, surveyed, true)?, streamed)
        }
        Plan::MergeAsTheyArrive { streamed } => merge::join_as_they_arrive(&job, out, inputs, streamed),
    };

    let output_rows = match &bound.sortable_layout {
        Some(sortable) if !in_order => {
            job.decide(format!("this does not give {} order, so the output is sorted", options.order));
            reorder::sorted(&job, sink, &bound.layout, Sides::default(), sortable, join)?
        }
        None if !in_order => {
            return Err(Error::Usage(
                "this join cannot be given in key order: no output column holds its keys".into(),
            ));
        }
        _ => {
            let out = Output::new(&job, sink, bound.layout.clone(), options.order != Order::Any);
            join(&out)?;
            out.close()?
        }
    };
    job.workers.check()?;
    sink.finish()?;

    let counts = Sides::from_fn(|side| tallies[side].total(job.matched_rows[side].load(Relaxed)));
    let (strategy, build_side) = match plan {
        Plan::Hash { build } => (Strategy::Hash, Some(build)),
        Plan::Merge { .. } | Plan::MergeAsTheyArrive { .. } => (Strategy::Merge, None),
    };
    Ok(Report {
        strategy,
        build_side,
        decisions: job.decisions(),
        notes: [sources.left.notes(), sources.right.notes()].concat(),
        left: counts.left,
        right: counts.right,
        output_rows,
        output_order: options.order,
        sorted_rows: job.sorted_rows.load(Relaxed),
        spilled_bytes: job.spill.written(),
        decoded: job.decoding.entries(&bound.layout.schema),
        peak_memory_bytes: (job.sizes.fixed + job.budget.peak()) as u64,
        seconds: started.elapsed().as_secs_f64(),
    })
}

impl<'a> Planner<'a> {
    fn new(prepared: &'a Prepared, job: &'a Job<'a>, inputs: Sides<Input>) -> Self {
        Self { prepared, job, inputs, surveyed: Sides::default(), nulls_placed: false }
    }

    fn situation(&self) -> Situation<'a> {
        Situation {
            options: self.job.options,
            weights: Sides::from_fn(|side| Weight::of(&self.inputs[side].facts)),
            has_stream: self.inputs.left.is_stream() || self.inputs.right.is_stream(),
            found: Sides::from_fn(|side| match &self.surveyed[side] {
                None => Found::Unchecked,
                Some(None) => Found::Unordered,
                Some(Some(stretches)) => Found::Stretches(stretches.len().max(1)),
            }),
            working_bytes: self.job.sizes.working,
            merge_gives_key_order: self.prepared.bound.merge_gives_key_order,
        }
    }

    /// Reads a side's keys for their order, once.
    fn survey(&mut self, side: Side) -> Result<Found> {
        if !std::mem::replace(&mut self.nulls_placed, true)
            && self.job.options.order != Order::Key
            && self.job.options.guaranteed_order.is_none()
        {
            let first = |side: Side| {
                Ok::<_, crate::Error>(
                    !self.inputs[side].is_stream() && sort::nulls_come_first(self.job, &self.inputs[side])?,
                )
            };
            let first = first(Side::Left)? || first(Side::Right)?;
            Side::ALL.iter().for_each(|&side| self.inputs[side].columns.keys.nulls.first = first);
        }
        if self.surveyed[side].is_none() {
            self.surveyed[side] = Some(sort::survey(self.job, &self.inputs[side])?);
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

    fn choose_strategy(&mut self) -> Result<Strategy> {
        let must_merge =
            self.job.options.order == Order::Key && self.prepared.bound.sortable_layout.is_none();
        loop {
            let (strategy, reason) = match self.situation().method() {
                Method::Check(side) => {
                    self.survey(side)?;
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

    fn plan(mut self) -> Result<(Self, Plan)> {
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
        let situation = self.situation();
        let (small, large) = (situation.smaller(), situation.smaller().other());
        let repeat = |side: Side| sort::keys_repeat(self.job, &self.inputs[side]);
        let are_sorted = situation.found == Sides::from_fn(|_| Found::Stretches(1));
        let streamed =
            situation.merge_streamed((are_sorted && repeat(small)? && !repeat(large)?).then_some(small));
        Ok((self, Plan::Merge { streamed }))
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
    fn gives_order(&mut self, plan: Plan) -> Result<bool> {
        let (situation, kind) = (self.situation(), self.job.options.kind);
        let sorted = Found::Stretches(1);
        Ok(match (self.job.options.order, plan) {
            (Order::Any, _) => true,
            // A row fails a condition only once all its pairs have gone by, and those of later rows with them.
            _ if self.job.condition.is_some() && kind.gives_pairs() && kind != JoinKind::Inner => false,
            (Order::Left, Plan::MergeAsTheyArrive { .. }) => situation.merge_keeps_left_order(),
            (Order::Key, Plan::Merge { .. } | Plan::MergeAsTheyArrive { .. }) => {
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
