//! `runjoin asof`.

use clap::Args;
use runjoin::Tolerance;
use runjoin::{AsOf, Direction, JoinKind, JoinOptions, KeyNames, Result, Strategy};

use super::pair::{PairArgs, Particulars};
use crate::args::words;

const EXAMPLES: &str = "\
Examples:
  Give each reading the status that its device had at the time:
    runjoin asof readings/ status.csv --on time --by device -o out.parquet
  Give each trade the nearest quote, if there is one within two seconds:
    runjoin asof trades.parquet quotes.parquet --on traded=quoted --by symbol --direction nearest --tolerance 2s

Neither input need be sorted. Equal times match. Of several right rows with one time, backward takes the last
in the input and forward the first; nearest takes the backward one unless the forward one is nearer.

Exit status: 0 done, 1 bad data or I/O, 2 bad usage.";

/// Give every left row the right row that is nearest in time
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct AsOfArgs {
    /// The time column, of timestamps, dates or numbers: NAME, or LEFT_NAME=RIGHT_NAME
    #[arg(long, value_name = "TIME")]
    on: KeyNames,

    /// Match only rows that agree in these columns, separated by commas
    #[arg(long, value_name = "KEYS")]
    by: Vec<String>,

    /// Where to look from the left row's time
    #[arg(long, default_value_t, value_parser = words!(Direction), ignore_case = true)]
    direction: Direction,

    /// The farthest that a match may be, such as 90s, 1h30m or 2d; for numbers, a number
    #[arg(long, value_name = "DISTANCE", allow_hyphen_values = true)]
    tolerance: Option<Tolerance>,

    #[command(flatten)]
    pair: PairArgs,

    /// With merge, walk both sides in order even if the right fits in memory
    #[arg(long, default_value_t, value_parser = words!(Strategy), ignore_case = true)]
    #[arg(help_heading = "Plan (never changes the answer)")]
    strategy: Strategy,
}

impl AsOfArgs {
    pub fn run(self) -> Result<()> {
        let mut asof = AsOf::on(&self.on.left);
        (asof.on, asof.direction, asof.tolerance) = (self.on, self.direction, self.tolerance);
        let mut options = JoinOptions::default();
        (options.asof, options.kind, options.strategy) = (Some(asof), JoinKind::Left, self.strategy);
        self.pair.run(Particulars { keys: self.by, options, ..Particulars::default() })
    }
}
