//! Threads and their cancellation.

mod helpers;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::error::Panic;
use crate::{Error, Result};

/// As much as a main thread has, since workers run their inputs' code, such as a deep query plan.
pub const STACK_BYTES: usize = 8 << 20;
/// How often a thread that waits for others looks whether the work has been stopped.
pub const PATIENCE: Duration = Duration::from_millis(20);

/// The cores that this process may use. Counting them reads the cgroup's files, so it is done once.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Stops a join from another thread. Clones share one state.
#[derive(Clone, Default)]
pub struct Cancel {
    own: Arc<AtomicBool>,
    parent: Option<Arc<Cancel>>,
    should_stop: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl std::fmt::Debug for Cancel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cancel").field("own", &self.own).field("parent", &self.parent).finish()
    }
}

impl Cancel {
    /// Makes the join return [`Error::Cancelled`] within one batch of work.
    pub fn cancel(&self) {
        self.own.store(true, Ordering::Relaxed);
    }

    /// Fails once [`Self::cancel`] has been called.
    pub fn check(&self) -> Result<()> {
        if self.should_stop.as_ref().is_some_and(|should_stop| should_stop()) {
            self.cancel();
        }
        if self.own.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        self.parent.as_ref().map_or(Ok(()), |parent| parent.check())
    }

    /// A token that is cancelled with this one, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        Self { own: Arc::default(), parent: Some(Arc::new(self.clone())), should_stop: None }
    }

    /// A child that is also cancelled once `should_stop` says so. Every thread of a join asks it between batches, and
    /// the thread that started the join also asks while it waits for the others.
    pub fn polling(&self, should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { should_stop: Some(Arc::new(should_stop)), ..self.child() }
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

    /// Runs `work` on this thread, and on each other that is ready before this one has finished. The error returned is
    /// the cause, not a cancellation that followed.
    pub fn each<T: Send>(&self, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
        let guarded = || {
            let mut guard = CancelOnDrop(Some(&self.cancel));
            let value = work()?;
            guard.0 = None;
            Ok(value)
        };
        if self.threads == 1 {
            return Ok(vec![guarded()?]);
        }
        let outcomes = Mutex::new(Vec::new());
        let run = || {
            let outcome = Panic::catch(guarded);
            outcomes.lock().push(outcome);
        };
        helpers::run(self.threads - 1, &run, || drop(self.check()));
        let outcomes = outcomes.into_inner().into_iter();
        let mut results: Vec<_> =
            outcomes.map(|outcome| outcome.unwrap_or_else(|panic| panic.resume())).collect();
        results.sort_by_key(|result| matches!(result, Err(Error::Cancelled)));
        results.into_iter().collect()
    }

    /// Applies `work` to each item in parallel, and returns the results in the items' order.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if self.threads == 1 {
            return items.into_iter().map(|item| self.check().and_then(|()| work(item))).collect();
        }
        let items: Vec<I> = items.into_iter().collect();
        let workers = self.at_most(items.len());
        let mut items = items.into_iter();
        workers.map_as_they_come(|| Ok(items.next()), work)
    }

    /// Like [`Self::map`] for the items that `next` gives, to one thread at a time. It is not called again after it
    /// has ended or failed.
    pub fn map_as_they_come<I, T: Send>(
        &self,
        next: impl FnMut() -> Result<Option<I>> + Send,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let queue = Mutex::new((0, Some(next)));
        let claim = || {
            let (count, open) = &mut *queue.lock();
            let Some(mut next) = open.take() else { return Ok(None) };
            let item = next()?;
            (*count, *open) = (*count + 1, item.is_some().then_some(next));
            Ok::<_, Error>(item.map(|item| (*count, item)))
        };
        let done = self.each(|| {
            let mut done = Vec::new();
            while let Some((position, item)) = claim()? {
                self.check()?;
                done.push((position, work(item)?));
            }
            Ok(done)
        })?;
        let mut done: Vec<(usize, T)> = done.into_iter().flatten().collect();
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

/// The threads of a phase that have run out of tasks. Those still at work borrow their places, so that a task which
/// cannot be cut, such as a whole row group, is shared out by column. Clones share one count. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Idle {
    cancel: Cancel,
    count: Arc<AtomicUsize>,
}

impl Idle {
    /// Fewer values are handled in less time than it takes to start a thread.
    const WORTHWHILE_VALUES: usize = 1 << 14;

    /// `threads` that the caller knows to be idle.
    pub fn of(threads: usize) -> Self {
        Self { cancel: Cancel::default(), count: Arc::new(threads.into()) }
    }

    /// Those of `workers` that run out of tasks: none so far.
    pub fn among(workers: &Workers) -> Self {
        Self { cancel: workers.cancel.clone(), count: Arc::default() }
    }

    /// Counts afresh, from `threads`.
    pub fn set(&self, threads: usize) {
        self.count.store(threads, Ordering::Relaxed);
    }

    /// Fails once the phase is cancelled.
    pub fn check(&self) -> Result<()> {
        self.cancel.check()
    }

    /// The calling thread has no more to do.
    pub fn join(&self) {
        self.count.fetch_add(1, Ordering::Relaxed);
    }

    /// Like [`Workers::map`], on the caller and any idle threads, for items of `values` values in all.
    pub fn map<I: Send, T: Send>(
        &self,
        values: usize,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let useful = (values / Self::WORTHWHILE_VALUES).min(cores() - 1);
        let (mut items, mut done) = (items.into_iter(), Vec::new());
        // A thread may become idle at any time.
        let take = |idle: usize| (useful > 0 && idle > 0).then(|| idle.saturating_sub(useful));
        let helpers = loop {
            if let Ok(idle) = self.count.try_update(Ordering::Relaxed, Ordering::Relaxed, take) {
                break idle.min(useful);
            }
            let Some(item) = items.next() else { return Ok(done) };
            self.cancel.check()?;
            done.push(work(item)?);
        };
        let rest = Workers { threads: helpers + 1, cancel: self.cancel.clone() }.map(items, work);
        self.count.fetch_add(helpers, Ordering::Relaxed);
        done.extend(rest?);
        Ok(done)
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
