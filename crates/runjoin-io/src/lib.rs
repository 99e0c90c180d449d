//! Parquet, Arrow IPC and CSV files as sources and sinks for runjoin.
//!
//! ```
//! use runjoin::JoinOptions;
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("orders.csv", "customer,total\n7,9.50\n8,3.00\n7,1.25\n")?;
//! # std::fs::write("customers.csv", "customer,name\n7,Ada\n")?;
//!
//! let options = JoinOptions::on(["customer"]);
//! let report = runjoin_io::join_files("orders.csv", "customers.csv", "out.parquet", options)?;
//! assert_eq!(report.output_rows, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For the steps by themselves, [`open`] turns a path into a source and [`create`] one into a sink. Each format has a
//! module, and all read through [`ranged`].

mod decompress;
mod foreign;
mod format;
mod limits;
mod paths;
mod read;
mod setup;
mod write;

pub mod csv;
pub mod ipc;
pub mod parquet;
pub mod ranged;

pub use foreign::{check_local, url_scheme};
pub use format::{Compression, Destination, Format};
pub use limits::{MAX_COLUMNS, MAX_NESTING};
pub use paths::is_standard_output;
pub use read::{Consumer, Listed, Listing, ReadOptions, open, open_both};
pub use setup::{JoinPaths, JoinSetup, join_files};
pub use write::{OutputFile, WriteOptions, check_distinct, check_unread, create, is_same_file, unmatched_to};
