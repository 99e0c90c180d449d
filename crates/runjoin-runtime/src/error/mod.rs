//! The one error type of the engine and of everything built on it.

mod panics;

use std::fmt::Display;
use std::io;

use arrow_schema::ArrowError;

use crate::interface::respell;

pub(crate) use panics::Panic;
pub use panics::{contain_bug, contain_panic, set_panic_hook, silence_contained_panics};

/// Why a join could not be done. The message names the cause and, where there is one, the remedy.
/// As it is displayed, it names options as the [`crate::interface`] of the process spells them.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong: an unknown column or option, or keys that cannot compare.
    #[error("{}", respell(.0))]
    Usage(String),
    /// An input is invalid.
    #[error("{}", respell(.0))]
    Data(String),
    /// The operating system refused a read or a write.
    #[error("{}", respell(.message))]
    Io {
        /// The system's reason.
        kind: io::ErrorKind,
        /// What was being done, and the reason.
        message: String,
    },
    /// Something that cannot be cut into pieces is too large for the memory limit.
    #[error("{}", respell(.0))]
    Memory(String),
    /// One of a join's guards does not hold. No row has been given.
    #[error("{}", respell(.0))]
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
