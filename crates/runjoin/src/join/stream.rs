//! A join's result, pulled a batch at a time.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::Join;
use super::collect::BatchSink;
use crate::error::{Error, Result};
use crate::report::Report;
use crate::workers::Cancel;

enum Event {
    Batch(RecordBatch),
    End(Result<Report>),
}

/// The batches of a running join. The join waits while they are not taken, and stops when this is dropped.
pub struct JoinStream {
    join: Join,
    cancel: Cancel,
    events: Option<Receiver<Event>>,
    ready: Option<Event>,
    ended: bool,
    report: Option<Report>,
}

impl JoinStream {
    pub(super) fn new(join: Join, cancel: Cancel) -> Self {
        Self { join, cancel, events: None, ready: None, ended: false, report: None }
    }

    /// Waits up to `timeout`, and returns whether [`Iterator::next`] would now return at once.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.ready.is_none() && !self.ended {
            let events = self.events.get_or_insert_with(|| start(self.join.clone(), self.cancel.clone()));
            self.ready = match events.recv_timeout(timeout) {
                Ok(event) => Some(event),
                Err(RecvTimeoutError::Timeout) => return false,
                Err(RecvTimeoutError::Disconnected) => {
                    Some(Event::End(Err(Error::Data("the join's thread stopped before its end".into()))))
                }
            };
        }
        true
    }

    /// What the join did, once the last batch has been taken.
    pub fn report(&self) -> Option<Report> {
        self.report.clone()
    }
}

/// The thread is never waited for: it may be blocked on an input that needs something the dropper holds.
fn start(join: Join, cancel: Cancel) -> Receiver<Event> {
    let (sender, events) = sync_channel(2);
    let run = move || {
        let batches = sender.clone();
        let sink =
            BatchSink::new(move |batch| batches.send(Event::Batch(batch)).map_err(|_| Error::Cancelled));
        let outcome = join.run(&sink, &cancel);
        drop(join);
        sender.send(Event::End(outcome)).ok();
    };
    // If no thread can be had, the sender is dropped and the reader gets an error.
    std::thread::Builder::new().name("runjoin".into()).spawn(run).ok();
    events
}

impl Iterator for JoinStream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.wait(Duration::from_secs(3600)) {}
        match self.ready.take()? {
            Event::Batch(batch) => Some(Ok(batch)),
            Event::End(outcome) => {
                self.ended = true;
                outcome.map(|report| self.report = Some(report)).err().map(|error| Err(error.into()))
            }
        }
    }
}

impl RecordBatchReader for JoinStream {
    fn schema(&self) -> SchemaRef {
        self.join.schema()
    }
}

impl Drop for JoinStream {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
