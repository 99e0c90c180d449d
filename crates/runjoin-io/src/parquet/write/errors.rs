//! The refusals of a column that cannot be written.

use arrow_schema::Field;
use runjoin::Error;

/// The error for a column with a value that cannot be stored.
pub fn cannot_write(field: &Field, cause: impl std::fmt::Display) -> Error {
    Error::Data(format!("cannot write column {:?} as Parquet: {cause}", field.name()))
}

/// The error for nulls where the schema allows none.
pub fn unexpected_null(field: &Field) -> Error {
    cannot_write(field, "it has a null, although it is declared to have none")
}
