//! Inputs that each read streams anew: a reader or a query, and another join.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::prelude::*;
use runjoin::{Error, Join, Result, Source, StreamSource};
use runjoin_runtime::workers::Workers;
use runjoin_table::sink::Staging;
use runjoin_table::source::{Facts, Scan, ScanColumn, ScanRequest};

use runjoin_io::{Consumer, Format};

use super::ReadRequest;
use crate::error::from_python;
use crate::exit::{call_input, new_cancel};
use crate::export::Running;
use crate::ffi::ForeignStream;
use crate::import::{FullCheck, next_batch};
use crate::plan::PyPlan;

fn scan_of(
    schema: SchemaRef,
    request: &ScanRequest,
    mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static,
) -> Result<Box<dyn Scan>> {
    let batches = std::iter::from_fn(move || next().map_err(ArrowError::from).transpose());
    StreamSource::new(RecordBatchIterator::new(batches, schema)).scan(request)
}

/// A Python object whose `open()` gives a stream's capsule, and whose `ended(rows)` is told of its end.
pub struct Producer {
    pub schema: SchemaRef,
    /// The same, without the marks of columns that are refused.
    pub exported: SchemaRef,
    pub object: Py<PyAny>,
}

impl Producer {
    pub fn source(self: &Arc<Self>, reading: &ReadRequest) -> Arc<dyn Source> {
        Arc::new(Produced { producer: self.clone(), reading: reading.clone() })
    }

    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        call_input(|| Python::attach(|py| call(self.object.bind(py)).map_err(|error| from_python(py, error))))
    }

    fn open(&self) -> Result<ForeignStream> {
        let mut stream = self.call(|object| ForeignStream::take(object.call_method0("open")?.cast()?))?;
        let schema = call_input(|| stream.schema())?;
        if schema.fields() != self.exported.fields() {
            return Err(Error::Data(format!(
                "an input's columns changed from ({}) to ({schema})",
                self.exported
            )));
        }
        Ok(stream)
    }
}

struct Produced {
    producer: Arc<Producer>,
    reading: ReadRequest,
}

impl Source for Produced {
    fn schema(&self) -> SchemaRef {
        self.producer.schema.clone()
    }

    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        Ok(Facts::default())
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let (producer, reading) = (self.producer.clone(), self.reading.clone());
        let in_full = request.columns.iter().filter(|_| reading.checks_every_value);
        let in_full: Vec<usize> = in_full.map(|column| column.index).collect();
        let (mut stream, mut full, mut rows) = (producer.open()?, FullCheck::default(), 0);
        scan_of(self.schema(), request, move || {
            reading.workers.check()?;
            let Some(batch) = call_input(|| next_batch(&mut stream))? else {
                return producer.call(|object| object.call_method1("ended", (rows,)).map(|_| None));
            };
            rows += batch.num_rows();
            full.check(&batch, &in_full)?;
            Ok(Some(batch))
        })
    }
}

/// Another join, which runs while this one reads it.
pub struct Nested {
    plan: PyPlan,
    join: Join,
    workers: Workers,
    staging: Staging,
}

impl Nested {
    pub fn new(plan: &PyPlan, outer: &ReadRequest) -> Result<Self> {
        // A result has the same types wherever it goes.
        let consumer =
            if outer.checks_every_value { Consumer::File(Format::Arrow) } else { Consumer::Batches };
        Ok(Self {
            plan: plan.clone(),
            join: plan.join_for(consumer, &outer.workers, &outer.staging)?,
            workers: outer.workers.clone(),
            staging: outer.staging.clone(),
        })
    }
}

impl Source for Nested {
    fn schema(&self) -> SchemaRef {
        self.join.schema()
    }

    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        Ok(Facts { sorted_by: self.join.sorted_by().to_vec(), ..Facts::default() })
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let (mut running, outer) =
            (Running::new(&self.plan, &self.join, &self.staging, &new_cancel()), self.workers.clone());
        scan_of(self.schema(), request, move || running.next(|| outer.check()))
    }
}
