//! Step 2 of a join: the ways to find which rows match.

pub mod asof;
pub mod hash;
pub mod merge;
pub mod sort;
