//! Work on whole tables other than joining them: [`Conversion`], [`verify()`] and [`inspect()`].
//!
//! Each reads its [`crate::Source`]s once, in parallel and within the memory limit, as a join does.

mod content;
mod convert;
mod inspect;
mod merge;
mod pass;
mod verify;

pub use content::ContentHash;
pub use convert::{Conversion, ConvertOptions, Converted, Target};
pub use inspect::{AccessCost, ColumnInspection, Inspection, PerLayout, RunLengths, ValueOrder, inspect};
pub use pass::Resources;
pub use verify::{Difference, Verdict, VerifyOptions, verify};
