//! Working on as many rows at a time as fit an allowance, which only trying can tell.

use std::ops::Range;

use runjoin_runtime::Result;

use super::{Allowance, Gathered, Refusal};

/// The number of rows to try next. It is halved when they are refused, and doubled again when they leave room.
#[derive(Clone, Copy, Debug)]
pub struct PieceSize {
    rows: usize,
    most_rows: usize,
    allowance: Allowance,
}

impl PieceSize {
    /// Pieces start at `most_rows`, and each gets `allowance`. A single row cannot be cut, so it has no limit.
    pub fn new(most_rows: usize, allowance: Allowance) -> Self {
        Self { rows: most_rows.max(1), most_rows: most_rows.max(1), allowance }
    }

    /// Calls `attempt` with `wanted` rows or fewer, until it is not refused. A refusal must have no effect.
    /// Gives the number of rows that fitted, and what was made of them.
    pub fn fit<T>(
        &mut self,
        wanted: usize,
        mut attempt: impl FnMut(usize, &mut Allowance) -> Gathered<T>,
    ) -> Result<(usize, T)> {
        loop {
            let rows = self.rows.min(wanted);
            let bytes = if rows <= 1 { usize::MAX } else { self.allowance.bytes };
            let mut left = Allowance { bytes, ..self.allowance };
            match attempt(rows, &mut left) {
                Err(Refusal::TooLarge) if rows > 1 => self.rows = rows.div_ceil(2),
                made => {
                    if rows == self.rows && bytes - left.bytes < self.allowance.bytes / 3 {
                        self.rows = rows.saturating_mul(2).min(self.most_rows);
                    }
                    return Ok((rows, made?));
                }
            }
        }
    }
}

/// Calls `attempt` on pieces of `0..len`, in order, of a [`PieceSize`] that starts at `most_rows`.
pub fn in_pieces(
    len: usize,
    most_rows: usize,
    allowance: Allowance,
    mut attempt: impl FnMut(Range<usize>, &mut Allowance) -> Gathered<()>,
) -> Result<()> {
    let (mut size, mut start) = (PieceSize::new(most_rows, allowance), 0);
    while start < len {
        let (rows, ()) = size.fit(len - start, |rows, allowance| attempt(start..start + rows, allowance))?;
        start += rows;
    }
    Ok(())
}
