//! From a row to its run.

use std::ops::Range;

use arrow_array::RunArray;
use arrow_array::types::RunEndIndexType;
use arrow_buffer::ArrowNativeType;

use crate::key::gallop;

/// The position in `array.values()` of the value of `row`, in O(log runs). `None` past the end.
///
/// ```
/// use arrow_array::{RunArray, types::Int32Type};
///
/// let states = RunArray::<Int32Type>::from_iter(["idle", "idle", "busy"]);
/// assert_eq!([1, 2, 3].map(|row| runjoin::ree::lookup(&states, row)), [Some(0), Some(1), None]);
/// ```
pub fn lookup<R: RunEndIndexType>(array: &RunArray<R>, row: usize) -> Option<usize> {
    (row < array.run_ends().len()).then(|| array.get_physical_index(row))
}

/// A place among an array's runs. Moving costs the logarithm of the runs passed, so a walk in either
/// direction takes amortised O(1) a row. As an iterator it gives each run from its place on.
///
/// ```
/// use arrow_array::{RunArray, types::Int32Type};
///
/// let states = RunArray::<Int32Type>::from_iter(["a", "a", "b", "b", "b", "c"]).slice(1, 5);
/// let mut cursor = runjoin::ree::Cursor::new(&states);
/// assert_eq!(cursor.seek(3), Some(1));
/// assert_eq!(cursor.collect::<Vec<_>>(), [(1, 1..4), (2, 4..5)]);
/// ```
#[derive(Debug)]
pub struct Cursor<'a, R: RunEndIndexType> {
    ends: &'a [R::Native],
    /// The array's rows, as the run ends count them.
    rows: Range<usize>,
    run: usize,
}

impl<'a, R: RunEndIndexType> Cursor<'a, R> {
    /// A cursor at the first run of `array`.
    pub fn new(array: &'a RunArray<R>) -> Self {
        let ends = array.run_ends();
        let rows = ends.offset()..ends.offset() + ends.len();
        Self { ends: ends.values(), rows, run: lookup(array, 0).unwrap_or(0) }
    }

    /// Moves to the run that has `row`, and gives the position of its value. `None` past the end.
    pub fn seek(&mut self, row: usize) -> Option<usize> {
        if row >= self.rows.len() {
            return None;
        }
        let is_passed = |run: usize| self.ends[run].as_usize() <= self.rows.start + row;
        let back = gallop(0..self.run, |steps| !is_passed(self.run - 1 - steps));
        self.run = gallop(self.run - back..self.ends.len(), is_passed);
        Some(self.run)
    }
}

impl<R: RunEndIndexType> Iterator for Cursor<'_, R> {
    /// The position of a run's value, and its rows.
    type Item = (usize, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        let within = |end: R::Native| end.as_usize().clamp(self.rows.start, self.rows.end) - self.rows.start;
        let end = within(*self.ends.get(self.run)?);
        let start = self.run.checked_sub(1).map_or(0, |before| within(self.ends[before]));
        (start < end).then(|| {
            self.run += 1;
            (self.run - 1, start..end)
        })
    }
}
