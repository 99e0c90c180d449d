//! A join engine for Arrow data.

pub mod error;
pub mod memory;
pub mod workers;

pub mod spec;

pub mod runs;
pub mod text;

pub mod check;
pub mod size;

pub mod gather;

pub mod source;

mod key;

pub mod output;
pub mod report;

pub use error::{Error, Result};
pub use report::Report;
pub use source::{Source, StreamSource, TableSource};
pub use spec::{Build, JoinKind, JoinOptions, KeyNames, KeyType, Order, Side, Sides, Strategy};
pub use workers::Cancel;
