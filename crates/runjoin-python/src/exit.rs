//! Keeping runjoin's threads out of an interpreter that is exiting.
//!
//! Before 3.14, Python ends a thread that asks for the GIL during its exit by calling `pthread_exit`. With glibc that
//! unwinds the thread's stack, which neither pyarrow's frames nor Rust's survive: the process aborts. So no call into
//! an input starts once the exit has begun, and one that is still under way is never unwound.

use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::RwLock;
use pyo3::prelude::*;
use runjoin::{Cancel, Result};

/// How long cancelled work gets to stop. Only an input that is blocked takes longer, and it is left behind.
pub const GRACE: Duration = Duration::from_secs(1);

static EXITING: LazyLock<Cancel> = LazyLock::new(Cancel::default);
static CALLS_INTO_INPUTS: RwLock<()> = RwLock::new(());

/// A token for one read, which is also cancelled when the interpreter exits.
pub fn new_cancel() -> Cancel {
    EXITING.child()
}

/// Stops every join, at exit.
#[pyfunction]
pub fn shut_down(py: Python<'_>) {
    EXITING.cancel();
    py.detach(|| drop(CALLS_INTO_INPUTS.try_write_for(GRACE)));
}

/// Runs `call`, which may run Python code, unless the interpreter is exiting.
pub fn call_input<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let _running = CALLS_INTO_INPUTS.read_recursive();
    EXITING.check()?;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _registered = glibc::SleepInsteadOfExit::register();
    call()
}

/// Drops what an input gave, which may run Python code. At exit it is left to the system instead.
pub fn release<T>(foreign: T) {
    let mut foreign = Some(foreign);
    drop(call_input(|| {
        foreign = None;
        Ok(())
    }));
    std::mem::forget(foreign);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::mem::MaybeUninit;
    use std::ptr::{self, NonNull};

    /// Room for a `struct _pthread_cleanup_buffer`: three pointers and an `int`.
    type Record = MaybeUninit<[usize; 4]>;

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            record: *mut Record,
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(record: *mut Record, execute: c_int);
    }

    /// While this lives, `pthread_exit` puts the thread to sleep for good, as Python itself does from 3.14 on.
    ///
    /// glibc runs a cleanup handler once the unwinding has passed the address of its record. A record that is not on
    /// the stack counts as passed from the start, so this handler runs before any frame's destructors do.
    pub struct SleepInsteadOfExit(NonNull<Record>);

    impl SleepInsteadOfExit {
        /// Only for a local variable, since handlers must be removed in the reverse of their order.
        pub(super) fn register() -> Self {
            let record = NonNull::from(Box::leak(Box::new(Record::uninit())));
            // SAFETY: the record stays where it is until `drop` has removed it, on this thread.
            unsafe { _pthread_cleanup_push(record.as_ptr(), sleep_for_good, ptr::null_mut()) };
            Self(record)
        }
    }

    impl Drop for SleepInsteadOfExit {
        fn drop(&mut self) {
            // SAFETY: the record is this thread's latest, and came from a `Box` that nothing else refers to.
            unsafe {
                _pthread_cleanup_pop(self.0.as_ptr(), 0);
                drop(Box::from_raw(self.0.as_ptr()));
            }
        }
    }

    extern "C" fn sleep_for_good(_: *mut c_void) {
        loop {
            std::thread::sleep(std::time::Duration::from_secs(3600));
        }
    }
}
