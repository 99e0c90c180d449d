//! The one error type of the engine and of everything built on it.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::panic::{self, AssertUnwindSafe};

use arrow_schema::ArrowError;

/// Why a join could not be done. The message names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong: an unknown column or option, or keys that cannot compare.
    #[error("{0}")]
    Usage(String),
    /// An input is invalid.
    #[error("{0}")]
    Data(String),
    /// The operating system refused a read or a write.
    #[error("{message}")]
    Io {
        /// The system's reason.
        kind: io::ErrorKind,
        /// What was being done, and the reason.
        message: String,
    },
    /// Something that cannot be cut into pieces is too large for the memory limit.
    #[error("{0}")]
    Memory(String),
    /// One of [`crate::spec::Guards`] does not hold. No row has been given.
    #[error("{0}")]
    Guard(String),
    /// A fault in runjoin itself, rather than in what it was given.
    #[error("internal error, which is a bug in runjoin: {0}")]
    Internal(String),
    /// The caller stopped the join.
    #[error("the join was cancelled")]
    Cancelled,
}

/// A result with runjoin's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An I/O error, after what was being done: `Error::io("cannot read a.csv", &cause)`.
    pub fn io(action: impl Display, cause: &io::Error) -> Self {
        Self::Io { kind: cause.kind(), message: format!("{action}: {cause}") }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(message, cause) => Self::Io { kind: cause.kind(), message },
            ArrowError::ExternalError(cause) => match cause.downcast::<Self>() {
                Ok(own) => *own,
                Err(other) => Self::Data(other.to_string()),
            },
            other => Self::Data(other.to_string()),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

thread_local! {
    static CONTAINING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a library's decoder, which may panic on corrupt bytes, and reports a panic as bad data in `what`.
pub fn contain_panic<T>(what: impl Display, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CONTAINING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    CONTAINING.set(outer);
    outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let detail = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no detail");
        Err(Error::Data(format!("{what} is corrupt: {detail}")))
    })
}

/// Keeps the panics that [`contain_panic`] turns into errors off standard error. For programs, once.
pub fn silence_contained_panics() {
    let default = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !CONTAINING.get() {
            default(info);
        }
    }));
}
