//! One run of a join, from opening its inputs to its report.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use runjoin_runtime::workers::{Cancel, cores};
use runjoin_runtime::{Error, Result};
use runjoin_table::sink::{OutputInfo, Sink, Staging};

use super::guards::{self, Count};
use super::planner::Planner;
use super::{Prepared, reorder};
use crate::emit::{OutputSinks, SinkAndColumns};
use crate::execution::input::{Input, Tally};
use crate::execution::job::Job;
use crate::plan::{Demands, Sizes};
use crate::report::{Diagnosis, Report};
use crate::spec::{Order, Side, Sides, Stage, Strategy};

/// A join that has its inputs open and its memory shared out.
pub struct Execution<'a> {
    pub prepared: &'a Prepared,
    pub job: Job<'a>,
    pub tallies: Sides<Arc<Tally>>,
    started: Instant,
}

impl<'a> Execution<'a> {
    fn open(
        prepared: &'a Prepared,
        lane_bytes: RangeInclusive<usize>,
        cancel: &Cancel,
    ) -> Result<(Self, Sides<Input>)> {
        let (Prepared { sources, options, bound, .. }, started) = (prepared, Instant::now());
        let tallies = Sides::from_fn(Tally::new);
        let inputs = Sides::try_from_fn(|side| {
            Input::new(
                sources[side].clone(),
                bound.wanted[side].clone(),
                bound.columns[side].clone(),
                Some(tallies[side].clone()),
            )
        })?;
        let demands = Demands {
            inputs: Sides::from_fn(|side| &inputs[side].facts),
            columns: bound.wanted.left.len().max(bound.wanted.right.len()),
            lane_bytes,
            category_bytes: bound.layout.category_bytes(),
            cores: cores(),
            stress: prepared.stress,
        };
        let mut job = Job::new(options, Sizes::new(options, &demands)?, cancel);
        job.condition = bound.condition.clone();
        job.sampler = prepared.sampler(&job);
        Ok((Self { prepared, job, tallies, started }, inputs))
    }

    pub fn begin(&self, stage: Stage, inputs: &Sides<Input>) {
        self.job.meter.begin(stage, Sides::from_fn(|side| inputs[side].facts.rows));
    }

    fn report(
        &self,
        (strategy, build_side): (Strategy, Option<Side>),
        matched: Sides<u64>,
        output_rows: u64,
        spelling: Diagnosis,
    ) -> Report {
        let (Prepared { options, bound, .. }, job) = (self.prepared, &self.job);
        Report {
            strategy,
            build_side,
            decisions: job.decisions(),
            notes: self.prepared.notes(),
            left: self.tallies.left.total(matched.left),
            right: self.tallies.right.total(matched.right),
            spelling,
            output_rows,
            output_order: options.order,
            sorted_rows: job.sorted_rows.load(Relaxed),
            spilled_bytes: job.spill.written(),
            decoded: job.decoding.entries(&bound.layout.schema),
            peak_memory_bytes: (job.sizes.fixed + job.budget.peak()) as u64,
            seconds: self.started.elapsed().as_secs_f64(),
            ..Report::default()
        }
    }

    /// The report of a run that gave no rows.
    fn report_of_count(&self, plan: (Strategy, Option<Side>), count: Count) -> Report {
        let report = self.report(plan, count.census.rows, count.output_rows, count.spelling);
        Report { heaviest_keys: count.census.heaviest, failed_guard: count.failed_guard, ..report }
    }
}

pub fn explain(prepared: &Prepared) -> Result<Vec<String>> {
    let (run, inputs) = Execution::open(prepared, 0..=0, &Cancel::default())?;
    Planner::new(prepared, &run.job, inputs).forecast(None)?;
    Ok(run.job.decisions())
}

pub fn count(prepared: &Prepared, cancel: &Cancel) -> Result<Report> {
    let (run, inputs) = Execution::open(prepared, 0..=0, cancel)?;
    let (keys, repeats) = guards::check_unique(&run, Sides::try_from_fn(|side| inputs[side].keys_only())?)?;
    let mut count = guards::count(&run, &keys)?;
    count.failed_guard = repeats.or(count.failed_guard);
    let rows = Sides::from_fn(|side| run.tallies[side].total(0).rows);
    let smaller = if rows.left < rows.right { Side::Left } else { Side::Right };
    let plan = Planner::new(prepared, &run.job, inputs).forecast(Some(smaller))?;
    Ok(Report { dry_run: true, ..run.report_of_count(plan.described(), count) })
}

pub fn stage(prepared: &Prepared, sink: &dyn Sink, staging: &Staging, cancel: &Cancel) -> Result<Report> {
    let Prepared { options, bound, .. } = prepared;
    let sinks =
        Sides::try_from_fn(|side| prepared.unmatched[side].as_ref().map(|to| (to.open)()).transpose())?;
    let unmatched = Sides::from_fn(|side| {
        Some(SinkAndColumns { sink: sinks[side].as_deref()?, layout: bound.unmatched_layouts[side].clone()? })
    });
    let main = SinkAndColumns { sink, layout: bound.layout.clone() };
    // The output comes last, so that it is there only if the others are.
    let all: Vec<&SinkAndColumns> = unmatched.left.iter().chain(&unmatched.right).chain([&main]).collect();
    let needs = all.iter().map(|to| to.sink.lane_bytes(&to.layout.schema).into_inner());
    let (least, most) = needs.fold((0, 0), |(least, most), own| (own.0.max(least), own.1.max(most)));
    let (run, inputs) =
        Execution::open(prepared, least * all.len()..=most.saturating_mul(all.len()), cancel)?;
    let (job, (inputs, stopped)) = (&run.job, guards::check(&run, inputs)?);
    if let Some(count) = stopped {
        // No plan was made, and keys are counted by their hashes.
        return Ok(run.report_of_count((Strategy::Hash, None), count));
    }
    for to in &all {
        to.sink.start(&OutputInfo {
            schema: to.layout.schema.clone(),
            sorted_by: if std::ptr::eq(*to, &main) { bound.sorted_by.clone() } else { Vec::new() },
            is_ordered: options.order != Order::Any,
            lanes: job.sizes.threads,
            lane_bytes: job.sizes.lane_bytes / all.len(),
            spill_dir: options.spill_dir.clone(),
        })?;
    }

    run.begin(Stage::Joining, &inputs);
    let mut planner = Planner::new(prepared, job, inputs);
    let plan = planner.plan()?;
    let output_rows = match (planner.gives_order(plan)?, &bound.sortable_layout) {
        (true, _) => {
            let out = OutputSinks::new(job, sink, bound.layout.clone(), options.order != Order::Any)
                .setting_aside(unmatched.clone());
            planner.follow(plan, &out)?;
            out.close()?
        }
        (false, Some(sortable)) => {
            job.decide(format!("this does not give {} order, so the output is sorted", options.order));
            reorder::sorted(job, sink, &bound.layout, unmatched.clone(), sortable, |out| {
                planner.follow(plan, out)
            })?
        }
        (false, None) => {
            return Err(Error::Usage(
                "this join cannot be given in key order: no output column holds its keys".into(),
            ));
        }
    };
    job.workers.check()?;
    job.meter.begin(Stage::Done, Sides::default());
    all.iter().try_for_each(|to| to.sink.stage(staging))?;
    let matched = Sides::from_fn(|side| job.matched_rows[side].load(Relaxed));
    let report = run.report(plan.described(), matched, output_rows, run.diagnosis(run.samples()));
    Ok(Report { written_bytes: sink.written(), ..report })
}
