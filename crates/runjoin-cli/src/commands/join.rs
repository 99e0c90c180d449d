//! `runjoin join`.

use std::path::PathBuf;

use clap::Args;
use runjoin::{Build, Cancel, Encoding, Join, JoinKind, JoinOptions, Order, Result, Side, Sides, Strategy};
use runjoin_io::ReadOptions;

use crate::args::{CsvArgs, KeyArgs, OutputArgs, ReportArgs, ResourceArgs, read_options, split_names, words};

const EXAMPLES: &str = "\
Examples:
  Look at the result:
    runjoin join orders.csv customers.csv --on customer_id
  Keep every flight, where the keys have different names and NA means null:
    runjoin join flights.csv airports.csv --on dest=faa --how left --null NA -o out.parquet
  Find the rows that have no match:
    runjoin join new.csv old.csv --on name,born --how anti --trim --ignore-case -o added.csv
  Join a folder of files that is larger than memory:
    runjoin join readings/ devices.parquet --on device --memory 256MiB -o out.parquet

Exit status: 0 done, 1 bad data or I/O, 2 bad usage.";

/// Join two tables on equal keys
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct JoinArgs {
    /// CSV, TSV, Parquet or Arrow IPC: a file, a folder, a quoted glob, or - for standard input
    left: PathBuf,

    /// The other table, in the same way
    right: PathBuf,

    /// The key columns, separated by commas: NAME, or LEFT_NAME=RIGHT_NAME
    #[arg(long, required = true, value_name = "KEYS")]
    on: Vec<String>,

    /// Which rows to give
    #[arg(long, value_name = "KIND", default_value_t, value_parser = words!(JoinKind), ignore_case = true)]
    how: JoinKind,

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

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    csv: CsvArgs,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Plan (never changes the answer)")]
struct PlanArgs {
    /// How rows are matched
    #[arg(long, default_value_t, value_parser = words!(Strategy), ignore_case = true)]
    strategy: Strategy,

    /// The side that a hash join loads
    #[arg(long, value_name = "SIDE", default_value_t, value_parser = words!(Build), ignore_case = true)]
    build: Build,

    /// A hint that LEFT ascends by the keys; it is verified
    #[arg(long)]
    left_sorted: bool,

    /// A hint that RIGHT ascends by the keys; it is verified
    #[arg(long)]
    right_sorted: bool,
}

impl JoinArgs {
    pub fn run(self) -> Result<()> {
        let cancel = Cancel::default();
        let (options, workers) = self.resources.claim(&cancel);
        let reporter = self.report.start(&self.output)?;
        let output = self.output.create()?;

        let reading = Sides::from_fn(|side| ReadOptions {
            csv: self.csv.options(side),
            typed: !output.format.is_text(),
            ..read_options(&options)
        });
        let inputs =
            runjoin_io::open_both(Sides { left: &self.left, right: &self.right }, &reading, &workers)?;
        let has = |side: Side, name: &str| inputs[side].schema().column_with_name(name).is_some();

        let is_shared = |name: &str| has(Side::Left, name) && has(Side::Right, name);
        let is_pair =
            |key: &str| key.split_once('=').is_some_and(|(l, r)| has(Side::Left, l) && has(Side::Right, r));
        let key =
            |key: &str| if is_shared(key) { Ok(Sides::from_fn(|_| key.to_owned())) } else { key.parse() };
        let is_column = |name: &str| has(Side::Left, name) || has(Side::Right, name);
        let options = JoinOptions {
            on: split_names(&self.on, |key| is_shared(key) || is_pair(key))
                .map(key)
                .collect::<Result<_>>()?,
            kind: self.how,
            select: self.select.map(|lists| split_names(&lists, is_column).map(String::from).collect()),
            suffix: self.suffix,
            indicator: self.indicator,
            order: self.order,
            encoding: output.format.encoding(self.encoding),
            strategy: self.plan.strategy,
            build: self.plan.build,
            sorted_hint: Sides { left: self.plan.left_sorted, right: self.plan.right_sorted },
            ..self.keys.over(options)
        };
        reporter.finish(Join::new(inputs.left, inputs.right, options)?.run(&*output.sink, &cancel)?)
    }
}
