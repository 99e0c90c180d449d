//! Turning a recipe's column into the form that is cheapest to encode: runs, dictionary codes or values.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock, Weak};

use arrow_array::{Array, ArrayRef, cast::AsArray};
use runjoin::Result;
use runjoin_arrays::gather::{self, Allowance, Column, Gathered, Repeats, Selection, Shape};
use runjoin_arrays::runs::Runs;
use runjoin_arrays::size::plain_bytes;
use runjoin_table::sink::Recipe;
use runjoin_table::source::Block;

use super::codings::{Codings, Outlook};
use super::convert::to_stored;
use super::encoder::Encoder;
use super::leaf::{Coding, ColumnRows, LeafEncoder};
use super::schema::WrittenColumn;
use crate::parquet::read::{Codes, StoredBlock};

/// Rows are treated as runs where there are at least this many for each.
const ROWS_A_RUN: usize = 2;
/// What a run may add to a dictionary besides its value.
const ENTRY_BYTES: usize = 32;
/// The general writer's levels and positions take this much for each value.
const LEVEL_BYTES: usize = 12;

/// The codes of one column of the probe block, kept since a block may be in many recipes.
#[derive(Default)]
pub struct ProbeCodes {
    block: Weak<Block>,
    column: usize,
    codes: Option<Arc<Codes>>,
}

impl ProbeCodes {
    fn of(&mut self, block: &Arc<Block>, column: usize) -> Result<Option<Arc<Codes>>> {
        let Some((stored, _)) =
            block.stored::<StoredBlock>(column).filter(|(stored, _)| !stored.part.is_key(column))
        else {
            return Ok(None);
        };
        if self.block.as_ptr() != Arc::as_ptr(block) || self.column != column {
            *self = Self::default();
            let codes = stored.part.codes(column, stored.index)?.map(Arc::new);
            *self = Self { block: Arc::downgrade(block), column, codes };
        }
        Ok(self.codes.clone())
    }
}

/// For the build and the probe side of a recipe, its runs if it has long enough ones.
pub type KnownRuns<'a> = [OnceLock<Option<&'a Repeats>>; 2];

/// Gathers a column of a recipe.
pub struct Gatherer<'a, 'r> {
    pub recipe: &'r Recipe,
    pub runs: &'a KnownRuns<'r>,
    /// See [`rows_to_come`].
    pub rows_to_come: usize,
    pub codings: Option<&'a Codings>,
    pub probe_codes: &'a mut ProbeCodes,
    pub allowance: &'a mut Allowance,
}

impl Gatherer<'_, '_> {
    pub fn input(&mut self, index: usize, column: &WrittenColumn, encoder: &Encoder) -> Gathered<ColumnRows> {
        let (encoder, pick, source) = match (encoder, self.recipe.origin(index)) {
            (Encoder::Flat(encoder), Some((pick, source))) => (encoder, pick, source),
            (Encoder::Flat(encoder), None) => {
                let array = self.recipe.take(index, self.allowance)?;
                return self.of_array(array, column, encoder);
            }
            _ => return self.general(index, column),
        };
        let is_probe = self.recipe.is_probe(pick);
        if encoder.has_dictionary()
            && let Some(runs) = self.runs[usize::from(is_probe)].get_or_init(|| find_runs(&pick.rows))
        {
            return self.of_runs(pick.block.column(source)?, runs, column);
        }
        let stored = pick.locate(source);
        let codes = if is_probe { self.probe_codes.of(stored.block, stored.column)? } else { None };
        let (block, source, rows) = match &codes {
            Some(codes) => (&codes.dictionary, 0, codes.rows.compose(&stored.rows)),
            None => (stored.block, stored.column, Cow::Borrowed(&*stored.rows)),
        };
        if encoder.has_dictionary() {
            if let Some(runs) =
                matches!(rows.shape(), Shape::Repeats { .. }).then(|| find_runs(&rows)).flatten()
            {
                return self.of_runs(block.column(source)?, runs, column);
            }
            let may_repeat = codes.is_some() || !is_probe;
            if let (Some(codings), Shape::Indices(rows), true) = (self.codings, rows.shape(), may_repeat) {
                let outlook = Outlook { rows: rows.len(), to_come: self.rows_to_come, is_reused: !is_probe };
                if let Some(coding) = codings.get(index, block, source, encoder, outlook)? {
                    self.allowance.spend(size_of_val(&rows[..]))?;
                    let codes = coding.codes_of(rows);
                    return Ok(ColumnRows::Codes(coding, codes));
                }
            }
        }
        let array = self.take(block.column(source)?, &rows)?;
        self.of_array(array, column, encoder)
    }

