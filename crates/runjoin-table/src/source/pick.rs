//! Some rows of a block, and where each of their columns is stored.

use std::borrow::Cow;
use std::sync::Arc;

use runjoin_arrays::gather::Selection;

use super::Block;

/// Some rows of one input.
#[derive(Clone, Debug)]
pub struct Pick {
    /// The rows to choose from. A build side is one block, shared by all recipes made against it.
    pub block: Arc<Block>,
    /// The row of `block` for each picked row.
    pub rows: Selection,
}

/// Some rows of a column, in the block that stores it.
#[derive(Debug)]
pub struct Location<'a> {
    /// The column is no view there.
    pub block: &'a Arc<Block>,
    /// Its position in `block`.
    pub column: usize,
    /// The row of `block` for each picked row.
    pub rows: Cow<'a, Selection>,
}

impl Pick {
    /// Where the picked rows of `column` are stored. The selections of any views compose, so nothing is decoded.
    pub fn locate(&self, column: usize) -> Location<'_> {
        let mut found = Location { block: &self.block, column, rows: Cow::Borrowed(&self.rows) };
        while let Some((viewed, column)) = found.block.view(found.column) {
            let rows = match &found.rows {
                Cow::Borrowed(rows) => viewed.rows.compose(rows),
                Cow::Owned(rows) => Cow::Owned(viewed.rows.compose(rows).into_owned()),
            };
            found = Location { block: &viewed.block, column, rows };
        }
        found
    }
}
