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

use super::{DecodingLog, InputColumn, Origin, OutputColumns};
use crate::source::{Block, Pick};

/// Gathering this many bytes takes about as long as decoding a value does.
const BYTES_LIKE_A_VALUE: usize = 16;

/// For each of any number of inputs, which rows make up an output batch. No column has been read yet.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The output's columns.
    pub layout: Arc<OutputColumns>,
    /// For each input, as many rows as the output has; `None` for one that has none of these rows.
    pub picks: Vec<Option<Pick>>,
    /// The input that streams past the others, so that each of its blocks serves only a few recipes.
    pub probe: usize,
    /// The most bytes in a batch, unless it is a single row.
    pub batch_bytes: usize,
    /// Told of the runs that are expanded.
    pub decoding: Arc<DecodingLog>,
}

impl Recipe {
    /// A recipe for `rows` of a block whose columns are those of `schema`, in any layout, in batches of
    /// `batch_bytes`.
    pub fn of_block(schema: SchemaRef, block: Arc<Block>, rows: Selection, batch_bytes: usize) -> Self {
        Self {
            layout: Arc::new(OutputColumns::of_block(schema)),
            picks: vec![Some(Pick { block, rows })],
            probe: 0,
            batch_bytes,
            decoding: Arc::default(),
        }
    }

    /// The number of output rows.
    pub fn rows(&self) -> usize {
        self.picks.iter().flatten().next().map_or(0, |pick| pick.rows.len())
    }

    /// The rows of the probe side, if it has any here.
    pub fn probe_rows(&self) -> Option<&Pick> {
        self.picks[self.probe].as_ref()
    }

    /// Whether `pick`, which is one of this recipe's, is that of the probe side.
    pub fn is_probe(&self, pick: &Pick) -> bool {
        self.probe_rows().is_some_and(|probe| std::ptr::eq(probe, pick))
    }

    /// The rows and the column of their block that give the values of output column `column`, if any do,
    /// though perhaps in another layout.
    /// Otherwise it is all null or computed, and only [`Self::take`] makes it.
    pub fn origin(&self, column: usize) -> Option<(&Pick, usize)> {
        let picked = |from: InputColumn| Some((self.picks[from.input].as_ref()?, from.column));
        let complete = |from: InputColumn| picked(from).filter(|(pick, _)| !pick.rows.has_missing());
        match self.layout.origins[column] {
            Origin::Column(from) => picked(from),
            Origin::Indicator { .. } | Origin::Mark(_) => None,
            Origin::Key { mut columns, interchangeable: true, .. } => {
                // The probe side's may pass through, while a dictionary is made only once of the build side's.
                let has_dictionary = matches!(self.data_type(column), DataType::Dictionary(..));
                if (columns[0].input == self.probe) == has_dictionary {
                    columns.reverse();
                }
                columns.into_iter().find_map(complete)
            }
            Origin::Key { columns: [left, right], .. } => {
                let (pick, index) = complete(if self.picks[left.input].is_some() { left } else { right })?;
                (value_type(pick.block.column(index).ok()?.data_type())
                    == value_type(&self.layout.kept_types[column]))
                .then_some((pick, index))
            }
        }
    }

    /// Whether making the rows takes a step a run rather than a step a row, however many they are.
    pub fn costs_by_run(&self) -> bool {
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
        let picks = self.picks.iter().map(|pick| pick.as_ref().map(slice)).collect();
        Self { layout: self.layout.clone(), decoding: self.decoding.clone(), picks, ..*self }
    }

    /// Decodes the columns that the rows are made of, with the help of any `idle` threads.
    pub fn decode(&self, idle: &Idle) -> Result<()> {
        let origins: Vec<_> =
            (0..self.layout.origins.len()).filter_map(|column| self.origin(column)).collect();
        let values = self.probe_rows().map_or(0, |pick| pick.block.rows() * pick.block.width());
        idle.map(values, origins, |(pick, index)| pick.block.column(index).map(drop)).map(drop)
    }

    /// Makes the rows as record batches of bounded size, in order.
    pub fn batches(&self, each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.batches_with(&Idle::default(), each)
    }

