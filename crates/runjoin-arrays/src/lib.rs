//! Kernels on Arrow arrays that know nothing of joins.
//!
//! | Module | Its job |
//! |---|---|
//! | [`gather`] | Taking rows from a column of any type, within an allowance of bytes |
//! | [`runs`], [`encoding`] | Run-end encoded arrays, and changing between plain arrays, runs and dictionaries |
//! | [`meaning`] | What a column's values are, apart from how they are stored |
//! | [`check`], [`size`] | Whether an array is valid, and the memory that it takes |
//! | [`text`], [`bytes`] | Reading numbers and times exactly, and comparing short strings |
//!
//! ```
//! use arrow_array::create_array;
//! use runjoin_arrays::gather::{Column, NO_ROW, Selection, Shape};
//!
//! let names = Column::new(create_array!(Utf8, ["Ada", "Bo"]));
//! let taken = names.take_all(&Selection::new(Shape::Indices(vec![1, NO_ROW, 1])))?;
//! assert_eq!(*taken, *create_array!(Utf8, [Some("Bo"), None, Some("Bo")]));
//! # Ok::<(), runjoin_runtime::Error>(())
//! ```

pub mod bytes;
pub mod check;
pub mod encoding;
pub mod gather;
pub mod meaning;
pub mod runs;
pub mod size;
pub mod text;
