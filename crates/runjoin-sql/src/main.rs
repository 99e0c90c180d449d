//! The `runjoin-sql` binary: SQL on DataFusion with runjoin's joins, in one process or on a Ballista cluster.
//!
//! `commands` has a file a command. `session` runs statements over `tables` and hands their rows to `output`.
//! `cluster` holds what makes Ballista safe to run them on, and `machine` what one process may use.

mod cluster;
mod commands;
mod error;
mod machine;
mod output;
mod session;
mod tables;

fn main() -> std::process::ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("RUNJOIN_LOG", "off")).init();
    runjoin_cli::run_command(std::env::args_os(), commands::SqlCli::run).into()
}
