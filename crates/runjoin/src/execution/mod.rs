//! What one run of a join has in hand while a strategy works: its two inputs, and what its threads share.

pub mod input;
pub mod job;
mod meter;
