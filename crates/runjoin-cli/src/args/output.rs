//! Where the rows go: a file, a pipe, or a preview on a terminal.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use runjoin::Result;
use runjoin_io::{Compression, Format, WriteOptions};
use runjoin_table::sink::Sink;

use super::words;
use crate::terminal::Preview;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The file to write, in the format of its extension [default: a preview on a terminal, CSV into a pipe]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The format, where no extension gives it
    #[arg(long, value_parser = words!(Format), ignore_case = true)]
    format: Option<Format>,

    /// The compression [default: none for Arrow; snappy for Parquet, but copied chunks keep theirs]
    #[arg(long, value_name = "CODEC", value_parser = words!(Compression), ignore_case = true)]
    compression: Option<Compression>,

    /// Replace files that exist, once the new ones are on disk
    #[arg(long)]
    pub overwrite: bool,
}

pub struct OpenOutput {
    pub sink: Box<dyn Sink>,
    pub format: Format,
}

impl OutputArgs {
    /// Fails at once if the output cannot be written.
    pub fn create(&self) -> Result<OpenOutput> {
        self.create_among(false)
    }

    /// The file, or `-`.
    pub fn path(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new("-"))
    }

    fn is_preview(&self) -> bool {
        runjoin_io::is_standard_output(self.path()) && io::stdout().is_terminal()
    }

    /// The format to be written. A preview shows values as CSV would.
    pub fn format(&self) -> Result<Format> {
        if self.is_preview() {
            Ok(Format::Csv)
        } else {
            self.format.map_or_else(|| Format::of_path(self.path()), Ok)
        }
    }

    /// Like [`Self::create`]. If `others` are due, a reader that closes this output's pipe does not end the run.
    pub fn create_among(&self, others: bool) -> Result<OpenOutput> {
        let format = self.format()?;
        if self.is_preview() {
            return Ok(OpenOutput { sink: Box::new(Preview::default()), format });
        }
        let mut options = WriteOptions::default();
        (options.format, options.compression) = (Some(format), self.compression);
        (options.overwrite, options.outlast_reader) = (self.overwrite, others);
        Ok(OpenOutput { sink: runjoin_io::create(self.path(), &options)?, format })
    }
}
