//! What a query engine needs to make a join one of its own operators.

use std::fmt::{self, Debug};
use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use runjoin_runtime::Result;

use super::Side;

/// Takes the columns of a [`Condition`] for some pairs of rows, and their number. Gives a bit for each pair.
pub type Test = dyn Fn(Vec<ArrayRef>, usize) -> Result<BooleanBuffer> + Send + Sync;

/// A residual condition. Rows match only if their keys are equal and they pass it; the report's
/// `matched_rows` still counts equal keys.
#[derive(Clone)]
pub struct Condition {
    /// The columns that it reads, by their positions in the sources.
    pub columns: Vec<(Side, usize)>,
    /// Called from any thread.
    pub test: Arc<Test>,
}

impl Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Condition({:?})", self.columns)
    }
}

/// One of [`super::JoinOptions::columns`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputColumn {
    /// The column at this position in a source.
    Of(Side, usize),
    /// The key at this position in [`super::JoinOptions::on`], from whichever side has the row.
    Key(usize),
    /// A Boolean: whether the row has a match.
    Mark,
}

/// Where null keys are in an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nulls {
    /// Before all values.
    First,
    /// After all values.
    Last,
}

/// The memory and the disk that a program lends to one run of a join.
pub trait Host: Debug + Send + Sync {
    /// Asks to hold `bytes` in all. A join that is refused spills.
    fn try_hold(&self, bytes: usize) -> bool;

    /// Records that the join holds `bytes` in all, which it cannot do without.
    fn hold(&self, bytes: usize);

    /// A new, empty spill file, which goes when it is dropped.
    fn spill_space(&self) -> Result<Box<dyn SpillSpace>>;
}

/// A file that one thread at a time appends to, and that any may read.
pub trait SpillSpace: Send + Sync {
    /// Writes `bytes` at the end.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;

    /// Fills `bytes` from `offset` on.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
}
