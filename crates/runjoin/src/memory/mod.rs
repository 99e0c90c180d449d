//! Keeping a join inside its memory limit: the budget that tables and sorts draw on, and the disk for the rest.

mod budget;
mod large_rows;
pub mod spill;
mod weight;

pub use budget::{Budget, Reservation};
pub use large_rows::LargeRows;
pub use weight::Weight;
