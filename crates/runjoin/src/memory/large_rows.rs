//! Rows that are larger than a block. Memory is set aside for each thread's blocks only, so fewer threads work on
//! these at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex, MutexGuard};
use runjoin_runtime::Result;
use runjoin_runtime::workers::{PATIENCE, Workers};

/// The largest row that a join has seen, and the tasks that may come upon one.
pub struct LargeRows {
    workers: Workers,
    /// A row of up to this size is no larger than a block.
    ordinary: usize,
    largest: AtomicUsize,
    /// The thread and the room of each running task, the earliest first.
    tasks: Mutex<Vec<(ThreadId, usize)>>,
    task_ended: Condvar,
}

impl LargeRows {
    pub fn new(workers: &Workers, ordinary: usize) -> Self {
        Self {
            workers: workers.clone(),
            ordinary,
            largest: AtomicUsize::new(0),
            tasks: Mutex::default(),
            task_ended: Condvar::new(),
        }
    }

    /// An input has a row of `bytes`.
    pub fn note(&self, bytes: usize) {
        if bytes > self.ordinary {
            self.largest.fetch_max(bytes, Relaxed);
        }
    }

    /// As many of the largest rows as fit in `room`, and at least one.
    fn count_within(&self, room: usize) -> usize {
        room.checked_div(self.largest.load(Relaxed)).map_or(usize::MAX, |count| count.max(1))
    }

    /// The threads for a step whose rows, one for each thread, may take `room` together.
    pub fn workers(&self, room: usize) -> Workers {
        self.workers.at_most(self.count_within(room))
    }

    /// The calling thread starts a task of such a step. Tasks that wait for each other must start in that order.
    pub fn start_task(&self, room: usize) -> Task<'_> {
        let thread = thread::current().id();
        self.tasks.lock().push((thread, room));
        Task { rows: self, thread }
    }

    /// Waits until the calling thread's task, if it has one, is early enough to have a large row. The earliest never
    /// waits, so the others cannot wait for ever.
    pub fn wait_for_room(&self) -> Result<()> {
        let (thread, mut tasks) = (thread::current().id(), self.tasks.lock());
        while let Some(place) = tasks.iter().position(|&(own, _)| own == thread)
            && place >= self.count_within(tasks[place].1)
        {
            self.task_ended.wait_for(&mut tasks, PATIENCE);
            MutexGuard::unlocked(&mut tasks, || self.workers.check())?;
        }
        Ok(())
    }
}

/// Runs until it is dropped.
pub struct Task<'a> {
    rows: &'a LargeRows,
    thread: ThreadId,
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        self.rows.tasks.lock().retain(|&(thread, _)| thread != self.thread);
        self.rows.task_ended.notify_all();
    }
}
