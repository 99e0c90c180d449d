//! How a column spells its values, and which type holds them all exactly.
//!
//! The values themselves are read by [`runjoin_arrays::text`]. This module only rewrites other spellings into
//! the standard one, and gathers the evidence for which spelling a column uses.

mod evidence;
mod spelling;

pub(super) use evidence::{ColumnReading, Evidence, conclude};
pub(super) use spelling::Spelling;
