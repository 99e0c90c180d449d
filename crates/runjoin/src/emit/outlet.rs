//! Running tasks on the workers, each with its own way into the sink.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Idle;
use runjoin_table::sink::{Commit, DecodingLog, Lane, Outbox, OutputColumns, Recipe, Sink};
use runjoin_table::source::Pick;

use super::turns::Turns;
use crate::execution::job::Job;
use crate::spec::{Order, Side, Sides};

/// Gathering fewer rows of a column costs less than handing on one more array.
const LEAST_LAYER_ROWS: usize = 1 << 11;

/// A sink and the columns that it gets.
#[derive(Clone)]
pub struct SinkAndColumns<'a> {
    pub sink: &'a dyn Sink,
    pub layout: Arc<OutputColumns>,
}

/// A join's sinks, with the lanes that stay open from one phase to the next.
pub struct OutputSinks<'a> {
    pub job: &'a Job<'a>,
    main: SinkAndColumns<'a>,
    unmatched: Sides<Option<SinkAndColumns<'a>>>,
    /// Whether rows must reach the sinks in the order of their tasks.
    pub ordered: bool,
    lanes: Mutex<Vec<Lanes>>,
    turns: Turns,
    /// The threads that lanes may borrow.
    idle: Idle,
    tasks: AtomicU64,
    rows: AtomicU64,
}

/// One thread's lane into each sink.
struct Lanes {
    main: Box<dyn Lane>,
    unmatched: Sides<Option<Box<dyn Lane>>>,
}

impl Lanes {
    fn each(&mut self, action: impl FnMut(&mut Box<dyn Lane>) -> Result<()>) -> Result<()> {
        let Sides { left, right } = &mut self.unmatched;
        [&mut self.main].into_iter().chain(left).chain(right).try_for_each(action)
    }
}

impl<'a> OutputSinks<'a> {
    pub fn new(job: &'a Job<'a>, sink: &'a dyn Sink, layout: Arc<OutputColumns>, ordered: bool) -> Self {
        let (main, unmatched) = (SinkAndColumns { sink, layout }, Sides::default());
        let turns = Turns::new(job.sizes.threads * (2 * job.sizes.block_bytes + job.sizes.lane_bytes / 4));
        Self {
            job,
            main,
            unmatched,
            ordered,
            lanes: Mutex::default(),
            turns,
            // Spare threads have no memory set aside, so they only gather batches, and no reader borrows them.
            idle: match job.sizes.spare_threads {
                spare @ 1.. if sink.shares_columns() => Idle::of(spare),
                _ => job.idle.clone(),
            },
            tasks: AtomicU64::new(0),
            rows: AtomicU64::new(0),
        }
    }

    /// The same output, with somewhere for each side's unmatched rows to go too.
    pub fn setting_aside(self, unmatched: Sides<Option<SinkAndColumns<'a>>>) -> Self {
        Self { unmatched, ..self }
    }

    /// Whether the unmatched rows of `side` have a sink of their own.
    pub fn sets_aside(&self, side: Side) -> bool {
        self.unmatched[side].is_some()
    }

    fn open_lanes(&self) -> Result<Lanes> {
        let unmatched =
            Sides::try_from_fn(|side| self.unmatched[side].as_ref().map(|to| to.sink.lane()).transpose())?;
        Ok(Lanes { main: self.main.sink.lane()?, unmatched })
    }

    /// Does `work` on each task that `next` gives, in parallel. Each thread has a state, and all are returned.
    pub fn run<Task, State: Send>(
        &self,
        next: impl FnMut() -> Result<Option<Task>> + Send,
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, Task, &mut Outlet) -> Result<()> + Sync,
    ) -> Result<Vec<State>> {
        let (next, large_rows, room) = (Mutex::new(next), &self.job.large_rows, self.job.room_to_write());
        let claim = || {
            let mut next = next.lock();
            self.job.workers.check()?;
            Ok::<_, runjoin_runtime::Error>(
                next()?.map(|task| (task, self.tasks.fetch_add(1, Relaxed), large_rows.start_task(room))),
            )
        };
        let states = large_rows.workers(room).each(|| {
            let mut state = new_state();
            let idle = self.lanes.lock().pop();
            let mut outlet = Outlet {
                lanes: idle.map_or_else(|| self.open_lanes(), Ok)?,
                turn: Turn { output: self, task: None },
            };
            while let Some((task, number, _running)) = claim()? {
                outlet.turn.task = self.ordered.then_some(number);
                work(&mut state, task, &mut outlet)?;
                outlet.end_part()?;
                if self.ordered {
                    outlet.lanes.each(|lane| lane.flush(&mut outlet.turn))?;
                    self.turns.finish(number)?;
                }
            }
            self.lanes.lock().push(outlet.lanes);
            self.job.idle.join();
            Ok(state)
        });
        self.job.idle.set(0);
        states
    }

    /// Empties the lanes, and returns the number of rows given.
    pub fn close(self) -> Result<u64> {
        let lanes = std::mem::take(&mut *self.lanes.lock());
        // Such lanes hold nothing back that would be worth a thread.
        let is_quick = self.ordered || self.main.sink.shares_columns();
        self.job.workers.at_most(if is_quick { 1 } else { lanes.len() }).map(lanes, |mut lanes| {
            lanes.each(|lane| lane.flush(&mut Turn { output: &self, task: None }))?;
            if !is_quick {
                self.job.idle.join();
            }
            Ok(())
        })?;
        self.job.idle.set(0);
        Ok(self.rows.into_inner())
    }
}

