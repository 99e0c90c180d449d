//! Running the lanes' commits one at a time, and in the order of their tasks where that matters.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex};
use runjoin_runtime::Result;
use runjoin_runtime::workers::{PATIENCE, Workers};
use runjoin_table::sink::Commit;

/// Tasks are numbered from 0. The commits of any but the earliest unfinished task queue, up to a limit.
pub struct Turns {
    limit: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    current: u64,
    queued: BTreeMap<u64, Queue>,
    queued_bytes: usize,
}

#[derive(Default)]
struct Queue {
    commits: Vec<Commit>,
    bytes: usize,
    finished: bool,
}

impl Turns {
    pub fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Runs or queues `commit`. Without a `task`, it need not wait for any.
    pub fn send(&self, task: Option<u64>, bytes: usize, commit: Commit, workers: &Workers) -> Result<()> {
        let mut state = self.state.lock();
        while let Some(task) = task.filter(|&task| task != state.current) {
            if state.queued_bytes + bytes <= self.limit {
                state.queued_bytes += bytes;
                let queue = state.queued.entry(task).or_default();
                queue.bytes += bytes;
                queue.commits.push(commit);
                return Ok(());
            }
            self.changed.wait_for(&mut state, PATIENCE);
            workers.check()?;
        }
        commit()
    }

    /// `task` will send no more.
    pub fn finish(&self, task: u64) -> Result<()> {
        let state = &mut *self.state.lock();
        state.queued.entry(task).or_default().finished = true;
        while let Some(queue) = state.queued.remove(&state.current) {
            state.queued_bytes -= queue.bytes;
            queue.commits.into_iter().try_for_each(|commit| commit())?;
            state.current += u64::from(queue.finished);
        }
        self.changed.notify_all();
        Ok(())
    }
}
