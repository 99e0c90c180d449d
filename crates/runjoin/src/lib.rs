//! A join engine for Arrow data: exact, parallel, and inside a memory limit whatever the inputs.
//!
//! A [`Join`] reads two [`Source`]s, such as a [`TableSource`] or a [`StreamSource`], as [`JoinOptions`] say,
//! and gives record batches or feeds a [`Sink`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::record_batch;
//! use runjoin::{Cancel, Join, JoinKind, JoinOptions, TableSource};
//!
//! let orders = TableSource::from(record_batch!(("customer", Int64, [7, 8, 7]))?);
//! let customers = TableSource::from(record_batch!(("customer", Int64, [7]), ("name", Utf8, ["Ada"]))?);
//!
//! let mut options = JoinOptions::on(["customer"]);
//! options.kind = JoinKind::Left;
//! let join = Join::new(Arc::new(orders), Arc::new(customers), options)?;
//! let (batches, report) = join.collect(&Cancel::default())?;
//! assert_eq!((batches[0].num_columns(), report.output_rows, report.left.matched_rows), (2, 3, 2));
//! # Ok::<(), runjoin::Error>(())
//! ```
//!
//! To join files, see `runjoin_io::join_files`. To add a format, implement the traits of `runjoin-table`.

// Each module uses only those above it.

mod spec;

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
#[doc(hidden)]
pub use spec::Stress;
pub use spec::embedding;
pub use spec::{
    AsOf, Build, Direction, Encoding, Guards, JoinKind, JoinOptions, KeyNames, KeyType, KeyTypes, Order,
    Side, Sides, Strategy, Tolerance, Validate,
};
