//! A join as a stream for other libraries to read.

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use runjoin::{Cancel, Error, Join, JoinStream, Result};
use runjoin_runtime::error::contain_bug;
use runjoin_table::sink::{Publication, Staging};

use crate::conform;
use crate::interpreter::{SIGNAL_INTERVAL, check_signals, without_gil};
use crate::plan::PyPlan;

/// A join's stream, which stages its report along with its files when it ends.
pub struct Running {
    plan: PyPlan,
    stream: JoinStream,
    staging: Staging,
}

impl Running {
    /// Nothing starts until the first [`Self::next`].
    pub fn new(plan: &PyPlan, join: &Join, staging: &Staging, cancel: &Cancel) -> Self {
        Self { plan: plan.clone(), stream: join.staged_stream(staging, cancel), staging: staging.clone() }
    }

    /// The next batch, unless `go_on` fails while it is awaited.
    pub fn next(&mut self, go_on: impl Fn() -> Result<()>) -> Result<Option<RecordBatch>> {
        go_on()?;
        while !self.stream.wait(SIGNAL_INTERVAL) {
            go_on()?;
        }
        let batch = self.stream.next().transpose();
        if let Some(report) = self.stream.report() {
            self.plan.stage_report(report, &self.staging)?;
        }
        Ok(batch?)
    }
}

/// What `__arrow_c_stream__` exports. Its reader may be on any thread, with or without the GIL, which the
/// join's own threads need if an input is Python code.
pub struct Exported {
    schema: SchemaRef,
    /// The error is kept, so that reading on after one never looks like the end.
    running: Result<Running>,
    /// Published when the reader reaches the end.
    outputs: Publication,
    /// The rest of a batch that was too large to convert at once.
    rest: Option<RecordBatch>,
}

impl Exported {
    pub fn new(running: Running, outputs: Publication, schema: SchemaRef) -> Self {
        Self { schema, running: Ok(running), outputs, rest: None }
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let running = self.running.as_mut().map_err(|error| error.clone())?;
        let next = self.rest.take().map_or_else(|| running.next(stop_on_signal), |rest| Ok(Some(rest)))?;
        let Some(batch) = next else { return std::mem::take(&mut self.outputs).publish().map(|()| None) };
        let (leading, rest) = conform::split_leading_rows(&batch, &self.schema)?;
        self.rest = rest;
        Ok(Some(leading))
    }
}

/// Only a message can cross the C interface, so the reader raises its own exception for Ctrl-C.
fn stop_on_signal() -> Result<()> {
    check_signals().map_err(|raised| Error::Data(format!("the join was interrupted: {raised}")))
}

impl Iterator for Exported {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let outcome = without_gil(|| {
            // A panic that reached the C interface would abort the interpreter.
            contain_bug(|| self.advance()).inspect_err(|error| {
                (self.running, self.outputs) = (Err(error.clone()), Publication::default());
            })
        });
        outcome.map_err(for_c_interface).transpose()
    }
}

fn for_c_interface(error: Error) -> ArrowError {
    let message = error.to_string().replace('\0', "\\0");
    match error {
        Error::Io { kind, .. } => ArrowError::IoError(message, kind.into()),
        Error::Memory(_) => ArrowError::MemoryError(message),
        _ => ArrowError::ExternalError(message.into()),
    }
}

impl RecordBatchReader for Exported {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
