//! The commands, a file each.

mod completions;
mod join;

use clap::{Parser, Subcommand};
use runjoin::Result;

/// Joins two tables of any size, exactly, inside a memory limit
#[derive(Parser)]
#[command(name = "runjoin", bin_name = "runjoin", version, max_term_width = 110)]
#[command(
    after_help = "Example:\n  runjoin join orders.csv customers.csv --on customer_id -o joined.parquet"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Join(Box<join::JoinArgs>),
    Completions(completions::CompletionsArgs),
}

impl Cli {
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::Join(args) => args.run(),
            Command::Completions(args) => args.run(),
        }
    }
}
