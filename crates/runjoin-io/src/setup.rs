//! Setting up a join of files. The command, Python and [`join_files`] all do it here, so they cannot disagree.

use std::path::Path;
use std::sync::Arc;

use runjoin::{Cancel, Error, Join, JoinOptions, Report, Result, Side, Sides, Source, Unmatched};
use runjoin_runtime::workers::{Workers, cores};

use crate::csv::CsvOptions;
use crate::format::Format;
use crate::read::{Consumer, ReadOptions, open_both};
use crate::write::{WriteOptions, check_distinct, check_unread, create, is_same_file, unmatched_to};

/// Joins two files, folders or globs into a new file, in the format of its extension.
///
/// For more control, take the steps of this function one by one: see [`JoinSetup`].
pub fn join_files(
    left: impl AsRef<Path>,
    right: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: JoinOptions,
) -> Result<Report> {
    let (inputs, output) = (Sides { left: left.as_ref(), right: right.as_ref() }, output.as_ref());
    let paths =
        JoinPaths { inputs: vec![inputs.left, inputs.right], output: Some(output), ..JoinPaths::default() };
    let cancel = Cancel::default();
    let workers = Workers::new(options.threads.unwrap_or_else(cores), &cancel);
    let setup = JoinSetup::new(options, Consumer::File(Format::of_path(output)?), &paths)?;
    let sink = create(output, &WriteOptions::default())?;
    let sources = setup.open(inputs, Sides::default(), &workers)?;
    setup.join(sources)?.run(&*sink, &cancel)
}

/// Every file that one run of a join touches.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JoinPaths<'a> {
    /// All that are read.
    pub inputs: Vec<&'a Path>,
    /// Where the rows go.
    pub output: Option<&'a Path>,
    /// Where each side's rows that match nothing go.
    pub unmatched: Sides<Option<&'a Path>>,
    /// Where the report goes.
    pub report: Option<&'a Path>,
    /// Whether the files of unmatched rows may replace others.
    pub overwrite: bool,
}

impl JoinPaths<'_> {
    /// Refuses two outputs that are one file, and any that would spoil an input.
    pub fn check(&self, consumer: Consumer) -> Result<()> {
        let outputs = [
            ("--report", self.report),
            ("--output", self.output),
            ("--unmatched-left", self.unmatched.left),
            ("--unmatched-right", self.unmatched.right),
        ];
        check_distinct(outputs)?;
        let written = if consumer.takes_rows() { &outputs[..] } else { &outputs[..1] };
        check_unread(written.iter().copied(), &self.inputs)?;
        match self.report.filter(|report| self.inputs.iter().any(|input| is_same_file(report, input))) {
            Some(report) => {
                Err(Error::Usage(format!("--report would replace the input {}", report.display())))
            }
            None => Ok(()),
        }
    }
}

/// A join's options, fitted to where its rows go, before its inputs are open.
pub struct JoinSetup {
    /// They can still be changed, as when names must first be looked up in the inputs.
    pub options: JoinOptions,
    consumer: Consumer,
    unmatched: Sides<Option<Unmatched>>,
}

impl JoinSetup {
    /// Checks `paths`, but opens none of them.
    pub fn new(mut options: JoinOptions, consumer: Consumer, paths: &JoinPaths) -> Result<Self> {
        paths.check(consumer)?;
        let unmatched = Sides::try_from_fn(|side| {
            let path = paths.unmatched[side].filter(|_| consumer != Consumer::Count);
            path.map(|path| unmatched_to(path, paths.overwrite)).transpose()
        })?;
        options.keep_text = consumer.keeps_text();
        options.encoding = consumer.encoding(options.encoding);
        Ok(Self { options, consumer, unmatched })
    }

    /// How to open the input of `side`.
    pub fn read_options(&self, side: Side) -> ReadOptions {
        let mut reading = ReadOptions::new(&self.options, self.consumer);
        // Times compare as values, and a file of unmatched rows may be of another format than the output.
        reading.typed |=
            self.options.asof.is_some() || self.unmatched[side].as_ref().is_some_and(|to| !to.keep_text);
        reading
    }

    /// Opens both inputs.
    pub fn open(
        &self,
        paths: Sides<&Path>,
        csv: Sides<CsvOptions>,
        workers: &Workers,
    ) -> Result<Sides<Arc<dyn Source>>> {
        let reading = Sides::from_fn(|side| self.read_options(side).with_csv(csv[side].clone()));
        open_both(paths, &reading, workers)
    }

    /// The join of `sources`, which need not be files.
    pub fn join(self, sources: Sides<Arc<dyn Source>>) -> Result<Join> {
        Join::with_unmatched(sources.left, sources.right, self.options, self.unmatched)
    }
}
