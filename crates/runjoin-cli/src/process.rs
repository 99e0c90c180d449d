//! The allocator, the part of the process's memory that the engine does not count, and its signals.
//!
//! Freed memory stays resident for reuse, since faulting it in again would take a third of a spilling join's
//! time. So that it cannot break the limit, the allocator looks at the resident size as allocations add up, and
//! hands freed memory back when that nears the limit.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libmimalloc_sys::{mi_collect, mi_option_allow_thp, mi_option_arena_purge_min_size, mi_option_set};
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Watched = Watched;
static WATCH: OnceLock<Watch> = OnceLock::new();

/// Under a limit up to this, huge pages are not used: each that is touched at all is resident whole.
const SMALL_LIMIT: usize = 1 << 30;
/// Code that is not resident yet, and stacks.
const CODE_BYTES: usize = 10 << 20;
/// The allocator may hold, without the engine's knowledge, one part in this many of the limit.
const SLACK_DIVISOR: usize = 8;
/// Smaller allocations come from pages that they share, and never add up to much.
const COUNTED_BYTES: usize = 4 << 10;

struct Watch {
    statm: File,
    page_bytes: usize,
    /// Beyond this resident size, freed memory is handed back.
    high_water: usize,
    /// The bytes allocated between two looks.
    interval: usize,
    allocated: AtomicUsize,
}

impl Watch {
    fn before_allocating(&self, bytes: usize) {
        if self.allocated.fetch_add(bytes, Relaxed) + bytes < self.interval {
            return;
        }
        self.allocated.store(0, Relaxed);
        if self.resident_bytes().is_none_or(|resident| resident + bytes > self.high_water) {
            // SAFETY: it takes no pointers, and any thread may call it outside the allocator's own functions.
            unsafe { mi_collect(true) };
        }
    }

    /// Allocates nothing, since the allocator calls it.
    fn resident_bytes(&self) -> Option<usize> {
        let mut text = [0; 128];
        let len = self.statm.read_at(&mut text, 0).ok()?;
        let pages: usize = str::from_utf8(&text[..len]).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * self.page_bytes)
    }
}

struct Watched;

impl Watched {
    #[inline]
    fn count(bytes: usize) {
        if bytes >= COUNTED_BYTES
            && let Some(watch) = WATCH.get()
        {
            watch.before_allocating(bytes);
        }
    }
}

// SAFETY: every call is passed to mimalloc unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Watched {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Self::count(layout.size());
        // SAFETY: the caller's promises are those that mimalloc needs.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        Self::count(layout.size());
        // SAFETY: as above.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        Self::count(size);
        // SAFETY: as above.
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}

/// Sets the allocator for a resident size of `limit`, and gives the bytes that the engine must leave alone.
pub fn prepare_for(limit: usize) -> usize {
    if limit <= SMALL_LIMIT {
        use_small_pages();
    }
    let slack = limit / SLACK_DIVISOR;
    let watch = File::open("/proc/self/statm").ok().map(|statm| {
        let (high_water, interval) = (limit - slack - slack / 2, slack / 4);
        // SAFETY: it takes no pointers.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        WATCH.get_or_init(|| Watch {
            statm,
            page_bytes,
            high_water,
            interval,
            allocated: AtomicUsize::new(0),
        })
    });
    watch.and_then(Watch::resident_bytes).unwrap_or(0) + CODE_BYTES + slack
}

/// The most memory that has been resident at once, where the system tells.
pub fn peak_bytes() -> Option<usize> {
    // Unlike `getrusage`, this does not count the process that started this one.
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<usize>().ok()? << 10)
}

/// For the last moment of a command, in which its files appear: a signal must not leave only some of them, or all of
/// them and the status of a failure.
pub fn ignore_interruptions() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: ignoring a signal installs no code, and any thread may do it.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

fn use_small_pages() {
    // SAFETY: these take no pointers. They are not thread-safe, and no worker has started yet.
    unsafe {
        mi_option_set(mi_option_allow_thp, 0);
        mi_option_set(mi_option_arena_purge_min_size, 64);
    }
    // The allocator has asked for huge pages in its first arena already. A refusal only costs some slack.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}
