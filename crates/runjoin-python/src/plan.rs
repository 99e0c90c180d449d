//! A join that has been described, and the ways to read it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatchIterator;
use arrow_schema::{FieldRef, SchemaRef};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use runjoin::{Cancel, Encoding, Join, JoinOptions, Report, Result, Side, Sides};
use runjoin_arrays::encoding::type_without_runs;
use runjoin_io::{Consumer, Format, JoinPaths, JoinSetup};
use runjoin_runtime::error::contain_bug;
use runjoin_runtime::workers::{Workers, cores};
use runjoin_table::sink::{Publication, Staged, Staging};

use crate::conform::{self, Frames};
use crate::error::to_python;
use crate::exit::new_cancel;
use crate::export::{Exported, Running};
use crate::ffi::{schema_in, stream_capsule};
use crate::input::{PyInput, ReadRequest};
use crate::interpreter::{interruptibly, publish, watching_signals, write_to_stderr};
use crate::options::{Extras, extras, join_options, write_options};

/// What `runjoin.Result` wraps. Clones share the latest report.
#[pyclass(frozen, from_py_object, name = "Plan", module = "runjoin._native")]
#[derive(Clone)]
pub struct PyPlan(Arc<Described>);

struct Described {
    inputs: Sides<PyInput>,
    options: JoinOptions,
    extras: Extras,
    /// The output's columns when they were checked.
    checked: OnceLock<SchemaRef>,
    /// The join that was checked, where every read into Arrow would make the same one.
    reusable: OnceLock<Join>,
    history: Mutex<History>,
}

/// What earlier reads have left.
#[derive(Default)]
struct History {
    report: Option<Report>,
    /// Whether the files of unmatched rows are this result's own, to be written again.
    has_written: bool,
}

/// A read's report, which appears together with its files.
struct StagedReport {
    plan: PyPlan,
    /// Changes places with the plan's.
    history: History,
}

impl Staged for StagedReport {
    fn publish(&mut self) -> Result<()> {
        let current = &mut *self.plan.0.history.lock();
        self.history.has_written |= current.has_written;
        std::mem::swap(current, &mut self.history);
        Ok(())
    }

    fn withdraw(&mut self) {
        std::mem::swap(&mut *self.plan.0.history.lock(), &mut self.history);
    }
}

#[pymethods]
impl PyPlan {
    /// Checks names and types, unless that would use up a pipe.
    #[new]
    fn new(left: PyInput, right: PyInput, keywords: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (inputs, options, extras) = (Sides { left, right }, join_options(keywords)?, extras(keywords)?);
        let plan = Self(Arc::new(Described {
            inputs,
            options,
            extras,
            checked: OnceLock::new(),
            reusable: OnceLock::new(),
            history: Mutex::default(),
        }));
        plan.files(None).check(Consumer::Check).map_err(to_python)?;
        if !plan.has_pipe() {
            let join = plan.prepare(keywords.py(), Consumer::Check, Staging::default())?;
            plan.0.checked.get_or_init(|| join.schema());
            if plan.stays_in_memory() && plan.0.options.encoding == Encoding::Keep && !plan.0.extras.progress
            {
                plan.0.reusable.get_or_init(|| join);
            }
        }
        Ok(plan)
    }

