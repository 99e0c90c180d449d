//! Rows set aside for later, in memory while it lasts and then on disk.

mod file;
mod narrow;
mod spool;

pub use file::SpillArea;
pub use spool::{Piece, Spool, SpoolWriter};
