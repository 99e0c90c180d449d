//! The inputs of a join. Each read of a result makes new sources of them.

mod file;
mod stream;
mod table;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{Field, Fields, Schema};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use runjoin::{Result, Side, Source};
use runjoin_arrays::meaning;
use runjoin_runtime::workers::{Workers, cores};
use runjoin_table::sink::Staging;

use runjoin_io::ReadOptions;

use self::file::File;
use self::stream::{Nested, Producer};
use self::table::ImportedTable;
use crate::error::to_python;
use crate::exit::new_cancel;
use crate::ffi::{ForeignStream, schema_in};
use crate::options::{csv_options, resources};
use crate::plan::PyPlan;

/// What one read of a result asks of an input.
#[derive(Clone)]
pub struct ReadRequest {
    pub options: ReadOptions,
    /// Whether every value is checked, as for a file. An Arrow consumer gets unscanned what only passes through.
    pub checks_every_value: bool,
    /// These carry the read's cancellation.
    pub workers: Workers,
    /// Where an input that is a join leaves its files.
    pub staging: Staging,
}

/// Why some columns, by name, cannot be read exactly.
type Refusals = HashMap<String, String>;

fn with_refusals(schema: &Schema, refusals: &Refusals) -> Schema {
    let fields = schema.fields().iter().map(|field| match refusals.get(field.name()) {
        Some(cause) => meaning::refused(Field::clone(field), cause).into(),
        None => field.clone(),
    });
    Schema::new_with_metadata(fields.collect::<Fields>(), schema.metadata().clone())
}

/// One side of a join.
#[pyclass(frozen, from_py_object, name = "Input", module = "runjoin._native")]
#[derive(Clone)]
pub struct PyInput(Arc<Kind>);

enum Kind {
    File(Box<File>),
    Table(Arc<ImportedTable>),
    Stream(Arc<Producer>),
    Result(PyPlan),
}

#[pymethods]
impl PyInput {
    /// A path, read with the CSV options that `keywords` give for `side`.
    #[staticmethod]
    fn file(path: PathBuf, side: &str, keywords: &Bound<'_, PyDict>) -> PyResult<Self> {
        let csv = csv_options(keywords, side.parse::<Side>().map_err(to_python)?)?;
        Ok(Self(Arc::new(Kind::File(File::new(path, csv).into()))))
    }

    /// The batches of a stream over data that is already in memory. Unless it `keeps_metadata`, that of its schema
    /// only describes its columns.
    #[staticmethod]
    fn table(
        stream: &Bound<'_, PyCapsule>,
        keywords: &Bound<'_, PyDict>,
        refusals: Refusals,
        keeps_metadata: bool,
    ) -> PyResult<Self> {
        let workers = Workers::new(resources(keywords)?.threads.unwrap_or_else(cores), &new_cancel());
        let foreign = ForeignStream::take(stream)?;
        let describe = |schema: &Schema| {
            let schema = with_refusals(schema, &refusals);
            if keeps_metadata { schema } else { Schema::new(schema.fields) }
        };
        let table =
            stream.py().detach(|| ImportedTable::import(foreign, describe, &workers)).map_err(to_python)?;
        Ok(Self(Arc::new(Kind::Table(Arc::new(table)))))
    }

    /// A `Producer` of `runjoin._inputs`, which is opened anew for each read.
    #[staticmethod]
    fn stream(schema: &Bound<'_, PyCapsule>, producer: Py<PyAny>, refusals: Refusals) -> PyResult<Self> {
        let exported = Arc::new(meaning::lift(Arc::unwrap_or_clone(schema_in(schema)?)));
        let schema = with_refusals(&exported, &refusals).into();
        Ok(Self(Arc::new(Kind::Stream(Arc::new(Producer { schema, exported, object: producer })))))
    }

    /// The result of another join.
    #[staticmethod]
    fn result(plan: PyPlan) -> Self {
        Self(Arc::new(Kind::Result(plan)))
    }
}

impl PyInput {
    /// The source for one read. No stream is started yet.
    pub fn source(&self, reading: &ReadRequest) -> Result<Arc<dyn Source>> {
        match &*self.0 {
            Kind::File(file) => file.source(reading),
            Kind::Table(table) => Ok(table.source(reading)),
            Kind::Stream(producer) => Ok(producer.source(reading)),
            Kind::Result(plan) => Ok(Arc::new(Nested::new(plan, reading)?)),
        }
    }

    /// Whether making a source reads from a file, which can take long.
    pub fn opens_files(&self) -> bool {
        match &*self.0 {
            Kind::File(_) => true,
            Kind::Result(plan) => plan.opens_files(),
            Kind::Table(_) | Kind::Stream(_) => false,
        }
    }

    /// Whether making a source would use the input up.
    pub fn has_pipe(&self) -> bool {
        match &*self.0 {
            Kind::File(file) => file.is_pipe(),
            Kind::Result(plan) => plan.has_pipe(),
            Kind::Table(_) | Kind::Stream(_) => false,
        }
    }

    pub fn paths(&self) -> Vec<&Path> {
        match &*self.0 {
            Kind::File(file) => vec![&file.path],
            Kind::Result(plan) => plan.paths(),
            Kind::Table(_) | Kind::Stream(_) => Vec::new(),
        }
    }

    pub fn is_table(&self) -> bool {
        matches!(*self.0, Kind::Table(_))
    }
}
