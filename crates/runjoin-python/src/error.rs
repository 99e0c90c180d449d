//! The engine's errors as Python exceptions, and the reverse.

use std::io::ErrorKind;

use pyo3::{PyErr, Python};
use runjoin::Error;

macro_rules! import_exceptions {
    ($($name:ident),*) => {$(pyo3::import_exception!(runjoin._errors, $name);)*};
}
import_exceptions!(
    ArgumentTypeError,
    DataError,
    ExistingFileError,
    FileError,
    FilePermissionError,
    GuardError,
    InternalError,
    MemoryLimitError,
    MissingFileError,
    UsageError
);

/// The exception that users see for `error`.
pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Usage(_) => UsageError::new_err(message),
        Error::Guard(_) => GuardError::new_err(message),
        Error::Internal(_) => InternalError::new_err(message),
        Error::Memory(_) => MemoryLimitError::new_err(message),
        Error::Io { kind: ErrorKind::NotFound, .. } => MissingFileError::new_err(message),
        Error::Io { kind: ErrorKind::AlreadyExists, .. } => ExistingFileError::new_err(message),
        Error::Io { kind: ErrorKind::PermissionDenied, .. } => FilePermissionError::new_err(message),
        Error::Io { .. } => FileError::new_err(message),
        _ => DataError::new_err(message),
    }
}

/// An exception that an input raised, as the error that stops the join.
pub fn from_python(py: Python<'_>, exception: PyErr) -> Error {
    if exception.is_instance_of::<UsageError>(py) {
        return Error::Usage(exception.value(py).to_string());
    }
    Error::Data(format!("an input failed: {exception}"))
}
