//! What a command says of its work: lines on standard error, and JSON in a file.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use runjoin::report::Progress;
use runjoin::report::Watcher;
use runjoin::{Error, JoinOptions, Report, Result};
use runjoin_io::OutputFile;
use runjoin_table::sink::Publication;
use rustix::fs::FileType;

use super::OutputArgs;
use crate::{process, terminal};

#[derive(Args)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// Write the counts, the plan and the peak memory as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Print no progress and no report on standard error
    #[arg(short, long)]
    quiet: bool,
}

pub struct Reporter {
    file: Option<OutputFile>,
    quiet: bool,
    started: Instant,
    progress: Option<Watcher>,
}

impl ReportArgs {
    /// The report's own file, if it has one.
    pub fn path(&self) -> Option<&Path> {
        self.report.as_deref()
    }

    /// Starts the clock. Fails at once if the report cannot be written.
    pub fn start(&self, output: &OutputArgs) -> Result<Reporter> {
        let mut file = self.path().map(|path| OutputFile::create(path, output.overwrite)).transpose()?;
        file.iter_mut().for_each(OutputFile::outlast_reader);
        // Whatever reads a pipe may be writing to the same terminal.
        let is_piped = output.output.as_deref().is_none_or(runjoin_io::is_standard_output)
            && rustix::fs::fstat(io::stdout())
                .is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::Fifo);
        let is_shown = !self.quiet && io::stderr().is_terminal() && !is_piped;
        let progress =
            is_shown.then(|| terminal::progress_line(|text| _ = io::stderr().write_all(text.as_bytes())));
        progress.iter().for_each(|Watcher(tell)| tell(Progress::default()));
        Ok(Reporter { file, quiet: self.quiet, started: Instant::now(), progress })
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.progress.iter().for_each(Watcher::end);
    }
}

impl Reporter {
    /// Asks for the progress and the diagnosis that somebody will see.
    pub fn apply(&self, options: &mut JoinOptions) {
        options.watcher = self.progress.clone();
        options.diagnose = !self.quiet || self.file.is_some();
    }

    /// Gives `report`, with the whole process's time and memory in place of the join's, and publishes its file along
    /// with the other `outputs`. If it tells of a failed guard, that is the error.
    pub fn finish(mut self, mut report: Report, outputs: Publication) -> Result<()> {
        report.spelling.findings();
        report.seconds = self.started.elapsed().as_secs_f64();
        report.peak_memory_bytes = process::peak_bytes().map_or(report.peak_memory_bytes, |peak| peak as u64);
        self.publish(&report, outputs).map_err(|error| match (error, &report.failed_guard) {
            (Error::Io { kind, message }, Some(failed)) => {
                Error::Io { kind, message: format!("{message}; besides, {}", failed.message) }
            }
            (error, _) => error,
        })?;
        let mut report = report.passed()?;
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

    fn publish(&mut self, report: &Report, outputs: Publication) -> Result<()> {
        if let Some(mut file) = self.file.take() {
            let json =
                serde_json::to_string_pretty(report).expect("a report has only text and numbers") + "\n";
            file.write_all(json.as_bytes()).map_err(|cause| Error::io("cannot write the report", &cause))?;
            file.stage(&outputs.staging())?;
        }
        if !outputs.is_empty() {
            process::ignore_interruptions();
        }
        outputs.publish()
    }
}
