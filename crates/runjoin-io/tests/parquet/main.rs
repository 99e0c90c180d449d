//! Parquet files read and written through the public API, checked against the crate's own reader and writer.

mod annotations;
mod copying;
mod corrupt;
mod files;
mod forms;
mod large_pages;
mod public;
mod reading;
mod reads;
mod thinning;
mod writing;
