//! The commands, a file each.

mod asof;
mod completions;
mod convert;
mod inspect;
mod join;
mod key_names;
mod pair;
mod verify;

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
    Asof(Box<asof::AsOfArgs>),
    Inspect(inspect::InspectArgs),
    Convert(convert::ConvertArgs),
    Verify(verify::VerifyArgs),
    Completions(completions::CompletionsArgs),
}

impl Cli {
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::Join(args) => args.run(),
            Command::Asof(args) => args.run(),
            Command::Inspect(args) => args.run(),
            Command::Convert(args) => args.run(),
            Command::Verify(args) => args.run(),
            Command::Completions(args) => args.run(),
        }
    }
}
