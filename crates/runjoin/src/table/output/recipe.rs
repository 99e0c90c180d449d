//! How to make some output rows, and making them as Arrow.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow_schema::{DataType, FieldRef, SchemaRef};
use runjoin_arrays::encoding;
use runjoin_arrays::gather::{self, Allowance, Column, Gathered, NO_ROW, Selection, Shape, in_pieces};
use runjoin_arrays::meaning::{self, Categories};
use runjoin_arrays::runs::value_type;
use runjoin_arrays::size::physical_bytes;
use runjoin_runtime::Result;
use runjoin_runtime::workers::{Idle, Workers};

use super::{DecodingLog, Origin, OutputColumns};
use crate::spec::{Side, Sides};
use crate::table::source::Block;

/// Gathering this many bytes takes about as long as decoding a value does.
const BYTES_LIKE_A_VALUE: usize = 16;

/// Some rows of one side.
#[derive(Clone, Debug)]
pub struct Pick {
    /// The rows to choose from. A loaded side is one block, shared by all recipes made against it.
    pub block: Arc<Block>,
    /// The row of `block` for each output row.
    pub rows: Selection,
}

/// For each side, which rows make up an output batch. No column has been read yet.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub(crate) layout: Arc<OutputColumns>,
    pub(crate) decoding: Arc<DecodingLog>,
    pub(crate) streamed: Side,
    /// `None` for a side that has none of these rows.
    pub(crate) picks: Sides<Option<Pick>>,
    pub(crate) batch_bytes: usize,
}

impl Recipe {
    /// A recipe for `rows` of a block whose columns are those of `schema`, in any layout, in batches of
    /// `batch_bytes`.
    pub fn of_block(schema: SchemaRef, block: Arc<Block>, rows: Selection, batch_bytes: usize) -> Self {
        let picks = Sides { left: Some(Pick { block, rows }), right: None };
        Self {
            layout: Arc::new(OutputColumns::of_block(schema)),
            decoding: Arc::default(),
            streamed: Side::Left,
            picks,
            batch_bytes,
        }
    }

    /// The number of output rows.
    pub fn rows(&self) -> usize {
        self.picks.left.as_ref().or(self.picks.right.as_ref()).map_or(0, |pick| pick.rows.len())
    }

    /// The rows of the side that is being streamed, if it has any here.
    pub fn streamed(&self) -> Option<&Pick> {
        self.picks[self.streamed].as_ref()
    }

    /// The rows and the column of their block that give the values of output column `column`, if any do,
    /// though perhaps in another layout.
    /// Otherwise it is all null or computed, and only [`Self::take`] makes it.
    pub fn origin(&self, column: usize) -> Option<(&Pick, usize)> {
        let complete = |side: Side| self.picks[side].as_ref().filter(|pick| !pick.rows.has_missing());
        match self.layout.origins[column] {
            Origin::Column(side, index) => Some((self.picks[side].as_ref()?, index)),
            Origin::Indicator { .. } | Origin::Mark => None,
            Origin::Key { columns, interchangeable: true, .. } => {
                // The streamed side's may pass through, while a dictionary is made only once of the loaded side's.
                let has_dictionary = matches!(self.data_type(column), DataType::Dictionary(..));
                let first = if has_dictionary { self.streamed.other() } else { self.streamed };
                [first, first.other()].into_iter().find_map(|side| Some((complete(side)?, columns[side])))
            }
            Origin::Key { columns, .. } => {
                let side = if self.picks.left.is_some() { Side::Left } else { Side::Right };
                let (pick, index) = (complete(side)?, columns[side]);
                (value_type(pick.block.column(index).ok()?.data_type())
                    == value_type(&self.layout.kept_types[column]))
                .then_some((pick, index))
            }
        }
    }

    /// Whether making the rows takes a step a run rather than a step a row, however many they are.
    pub(crate) fn costs_by_run(&self) -> bool {
        (0..self.layout.origins.len()).all(|column| {
            let has_runs = matches!(self.data_type(column), DataType::RunEndEncoded(..));
            let is_key = matches!(self.layout.origins[column], Origin::Key { interchangeable: false, .. });
            let keeps_layout = !is_key && self.data_type(column) == &self.layout.kept_types[column];
            match self.origin(column) {
                Some((pick, _)) => has_runs || (keeps_layout && matches!(pick.rows.shape(), Shape::Range(_))),
                None => has_runs && !matches!(self.layout.origins[column], Origin::Key { .. }),
            }
        })
    }

    /// The same recipe for only the output rows in `part`.
    pub fn slice(&self, part: std::ops::Range<usize>) -> Self {
        let slice = |pick: &Pick| Pick { block: pick.block.clone(), rows: pick.rows.slice(part.clone()) };
        let picks = Sides::from_fn(|side| self.picks[side].as_ref().map(slice));
        Self { layout: self.layout.clone(), decoding: self.decoding.clone(), picks, ..*self }
    }

