//! What `join` and `asof` have in common: two inputs, one output, and all that goes with them.

use std::path::{Path, PathBuf};

use clap::Args;
use runjoin::report::Guard;
use runjoin::{Cancel, Encoding, Error, Join, JoinOptions, Order, Report, Result, Side, Sides, Unmatched};
use runjoin_io::{Format, ReadOptions};
use runjoin_table::sink::Publication;

use super::key_names::KeyChoices;
use crate::args::{CsvArgs, KeyArgs, OutputArgs, ReportArgs, ResourceArgs, read_options, split_names, words};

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
        let paths = Sides { left: self.unmatched_left.as_deref(), right: unmatched_right.as_deref() };
        self.check_outputs(paths, dry_run)?;
        let has_report = self.report.path().is_some();
        let reporter = self.report.start(&self.output)?;
        let output = (!dry_run)
            .then(|| self.output.create_among(has_report || paths != Sides::default()))
            .transpose()?;
        let to_file = |path| runjoin_io::unmatched_to(path, self.output.overwrite);
        let unmatched: Sides<Option<Unmatched>> =
            Sides::try_from_fn(|side| paths[side].filter(|_| !dry_run).map(to_file).transpose())?;

        let keep_text = output.as_ref().is_none_or(|output| output.format.is_text());
        let reading = Sides::from_fn(|side| ReadOptions {
            csv: self.csv.options(side),
            typed: !keep_text
                || options.asof.is_some()
                || unmatched[side].as_ref().is_some_and(|to| !to.keep_text),
            cut_row_groups: output.as_ref().is_none_or(|output| output.format != Format::Parquet),
            ..read_options(&limits)
        });
        let inputs =
            runjoin_io::open_both(Sides { left: &self.left, right: &self.right }, &reading, &workers)?;
        let has = |side: Side, name: &str| inputs[side].schema().column_with_name(name).is_some();
        let choices = KeyChoices(Sides::from_fn(|side| inputs[side].schema()));
        if let Some(asof) = &mut options.asof {
            asof.on = choices.read(&asof.on.to_string())?;
        }
        let is_column = |name: &str| has(Side::Left, name) || has(Side::Right, name);
        let options = JoinOptions {
            on: split_names(&keys, |key| choices.find(key).is_some())
                .map(|key| choices.read(key))
                .collect::<Result<_>>()?,
            select: self.select.map(|lists| split_names(&lists, is_column).map(String::from).collect()),
            suffix: self.suffix,
            indicator: self.indicator,
            order: self.order,
            encoding: output.as_ref().map_or(Encoding::Keep, |output| output.format.encoding(self.encoding)),
            keep_text,
            memory: limits.memory,
            memory_held_back: limits.memory_held_back,
            spill_dir: limits.spill_dir,
            threads: limits.threads,
            ..reporter.over(self.keys.over(options))
        };
        let join = Join::with_unmatched(inputs.left, inputs.right, options, unmatched)?;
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

    fn check_outputs(&self, unmatched: Sides<Option<&Path>>, dry_run: bool) -> Result<()> {
        let outputs = [
            ("--report", self.report.path()),
            ("--output", Some(self.output.path()).filter(|_| !dry_run)),
            ("--unmatched-left", unmatched.left),
            ("--unmatched-right", unmatched.right),
        ];
        let inputs = [&*self.left, &*self.right];
        runjoin_io::check_distinct(outputs)?;
        runjoin_io::check_unread(
            outputs[..if dry_run { 1 } else { outputs.len() }].iter().copied(),
            &inputs,
        )?;
        match self.report.path() {
            Some(report) if inputs.iter().any(|input| runjoin_io::is_same_file(report, input)) => {
                Err(Error::Usage(format!("--report would replace the input {}", report.display())))
            }
            _ => Ok(()),
        }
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
