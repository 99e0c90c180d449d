//! The `runjoin` command, as a library, so that the binary and Python's console script share it.
//!
//! `commands` has a file a command, `args` the groups of options that they share, `terminal` what people
//! see, and `process` the allocator and the process's memory.

// These two are public for `runjoin-sql` and Python, which take the same options and show the same things.
#[doc(hidden)]
pub mod args;
mod commands;
mod process;
#[doc(hidden)]
pub mod terminal;

use std::ffi::OsString;
use std::io::ErrorKind;

use clap::Parser;
use runjoin::Error;
use runjoin_runtime::error::contain_bug;

const DONE: u8 = 0;
const BAD_DATA: u8 = 1;
const BAD_USAGE: u8 = 2;
const GUARD_FAILED: u8 = 3;

/// Runs the command with `args`, the program's name first, and returns its exit status.
///
/// Ctrl-C needs no handler: every file being written has no name, so the system removes it.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    run_command(args, commands::Cli::run)
}

/// Parses `args` as a `C`, runs it, tells of any failure, and returns the exit status.
#[doc(hidden)]
pub fn run_command<C: Parser>(
    args: impl IntoIterator<Item = OsString>,
    run: impl FnOnce(C) -> runjoin::Result<()>,
) -> u8 {
    runjoin_runtime::interface::Interface::Command.adopt();
    let outcome = match C::try_parse_from(args) {
        Ok(cli) => contain_bug(|| run(cli)),
        Err(refusal) if refusal.use_stderr() => {
            terminal::tell(refusal.to_string().lines());
            return BAD_USAGE;
        }
        Err(help) => help.print().map_err(terminal::output_failure),
    };
    match outcome {
        // The reader has what it wanted, as `head` does. A run with other outputs goes on, and never ends here.
        Ok(()) | Err(Error::Io { kind: ErrorKind::BrokenPipe, .. }) => DONE,
        Err(error) => {
            terminal::tell([format!("error: {error}")]);
            match error {
                Error::Usage(_) => BAD_USAGE,
                Error::Guard(_) => GUARD_FAILED,
                _ => BAD_DATA,
            }
        }
    }
}