    /// Decodes the columns that the rows are made of, with the help of any `idle` threads.
    pub fn decode(&self, idle: &Idle) -> Result<()> {
        let origins: Vec<_> =
            (0..self.layout.origins.len()).filter_map(|column| self.origin(column)).collect();
        let values = self.streamed().map_or(0, |pick| pick.block.rows() * pick.block.width());
        idle.map(values, origins, |(pick, index)| pick.block.column(index).map(drop)).map(drop)
    }

    /// Makes the rows as record batches of bounded size, in order.
    pub fn batches(&self, each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.batches_with(&Idle::default(), each)
    }

    /// Like [`Self::batches`], with the help of any `idle` threads.
    pub fn batches_with(&self, idle: &Idle, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let seams = self.streamed().and_then(|pick| match pick.rows.shape() {
            Shape::Range(rows) => Some((rows.start, pick.block.seams_within(rows))),
            _ => None,
        });
        let Some((first, seams @ [_, ..])) = seams else { return self.make_batches(false, idle, each) };
        let mut start = 0;
        seams.iter().map(|seam| (seam - first) as usize).chain([self.rows()]).try_for_each(|end| {
            self.slice(std::mem::replace(&mut start, end)..end).make_batches(false, idle, &mut each)
        })
    }

    /// Like [`Self::batches`], in the form to serialise: see [`Allowance::compact`].
    pub fn compact_batches(&self, each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.make_batches(true, &Idle::default(), each)
    }

    fn make_batches(
        &self,
        compact: bool,
        idle: &Idle,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let width = self.layout.origins.len();
        // Starting from the columns' average widths spares most attempts that would be refused.
        let mut row_bytes = 0.0;
        for output in 0..width {
            let Some((pick, index)) = self.origin(output) else { continue };
            let column = pick.block.column(index)?;
            row_bytes += match self.data_type(output) {
                DataType::RunEndEncoded(..) => 0.0,
                DataType::Dictionary(..) => 4.0,
                _ if !compact && column.passes_through(&pick.rows) => 0.0,
                _ => column.bytes() as f64 / column.len().max(1) as f64,
            };
        }
        let pieces = (1.1 * row_bytes * self.rows() as f64 / self.batch_bytes as f64).ceil().max(1.0);
        self.in_pieces_of(self.rows().div_ceil(pieces as usize), compact, |piece, allowance| {
            let values = (row_bytes * piece.rows() as f64) as usize / BYTES_LIKE_A_VALUE;
            let columns = allowance.share_among(idle, values, 0..width, |column, allowance| {
                piece.make(column, piece.data_type(column), !compact, allowance)
            })?;
            let options = RecordBatchOptions::new().with_row_count(Some(piece.rows()));
            let batch = RecordBatch::try_new_with_options(self.layout.schema.clone(), columns, &options);
            Ok(each(batch.map_err(runjoin_runtime::Error::from)?)?)
        })
    }

    /// Calls `attempt` on consecutive pieces of this recipe, with the allowance for one batch. A piece that
    /// it refuses as too large is halved, so it must have no effect before it succeeds.
    pub fn in_pieces(
        &self,
        compact: bool,
        attempt: impl FnMut(&Self, &mut Allowance) -> Gathered<()>,
    ) -> Result<()> {
        self.in_pieces_of(self.rows(), compact, attempt)
    }

    fn in_pieces_of(
        &self,
        step: usize,
        compact: bool,
        mut attempt: impl FnMut(&Self, &mut Allowance) -> Gathered<()>,
    ) -> Result<()> {
        let rows = self.rows();
        in_pieces(rows, step, Allowance { bytes: self.batch_bytes, compact }, |part, allowance| {
            if part.len() == rows { attempt(self, allowance) } else { attempt(&self.slice(part), allowance) }
        })
    }

    /// Makes one output column.
    pub fn take(&self, column: usize, allowance: &mut Allowance) -> Gathered<ArrayRef> {
        self.take_as(column, self.data_type(column), allowance)
    }

    /// Makes one output column as `to`, another layout of its type. Expanding runs is noted for the report.
    pub fn take_as(&self, column: usize, to: &DataType, allowance: &mut Allowance) -> Gathered<ArrayRef> {
        self.make(column, to, false, allowance)
    }

