//! Noticing what an error would hide: a panic that was contained, a huge allocation, a hang.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;
use std::{panic, thread};

use parking_lot::Mutex;
use runjoin_testkit::{ensure, seeds};

use crate::MEMORY;

/// A case takes milliseconds.
const HANG: Duration = Duration::from_secs(120);

static LARGEST_ALLOCATION: AtomicUsize = AtomicUsize::new(0);
static OWN_PANIC: Mutex<Option<String>> = Mutex::new(None);

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

struct Measuring;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A library may panic on damaged bytes if that is contained. runjoin's own decoders may not: an overflow that
/// panics here would wrap in a release build.
pub fn note_panics() {
    let default = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if info.location().is_some_and(|place| place.file().starts_with("crates")) {
            *OWN_PANIC.lock() = Some(info.to_string());
            default(info);
        }
    }));
}

/// Runs one case.
pub fn watched<T: Send + 'static>(
    case: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || drop(sender.send(seeds::caught(case))));
    let outcome = receiver.recv_timeout(HANG).map_err(|_| "it hangs")?;
    let (largest, own_panic) = (LARGEST_ALLOCATION.swap(0, Relaxed), OWN_PANIC.lock().take());
    ensure!(largest <= MEMORY, "it allocates {largest} bytes at once");
    own_panic.map_or(outcome, Err)
}
