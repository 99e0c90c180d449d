//! Choosing rows. Only the values of runs are ever gathered.

use arrow_array::types::RunEndIndexType;
use arrow_array::{Array, BooleanArray, RunArray, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use runjoin_arrays::gather::{Column, Selection};
use runjoin_arrays::runs::Runs;
use runjoin_runtime::{Error, Result};

use super::{Cursor, merged, typed};

/// The rows where `mask` is true. It has a boolean for each row, plain or run-end encoded; a null is false.
///
/// ```
/// use arrow_array::{BooleanArray, RunArray, types::Int32Type};
///
/// let letters = RunArray::<Int32Type>::from_iter(["a", "b", "a", "c"]);
/// let kept = runjoin::ree::filter(&letters, &BooleanArray::from(vec![true, false, true, true]))?;
/// assert_eq!(kept.run_ends().values(), [2, 3]);
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn filter<R: RunEndIndexType>(array: &RunArray<R>, mask: &dyn Array) -> Result<RunArray<R>> {
    let mask_runs = Runs::of(mask);
    let flags = mask_runs.as_ref().map_or(mask, |runs| &runs.values).as_boolean_opt();
    let Some(flags) = flags.filter(|_| mask.len() == array.len()).map(true_bits) else {
        let (rows, found) = (array.len(), format!("{} of {}", mask.len(), mask.data_type()));
        return Err(Error::Usage(format!("a mask must have {rows} booleans, not {found}")));
    };
    let mut mask_run = 0;
    let counts = Cursor::new(array).map(|(value, mut rows)| {
        let Some(Runs { ends, .. }) = &mask_runs else {
            return Ok((value, flags.slice(rows.start, rows.len()).count_set_bits()));
        };
        let mut count = 0;
        while !rows.is_empty() {
            let end = ends[mask_run].min(rows.end);
            count += if flags.value(mask_run) { end - rows.start } else { 0 };
            mask_run += usize::from(end == ends[mask_run]);
            rows.start = end;
        }
        Ok((value, count))
    });
    repeated(array, counts)
}

/// The given rows, in the order given.
///
/// ```
/// use arrow_array::{RunArray, types::Int32Type};
///
/// let letters = RunArray::<Int32Type>::from_iter(["a", "a", "b"]);
/// assert_eq!(runjoin::ree::gather(&letters, [2, 0, 1, 1])?.run_ends().values(), [1, 4]);
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn gather<R: RunEndIndexType>(
    array: &RunArray<R>,
    rows: impl IntoIterator<Item = usize>,
) -> Result<RunArray<R>> {
    let mut cursor = Cursor::new(array);
    let outside = |row| Error::Usage(format!("row {row} is not within {} rows", array.len()));
    repeated(array, rows.into_iter().map(|row| Ok((cursor.seek(row).ok_or_else(|| outside(row))?, 1))))
}

fn true_bits(flags: &BooleanArray) -> BooleanBuffer {
    flags.nulls().map_or_else(|| flags.values().clone(), |nulls| nulls.inner() & flags.values())
}

/// Some of the values of `array`, each with a count of rows.
fn repeated<R: RunEndIndexType>(
    array: &RunArray<R>,
    counts: impl Iterator<Item = Result<(usize, usize)>>,
) -> Result<RunArray<R>> {
    let (mut chosen, mut ends, mut rows) = (Vec::new(), Vec::new(), 0);
    for counted in counts {
        let (value, count) = counted?;
        rows += count;
        match ends.last_mut() {
            _ if count == 0 => {}
            Some(end) if chosen.last() == Some(&(value as u32)) => *end = rows,
            _ => {
                chosen.push(value as u32);
                ends.push(rows);
            }
        }
    }
    let values = Column::new(array.values().clone()).take_all(&Selection::of_rows(chosen))?;
    typed(merged(Runs { ends, values })?, array.data_type())
}
