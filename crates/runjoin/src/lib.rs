//! A join engine for Arrow data: exact, parallel, and inside a memory limit whatever the inputs.
//!
//! A [`Join`] reads two [`Source`]s, such as a [`TableSource`] or a [`StreamSource`], as [`JoinOptions`] say,
//! and gives record batches or feeds a [`output::Sink`]. Files are in the `runjoin-io` crate.

// Each module uses only those of earlier groups.

pub mod bytes;
pub mod disk;
pub mod error;

pub mod spec;
pub mod workers;

pub mod memory;
mod meter;

pub mod check;
pub mod report;
pub mod runs;

pub mod size;
pub mod text;

pub mod gather;

pub mod encoding;
pub mod meaning;

pub mod source;

mod key;
pub mod output;
mod plan;

mod matches;
pub mod ree;
mod sample;
mod spill;

mod diagnosis;

mod job;

mod emit;
mod input;

mod sort;

mod merge;

mod hash;

mod asof;

mod join;

pub mod tools;

pub use error::{Error, Result};
pub use join::{Join, JoinStream, Unmatched};
pub use report::Report;
pub use source::{Source, StreamSource, TableSource};
pub use spec::{
    AsOf, Build, Direction, Encoding, Guards, JoinKind, JoinOptions, KeyNames, KeyType, Order, Side, Sides,
    Strategy, Validate,
};
pub use workers::Cancel;