    /// Like [`Self::batches`], with the help of any `idle` threads.
    pub fn batches_with(&self, idle: &Idle, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let seams = self.probe_rows().and_then(|pick| match pick.rows.shape() {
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

    /// With `may_share`, a dictionary made of a build side's column serves all batches, and so has the values of rows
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
            (Some((pick, index)), _) => encoding::take(
                pick.block.column(index)?,
                &pick.rows,
                to,
                may_share && !self.is_probe(pick),
                allowance,
            )?,
            (None, Origin::Column(..)) => gather::nulls_of(to, self.rows(), allowance)?,
            (None, Origin::Key { columns, spelled, .. }) => {
                encoding::convert(self.filled_key(*columns, spelled, kept, allowance)?, to, allowance)?
            }
            (None, Origin::Indicator { inputs, left_rows_match }) => {
                encoding::take(&WORDS, &self.indicator(*inputs, *left_rows_match), to, false, allowance)?
            }
            (None, Origin::Mark(inputs)) => {
                encoding::take(&MARKS, &self.indicator(*inputs, false), to, false, allowance)?
            }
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

    fn has_row(&self, input: usize) -> impl Fn(usize) -> bool {
        let rows = self.picks[input].as_ref().map(|pick| pick.rows.indices());
        move |row| rows.is_some_and(|rows| rows[row] != NO_ROW)
    }

    fn filled_key(
        &self,
        columns: [InputColumn; 2],
        spelled: &[Option<FieldRef>; 2],
        to: &DataType,
        allowance: &mut Allowance,
    ) -> Gathered<ArrayRef> {
        let has_left = self.has_row(columns[0].input);
        let (own, others): (Vec<usize>, Vec<usize>) = (0..self.rows()).partition(|&row| has_left(row));
        let mut chunks = Vec::new();
        let mut positions = vec![0; self.rows()];
        own.iter().chain(&others).enumerate().for_each(|(position, &row)| positions[row] = position as u32);
        for ((from, spelled), rows) in columns.into_iter().zip(spelled).zip([own, others]) {
            if let Some(pick) = &self.picks[from.input] {
                let indices = pick.rows.indices();
                let rows = Selection::of_rows(rows.into_iter().map(|row| indices[row]).collect());
                let mut keys = pick.block.column(from.column)?.take(&rows, allowance)?;
                if keys.data_type() != to {
                    keys = gather::expand(&keys, allowance)?;
                }
                if let Some(field) = spelled {
                    keys = meaning::spell(field, &keys)?;
                }
                chunks.push(meaning::widen(&keys, to)?);
            }
        }
        Column::concat(to, chunks, &Workers::default()).take(&Selection::of_rows(positions), allowance)
    }

    /// Rows of [`WORDS`].
    fn indicator(&self, inputs: [usize; 2], left_rows_match: bool) -> Selection {
        let word = |left: bool, right: bool| u32::from(left) + 2 * u32::from(left_rows_match || right) - 1;
        let [left, right] = inputs.map(|input| self.picks[input].as_ref());
        let gaps = [left, right]
            .map(|pick| pick.filter(|pick| pick.rows.has_missing()).map(|pick| pick.rows.shape()));
        let of_runs = |rows: &[u32], ends: &[u32], word: &dyn Fn(bool) -> u32| Shape::Repeats {
            rows: rows.iter().map(|&row| word(row != NO_ROW)).collect(),
            ends: ends.to_vec(),
        };
        Selection::new(match gaps {
            [None, None] => Shape::Repeats {
                rows: vec![word(left.is_some(), right.is_some())],
                ends: vec![self.rows() as u32],
            },
            [Some(Shape::Repeats { rows, ends }), None] => of_runs(rows, ends, &|left| word(left, true)),
            [None, Some(Shape::Repeats { rows, ends })] => of_runs(rows, ends, &|right| word(true, right)),
            _ => {
                let [has_left, has_right] = inputs.map(|input| self.has_row(input));
                Shape::Indices((0..self.rows()).map(|row| word(has_left(row), has_right(row))).collect())
            }
        })
    }
}

static WORDS: LazyLock<Column> =
    LazyLock::new(|| Column::new(Arc::new(StringArray::from(vec!["left_only", "right_only", "both"]))));

static MARKS: LazyLock<Column> =
    LazyLock::new(|| Column::new(Arc::new(BooleanArray::from(vec![false, false, true]))));