    /// A stream that runs the join when it is read.
    fn stream<'py>(
        &self,
        py: Python<'py>,
        requested: Option<Bound<'py, PyCapsule>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let outputs = Publication::default();
        let join = self.prepare(py, Consumer::Batches, outputs.staging())?;
        let schema = requested.as_ref().map_or_else(|| Ok(join.schema()), schema_in)?;
        conform::check_request(&join.schema(), &schema).map_err(to_python)?;
        let running = Running::new(self, &join, &outputs.staging(), &new_cancel());
        stream_capsule(py, Exported::new(running, outputs, schema))
    }

    /// Runs the join, and gives what `make` makes of a stream of the finished batches, in layouts that `library` can
    /// take. Files appear only once that has succeeded.
    fn collect<'py>(&self, library: Option<&str>, make: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, outputs) = (make.py(), Publication::default());
        let staging = outputs.staging();
        let frames = library.map(str::parse::<Frames>).transpose().map_err(to_python)?;
        let (batches, schema) = self.run(py, self.stays_in_memory(), move |plan, cancel| {
            let workers = plan.workers(cancel);
            let join = match frames {
                None => plan.join_for(Consumer::Batches, &workers, &staging)?,
                Some(_) => {
                    // A frame has layouts of its own, so none are chosen for it.
                    let mut setup = plan.setup(Consumer::Batches, &plan.files(None))?;
                    if setup.options.encoding == Encoding::Auto {
                        setup.options.encoding = Encoding::Keep;
                    }
                    plan.join(setup, Consumer::Batches, &workers, &staging)?
                        .with_layouts(|_, own| type_without_runs(own))
                }
            };
            let (mut batches, report) = join.collect_staged(&staging, cancel)?;
            plan.stage_report(report, &staging)?;
            let schema = frames.map_or_else(|| join.schema(), |frames| frames.schema(&join.schema()));
            if schema != join.schema() {
                batches = workers.map(batches, |batch| conform::all_rows(batch, &schema))?.concat();
            }
            Ok((batches, schema))
        })?;
        let stream = stream_capsule(py, RecordBatchIterator::new(batches.into_iter().map(Ok), schema))?;
        let made = make.call1((stream,))?;
        publish(py, outputs).map(|()| made)
    }

    /// Runs the join into a file.
    fn write(&self, keywords: &Bound<'_, PyDict>) -> PyResult<()> {
        let (path, mut options) = write_options(keywords)?;
        let outputs = Publication::default();
        let staging = outputs.staging();
        self.run(keywords.py(), false, move |plan, cancel| {
            let consumer = Consumer::File(options.format.map_or_else(|| Format::of_path(&path), Ok)?);
            options.overwrite |= plan.0.extras.overwrite;
            let mut files = plan.files(Some(&path));
            files.overwrite |= options.overwrite;
            let setup = plan.setup(consumer, &files)?;
            let sink = runjoin_io::create(&path, &options)?;
            let join = plan.join(setup, consumer, &plan.workers(cancel), &staging)?;
            plan.stage_report(join.stage(&*sink, &staging, cancel)?, &staging)
        })?;
        publish(keywords.py(), outputs)
    }

    /// Counts the join from its keys, and leaves the report.
    fn dry_run(&self, py: Python<'_>) -> PyResult<()> {
        let outputs = Publication::default();
        let staging = outputs.staging();
        self.run(py, self.joins_tables(), move |plan, cancel| {
            let join = plan.join_for(Consumer::Count, &plan.workers(cancel), &staging)?;
            plan.stage_report(join.count(cancel)?, &staging)
        })?;
        publish(py, outputs)
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        self.run(py, false, |plan, cancel| {
            plan.join_for(Consumer::Batches, &plan.workers(cancel), &Staging::default())?.explain()
        })
    }

    /// The names of the columns by which the output ascends.
    fn sorted_by(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let join = self.prepare(py, Consumer::Batches, Staging::default())?;
        Ok(join.sorted_by().iter().map(|&column| join.schema().field(column).name().clone()).collect())
    }

    /// The report of the latest run that finished or failed a guard, as JSON.
    fn report(&self, py: Python<'_>) -> PyResult<Option<String>> {
        let report = self.0.history.lock().report.clone();
        py.detach(|| contain_bug(|| Ok(report.map(|report| serde_json::json!(report).to_string()))))
            .map_err(to_python)
    }

    /// A line for each output column, as far as is known without reading: the types of CSV columns are not.
    fn columns(&self) -> Vec<String> {
        let line = |field: &FieldRef| match self.opens_files() {
            true => field.name().clone(),
            false => format!("{}: {}", field.name(), field.data_type()),
        };
        self.0.checked.get().map_or_else(Vec::new, |schema| schema.fields().iter().map(line).collect())
    }

    /// Such as `left join on id, day=date`.
    fn describe(&self) -> String {
        let keys: Vec<_> = self.0.options.on.iter().map(ToString::to_string).collect();
        match &self.0.options.asof {
            Some(asof) if keys.is_empty() => format!("{} as-of join on {}", asof.direction, asof.on),
            Some(asof) => format!("{} as-of join on {} by {}", asof.direction, asof.on, keys.join(", ")),
            None => format!("{} join on {}", self.0.options.kind, keys.join(", ")),
        }
    }
}

