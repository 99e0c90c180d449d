//! What `runjoin.encode`, `runjoin.decode` and `runjoin.inspect` call.

use std::sync::Arc;

use arrow_array::RecordBatchIterator;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use runjoin::JoinOptions;
use runjoin::tools::{self, Conversion, ConvertOptions, Resources};
use runjoin::{Cancel, Result, Source};
use runjoin_io::{Consumer, ReadOptions};
use runjoin_runtime::workers::Workers;
use runjoin_table::sink::{Publication, Staging};

use crate::error::to_python;
use crate::ffi::stream_capsule;
use crate::input::{PyInput, ReadRequest};
use crate::interpreter::{interruptibly, publish};
use crate::options::resources;

/// A stream of the finished batches of `input`, in the layouts that `encoding` names.
#[pyfunction]
pub fn convert<'py>(
    input: PyInput,
    encoding: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let encoding = encoding.parse().map_err(to_python)?;
    let mut options = ConvertOptions::default();
    options.encoding = encoding;
    options.resources = resources(keywords)?;
    let outputs = Publication::default();
    let staging = outputs.staging();
    let (batches, schema) = interruptibly(keywords.py(), move |cancel| {
        let conversion = Conversion::new(source_of(&input, &options.resources, staging, cancel)?, &options)?;
        Ok((conversion.collect(cancel)?, conversion.schema()))
    })?;
    publish(keywords.py(), outputs)?;
    stream_capsule(keywords.py(), RecordBatchIterator::new(batches.into_iter().map(Ok), schema))
}

/// The findings, as JSON.
#[pyfunction]
pub fn inspect(input: PyInput, keywords: &Bound<'_, PyDict>) -> PyResult<String> {
    let resources = resources(keywords)?;
    let outputs = Publication::default();
    let staging = outputs.staging();
    let findings = interruptibly(keywords.py(), move |cancel| {
        let found = tools::inspect(source_of(&input, &resources, staging, cancel)?, &resources, cancel)?;
        Ok(serde_json::json!(found).to_string())
    })?;
    publish(keywords.py(), outputs).map(|()| findings)
}

/// Every value will be read, so it is checked as for a file.
fn source_of(
    input: &PyInput,
    resources: &Resources,
    staging: Staging,
    cancel: &Cancel,
) -> Result<Arc<dyn Source>> {
    let threads = resources.threads.unwrap_or_else(runjoin_runtime::workers::cores);
    let mut limits = JoinOptions::default();
    (limits.memory, limits.spill_dir) = (resources.memory, resources.spill_dir.clone());
    let options = ReadOptions::new(&limits, Consumer::Batches);
    input.source(&ReadRequest {
        options,
        checks_every_value: true,
        workers: Workers::new(threads, cancel),
        staging,
    })
}
