//! Columns that go from a Parquet input to the output in stored form, because their rows come in order.
//!
//! Only the rows are noted, recipe by recipe. When the input's row group ends, or the output's, or the order breaks,
//! each chunk is copied or thinned in one go.

use std::borrow::Cow;
use std::sync::Arc;

use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;
use runjoin::Result;
use runjoin_arrays::gather::{Selection, Shape};
use runjoin_arrays::runs::value_type;
use runjoin_table::sink::Recipe;

use super::compress::Compressor;
use super::copy::is_worth_copying;
use super::gatherer::{find_runs, rows_to_come};
use super::leaf::LeafEncoder;
use super::schema::WrittenColumns;
use super::settings::FileSettings;
use super::thin::{GroupRoom, KeptRows, ThinCursor, ascending_span};
use crate::parquet::read::{LeafPages, OpenPart, StoredBlock};

/// A row group with fewer rows, and fewer bytes for each chunk, is better merged with its neighbours than copied.
pub const WORTHWHILE_ROWS: usize = 8000;
const WORTHWHILE_CHUNK_BYTES: usize = 64 << 10;
/// Both double each time that a file gains this many row groups, since some readers take no more than 32,768.
const GROUPS_A_DOUBLING: usize = 4096;
/// Expecting a copy ends the row group before it, so a few rows that happen to be consecutive do not.
const PROMISING_ROWS: usize = 64;
/// Each row of a part takes a bit.
const MOST_PART_ROWS: usize = 1 << 21;

/// The columns that are being carried from one part.
pub struct Carrying {
    pub part: Arc<OpenPart>,
    /// For each output column.
    pub columns: Vec<Option<CarriedColumn>>,
    /// The rows that have not been written yet.
    pub kept: KeptRows,
    /// The last row so far.
    last_row: usize,
    /// Whether the output's row group began with the part, and would do as a copy of it.
    may_copy: bool,
    /// What a row takes in the carried chunks.
    row_bytes: usize,
    /// Whether the rows that the part is expected to give would do as a row group of their own.
    pub is_worth_a_group: bool,
}

pub struct CarriedColumn {
    /// Its position in the part.
    pub source: usize,
    pub can_be_copied: bool,
    /// If not, it is thinned only where a copy was expected.
    is_worth_thinning: bool,
    /// For each leaf, once the part has found room to keep them from one row group of the output to the next.
    cursors: Option<Vec<Option<ThinCursor>>>,
}

/// Ascending rows of the probe side, in a block of a Parquet file.
pub struct StoredRows<'a> {
    recipe: &'a Recipe,
    pub part: &'a Arc<OpenPart>,
    /// A column of the recipe's probe block that is stored there.
    column: usize,
    /// The block's first row in the row group, from which `rows` are counted.
    base: usize,
    rows: Cow<'a, Selection>,
}

impl<'a> StoredRows<'a> {
    /// Where the first of a recipe's columns is stored that is in a Parquet file at all.
    pub fn of(recipe: &'a Recipe) -> Option<Self> {
        (0..recipe.layout.origins.len()).find_map(|output| {
            let (pick, column) = recipe.origin(output).filter(|(pick, _)| recipe.is_probe(pick))?;
            let (StoredBlock { part, index }, _) = pick.block.stored(column)?;
            Some(Self {
                recipe,
                part,
                column,
                base: part.rows_of(*index).start,
                rows: pick.locate(column).rows,
            })
        })
    }

    /// The position in the part of an output column that is these rows of it.
    fn source_of(&self, output: usize) -> Option<usize> {
        let (pick, column) = self.recipe.origin(output).filter(|(pick, _)| self.recipe.is_probe(pick))?;
        let (_, source) = pick.block.stored::<StoredBlock>(column)?;
        pick.block.are_stored_together(column, self.column).then_some(source)
    }
}

/// Whether values are stored the same way in both columns, given that they have the same Arrow type.
fn have_like_values(a: &ColumnDescriptor, b: &ColumnDescriptor) -> bool {
    let is_fixed = a.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY;
    a.physical_type() == b.physical_type() && (!is_fixed || a.type_length() == b.type_length())
}

