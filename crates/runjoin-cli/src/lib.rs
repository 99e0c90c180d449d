//! The `runjoin` command, as a library, so that the binary and Python's console script share it.

use std::ffi::OsString;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command with `args`, the program's name first, and returns its exit status.
pub fn run(_args: impl IntoIterator<Item = OsString>) -> u8 {
    2
}
