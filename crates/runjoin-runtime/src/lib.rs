//! What every part of runjoin runs on: the one error type, threads, memory limits and temporary files.
//!
//! ```
//! use runjoin_runtime::workers::{Cancel, Workers};
//!
//! let squares = Workers::new(2, &Cancel::default()).map(1..4, |number| Ok(number * number))?;
//! assert_eq!(squares, [1, 4, 9]);
//! # Ok::<(), runjoin_runtime::Error>(())
//! ```

pub mod disk;
pub mod error;
pub mod figures;
pub mod interface;
pub mod limits;
mod words;
pub mod workers;

pub use error::{Error, Result};
#[doc(hidden)] // For the expansion of `word_option!`.
pub use serde;
