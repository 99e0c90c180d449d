//! Living with the interpreter: its lock, its signals and its exit.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{panic, thread};

use parking_lot::{Mutex, RwLock};
use pyo3::prelude::*;
use runjoin::{Cancel, Error, Result};

use crate::error::to_python;
use crate::ffi;

/// How often a wait looks for Ctrl-C.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long cancelled work gets to stop. Only an input that is blocked takes longer, and it is left behind.
const GRACE: Duration = Duration::from_secs(1);

static EXITING: LazyLock<Cancel> = LazyLock::new(Cancel::default);
static CALLS_INTO_INPUTS: RwLock<()> = RwLock::new(());

/// A token for one read, which is also cancelled when the interpreter exits.
pub fn new_cancel() -> Cancel {
    EXITING.child()
}

/// Stops every join, at exit. Python ends a thread that asks for the GIL after that by force, which a Rust
/// thread does not survive.
#[pyfunction]
pub fn shut_down(py: Python<'_>) {
    EXITING.cancel();
    py.detach(|| drop(CALLS_INTO_INPUTS.try_write_for(GRACE)));
}

/// Runs `call`, which may run Python code, unless the interpreter is exiting.
pub fn call_input<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let _running = CALLS_INTO_INPUTS.read_recursive();
    EXITING.check()?;
    call()
}

/// Writes to `sys.stderr`, which a notebook shows. If that fails, there is nowhere left to say so.
pub fn write_to_stderr(text: &str) {
    let write = |py: Python<'_>| {
        let stream = py.import("sys")?.getattr("stderr")?;
        stream.call_method1("write", (text,))?;
        stream.call_method0("flush").map(drop)
    };
    drop(call_input(|| Ok(Python::try_attach(|py| write(py).is_ok()))));
}

/// Runs `work`, which checks its token often, on this thread and without the GIL. Those checks look for Ctrl-C.
pub fn watching_signals<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Cancel) -> Result<T> + Send,
) -> PyResult<T> {
    let (caller, last_look) = (thread::current().id(), Mutex::new(Instant::now()));
    let raised = Arc::new(OnceLock::new());
    let seen = raised.clone();
    let cancel = EXITING.polling(move || {
        if thread::current().id() != caller || last_look.lock().elapsed() < SIGNAL_INTERVAL {
            return false;
        }
        *last_look.lock() = Instant::now();
        check_signals().map_err(|error| seen.set(error)).is_err()
    });
    let outcome = py.detach(|| work(&cancel));
    raised.get().map_or_else(|| outcome.map_err(to_python), |error| Err(error.clone_ref(py)))
}

/// Runs `work` on a thread of its own, while this one waits without the GIL and watches for Ctrl-C.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let cancel = new_cancel();
    let (done, outcome) = mpsc::channel();
    let own = cancel.clone();
    let worker = thread::Builder::new().spawn(move || drop(done.send(work(&own))));
    let worker = worker.map_err(|cause| to_python(Error::io("cannot start a thread", &cause)))?;
    py.detach(move || {
        loop {
            match outcome.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return result.map_err(to_python),
                Err(RecvTimeoutError::Disconnected) => {
                    panic::resume_unwind(worker.join().expect_err("only a panic sends nothing"))
                }
                Err(RecvTimeoutError::Timeout) => check_signals().inspect_err(|_| {
                    cancel.cancel();
                    drop(outcome.recv_timeout(GRACE));
                })?,
            }
        }
    })
}

/// Runs Python's signal handlers, if this is the thread for them.
pub fn check_signals() -> PyResult<()> {
    let checked = ffi::on_python_thread().then(|| Python::try_attach(|py| py.check_signals()));
    checked.flatten().unwrap_or(Ok(()))
}

/// Runs `wait` without the GIL, in a callback whose caller may or may not be holding it.
pub fn without_gil<T: Send>(wait: impl FnOnce() -> T + Send) -> T {
    let mut wait = Some(wait);
    let mut run = || wait.take().expect("it runs once")();
    let detached = ffi::on_python_thread().then(|| Python::try_attach(|py| py.detach(&mut run)));
    detached.flatten().unwrap_or_else(run)
}
