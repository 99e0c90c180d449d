//! Running tasks on the workers, each with its own way into the sink.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::turns::Turns;
use crate::error::Result;
use crate::job::Job;
use crate::output::{Commit, Lane, Outbox, OutputColumns, Pick, Recipe, Sink};
use crate::spec::{Order, Side, Sides};

/// A sink, with the lanes that stay open from one phase of a join to the next.
pub struct Output<'a> {
    job: &'a Job<'a>,
    sink: &'a dyn Sink,
    layout: Arc<OutputColumns>,
    /// Whether rows must reach the sink in the order of their tasks.
    pub ordered: bool,
    lanes: Mutex<Vec<Box<dyn Lane>>>,
    turns: Turns,
    tasks: AtomicU64,
    rows: AtomicU64,
}

impl<'a> Output<'a> {
    pub fn new(job: &'a Job<'a>, sink: &'a dyn Sink, layout: Arc<OutputColumns>, ordered: bool) -> Self {
        let turns = Turns::new(job.sizes.threads * (2 * job.sizes.block_bytes + job.sizes.lane_bytes / 4));
        Self {
            job,
            sink,
            layout,
            ordered,
            lanes: Mutex::default(),
            turns,
            tasks: AtomicU64::new(0),
            rows: AtomicU64::new(0),
        }
    }

    /// Does `work` on each task that `next` gives, in parallel. Each thread has a state, and all are returned.
    pub fn run<Task, State: Send>(
        &self,
        next: impl FnMut() -> Result<Option<Task>> + Send,
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, Task, &mut Outlet) -> Result<()> + Sync,
    ) -> Result<Vec<State>> {
        let next = Mutex::new(next);
        let claim = || {
            let mut next = next.lock();
            self.job.workers.check()?;
            Ok::<_, crate::Error>(next()?.map(|task| (task, self.tasks.fetch_add(1, Relaxed))))
        };
        self.job.workers.each(|| {
            let mut state = new_state();
            let idle = self.lanes.lock().pop();
            let mut outlet = Outlet {
                lane: idle.map_or_else(|| self.sink.lane(), Ok)?,
                turn: Turn { output: self, task: None },
            };
            while let Some((task, number)) = claim()? {
                outlet.turn.task = self.ordered.then_some(number);
                work(&mut state, task, &mut outlet)?;
                outlet.end_part()?;
                if self.ordered {
                    outlet.lane.flush(&mut outlet.turn)?;
                    self.turns.finish(number)?;
                }
            }
            self.lanes.lock().push(outlet.lane);
            Ok(state)
        })
    }

    /// Empties the lanes, and returns the number of rows given.
    pub fn close(self) -> Result<u64> {
        let lanes = std::mem::take(&mut *self.lanes.lock());
        self.job.workers.map(lanes, |mut lane| lane.flush(&mut Turn { output: &self, task: None }))?;
        Ok(self.rows.into_inner())
    }
}

struct Turn<'a> {
    output: &'a Output<'a>,
    task: Option<u64>,
}

impl Outbox for Turn<'_> {
    fn send(&mut self, bytes: usize, commit: Commit) -> Result<()> {
        self.output.job.workers.check()?;
        self.output.turns.send(self.task, bytes, commit, &self.output.job.workers)
    }
}

/// One thread's way to the sink.
pub struct Outlet<'a> {
    lane: Box<dyn Lane>,
    turn: Turn<'a>,
}

impl Outlet<'_> {
    /// The most rows that a recipe lists one by one.
    pub fn batch_rows(&self) -> usize {
        self.turn.output.job.sizes.block_rows
    }

    /// Whether the output follows the streamed rows one by one, and not only their keys.
    pub fn keeps_row_order(&self) -> bool {
        self.turn.output.ordered && self.turn.output.job.options.order == Order::Left
    }

    /// Sends the rows in `picks`, in recipes of bounded length.
    pub fn push(&mut self, streamed: Side, picks: Sides<Option<Pick>>) -> Result<()> {
        let Output { job, layout, .. } = self.turn.output;
        let recipe = Recipe {
            layout: layout.clone(),
            decoding: job.decoding.clone(),
            streamed,
            picks,
            batch_bytes: job.sizes.block_bytes,
        };
        let rows = recipe.rows();
        self.turn.output.rows.fetch_add(rows as u64, Relaxed);
        let step = if rows > self.batch_rows() && recipe.costs_by_run() {
            i32::MAX as usize
        } else {
            self.batch_rows()
        };
        if (1..=step).contains(&rows) {
            job.workers.check()?;
            return self.lane.push(recipe, &mut self.turn);
        }
        (0..rows).step_by(step).try_for_each(|start| {
            job.workers.check()?;
            self.lane.push(recipe.slice(start..rows.min(start + step)), &mut self.turn)
        })
    }

    /// The recipes for a part of the streamed side are complete.
    pub fn end_part(&mut self) -> Result<()> {
        self.lane.end_part(&mut self.turn)
    }
}
