//! A join's result, pulled a batch at a time.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use runjoin_runtime::workers::Cancel;
use runjoin_runtime::{Error, Result};
use runjoin_table::sink::{Publication, Staging};

use super::Join;
use super::collect::BatchSink;
use crate::report::Report;

enum Event {
    Batch(RecordBatch),
    End(Result<Box<Report>>),
}

/// The batches of a running join. The join waits while they are not taken, and stops when this is dropped.
pub struct JoinStream {
    join: Join,
    staging: Staging,
    /// Where `staging` leads, unless the caller publishes.
    publication: Option<Publication>,
    cancel: Cancel,
    events: Option<Events>,
    ready: Option<Event>,
    ended: bool,
    report: Option<Report>,
}

impl JoinStream {
    pub(super) fn new(
        join: Join,
        staging: Staging,
        publication: Option<Publication>,
        cancel: Cancel,
    ) -> Self {
        Self { join, staging, publication, cancel, events: None, ready: None, ended: false, report: None }
    }

    /// Waits up to `timeout`, and returns whether [`Iterator::next`] would now return at once.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.ready.is_none() && !self.ended {
            let start = || Events::start(self.join.clone(), self.staging.clone(), self.cancel.clone());
            self.ready = self.events.get_or_insert_with(start).next(timeout);
        }
        self.ready.is_some() || self.ended
    }

    /// What the join did, once the last batch has been taken or a guard has failed.
    pub fn report(&self) -> Option<Report> {
        self.report.clone()
    }

    fn end(&mut self, outcome: Result<Report>) -> Result<()> {
        self.ended = true;
        let (publication, report) = (self.publication.take(), outcome?);
        if report.failed_guard.is_none() {
            publication.map_or(Ok(()), Publication::publish)?;
        }
        self.report.insert(report).clone().passed().map(drop)
    }
}

/// What a join's thread sends.
struct Events {
    receiver: Receiver<Event>,
    /// The process that has the thread.
    process: u32,
}

impl Events {
    /// The thread is never waited for: it may be blocked on an input that needs something the dropper holds.
    fn start(join: Join, staging: Staging, cancel: Cancel) -> Self {
        let (sender, receiver) = sync_channel(2);
        let (batches, refusals) = (sender.clone(), sender.clone());
        let run = move || {
            let sink =
                BatchSink::new(move |batch| batches.send(Event::Batch(batch)).map_err(|_| Error::Cancelled));
            let outcome = join.stage(&sink, &staging, &cancel);
            drop(join);
            sender.send(Event::End(outcome.map(Box::new))).ok();
        };
        if let Err(cause) = std::thread::Builder::new().name("runjoin".into()).spawn(run) {
            refusals.send(Event::End(Err(Error::io("cannot start a thread", &cause)))).ok();
        }
        Self { receiver, process: std::process::id() }
    }

    fn is_forked(&self) -> bool {
        self.process != std::process::id()
    }

    fn next(&self, timeout: Duration) -> Option<Event> {
        let error = match (!self.is_forked()).then(|| self.receiver.recv_timeout(timeout)) {
            Some(Ok(event)) => return Some(event),
            Some(Err(RecvTimeoutError::Timeout)) => return None,
            Some(Err(RecvTimeoutError::Disconnected)) => {
                Error::Internal("the join's thread stopped before its end".into())
            }
            None => Error::Usage(
                "this stream was begun before a fork, and only the parent can read on; begin a new one here"
                    .into(),
            ),
        };
        Some(Event::End(Err(error)))
    }
}

impl Iterator for JoinStream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.wait(Duration::from_secs(3600)) {}
        match self.ready.take()? {
            Event::Batch(batch) => Some(Ok(batch)),
            Event::End(outcome) => {
                self.end(outcome.map(|report| *report)).err().map(|error| Err(error.into()))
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
        // A forked process lacks the thread, which may have held the channel's lock.
        std::mem::forget(self.events.take_if(|events| events.is_forked()));
    }
}
