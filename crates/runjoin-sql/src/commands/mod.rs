//! The commands, a file each.

mod executor;
mod query;
mod scheduler;

use clap::{Parser, Subcommand};
use runjoin::Result;

/// Runs SQL with runjoin's joins, on one machine or a cluster
#[derive(Parser)]
#[command(name = "runjoin-sql", bin_name = "runjoin-sql", version, max_term_width = 110)]
#[command(after_help = "Example:
  runjoin-sql query 'SELECT * FROM o JOIN c USING (customer_id)' --table o=orders.csv --table c=customers.csv")]
pub struct SqlCli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Query(Box<query::QueryArgs>),
    Scheduler(scheduler::SchedulerArgs),
    Executor(Box<executor::ExecutorArgs>),
}

impl SqlCli {
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::Query(args) => args.run(),
            Command::Scheduler(args) => args.run(),
            Command::Executor(args) => args.run(),
        }
    }
}

const MEMORY_HELP: &str =
    "The memory for joins, sorts and aggregates together, such as 2GiB [default: half of what there is]";
