//! Memory limits: the least, the default, and what is too large for one.

use std::sync::LazyLock;

use crate::figures::format_size;
use crate::{Error, Result};

/// The smallest memory limit that a join accepts.
pub const MIN_LIMIT: usize = 64 << 20;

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
    pub fn has_room_for(self, bytes: usize) -> bool {
        self.limit.is_none_or(|limit| bytes <= limit / 3)
    }
}
