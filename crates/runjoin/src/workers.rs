//! Threads and their cancellation.
//!
//! Threads are scoped to one step of one join rather than pooled: a worker may block on a slow consumer,
//! which may itself be another join, and a shared pool would deadlock there.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use parking_lot::Mutex;

use crate::error::{Error, Result};

/// As much as a main thread has, since workers run their inputs' code, such as a deep query plan.
pub const STACK_BYTES: usize = 8 << 20;

/// The cores that this process may use. Counting them reads the cgroup's files, so it is done once.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Stops a join from another thread. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    own: Arc<AtomicBool>,
    parent: Option<Arc<Cancel>>,
}

impl Cancel {
    /// Makes the join return [`Error::Cancelled`] within one batch of work.
    pub fn cancel(&self) {
        self.own.store(true, Ordering::Relaxed);
    }

    /// Fails once [`Self::cancel`] has been called.
    pub fn check(&self) -> Result<()> {
        if self.own.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        self.parent.as_ref().map_or(Ok(()), |parent| parent.check())
    }

    /// A token that is cancelled with this one, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        Self { own: Arc::default(), parent: Some(Arc::new(self.clone())) }
    }
}

/// A number of threads that stop together when one fails.
#[derive(Clone, Debug)]
pub struct Workers {
    threads: usize,
    cancel: Cancel,
}

impl Workers {
    /// Up to `threads` threads, the caller's included, which obey `cancel`.
    pub fn new(threads: usize, cancel: &Cancel) -> Self {
        Self { threads: threads.max(1), cancel: cancel.child() }
    }

    /// The same workers, `threads` of them at most.
    pub fn at_most(&self, threads: usize) -> Self {
        Self { threads: threads.clamp(1, self.threads), cancel: self.cancel.clone() }
    }

    /// How many threads may run.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Fails once the work is cancelled or another worker has failed.
    pub fn check(&self) -> Result<()> {
        self.cancel.check()
    }

    /// Runs `work` once on each thread. The error returned is the cause, not a cancellation that followed.
    pub fn each<T: Send>(&self, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
        let guarded = || {
            let mut guard = CancelOnDrop(Some(&self.cancel));
            let value = work()?;
            guard.0 = None;
            Ok(value)
        };
        let mut results: Vec<Result<T>> = thread::scope(|scope| {
            // Where the system refuses a thread, fewer threads do the same work.
            let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, guarded).ok();
            let others: Vec<_> = (1..self.threads).map_while(spawn).collect();
            let own = guarded();
            let others =
                others.into_iter().map(|t| t.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
            others.chain([own]).collect()
        });
        results.sort_by_key(|result| matches!(result, Err(Error::Cancelled)));
        results.into_iter().collect()
    }

    /// Applies `work` to each item in parallel, and returns the results in the items' order.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let items: Vec<I> = items.into_iter().collect();
        let workers = self.at_most(items.len());
        let queue = Mutex::new(items.into_iter().enumerate());
        let next = || queue.lock().next();
        let done = workers.each(|| {
            let mut done = Vec::new();
            while let Some((position, item)) = next() {
                self.check()?;
                done.push((position, work(item)?));
            }
            Ok(done)
        })?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_unstable_by_key(|(position, _)| *position);
        Ok(done.into_iter().map(|(_, value)| value).collect())
    }
}

impl Default for Workers {
    /// The calling thread alone.
    fn default() -> Self {
        Self { threads: 1, cancel: Cancel::default() }
    }
}

struct CancelOnDrop<'a>(Option<&'a Cancel>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(cancel) = self.0 {
            cancel.cancel();
        }
    }
}
