//! What `join` and `asof` have in common: two inputs, one output, and all that goes with them.

use std::path::PathBuf;

use clap::Args;
use runjoin::report::Guard;
use runjoin::{Cancel, Encoding, Join, JoinOptions, Order, Report, Result, Side, Sides};
use runjoin_io::{Consumer, JoinPaths, JoinSetup};
use runjoin_table::sink::Publication;

use super::key_names::KeyChoices;
use crate::args::{CsvArgs, KeyArgs, OutputArgs, ReportArgs, ResourceArgs, split_names, words};

#[derive(Args)]
pub struct PairArgs {
    /// CSV, TSV, Parquet or Arrow IPC: a file, a folder, a quoted glob, or - for standard input
    left: PathBuf,

    /// The other table, in the same way
    right: PathBuf,

    /// The output columns to keep, separated by commas [default: all]
    #[arg(long, value_name = "COLUMNS")]
    select: Option<Vec<String>>,

    /// Added to a right column's name when the left has it too
    #[arg(long, value_name = "TEXT", default_value_t = JoinOptions::default().suffix, allow_hyphen_values = true)]
    suffix: String,

    /// Add the column _match: both, left_only or right_only
    #[arg(long)]
    indicator: bool,

    /// The order of the output's rows
    #[arg(long, default_value_t, value_parser = words!(Order), ignore_case = true)]
    order: Order,

    /// The layout of Arrow output: as it came in, the smallest for each column, or readable everywhere
    #[arg(long, default_value_t, value_parser = words!(Encoding), ignore_case = true)]
    encoding: Encoding,

    /// Also write the left rows that match nothing to this file, in the same pass
    #[arg(long, value_name = "FILE")]
    unmatched_left: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    csv: CsvArgs,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    report: ReportArgs,
}

/// What a command adds to its [`PairArgs`].
#[derive(Default)]
pub struct Particulars {
    /// Lists of the keys that must be equal, as they were typed.
    pub keys: Vec<String>,
    pub options: JoinOptions,
    pub unmatched_right: Option<PathBuf>,
    pub dry_run: bool,
}

impl PairArgs {
    pub fn run(self, Particulars { keys, mut options, unmatched_right, dry_run }: Particulars) -> Result<()> {
        let cancel = Cancel::default();
        let (limits, workers) = self.resources.claim(&cancel);
        (options.memory, options.memory_held_back) = (limits.memory, limits.memory_held_back);
        (options.threads, options.spill_dir) = (limits.threads, limits.spill_dir);
        (options.order, options.encoding) = (self.order, self.encoding);
        (options.suffix, options.indicator) = (self.suffix, self.indicator);

        let mut paths = JoinPaths::default();
        paths.inputs = vec![&self.left, &self.right];
        paths.output = Some(self.output.path()).filter(|_| !dry_run);
        paths.unmatched = Sides { left: self.unmatched_left.as_deref(), right: unmatched_right.as_deref() };
        (paths.report, paths.overwrite) = (self.report.path(), self.output.overwrite);
        let consumer = if dry_run { Consumer::Count } else { Consumer::File(self.output.format()?) };
        let mut setup = JoinSetup::new(options, consumer, &paths)?;

        let has_report = paths.report.is_some();
        let has_others = has_report || paths.unmatched != Sides::default();
        let reporter = self.report.start(&self.output)?;
        let output = (!dry_run).then(|| self.output.create_among(has_others)).transpose()?;
        let csv = Sides::from_fn(|side| self.csv.options(side));
        let inputs = setup.open(Sides { left: &self.left, right: &self.right }, csv, &workers)?;

        let options = &mut setup.options;
        let has = |side: Side, name: &str| inputs[side].schema().column_with_name(name).is_some();
        let choices = KeyChoices(Sides::from_fn(|side| inputs[side].schema()));
        if let Some(asof) = &mut options.asof {
            asof.on = choices.read(&asof.on.to_string())?;
        }
        let is_column = |name: &str| has(Side::Left, name) || has(Side::Right, name);
        let keys = split_names(&keys, |key| choices.find(key).is_some());
        options.on = keys.map(|key| choices.read(key)).collect::<Result<_>>()?;
        options.select = self.select.map(|lists| split_names(&lists, is_column).map(String::from).collect());
        self.keys.apply(options);
        reporter.apply(options);

        let join = setup.join(inputs)?;
        let outputs = Publication::default();
        let mut report = match output {
            Some(output) => join.stage(&*output.sink, &outputs.staging(), &cancel)?,
            None => join.count(&cancel)?,
        };
        if has_report && !dry_run {
            report = with_all_counts(report, &join, &cancel)?;
        }
        reporter.finish(report, outputs)
    }
}

/// A key that repeats stops a join before any rows are matched, and the report's file is to have their counts too.
fn with_all_counts(report: Report, join: &Join, cancel: &Cancel) -> Result<Report> {
    if report.failed_guard.as_ref().is_none_or(|failed| failed.guard != Guard::Validate) {
        return Ok(report);
    }
    let mut counted = join.count(cancel)?;
    (counted.dry_run, counted.failed_guard) = (false, report.failed_guard);
    Ok(counted)
}
