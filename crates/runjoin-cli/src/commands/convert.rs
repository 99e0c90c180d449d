//! `runjoin convert`.

use std::path::PathBuf;

use clap::Args;
use runjoin::tools::{Conversion, ConvertOptions, Target};
use runjoin::{Cancel, Result};
use runjoin_io::{Consumer, ReadOptions};

use crate::args::{OneCsvArgs, OutputArgs, ResourceArgs, split_names, words};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  Give each column its smallest layout:
    runjoin convert readings.parquet -o readings.arrow
  Make a file that every Arrow reader can open:
    runjoin convert readings.arrow --encoding plain -o plain.arrow";

/// Write a table in another format or layout, with its rows in the same order
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct ConvertArgs {
    /// CSV, TSV, Parquet or Arrow IPC: a file, a folder, a quoted glob, or - for standard input
    input: PathBuf,

    /// The layout of the columns in Arrow IPC; Parquet and CSV get what they can hold
    #[arg(long, value_name = "LAYOUT", default_value_t, value_parser = words!(Target), ignore_case = true)]
    encoding: Target,

    /// The columns to keep, separated by commas [default: all]
    #[arg(long, value_name = "COLUMNS")]
    columns: Option<Vec<String>>,

    /// Print nothing on standard error, which saves hashing the values
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    csv: OneCsvArgs,
    #[command(flatten)]
    resources: ResourceArgs,
}

impl ConvertArgs {
    pub fn run(self) -> Result<()> {
        let cancel = Cancel::default();
        let (limits, workers) = self.resources.claim(&cancel);
        runjoin_io::check_unread([("--output", Some(self.output.path()))], &[&self.input])?;
        let output = self.output.create()?;
        let mut reading =
            ReadOptions::new(&limits, Consumer::File(output.format)).with_csv(self.csv.options());
        // The hash is of CSV's values in their types, even where its text is what is written.
        reading.typed |= !self.quiet;
        let input = runjoin_io::open(&self.input, &reading, &workers)?;
        let is_column = |name: &str| input.schema().column_with_name(name).is_some();
        let mut options = ConvertOptions::default();
        options.encoding = match self.encoding {
            target if output.format.has_layouts() || target == Target::Plain => target,
            _ => Target::Keep,
        };
        options.columns =
            self.columns.map(|lists| split_names(&lists, is_column).map(String::from).collect());
        options.keep_text = output.format.is_text();
        options.resources = limits.into();
        let conversion = Conversion::new(input, &options)?;
        if self.quiet {
            return conversion.copy(&*output.sink, &cancel).map(drop);
        }
        let mut converted = conversion.run(&*output.sink, &cancel)?;
        converted.notes.iter_mut().for_each(|note| *note = terminal::escape(note));
        terminal::tell(converted.to_string().lines());
        Ok(())
    }
}
