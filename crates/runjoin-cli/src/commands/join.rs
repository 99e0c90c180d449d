//! `runjoin join`.

use std::path::PathBuf;

use clap::Args;
use runjoin::{Build, Guards, JoinKind, JoinOptions, Result, Sides, Strategy, Validate};

use super::pair::{PairArgs, Particulars};
use crate::args::words;

const EXAMPLES: &str = "\
Examples:
  Look at the result:
    runjoin join orders.csv customers.csv --on customer_id
  Keep every flight, where the keys have different names and NA means null:
    runjoin join flights.csv airports.csv --on dest=faa --how left --null NA -o out.parquet
  Find the rows that have no match:
    runjoin join new.csv old.csv --on name,born --how anti --trim --ignore-case -o added.csv
  Reconcile two exports, with the rows that only one has in files of their own:
    runjoin join a.csv b.csv --on id --validate 1:1 --unmatched-left only_a.csv --unmatched-right only_b.csv
  Learn the size of a join, and its heaviest keys, before running it:
    runjoin join clicks.parquet views.parquet --on user --dry-run
  Join a folder of files that is larger than memory:
    runjoin join readings/ devices.parquet --on device --memory 256MiB -o out.parquet

Exit status: 0 done, 1 bad data or I/O, 2 bad usage, 3 a guard failed.";

/// Join two tables on equal keys
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct JoinArgs {
    /// The key columns, separated by commas: NAME, or LEFT_NAME=RIGHT_NAME
    #[arg(long, required = true, value_name = "KEYS")]
    on: Vec<String>,

    /// Which rows to give
    #[arg(long, value_name = "KIND", default_value_t, value_parser = words!(JoinKind), ignore_case = true)]
    how: JoinKind,

    /// Also write the right rows that match nothing to this file, in the same pass
    #[arg(long, value_name = "FILE")]
    unmatched_right: Option<PathBuf>,

    #[command(flatten)]
    pair: PairArgs,
    #[command(flatten)]
    guards: GuardArgs,
    #[command(flatten)]
    plan: PlanArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Guards (checked before anything is written)")]
struct GuardArgs {
    /// Fail if a key repeats on a side that is marked 1
    #[arg(long, value_name = "LEFT:RIGHT", default_value_t, value_parser = words!(Validate), ignore_case = true)]
    validate: Validate,

    /// Fail unless this share of the left rows match, such as 0.95 or 95%
    #[arg(long, value_name = "SHARE", value_parser = Guards::parse_share)]
    min_match: Option<f64>,

    /// Fail if the output would have more rows than this
    #[arg(long, value_name = "N")]
    max_rows: Option<u64>,

    /// Read only the keys, and report the exact row count, the heaviest keys and the plan
    #[arg(long)]
    dry_run: bool,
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
        let Self { guards: GuardArgs { validate, min_match, max_rows, dry_run }, plan, .. } = self;
        let mut options = JoinOptions::default();
        options.kind = self.how;
        options.guards.validate = validate;
        options.guards.min_match = min_match;
        options.guards.max_rows = max_rows;
        options.strategy = plan.strategy;
        options.build = plan.build;
        options.sorted_hint = Sides { left: plan.left_sorted, right: plan.right_sorted };
        self.pair.run(Particulars { keys: self.on, options, unmatched_right: self.unmatched_right, dry_run })
    }
}