    /// With `may_share`, a dictionary made of a loaded column serves all batches, and so has the values of rows
    /// that are not in the output too. That must never reach a file.
    fn make(
        &self,
        column: usize,
        to: &DataType,
        may_share: bool,
        allowance: &mut Allowance,
    ) -> Gathered<ArrayRef> {
        let kept = &self.layout.kept_types[column];
        let expands_runs = kept != to
            && encoding::type_without_runs(to) == *to
            && encoding::type_without_runs(kept) != *kept;
        let started = expands_runs.then(Instant::now);
        let array = match (self.origin(column), &self.layout.origins[column]) {
            (Some((pick, index)), _) => {
                let is_loaded = self.streamed().is_none_or(|streamed| !std::ptr::eq(streamed, pick));
                encoding::take(pick.block.column(index)?, &pick.rows, to, may_share && is_loaded, allowance)?
            }
            (None, Origin::Column(..)) => gather::nulls_of(to, self.rows(), allowance)?,
            (None, Origin::Key { columns, spelled, .. }) => {
                encoding::convert(self.filled_key(*columns, spelled, kept, allowance)?, to, allowance)?
            }
            (None, Origin::Indicator { left_rows_match }) => {
                encoding::take(&WORDS, &self.indicator(*left_rows_match), to, false, allowance)?
            }
            (None, Origin::Mark) => encoding::take(&MARKS, &self.indicator(false), to, false, allowance)?,
        };
        started.inspect(|started| self.note_decoded(column, physical_bytes(&array), started.elapsed()));
        match self.categories(column) {
            Some(categories) => Ok(categories.restore(array, self.layout.schema.field(column).name())?),
            None => Ok(array),
        }
    }

    /// The categories of an output column that is an ordered dictionary.
    pub fn categories(&self, column: usize) -> Option<&Categories> {
        self.layout.categories[column].as_ref()
    }

    /// For a sink that expands the runs of `column` by itself: that made `bytes`, in `time`.
    pub fn note_decoded(&self, column: usize, bytes: usize, time: Duration) {
        self.decoding.add(column, bytes, time);
    }

    fn data_type(&self, column: usize) -> &DataType {
        self.layout.schema.field(column).data_type()
    }

    fn has_row(&self, side: Side) -> impl Fn(usize) -> bool {
        let rows = self.picks[side].as_ref().map(|pick| pick.rows.indices());
        move |row| rows.is_some_and(|rows| rows[row] != NO_ROW)
    }

    fn filled_key(
        &self,
        columns: Sides<usize>,
        spelled: &Sides<Option<FieldRef>>,
        to: &DataType,
        allowance: &mut Allowance,
    ) -> Gathered<ArrayRef> {
        let has_left = self.has_row(Side::Left);
        let (own, others): (Vec<usize>, Vec<usize>) = (0..self.rows()).partition(|&row| has_left(row));
        let mut chunks = Vec::new();
        let mut positions = vec![0; self.rows()];
        own.iter().chain(&others).enumerate().for_each(|(position, &row)| positions[row] = position as u32);
        for (side, rows) in [(Side::Left, own), (Side::Right, others)] {
            if let Some(pick) = &self.picks[side] {
                let indices = pick.rows.indices();
                let rows = Selection::of_rows(rows.into_iter().map(|row| indices[row]).collect());
                let mut keys = pick.block.column(columns[side])?.take(&rows, allowance)?;
                if keys.data_type() != to {
                    keys = gather::expand(&keys, allowance)?;
                }
                if let Some(field) = &spelled[side] {
                    keys = meaning::spell(field, &keys)?;
                }
                chunks.push(meaning::widen(&keys, to)?);
            }
        }
        Column::concat(to, chunks, &Workers::default()).take(&Selection::of_rows(positions), allowance)
    }

    /// Rows of [`WORDS`].
    fn indicator(&self, left_rows_match: bool) -> Selection {
        let word = |has: Sides<bool>| u32::from(has.left) + 2 * u32::from(left_rows_match || has.right) - 1;
        let is_picked = Sides::from_fn(|side| self.picks[side].is_some());
        let partial = |side: Side| {
            Some((side, self.picks[side].as_ref().filter(|pick| pick.rows.has_missing())?.rows.shape()))
        };
        Selection::new(match (partial(Side::Left), partial(Side::Right)) {
            (None, None) => Shape::Repeats { rows: vec![word(is_picked)], ends: vec![self.rows() as u32] },
            (Some((side, Shape::Repeats { rows, ends })), None)
            | (None, Some((side, Shape::Repeats { rows, ends }))) => {
                let words = rows.iter().map(|&row| word(Sides::with(side, row != NO_ROW, true)));
                Shape::Repeats { rows: words.collect(), ends: ends.clone() }
            }
            _ => {
                let has = Sides::from_fn(|side| self.has_row(side));
                Shape::Indices(
                    (0..self.rows()).map(|row| word(Sides::from_fn(|side| has[side](row)))).collect(),
                )
            }
        })
    }
}

static WORDS: LazyLock<Column> =
    LazyLock::new(|| Column::new(Arc::new(StringArray::from(vec!["left_only", "right_only", "both"]))));

static MARKS: LazyLock<Column> =
    LazyLock::new(|| Column::new(Arc::new(BooleanArray::from(vec![false, false, true]))));