impl PyPlan {
    /// The join for one read. `workers` do whatever opening its inputs takes, and the files of any joins among those
    /// inputs will wait in `staging`.
    pub fn join_for(&self, consumer: Consumer, workers: &Workers, staging: &Staging) -> Result<Join> {
        match self.0.reusable.get().filter(|_| consumer == Consumer::Batches) {
            Some(join) => Ok(join.clone()),
            None => self.join(self.setup(consumer, &self.files(None))?, consumer, workers, staging),
        }
    }

    fn files<'a>(&'a self, output: Option<&'a Path>) -> JoinPaths<'a> {
        let (Described { extras, history, .. }, mut files) = (&*self.0, JoinPaths::default());
        (files.inputs, files.output) = (self.paths(), output);
        files.unmatched = Sides::from_fn(|side| extras.unmatched[side].as_deref());
        // Each read writes the unmatched rows again, over those of the last.
        files.overwrite = extras.overwrite || history.lock().has_written;
        files
    }

    fn setup(&self, consumer: Consumer, files: &JoinPaths) -> Result<JoinSetup> {
        let mut options = self.0.options.clone();
        options.watcher =
            self.0.extras.progress.then(|| runjoin_cli::terminal::progress_line(write_to_stderr));
        JoinSetup::new(options, consumer, files)
    }

    fn join(
        &self,
        setup: JoinSetup,
        consumer: Consumer,
        workers: &Workers,
        staging: &Staging,
    ) -> Result<Join> {
        let Described { inputs, extras, .. } = &*self.0;
        let source = |&side: &Side| {
            let is_written =
                consumer.takes_rows() && (consumer != Consumer::Batches || extras.unmatched[side].is_some());
            inputs[side].source(&ReadRequest {
                options: setup.read_options(side),
                checks_every_value: is_written,
                workers: workers.clone(),
                staging: staging.clone(),
            })
        };
        // One writer may be filling both pipes, and then neither ends until the other is read.
        let threads = if inputs.left.has_pipe() && inputs.right.has_pipe() { 2 } else { 1 };
        let sources = Workers::new(threads, &Cancel::default()).map(Side::ALL, source)?;
        setup.join(Sides::from_fn(|side| sources[side as usize].clone()))
    }

    /// Has `report` appear with the other outputs of its read. One that tells of a failed guard appears at once, and
    /// gives the error.
    pub fn stage_report(&self, report: Report, staging: &Staging) -> Result<()> {
        if report.failed_guard.is_some() {
            self.0.history.lock().report = Some(report.clone());
            return report.passed().map(drop);
        }
        let history = History { has_written: !report.dry_run, report: Some(report) };
        staging.add(StagedReport { plan: self.clone(), history });
        Ok(())
    }

    /// The paths that are read, by joins among the inputs too.
    pub fn paths(&self) -> Vec<&Path> {
        [self.0.inputs.left.paths(), self.0.inputs.right.paths()].concat()
    }

    pub fn opens_files(&self) -> bool {
        self.0.inputs.left.opens_files() || self.0.inputs.right.opens_files()
    }

    pub fn has_pipe(&self) -> bool {
        self.0.inputs.left.has_pipe() || self.0.inputs.right.has_pipe()
    }

    fn workers(&self, cancel: &Cancel) -> Workers {
        Workers::new(self.0.options.threads.unwrap_or_else(cores), cancel)
    }

    fn prepare(&self, py: Python<'_>, consumer: Consumer, staging: Staging) -> PyResult<Join> {
        self.run(py, !self.opens_files(), move |plan, cancel| {
            plan.join_for(consumer, &plan.workers(cancel), &staging)
        })
    }

    fn joins_tables(&self) -> bool {
        self.0.inputs.left.is_table() && self.0.inputs.right.is_table()
    }

    fn stays_in_memory(&self) -> bool {
        self.joins_tables() && self.0.extras.unmatched == Sides::default()
    }

    /// Runs `work` without the GIL. Unless it `never_blocks`, that takes another thread, which Ctrl-C can leave behind.
    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        never_blocks: bool,
        work: impl FnOnce(&Self, &Cancel) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        if never_blocks {
            return watching_signals(py, |cancel| work(self, cancel));
        }
        let plan = self.clone();
        interruptibly(py, move |cancel| work(&plan, cancel))
    }
}
