//! CSV as a [`Sink`]. Lanes format; commits only write.

mod cells;
mod copy;
mod format;
mod formatted;
mod scalars;

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow_schema::{DataType, FieldRef, SchemaRef};
use parking_lot::Mutex;
use runjoin::Result;
use runjoin_arrays::gather::{Allowance, Gathered, Selection, in_pieces};
use runjoin_arrays::meaning;
use runjoin_arrays::runs::value_type;
use runjoin_arrays::size::plain_bytes;
use runjoin_table::sink::{Lane, Outbox, OutputInfo, Recipe, Sink};
use runjoin_table::source::Pick;

use cells::{FieldTexts, Lines};
use formatted::FormattedBlocks;

use super::read::TextRows;
use super::syntax::push_field;
use crate::format::{Destination, write_failed};

/// What a lane can use for its own work. The rest of its share holds a build side's text.
const WORKING_BYTES: RangeInclusive<usize> = 512 << 10..=4 << 20;

/// The most of a build side's text that is kept for each lane.
const MOST_KEPT_BYTES: usize = 256 << 20;

/// The most rows formatted at a time: few enough that their text stays in a core's cache.
const PIECE_ROWS: usize = 2048;

/// Writes a header and rows, with `\n` after each. Null is the empty field and the empty string is `""`.
pub struct CsvSink(Arc<Shared>);

struct Shared {
    delimiter: u8,
    /// For each column, its field if its values must be spelled out; and each lane's working memory.
    started: OnceLock<(Vec<Option<FieldRef>>, usize)>,
    output: Mutex<CsvWriter>,
    formatted: FormattedBlocks,
}

struct CsvWriter {
    destination: Destination,
    /// Held back until there are rows or the end, so that a join that fails at once prints nothing.
    header: Vec<u8>,
    /// Whether the only column is of a type that has no empty string, so that `""` is read as null.
    can_quote_null: bool,
    /// Whether a null's blank line is held back. Readers skip those at the end, so the last is written `""`.
    holds_null: bool,
}

impl CsvWriter {
    fn write(&mut self, rows: &[u8]) -> Result<()> {
        let header = std::mem::take(&mut self.header);
        let held: &[u8] = if self.holds_null { b"\n" } else { b"" };
        self.holds_null = self.can_quote_null && matches!(rows, [b'\n'] | [.., b'\n', b'\n']);
        let pieces = [&header, held, &rows[..rows.len() - usize::from(self.holds_null)]];
        pieces.iter().try_for_each(|bytes| self.destination.write_all(bytes)).map_err(write_failed)
    }

    fn finish(&mut self) -> Result<()> {
        let last: &[u8] = if std::mem::take(&mut self.holds_null) { b"\"\"\n" } else { b"" };
        self.write(last)?;
        self.destination.flush().map_err(write_failed)
    }
}

impl CsvSink {
    /// A sink that separates fields with `delimiter`.
    pub fn new(destination: Destination, delimiter: u8) -> Self {
        let output = Mutex::new(CsvWriter {
            destination,
            header: Vec::new(),
            can_quote_null: false,
            holds_null: false,
        });
        Self(Arc::new(Shared {
            delimiter,
            started: OnceLock::new(),
            output,
            formatted: FormattedBlocks::default(),
        }))
    }
}

impl Sink for CsvSink {
    fn lane_bytes(&self, _schema: &SchemaRef) -> RangeInclusive<usize> {
        *WORKING_BYTES.start()..=WORKING_BYTES.end() + MOST_KEPT_BYTES
    }

    fn start(&self, info: &OutputInfo) -> Result<()> {
        info.schema.fields().iter().try_for_each(|field| meaning::check_spelling(field))?;
        let CsvWriter { header, can_quote_null, .. } = &mut *self.0.output.lock();
        *can_quote_null = matches!(&info.schema.fields()[..], [only] if reads_back_typed(only.data_type()));
        for (column, field) in info.schema.fields().iter().enumerate() {
            header.extend((column > 0).then_some(self.0.delimiter));
            push_field(header, field.name().as_bytes(), self.0.delimiter);
        }
        header.push(b'\n');
        let working = (info.lane_bytes / 2).clamp(*WORKING_BYTES.start(), *WORKING_BYTES.end());
        self.0
            .formatted
            .limit
            .store(info.lane_bytes.saturating_sub(working).saturating_mul(info.lanes), Relaxed);
        let spelled =
            info.schema.fields().iter().map(|field| meaning::needs_spelling(field).then(|| field.clone()));
        self.0.started.get_or_init(|| (spelled.collect(), working));
        Ok(())
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        let (spelled, working) = self.0.started.get().expect("a sink is started before its lanes open");
        // A quarter each for pending text, spans, fields, and the slack of growing buffers.
        Ok(Box::new(CsvLane {
            shared: self.0.clone(),
            spelled: spelled.clone(),
            share: working / 4,
            text: Vec::new(),
        }))
    }

    fn finish(&self) -> Result<()> {
        self.0.output.lock().finish()
    }
}

