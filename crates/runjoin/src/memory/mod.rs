//! Memory limits, and the budget that keeps a join inside one.

mod budget;
mod large_rows;

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bytesize::ByteSize;

pub(crate) use budget::{Budget, Reservation};
pub(crate) use large_rows::LargeRows;

use crate::error::{Error, Result};

/// The smallest memory limit that a join accepts.
pub const MIN_LIMIT: usize = 64 << 20;

/// Reads a size such as `256MiB`, `2GB` or `1000000`.
///
/// ```
/// assert_eq!(runjoin::memory::parse_size("1.5 GiB")?, 3 << 29);
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<usize> {
    let size = text.trim().parse::<ByteSize>().ok().and_then(|size| usize::try_from(size.0).ok());
    size.ok_or_else(|| Error::Usage(format!("{text:?} is not a size; write one such as 512MiB or 2GiB")))
}

/// A size as people read it, such as `1.5 GiB`.
pub fn format_size(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string()
}

/// The limit when none is given: half of what the machine, or this process's cgroup, allows.
pub fn default_limit() -> usize {
    static LIMIT: LazyLock<usize> = LazyLock::new(|| {
        let Ok(mut system) = sysinfo::System::new() else { return 1 << 30 };
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        let own_group = sysinfo::get_current_pid().ok().and_then(|pid| {
            let only = sysinfo::ProcessesToUpdate::Some(&[pid]);
            system.refresh_processes_specifics(only, false, sysinfo::ProcessRefreshKind::nothing());
            system.process(pid)?.cgroup_limits()
        });
        let groups = own_group.into_iter().chain(system.cgroup_limits());
        let allowed = groups.map(|group| group.total_memory).fold(system.total_memory(), u64::min);
        usize::try_from(allowed / 2).unwrap_or(usize::MAX).max(MIN_LIMIT)
    });
    *LIMIT
}

/// The folder for spill files when none is given: `TMPDIR`, or else `/var/tmp` if it can be written, since
/// many systems keep `/tmp` in memory.
pub fn default_spill_dir() -> PathBuf {
    let on_disk = PathBuf::from("/var/tmp");
    let usable = std::env::var_os("TMPDIR").is_none() && tempfile::tempfile_in(&on_disk).is_ok();
    if usable { on_disk } else { std::env::temp_dir() }
}

/// A new file in `folder` that has no name, and that only its owner can open.
pub fn private_file(folder: impl AsRef<Path>) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

/// The refusal for something that cannot be cut: `what` needs a limit of at least `needed` bytes.
pub fn too_large(what: impl std::fmt::Display, needed: usize) -> Error {
    let needed = needed.div_ceil(1 << 20);
    Error::Memory(format!("{what} is too large for the memory limit; set --memory to {needed}MiB or more"))
}

/// How large one row may be under a memory limit. Readers check before they allocate. The default is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowLimit {
    limit: Option<usize>,
}

impl RowLimit {
    /// One thread has a row as it is read, gathered, encoded and written, and a loaded side has it too.
    const COPIES: usize = 8;

    /// The limit for `memory` bytes, or for the default if `None`.
    pub fn new(memory: Option<usize>) -> Self {
        Self { limit: Some(memory.unwrap_or_else(default_limit)) }
    }

    /// The memory limit itself, if there is one.
    pub fn memory(self) -> Option<usize> {
        self.limit
    }

    /// Refuses a row of `bytes`, naming a memory limit that is enough for it.
    pub fn check(self, bytes: usize) -> Result<()> {
        let needed = bytes.saturating_mul(Self::COPIES).saturating_add(MIN_LIMIT / 2);
        if self.limit.is_none_or(|limit| needed <= limit) {
            return Ok(());
        }
        // Another input may have a row that is somewhat larger.
        Err(too_large(format_args!("a row of {}", format_size(bytes)), needed.saturating_add(needed / 2)))
    }

    /// Whether `bytes` can be held for a moment, before the limit has been shared out.
    pub(crate) fn has_room_for(self, bytes: usize) -> bool {
        self.limit.is_none_or(|limit| bytes <= limit / 3)
    }
}