    /// Slices and views cost nothing to gather, but as much as any other values to encode.
    fn take(&mut self, column: &Column, rows: &Selection) -> Gathered<ArrayRef> {
        let before = self.allowance.bytes;
        let is_unchecked = column.passes_through(rows);
        let array = column.take(rows, self.allowance)?;
        if is_unchecked {
            runjoin_arrays::check::references(&array)?;
        }
        let size = match array.data_type() == runjoin_arrays::runs::value_type(array.data_type()) {
            true => plain_bytes(&array),
            false => 0,
        };
        let spent = before - self.allowance.bytes;
        self.allowance.spend(size.saturating_sub(spent))?;
        Ok(array)
    }

    fn general(&mut self, index: usize, column: &WrittenColumn) -> Gathered<ColumnRows> {
        let mut compact = Allowance { compact: true, ..*self.allowance };
        let array = self.recipe.take(index, &mut compact)?;
        self.allowance.spend(plain_bytes(&array) + LEVEL_BYTES * array.len() * column.leaves.len())?;
        Ok(ColumnRows::Values(to_stored(&array, &column.stored, &mut compact)?))
    }

    fn of_runs(&mut self, values: &Column, runs: &Repeats, column: &WrittenColumn) -> Gathered<ColumnRows> {
        self.allowance.spend(ENTRY_BYTES * runs.ends.len())?;
        let values = self.take(values, &runs.rows)?;
        Ok(ColumnRows::Runs(to_stored(&values, &column.stored, self.allowance)?, runs.ends.clone()))
    }

    fn of_array(
        &mut self,
        array: ArrayRef,
        column: &WrittenColumn,
        encoder: &LeafEncoder,
    ) -> Gathered<ColumnRows> {
        if encoder.has_dictionary() {
            if let Some(Runs { ends, values }) = Runs::of(&array) {
                let rows = Selection::range(0..ends.len());
                let runs = Repeats { rows, ends: ends.into_iter().map(|end| end as u32).collect() };
                return self.of_runs(&Column::new(values), &runs, column);
            }
            if array.as_any_dictionary_opt().is_some_and(|array| 2 * array.values().len() <= array.len()) {
                let (entries, rows) = gather::entries(&array)?;
                if let Some(coding) = Coding::of(
                    &Column::new(entries),
                    encoder.field(),
                    encoder.layout(),
                    usize::MAX,
                    self.allowance.bytes,
                ) {
                    self.allowance.spend(coding.memory() + size_of_val(rows.indices()))?;
                    let codes = coding.codes_of(rows.indices());
                    return Ok(ColumnRows::Codes(coding.into(), codes));
                }
            }
        }
        Ok(ColumnRows::Values(to_stored(&array, &column.stored, self.allowance)?))
    }
}

/// About how many rows the probe side's row group gives in all; 0 if `recipe` cannot tell.
pub fn rows_to_come(recipe: &Recipe) -> usize {
    /// Fewer rows say little of the rest.
    const TELLING_ROWS: usize = 256;
    let Some(pick) = recipe.probe_rows().filter(|pick| pick.rows.len() >= TELLING_ROWS) else { return 0 };
    let stored = (0..pick.block.width()).find_map(|column| pick.block.stored::<StoredBlock>(column));
    // The recipe may be a piece of its block, so it is compared with the rows that it came from.
    let covered = match pick.rows.shape() {
        Shape::Range(range) => range.len(),
        Shape::Ranges(ranges) => {
            ranges.first().zip(ranges.last()).map_or(0, |(a, b)| b.end.abs_diff(a.start) as usize)
        }
        _ => pick.block.rows(),
    };
    stored.map_or(0, |(stored, _)| stored.part.span().len() * pick.rows.len() / covered.max(1))
}

/// The runs of `selection`, if they are long enough to be worth treating as such.
pub fn find_runs(selection: &Selection) -> Option<&Repeats> {
    let runs = match selection.shape() {
        Shape::Repeats { rows, .. } => rows.len(),
        // Counting needs no copy, and most selections have no runs.
        Shape::Indices(rows) => {
            rows.iter().zip(rows.get(1..)?).map(|(a, b)| u32::from(a != b)).sum::<u32>() as usize + 1
        }
        _ => return None,
    };
    (ROWS_A_RUN * runs <= selection.len()).then(|| selection.repeats())?
}
