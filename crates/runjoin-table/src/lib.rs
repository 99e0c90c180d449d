//! Where a join's rows come from and where they go. A file format implements these traits, and needs no more of the
//! engine.
//!
//! A [`source::Source`] gives [`source::Block`]s, whose columns stay as they are stored until they are asked for. A
//! [`sink::Sink`] gets [`sink::Recipe`]s, which say which rows of which blocks make up the output.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::record_batch;
//! use runjoin_arrays::gather::Selection;
//! use runjoin_table::{sink::Recipe, source::Block};
//!
//! let cities = record_batch!(("city", Utf8, ["Oslo", "Lima", "Pune"]))?;
//! let block = Arc::new(Block::new(3, cities.columns().to_vec()));
//! let recipe = Recipe::of_block(cities.schema(), block, Selection::of_rows(vec![2, 0]), 1 << 20);
//! let expected = record_batch!(("city", Utf8, ["Pune", "Oslo"]))?;
//! recipe.batches(|batch| Ok(assert_eq!(batch, expected)))?;
//! # Ok::<(), runjoin_runtime::Error>(())
//! ```

pub mod sink;
pub mod source;
