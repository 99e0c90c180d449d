//! Where rows go.
//!
//! A join hands a [`Sink`] a [`Recipe`] for each output batch rather than the batch, so that each format can
//! follow it in its own best way.

mod columns;
mod decoding;
mod publication;
mod recipe;

use std::path::PathBuf;

use arrow_schema::SchemaRef;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Idle;
use serde::Serialize;

pub use columns::{InputColumn, Origin, OutputColumns};
pub use decoding::{Decoded, DecodingLog};
pub use publication::{Publication, Staged, Staging};
pub use recipe::Recipe;

/// What a sink is about to receive.
#[derive(Clone, Debug)]
pub struct OutputInfo {
    /// The columns.
    pub schema: SchemaRef,
    /// The columns by which the rows ascend, nulls last; empty unless that is certain.
    pub sorted_by: Vec<usize>,
    /// Whether rows must stay in the order of their parts, so that lanes are flushed after each.
    pub is_ordered: bool,
    /// The most lanes that will be open at once.
    pub lanes: usize,
    /// The memory that the sink may hold for each lane, its share of what they have in common included.
    pub lane_bytes: usize,
    /// The folder for temporary files; [`runjoin_runtime::disk::default_spill_dir`] if `None`.
    pub spill_dir: Option<PathBuf>,
}

/// The bytes of a Parquet output's column chunks, by the way that they were made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WrittenBytes {
    /// Copied from an input as they were.
    pub copied: u64,
    /// Made of some rows of an input's chunks, which were not decoded.
    pub thinned: u64,
    /// Encoded from their values.
    pub encoded: u64,
}

/// A consumer of a join's output. One that is dropped before [`Self::finish`] leaves nothing behind.
pub trait Sink: Send + Sync {
    /// The memory that a lane needs to write `schema` at all, and the most that it can put to use.
    fn lane_bytes(&self, _schema: &SchemaRef) -> std::ops::RangeInclusive<usize> {
        0..=0
    }

    /// Whether it hands on a slice of a column without reading it, so that a recipe of consecutive rows is free.
    fn shares_columns(&self) -> bool {
        false
    }

    /// Called once, before any lane is opened.
    fn start(&self, _info: &OutputInfo) -> Result<()> {
        Ok(())
    }

    /// Opens the way in for one thread. A join may open and close lanes several times.
    fn lane(&self) -> Result<Box<dyn Lane>>;

    /// Called once, after the last commit has run.
    fn finish(&self) -> Result<()> {
        Ok(())
    }

    /// Called by a join in place of [`Self::finish`]. A sink that can keep its output unseen leaves it in `staging`.
    fn stage(&self, _staging: &Staging) -> Result<()> {
        self.finish()
    }

    /// How a finished output was made, if its format has more ways than one.
    fn written(&self) -> Option<WrittenBytes> {
        None
    }
}

/// One thread's way into a [`Sink`]. Lanes encode in parallel, and write through an [`Outbox`].
pub trait Lane: Send {
    /// Takes the next rows. Within a part of the probe side, recipes come in the order of its blocks.
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()>;

    /// The recipes for a part of the probe side are complete. The lane may keep collecting rows.
    fn end_part(&mut self, _out: &mut dyn Outbox) -> Result<()> {
        Ok(())
    }

    /// Sends everything held. Called before the lane is dropped, and after each part if order matters.
    fn flush(&mut self, _out: &mut dyn Outbox) -> Result<()> {
        Ok(())
    }
}

/// The last step for some rows, such as writing their encoded bytes.
pub type Commit = Box<dyn FnOnce() -> Result<()> + Send>;

/// Runs the lanes' commits one at a time, in the output's order.
pub trait Outbox {
    /// Runs `commit` when its turn comes, on any thread. It holds `bytes` of memory until then, and this
    /// call waits while too much is held.
    fn send(&mut self, bytes: usize, commit: Commit) -> Result<()>;

    /// The threads that a lane may borrow, now or later.
    fn idle(&self) -> Idle {
        Idle::default()
    }
}