impl Carrying {
    /// Begins with the first `rows` that a part gives, if any column gains by it. The file has `groups` so far.
    pub fn begin(
        rows: &StoredRows,
        columns: &WrittenColumns,
        settings: &FileSettings,
        groups: usize,
    ) -> Option<Self> {
        let (part, span) = (rows.part, ascending_span(&rows.rows)?);
        let group = part.file().metadata.row_group(part.group);
        let group_rows = group.num_rows() as usize;
        if part.span().len() > MOST_PART_ROWS || u32::try_from(group_rows).is_err() {
            return None;
        }
        let looks_whole = part.span() == (0..group_rows)
            && matches!(rows.rows.shape(), Shape::Range(_))
            && rows.base + span.start == 0
            && span.len() >= PROMISING_ROWS.min(part.rows_of(0).len());
        let has_runs = find_runs(&rows.rows).is_some();

        let mut bytes = 0usize;
        let carried = columns.each.iter().enumerate().map(|(output, column)| {
            // A chunk's own dictionary need not have all the categories of an ordered column.
            let source = rows
                .source_of(output)
                .filter(|&source| part.is_as_stored(source) && column.categories.is_none())?;
            let chunks = &group.columns()[part.leaves(source)];
            if value_type(part.field(source).data_type()) != column.stored.data_type()
                || chunks.len() != column.leaves.len()
            {
                return None;
            }
            let mut can_be_copied = looks_whole;
            for (chunk, leaf) in chunks.iter().zip(column.leaves.clone()) {
                let (from, to) = (chunk.column_descr(), columns.descriptor.column(leaf));
                let levels = |leaf: &ColumnDescriptor| (leaf.max_rep_level(), leaf.max_def_level());
                let becomes_nullable = column.flat.is_some() && levels(from) == (0, 0);
                if !have_like_values(from, &to) || (levels(from) != levels(&to) && !becomes_nullable) {
                    return None;
                }
                can_be_copied &= levels(from) == levels(&to) && is_worth_copying(chunk, settings);
            }
            // A key has been decoded already, and gathering takes a step for each run rather than each row.
            let is_cheap_to_gather = column.flat.is_some() && (part.is_key(source) || has_runs);
            let is_worth_thinning = !is_cheap_to_gather && chunks.iter().all(LeafPages::suit);
            if !can_be_copied && !is_worth_thinning {
                return None;
            }
            bytes = chunks
                .iter()
                .map(|chunk| chunk.compressed_size() as usize)
                .fold(bytes, usize::saturating_add);
            Some(CarriedColumn { source, can_be_copied, is_worth_thinning, cursors: None })
        });
        let mut carried: Vec<_> = carried.collect();

        let expected_rows =
            if looks_whole { group_rows } else { rows_to_come(rows.recipe).max(rows.rows.len()) };
        let (row_bytes, scale) = (bytes.div_ceil(group_rows), 1 << (groups / GROUPS_A_DOUBLING).min(7));
        let is_worth_a_group = expected_rows >= scale * WORTHWHILE_ROWS
            || row_bytes.saturating_mul(expected_rows)
                >= scale * WORTHWHILE_CHUNK_BYTES * columns.descriptor.num_columns();
        for column in &mut carried {
            column.take_if(|column| !is_worth_a_group && !column.is_worth_thinning);
        }
        carried.iter().any(Option::is_some).then(|| Self {
            part: part.clone(),
            may_copy: is_worth_a_group && carried.iter().flatten().any(|column| column.can_be_copied),
            columns: carried,
            kept: KeptRows::default(),
            last_row: 0,
            row_bytes,
            is_worth_a_group,
        })
    }

    /// Whether the rows of `recipe` go on from those so far.
    pub fn continues(&self, recipe: &Recipe) -> bool {
        StoredRows::of(recipe).is_some_and(|rows| {
            let is_same = |(output, column): (usize, &Option<CarriedColumn>)| {
                column.as_ref().is_none_or(|column| rows.source_of(output) == Some(column.source))
            };
            Arc::ptr_eq(rows.part, &self.part)
                && self.columns.iter().enumerate().all(is_same)
                && ascending_span(&rows.rows).is_some_and(|span| rows.base + span.start >= self.last_row)
        })
    }

    /// Notes the rows of all or part of a recipe that [continues](Self::continues).
    pub fn keep(&mut self, recipe: &Recipe) {
        let rows = StoredRows::of(recipe).expect("it continues");
        self.kept.add(rows.base, &rows.rows);
        self.last_row = self.kept.span().end - 1;
    }

    /// The rows of the row group, for as long as the output's may yet be a copy of it.
    pub fn rows_to_copy(&self) -> Option<usize> {
        (self.may_copy && self.kept.is_prefix()).then(|| self.part.span().len())
    }

    /// About what `rows` will take once they are thinned.
    pub fn bytes_of(&self, rows: usize) -> usize {
        self.row_bytes.saturating_mul(rows)
    }

    pub fn give_up_copy(&mut self) {
        self.may_copy = false;
    }

    /// Forgets the rows so far, which have been written.
    pub fn clear(&mut self) {
        (self.kept, self.may_copy) = (KeptRows::default(), false);
    }
}

impl CarriedColumn {
    /// Gives each of its leaves' `encoders` the `kept` rows. With `goes_on`, more rows of the part may follow.
    pub fn thin(
        &mut self,
        (part, kept, goes_on): (&OpenPart, &KeptRows, bool),
        encoders: &mut [LeafEncoder],
        compressor: &mut Compressor,
        room: &GroupRoom,
    ) -> Result<()> {
        part.file().guard(|| {
            if goes_on && self.cursors.is_none() && part.take_room_for(self.source)? {
                self.cursors = Some(encoders.iter().map(|_| None).collect());
            }
            for (position, encoder) in encoders.iter_mut().enumerate() {
                let earlier = self.cursors.as_mut().and_then(|cursors| cursors[position].take());
                let mut cursor = match earlier.filter(|cursor| !cursor.is_past(kept.span().start)) {
                    Some(cursor) => cursor,
                    None => ThinCursor::new(part.leaf_pages(self.source, position)?, encoder.layout())?,
                };
                cursor.thin(kept, encoder, compressor, room)?;
                if let Some(cursors) = &mut self.cursors {
                    cursors[position] = Some(cursor);
                }
            }
            Ok(())
        })
    }
}