struct Turn<'a> {
    output: &'a OutputSinks<'a>,
    task: Option<u64>,
}

impl Turn<'_> {
    /// Gives `lane` the recipe in pieces of bounded length.
    fn push(&mut self, lane: &mut dyn Lane, recipe: Recipe) -> Result<()> {
        let (job, rows) = (self.output.job, recipe.rows());
        let is_long = rows > job.sizes.block_rows;
        let step = if is_long && recipe.costs_by_run() { i32::MAX as usize } else { job.sizes.block_rows };
        if (1..=step).contains(&rows) {
            job.workers.check()?;
            return lane.push(recipe, self);
        }
        (0..rows).step_by(step).try_for_each(|start| {
            job.workers.check()?;
            lane.push(recipe.slice(start..rows.min(start + step)), self)
        })
    }
}

impl Outbox for Turn<'_> {
    fn send(&mut self, bytes: usize, commit: Commit) -> Result<()> {
        self.output.job.workers.check()?;
        self.output.turns.send(self.task, bytes, commit, &self.output.job.workers)
    }

    fn idle(&self) -> Idle {
        self.output.idle.clone()
    }
}

/// One thread's way to the sink.
pub struct Outlet<'a> {
    lanes: Lanes,
    turn: Turn<'a>,
}

impl Outlet<'_> {
    pub fn job(&self) -> &Job<'_> {
        self.turn.output.job
    }

    /// The most rows that a recipe lists one by one.
    pub fn batch_rows(&self) -> usize {
        self.turn.output.job.sizes.block_rows
    }

    /// Whether the output follows the probe rows one by one, and not only their keys.
    pub fn keeps_row_order(&self) -> bool {
        self.turn.output.ordered && self.turn.output.job.options.order == Order::Left
    }

    /// The fewest rows that are worth a recipe of their own to spare their probe columns a copy, if the sink gains
    /// by that and the order is free. Repeated rows make smaller runs than layers do.
    pub(super) fn least_layer_rows(&self, probe: Side) -> Option<usize> {
        let OutputSinks { job, main, ordered, .. } = self.turn.output;
        let pays =
            !ordered && main.sink.shares_columns() && !main.layout.has_runs_of_pairs(probe.other().input());
        pays.then_some(LEAST_LAYER_ROWS.min(job.sizes.block_rows.div_ceil(2)))
    }

    /// Sends the rows in `picks` to the output.
    pub fn push(&mut self, probe: Side, picks: Sides<Option<Pick>>) -> Result<()> {
        let OutputSinks { job, main, rows, .. } = self.turn.output;
        let recipe = main.recipe(job, job.decoding.clone(), probe, picks);
        rows.fetch_add(recipe.rows() as u64, Relaxed);
        self.turn.push(&mut *self.lanes.main, recipe)
    }

    /// Sends rows of `side` to the sink for its unmatched rows, if it has one.
    pub fn push_unmatched(&mut self, side: Side, probe: Side, rows: Pick) -> Result<()> {
        let OutputSinks { job, unmatched, .. } = self.turn.output;
        let (Some(to), Some(lane)) = (&unmatched[side], &mut self.lanes.unmatched[side]) else {
            return Ok(());
        };
        self.turn
            .push(&mut **lane, to.recipe(job, Arc::default(), probe, Sides::with(side, Some(rows), None)))
    }

    /// The recipes for a part of the probe side are complete.
    pub fn end_part(&mut self) -> Result<()> {
        self.lanes.each(|lane| lane.end_part(&mut self.turn))
    }
}

impl SinkAndColumns<'_> {
    fn recipe(
        &self,
        job: &Job,
        decoding: Arc<DecodingLog>,
        probe: Side,
        picks: Sides<Option<Pick>>,
    ) -> Recipe {
        Recipe {
            layout: self.layout.clone(),
            decoding,
            probe: probe.input(),
            picks: vec![picks.left, picks.right],
            batch_bytes: job.sizes.block_bytes,
        }
    }
}
