//! What a command says of its work: lines on standard error, and JSON in a file.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use runjoin::{Error, Report, Result};
use runjoin_io::OutputFile;

use super::OutputArgs;
use crate::{process, terminal};

#[derive(Args)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// Write the counts, the plan and the peak memory as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Print no report on standard error
    #[arg(short, long)]
    quiet: bool,
}

pub struct Reporter {
    file: Option<OutputFile>,
    quiet: bool,
    started: Instant,
}

impl ReportArgs {
    /// Starts the clock. Fails at once if the report cannot be written.
    pub fn start(&self, output: &OutputArgs) -> Result<Reporter> {
        if self.report.as_deref().zip(output.output.as_deref()).is_some_and(|(a, b)| is_same_place(a, b)) {
            return Err(Error::Usage("--report and --output name the same file".into()));
        }
        let file =
            self.report.as_deref().map(|path| OutputFile::create(path, output.overwrite)).transpose()?;
        Ok(Reporter { file, quiet: self.quiet, started: Instant::now() })
    }
}

/// Whether two paths, which need not exist, name one file that can be replaced.
fn is_same_place(a: &Path, b: &Path) -> bool {
    let place = |path: &Path| match path.canonicalize() {
        Ok(found) => found.is_file().then_some(found),
        Err(_) => {
            Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
        }
    };
    place(a).is_some_and(|a| Some(a) == place(b))
}

impl Reporter {
    /// Gives `report`, with the whole process's time and memory in place of the join's.
    pub fn finish(self, mut report: Report) -> Result<()> {
        report.seconds = self.started.elapsed().as_secs_f64();
        report.peak_memory_bytes = process::peak_bytes().map_or(report.peak_memory_bytes, |peak| peak as u64);
        if let Some(mut file) = self.file {
            let json =
                serde_json::to_string_pretty(&report).expect("a report has only text and numbers") + "\n";
            file.write_all(json.as_bytes()).map_err(|cause| Error::io("cannot write the report", &cause))?;
            file.publish()?;
        }
        if !self.quiet {
            // A line break in a name must not pass for one of the report's own.
            report
                .decisions
                .iter_mut()
                .chain(&mut report.notes)
                .for_each(|line| *line = terminal::escape(line));
            terminal::tell(report.to_string().lines());
        }
        Ok(())
    }
}