struct CsvLane {
    shared: Arc<Shared>,
    spelled: Vec<Option<FieldRef>>,
    share: usize,
    text: Vec<u8>,
}

impl CsvLane {
    /// The text of a recipe's rows, in as few stretches of columns as their origins allow.
    fn stretches(&self, recipe: &Recipe, allowance: &mut Allowance) -> Gathered<Vec<FieldTexts>> {
        let (mut stretches, mut expanded) = (Vec::new(), Vec::new());
        let mut column = 0;
        while column < self.spelled.len() {
            let (cells, width) = match self.whole_stretch(recipe, column, allowance)? {
                Some(stretch) => stretch,
                None => {
                    let (started, array) = (Instant::now(), recipe.take(column, allowance)?);
                    let cells = match &self.spelled[column] {
                        Some(field) => {
                            format::format(&meaning::spell(field, &array)?, self.shared.delimiter, allowance)?
                        }
                        None => format::format(&array, self.shared.delimiter, allowance)?,
                    };
                    if has_runs(array.data_type()) {
                        expanded.push((column, plain_bytes(&array), started.elapsed()));
                    }
                    (cells, 1)
                }
            };
            stretches.push(cells);
            column += width;
        }
        expanded.into_iter().for_each(|(column, bytes, time)| recipe.note_decoded(column, bytes, time));
        Ok(stretches)
    }

    /// The text of one side's columns from `first` on, and their number, where it need not be formatted.
    fn whole_stretch(
        &self,
        recipe: &Recipe,
        first: usize,
        allowance: &mut Allowance,
    ) -> Gathered<Option<(FieldTexts, usize)>> {
        let same_side = |a: &Pick, b: &Pick| std::ptr::eq(a, b);
        let Some((pick, own)) = recipe.origin(first).filter(|_| self.spelled[first].is_none()) else {
            return Ok(None);
        };
        let of_pick =
            |column| recipe.origin(column).filter(|(other, _)| same_side(other, pick)).map(|origin| origin.1);
        let columns = (first..self.spelled.len())
            .take_while(|&column| self.spelled[column].is_none())
            .map_while(of_pick);
        let (delimiter, rows): (u8, &Selection) = (self.shared.delimiter, &pick.rows);

        if let Some((text, stored)) = pick.block.stored::<TextRows>(own) {
            let Some(field) = text.field_of(stored) else { return Ok(None) };
            let field_of = |column: usize| {
                let (_, stored) = pick.block.stored::<TextRows>(column)?;
                text.field_of(pick.block.are_stored_together(own, column).then_some(stored)?)
            };
            let width =
                columns.zip(field..).take_while(|&(column, next)| field_of(column) == Some(next)).count();
            let rows = pick.locate(own).rows;
            return Ok(Some((
                copy::copy(text, field..=field + width - 1, rows.indices(), delimiter, allowance)?,
                width,
            )));
        }
        if recipe.is_probe(pick) || first.checked_sub(1).and_then(of_pick).is_some() {
            return Ok(None);
        }
        let columns: Vec<usize> = columns.collect();
        if columns
            .iter()
            .any(|&column| pick.block.column(column).is_ok_and(|column| has_runs(column.data_type())))
        {
            return Ok(None);
        }
        let Some(formatted) = self.shared.formatted.get(&pick.block, &columns, rows.len())? else {
            return Ok(None);
        };
        let cells = formatted.take(&pick.block, rows.indices(), delimiter, self.share, allowance)?;
        Ok(cells.map(|cells| (cells, columns.len())))
    }
}

fn reads_back_typed(data_type: &DataType) -> bool {
    use DataType::*;
    let values = value_type(data_type);
    values.is_numeric() || matches!(values, Boolean | Date32 | Date64 | Timestamp(..))
}

fn has_runs(data_type: &DataType) -> bool {
    matches!(data_type, DataType::RunEndEncoded(..))
}

impl Lane for CsvLane {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        let step = (self.share / (size_of::<[u32; 2]>() * self.spelled.len().max(1))).min(PIECE_ROWS);
        let (delimiter, full) = (self.shared.delimiter, self.share / 2);
        in_pieces(recipe.rows(), step, Allowance { bytes: self.share, compact: false }, |rows, allowance| {
            let stretches = self.stretches(&recipe.slice(rows.clone()), allowance)?;
            let lines = Lines::new(&stretches, delimiter);
            for row in 0..rows.len() {
                if self.text.is_empty() {
                    self.text.reserve(full + full / 16);
                }
                lines.write(row, &mut self.text);
                self.text.push(b'\n');
                if self.text.len() >= full {
                    self.flush(out)?;
                }
            }
            Ok(())
        })
    }

    fn flush(&mut self, out: &mut dyn Outbox) -> Result<()> {
        if self.text.is_empty() {
            return Ok(());
        }
        let (text, shared) = (std::mem::take(&mut self.text), self.shared.clone());
        out.send(text.capacity(), Box::new(move || shared.output.lock().write(&text)))
    }
}
