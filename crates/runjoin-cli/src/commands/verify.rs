//! `runjoin verify`.

use std::path::PathBuf;

use clap::Args;
use runjoin::tools::{self, VerifyOptions};
use runjoin::{Cancel, Error, Result, Side, Sides};
use runjoin_io::{Consumer, ReadOptions};
use runjoin_runtime::figures::format_count;

use crate::args::{CsvArgs, ResourceArgs};
use crate::terminal;

const EXAMPLES: &str = "\
Example:
  runjoin verify readings.csv readings.parquet

Exit status: 0 the contents are the same, 1 they differ or cannot be read, 2 bad usage.";

/// Tell whether two tables have the same content, whatever their formats and layouts
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct VerifyArgs {
    /// CSV, TSV, Parquet or Arrow IPC: a file, a folder, a quoted glob, or - for standard input
    #[arg(value_name = "A")]
    first: PathBuf,

    /// The other table, in the same way; the right one for the CSV options
    #[arg(value_name = "B")]
    second: PathBuf,

    /// Take the same rows in another order as the same content
    #[arg(long)]
    ignore_order: bool,

    #[command(flatten)]
    csv: CsvArgs,
    #[command(flatten)]
    resources: ResourceArgs,
}

impl VerifyArgs {
    pub fn run(self) -> Result<()> {
        let cancel = Cancel::default();
        let (limits, workers) = self.resources.claim(&cancel);
        let reading = Sides::from_fn(|side| {
            ReadOptions::new(&limits, Consumer::Batches).with_csv(self.csv.options(side))
        });
        let paths = Sides { left: &*self.first, right: &*self.second };
        let inputs = runjoin_io::open_both(paths, &reading, &workers)?;
        let mut options = VerifyOptions::default();
        options.ignore_order = self.ignore_order;
        options.resources = limits.into();
        let verdict = tools::verify(inputs.left, inputs.right, &options, &cancel)?;

        let line = |side: Side| {
            let path = terminal::escape(&paths[side].to_string_lossy());
            format!("{}  {} rows  {path}\n", verdict.hashes[side], format_count(verdict.rows[side]))
        };
        let same = if verdict.difference.is_none() { "the contents are the same\n" } else { "" };
        let printed = terminal::print((line(Side::Left) + &line(Side::Right) + same).as_bytes());
        // A reader that closed the pipe must not turn a difference into success.
        verdict.difference.map_or(printed, |how| Err(Error::Data(format!("the contents differ: {how}"))))
    }
}
