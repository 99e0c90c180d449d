//! Batches on their way from the engine's threads to whichever output partition asks first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use parking_lot::{Condvar, Mutex};

/// Every waiting reader is woken, since one that was may never be polled again.
#[derive(Debug)]
pub struct Queue {
    most_bytes: usize,
    state: Mutex<State>,
    has_room: Condvar,
}

#[derive(Debug, Default)]
struct State {
    batches: VecDeque<(RecordBatch, usize)>,
    bytes: usize,
    readers: Vec<Waker>,
    end: Option<Result<(), Arc<DataFusionError>>>,
    abandoned: bool,
}

impl Queue {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, state: Mutex::default(), has_room: Condvar::new() }
    }

    /// Adds a batch of `bytes`, and waits while the queue is then full.
    pub fn put(&self, batch: RecordBatch, bytes: usize) -> runjoin::Result<()> {
        // A batch of no columns is not free either.
        let bytes = bytes.max(self.most_bytes / 64);
        let mut state = self.state.lock();
        state.bytes += bytes;
        state.batches.push_back((batch, bytes));
        let readers = std::mem::take(&mut state.readers);
        parking_lot::MutexGuard::unlocked(&mut state, || readers.into_iter().for_each(Waker::wake));
        self.has_room.wait_while(&mut state, |state| state.bytes > self.most_bytes && !state.abandoned);
        if state.abandoned { Err(runjoin::Error::Cancelled) } else { Ok(()) }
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
            // Writers sleep until half is free, so that they are not woken for every batch.
            if state.bytes <= self.most_bytes / 2 {
                self.has_room.notify_all();
            }
            return Poll::Ready(Some(Ok(batch)));
        }
        match &state.end {
            Some(outcome) => {
                Poll::Ready(outcome.clone().err().map(|error| Err(DataFusionError::Shared(error))))
            }
            None => {
                if !state.readers.iter().any(|reader| reader.will_wake(task.waker())) {
                    state.readers.push(task.waker().clone());
                }
                Poll::Pending
            }
        }
    }
}
