//! What a command may use: memory, disk and threads.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use runjoin::{Cancel, Error, JoinOptions, Result};
use runjoin_runtime::figures::parse_size;
use runjoin_runtime::limits::{MIN_LIMIT, default_limit};
use runjoin_runtime::workers::Workers;

use crate::process;

/// The share of the limit for each thread that expands files, reads footers or finds CSV's types.
const OPENING_BYTES: usize = 32 << 20;

#[derive(Args)]
#[command(next_help_heading = "Resources")]
pub struct ResourceArgs {
    /// The most memory for the whole process, such as 2GiB [default: half of what there is]
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    memory: Option<usize>,

    /// The folder for temporary files [default: TMPDIR, else /var/tmp]
    #[arg(long, value_name = "FOLDER")]
    spill_dir: Option<PathBuf>,

    /// The most threads [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl ResourceArgs {
    /// Fits the process to the memory limit. Gives options that keep to it, and the threads to open inputs.
    pub fn claim(&self, cancel: &Cancel) -> (JoinOptions, Workers) {
        let limit = self.memory.unwrap_or_else(default_limit);
        let threads = self.threads.map_or_else(runjoin_runtime::workers::cores, usize::from);
        let mut options = JoinOptions::default();
        options.memory = Some(limit);
        options.memory_held_back = process::prepare_for(limit);
        options.spill_dir = self.spill_dir.clone();
        options.threads = Some(threads);
        // No budget watches over opening, so each thread is allowed for here.
        (options, Workers::new(threads.min(limit / OPENING_BYTES), cancel))
    }
}

/// Refuses a limit that is too small here, before any input is read.
fn parse_limit(text: &str) -> Result<usize> {
    match parse_size(text)? {
        ..MIN_LIMIT => Err(Error::Usage(format!("the least limit is {}MiB", MIN_LIMIT >> 20))),
        limit => Ok(limit),
    }
}
