//! Living with the interpreter: its lock and its signals.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::prelude::*;
use runjoin::{Cancel, Error, Result};
use runjoin_runtime::error::contain_bug;
use runjoin_table::sink::Publication;

use crate::error::to_python;
use crate::exit::{GRACE, call_input, new_cancel};
use crate::ffi;

/// How often a wait looks for Ctrl-C.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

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
    let cancel = new_cancel().polling(move || {
        if thread::current().id() != caller || last_look.lock().elapsed() < SIGNAL_INTERVAL {
            return false;
        }
        *last_look.lock() = Instant::now();
        check_signals().map_err(|error| seen.set(error)).is_err()
    });
    let outcome = py.detach(|| contain_bug(|| work(&cancel)));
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
    let worker = thread::Builder::new().spawn(move || drop(done.send(contain_bug(|| work(&own)))));
    worker.map_err(|cause| to_python(Error::io("cannot start a thread", &cause)))?;
    py.detach(move || {
        loop {
            match outcome.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return result.map_err(to_python),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(to_python(Error::Internal("a thread stopped before its end".into())));
                }
                Err(RecvTimeoutError::Timeout) => check_signals().inspect_err(|_| {
                    cancel.cancel();
                    drop(outcome.recv_timeout(GRACE));
                })?,
            }
        }
    })
}

/// Publishes the `outputs` of a read, unless Ctrl-C came first. Only the calling thread does so, since one that
/// [`interruptibly`] has left behind would make files appear after the exception.
pub fn publish(py: Python<'_>, outputs: Publication) -> PyResult<()> {
    py.check_signals()?;
    py.detach(|| outputs.publish()).map_err(to_python)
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
