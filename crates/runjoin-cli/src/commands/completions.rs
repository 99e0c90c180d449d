//! `runjoin completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use runjoin::Result;

use super::Cli;
use crate::terminal;

/// Print a script that completes commands and options in a shell
#[derive(Args)]
#[command(after_help = "Example:\n  source <(runjoin completions bash)")]
pub struct CompletionsArgs {
    /// The shell
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "runjoin", &mut script);
        terminal::print(&script)
    }
}
