//! Rows set aside for later, in memory while it lasts and then on disk.

mod codec;
mod file;
mod index;
mod narrow;
mod spool;
mod writer;

pub use file::SpillArea;
pub use spool::Spool;
pub use writer::{Segment, SpoolWriter};
