//! Batches on their way from the engine's threads to whichever output partition asks first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long batches may wait unannounced. Waking a reader for each would cost more than a simple join of it.
const PATIENCE: Duration = Duration::from_millis(2);

/// When readers are woken they all are, since one that was may never be polled again.
#[derive(Debug)]
pub struct Queue {
    /// For each writer.
    most_bytes: usize,
    writers: usize,
    state: Mutex<State>,
    has_room: Condvar,
}

#[derive(Debug, Default)]
struct State {
    batches: VecDeque<(RecordBatch, usize)>,
    bytes: usize,
    readers: Vec<Waker>,
    /// When a batch was first left for readers that sleep.
    unannounced: Option<Instant>,
    end: Option<Result<(), Arc<DataFusionError>>>,
    abandoned: bool,
    waiting_writers: usize,
}

impl Queue {
    pub fn new(most_bytes: usize, writers: usize) -> Self {
        Self { most_bytes, writers, state: Mutex::default(), has_room: Condvar::new() }
    }

    /// Readers are woken above this, and writers below.
    fn low_water(&self) -> usize {
        self.most_bytes * self.writers / 4
    }

    /// Adds a batch of `bytes`, and waits while the queue is then full.
    pub fn put(&self, batch: RecordBatch, bytes: usize) -> runjoin::Result<()> {
        // A batch of no columns is not free either.
        let bytes = bytes.max(self.most_bytes / 64);
        let mut state = self.state.lock();
        state.bytes += bytes;
        state.batches.push_back((batch, bytes));
        state.unannounced.get_or_insert_with(Instant::now);
        let is_urgent = state.bytes > self.low_water();
        Self::announce_locked(&mut state, is_urgent);
        // Writers stop one by one, each leaving its core to a reader, so that no core is idle meanwhile.
        let high_water = self.low_water() + self.most_bytes * (state.waiting_writers + 1);
        if state.bytes > high_water {
            state.waiting_writers += 1;
            self.has_room.wait_while(&mut state, |state| state.bytes > self.low_water() && !state.abandoned);
            state.waiting_writers -= 1;
        }
        if state.abandoned { Err(runjoin::Error::Cancelled) } else { Ok(()) }
    }

    /// Wakes the readers if batches have waited long enough, or with `at_once` if there are any.
    pub fn announce(&self, at_once: bool) {
        Self::announce_locked(&mut self.state.lock(), at_once);
    }

    fn announce_locked(state: &mut MutexGuard<State>, at_once: bool) {
        if state.unannounced.take_if(|since| at_once || since.elapsed() >= PATIENCE).is_some() {
            let readers = std::mem::take(&mut state.readers);
            MutexGuard::unlocked(state, || readers.into_iter().for_each(Waker::wake));
        }
    }

    /// No more batches will come.
    pub fn end(&self, outcome: Result<()>) {
        let mut state = self.state.lock();
        if outcome.is_err() {
            state.batches.clear();
        }
        state.end = Some(outcome.map_err(Arc::new));
        state.readers.drain(..).for_each(Waker::wake);
    }

    /// Nobody will take any more.
    pub fn abandon(&self) {
        self.state.lock().abandoned = true;
        self.has_room.notify_all();
    }

    pub fn poll_take(&self, task: &mut Context) -> Poll<Option<Result<RecordBatch>>> {
        let mut state = self.state.lock();
        if let Some((batch, bytes)) = state.batches.pop_front() {
            state.bytes -= bytes;
            if state.bytes <= self.low_water() {
                self.has_room.notify_all();
            }
            return Poll::Ready(Some(Ok(batch)));
        }
        match &state.end {
            Some(outcome) => {
                Poll::Ready(outcome.clone().err().map(|error| Err(DataFusionError::Shared(error))))
            }
            None => {
                state.unannounced = None;
                if !state.readers.iter().any(|reader| reader.will_wake(task.waker())) {
                    state.readers.push(task.waker().clone());
                }
                Poll::Pending
            }
        }
    }
}
