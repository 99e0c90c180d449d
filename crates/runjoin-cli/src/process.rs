//! The allocator, and the part of the process's memory that the engine does not count.

use libmimalloc_sys::{mi_option_allow_thp, mi_option_purge_delay, mi_option_set};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Under a limit up to this, freed memory goes back to the system at once, and huge pages are not used.
const SMALL_LIMIT: usize = 1 << 30;
/// Code that is not resident yet, and stacks.
const CODE_BYTES: usize = 10 << 20;
/// The allocator may hold, without the engine's knowledge, one part in this many of a small limit.
const SLACK_DIVISOR: usize = 8;
/// The same for a large limit, under which freed memory is kept a while for reuse.
const LAZY_SLACK_DIVISOR: usize = 4;

/// Sets the allocator for a resident size of `limit`, and gives the bytes that the engine must leave alone.
pub fn prepare_for(limit: usize) -> usize {
    let is_small = limit <= SMALL_LIMIT;
    if is_small {
        be_frugal();
    }
    let slack = limit / if is_small { SLACK_DIVISOR } else { LAZY_SLACK_DIVISOR };
    status_bytes("VmRSS:").unwrap_or(0) + CODE_BYTES + slack
}

/// The most memory that has been resident at once, where the system tells.
pub fn peak_bytes() -> Option<usize> {
    // Unlike `getrusage`, this does not count the process that started this one.
    status_bytes("VmHWM:")
}

#[allow(unsafe_code)]
fn be_frugal() {
    // SAFETY: these take no pointers. They are not thread-safe, and no worker has started yet.
    unsafe {
        mi_option_set(mi_option_purge_delay, 0);
        mi_option_set(mi_option_allow_thp, 0);
    }
    // The allocator has asked for huge pages in its first arena already. A refusal only costs some slack.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

fn status_bytes(label: &str) -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<usize>().ok()? << 10)
}
