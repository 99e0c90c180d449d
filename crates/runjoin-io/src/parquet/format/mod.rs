//! The pieces of the file format that reading and writing share.

pub(super) mod annotations;
pub(super) mod bit_packing;
pub(super) mod delta;
pub(super) mod expand;
pub(super) mod fragments;
pub(super) mod hybrid;
pub(super) mod interval;
mod lz77;
pub(super) mod page;
pub(super) mod page_index;
pub(super) mod scratch;
pub(super) mod sequential;
pub(super) mod thrift;

use std::io;

use parquet::errors::ParquetError;
use runjoin::Error;

use crate::decompress::DecompressFailure;
use crate::ranged::BeyondEnd;

/// Why some bytes could not be decoded, before it is known which file to blame.
#[derive(Debug)]
pub(super) enum Fault {
    /// They break the format.
    Invalid(String),
    /// They exceed one of runjoin's limits.
    Beyond(String),
    /// They could not be read.
    Io(io::Error),
    /// The error is complete, or the file has no part in it.
    Other(Error),
}

/// The result of decoding.
pub(super) type FormatResult<T> = Result<T, Fault>;

impl Fault {
    /// The error for this fault in the file called `name`.
    pub fn in_file(self, name: &str) -> Error {
        match self {
            Self::Invalid(cause) => Error::Data(format!("{name} is not a valid Parquet file: {cause}")),
            Self::Beyond(limit) => Error::Data(format!("{name}: {limit}")),
            Self::Io(cause) => Error::io(format_args!("cannot read {name}"), &cause),
            Self::Other(error) => error,
        }
    }
}

impl From<&str> for Fault {
    fn from(cause: &str) -> Self {
        Self::Invalid(cause.into())
    }
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        match cause.get_ref().is_some_and(|inner| inner.is::<BeyondEnd>()) {
            true => Self::Invalid(cause.to_string()),
            false => Self::Io(cause),
        }
    }
}

impl From<DecompressFailure> for Fault {
    fn from(failure: DecompressFailure) -> Self {
        match failure {
            DecompressFailure::Unreadable(cause) => cause.into(),
            DecompressFailure::Refused(error) => error.into(),
            DecompressFailure::Corrupt(cause) => Self::Invalid(cause.to_string()),
        }
    }
}

impl From<ParquetError> for Fault {
    fn from(cause: ParquetError) -> Self {
        match cause {
            ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(cause) => DecompressFailure::from(*cause).into(),
                Err(other) => Self::Invalid(other.to_string()),
            },
            ParquetError::General(cause) | ParquetError::EOF(cause) => Self::Invalid(cause),
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<arrow_schema::ArrowError> for Fault {
    fn from(cause: arrow_schema::ArrowError) -> Self {
        match cause.into() {
            Error::Data(cause) => Self::Invalid(cause),
            other => Self::Other(other),
        }
    }
}

impl From<Error> for Fault {
    fn from(cause: Error) -> Self {
        Self::Other(cause)
    }
}

/// Reads a variable-length integer from the front of `bytes`.
pub(super) fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline]
pub(super) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bad_bytes_are_blamed_on_the_file() {
        let error = |outcome: FormatResult<()>| outcome.unwrap_err().in_file("a.parquet");
        assert!(matches!(error(Err(io::Error::other("no errno").into())), Error::Io { .. }));
        assert!(matches!(error(Err(Error::Cancelled.into())), Error::Cancelled));
        let through_arrow = arrow_schema::ArrowError::from(Error::Internal("a slip".into()));
        assert!(matches!(error(Err(through_arrow.into())), Error::Internal(_)));
        let beyond_end = <dyn crate::ranged::RangedRead>::read(&bytes::Bytes::from(vec![0]), 0..2);
        assert!(matches!(error(beyond_end.map(drop).map_err(Fault::from)), Error::Data(_)));
    }
}
