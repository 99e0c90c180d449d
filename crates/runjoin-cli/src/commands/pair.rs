//! What `join` and `asof` have in common: two inputs, one output, and all that goes with them.

use std::path::PathBuf;

use clap::Args;
use runjoin::{Cancel, Encoding, Join, JoinOptions, KeyNames, Order, Result, Side, Sides, Unmatched};
use runjoin_io::{Format, ReadOptions};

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
    pub fn run(self, Particulars { keys, options, unmatched_right, dry_run }: Particulars) -> Result<()> {
        let cancel = Cancel::default();
        let (limits, workers) = self.resources.claim(&cancel);
        let paths = Sides { left: self.unmatched_left.as_deref(), right: unmatched_right.as_deref() };
        let main = self.output.output.as_deref().unwrap_or("-".as_ref());
        runjoin_io::check_distinct([
            ("--report", self.report.path()),
            ("--output", Some(main).filter(|_| !dry_run)),
            ("--unmatched-left", paths.left),
            ("--unmatched-right", paths.right),
        ])?;
        let reporter = self.report.start(&self.output)?;
        let output = (!dry_run).then(|| self.output.create()).transpose()?;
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
        let is_shared = |name: &str| has(Side::Left, name) && has(Side::Right, name);
        let is_pair =
            |key: &str| key.split_once('=').is_some_and(|(l, r)| has(Side::Left, l) && has(Side::Right, r));
        let key =
            |key: &str| if is_shared(key) { Ok(KeyNames::from_fn(|_| key.to_owned())) } else { key.parse() };
        let is_column = |name: &str| has(Side::Left, name) || has(Side::Right, name);
        let options = JoinOptions {
            on: split_names(&keys, |key| is_shared(key) || is_pair(key)).map(key).collect::<Result<_>>()?,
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
        let report = match output {
            Some(output) => join.run(&*output.sink, &cancel)?,
            None => join.dry_run(&cancel)?,
        };
        reporter.finish(report)
    }
}
