//! A join engine for Arrow data: exact, parallel, and inside a memory limit whatever the inputs.
//!
//! A [`Join`] reads two [`Source`]s, such as a [`TableSource`] or a [`StreamSource`], as [`JoinOptions`] say,
//! and gives record batches or feeds a [`Sink`]. Files are in the `runjoin-io` crate.

// Each module uses only those above it.

pub mod spec;

pub mod report;

mod key;
mod memory;

mod diagnosis;
mod plan;
pub mod ree;

mod execution;

mod emit;

mod strategy;

mod join;

pub mod tools;

pub use join::{Join, JoinStream, Unmatched};
pub use report::Report;
pub use runjoin_runtime::workers::Cancel;
pub use runjoin_runtime::{Error, Result};
pub use runjoin_table::sink::Sink;
pub use runjoin_table::source::{Source, StreamSource, TableSource};
pub use spec::{
    AsOf, Build, Direction, Encoding, Guards, JoinKind, JoinOptions, KeyNames, KeyType, Order, Side, Sides,
    Strategy, Validate,
};
