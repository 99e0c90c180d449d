//! Building row groups, one after another, within a share of memory.
//!
//! A row group normally ends when its memory is used up. One whose chunks are being copied cannot end before
//! the input's does, and one that is still tiny should not, so those set their pages aside in a temporary file
//! and give up dictionaries instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use arrow_array::RecordBatch;
use runjoin::Result;
use runjoin_arrays::gather::{Allowance, Gathered, PieceSize, Selection};
use runjoin_arrays::meaning::Categories;
use runjoin_runtime::workers::Idle;
use runjoin_table::sink::Recipe;
use runjoin_table::source::Block;

use super::chunk::FinishedChunk;
use super::codings::Codings;
use super::compress::Compressors;
use super::copy::Copying;
use super::encoder::Encoder;
use super::flat::{ColumnRows, FlatEncoder};
use super::gatherer::{Gatherer, KnownRuns, ProbeCodes, rows_to_come};
use super::general::GeneralEncoder;
use super::schema::WrittenColumns;
use super::settings::FileSettings;
use crate::parquet::format::scratch::Scratch;

/// The most rows in a row group that is not copied.
const GROUP_ROWS: usize = 1 << 20;
/// Memory ends a row group with fewer rows and bytes only as a last resort.
const SMALL_GROUP_ROWS: usize = 1 << 15;
const SMALL_GROUP_BYTES: u64 = 16 << 20;
/// The size of a page before compression, where memory allows.
const PAGE_BYTES: usize = 256 << 10;
const LEAST_PAGE_BYTES: usize = 4 << 10;

/// Takes each finished row group.
pub type Send<'a> = dyn FnMut(Vec<FinishedChunk>) -> Result<()> + 'a;

pub struct GroupWriter {
    columns: Arc<WrittenColumns>,
    compressors: Compressors,
    idle: Idle,
    group_bytes: usize,
    piece_bytes: usize,
    /// Whether columns are gathered last first, so that two lanes work out different dictionaries at once.
    is_reversed: bool,
    /// The rows gathered at a time.
    piece_size: PieceSize,
    /// A guess at the rows that a row group will reach.
    expected_rows: usize,
    /// For each column.
    probe_codes: Vec<ProbeCodes>,
    scratch: Scratch,
    group: Group,
}

#[derive(Default)]
struct Group {
    rows: usize,
    /// For each column, from its first rows on.
    encoders: Vec<Option<Encoder>>,
    copy: Option<Copying>,
}

impl GroupWriter {
    pub fn new(
        settings: &FileSettings,
        columns: Arc<WrittenColumns>,
        group_bytes: usize,
        lane: usize,
        idle: Idle,
    ) -> Self {
        let piece_bytes = settings.shares.piece.min(group_bytes / 4);
        Self {
            compressors: Compressors::new(settings.compression),
            idle,
            group_bytes,
            piece_bytes,
            scratch: Scratch::new(settings.spill_dir.clone()),
            is_reversed: lane % 2 == 1,
            piece_size: PieceSize::new(GROUP_ROWS, Allowance { bytes: piece_bytes, compact: false }),
            expected_rows: GROUP_ROWS.min(group_bytes / (2 * columns.descriptor.num_columns())),
            probe_codes: Vec::new(),
            group: Group::default(),
            columns,
        }
    }

    /// Makes the next row group a copy, if the recipes allow. The last one must be closed.
    pub fn begin_copy(&mut self, copy: Copying) {
        self.group.copy = Some(copy);
    }

    pub fn push_batch(&mut self, batch: RecordBatch, send: &mut Send) -> Result<()> {
        let (rows, block) = (batch.num_rows(), Block::new(batch.num_rows(), batch.columns().iter().cloned()));
        self.push(
            &Recipe::of_block(batch.schema(), block.into(), Selection::range(0..rows), self.piece_bytes),
            None,
            send,
        )
    }

    pub fn push(&mut self, recipe: &Recipe, codings: Option<&Codings>, send: &mut Send) -> Result<()> {
        if self.group.copy.as_ref().is_some_and(|copy| !copy.continues(recipe, self.group.rows)) {
            self.give_up_copy()?;
        }
        let mut start = 0;
        while start < recipe.rows() {
            if self.group.rows >= self.group_rows() {
                self.close(send)?;
            }
            let (wanted, mut size) =
                ((recipe.rows() - start).min(self.group_rows() - self.group.rows), self.piece_size);
            let (rows, ()) = size.fit(wanted, |rows, allowance| {
                let sliced = (rows < recipe.rows()).then(|| recipe.slice(start..start + rows));
                self.write_piece(sliced.as_ref().unwrap_or(recipe), codings, allowance)
            })?;
            (start, self.piece_size) = (start + rows, size);
            self.keep_within_memory(send)?;
        }
        if self.group.rows >= self.group_rows() { self.close(send) } else { Ok(()) }
    }

    /// The probe part has no more recipes, so nothing of it need be kept.
    pub fn end_part(&mut self) -> Result<()> {
        self.probe_codes.clear();
        self.give_up_copy()
    }

    /// Ends the row group, if it has any rows.
    pub fn close(&mut self, send: &mut Send) -> Result<()> {
        if self.group.copy.as_ref().is_some_and(|copy| copy.rows != self.group.rows) {
            self.give_up_copy()?;
        }
        let Group { rows, encoders, copy } = std::mem::take(&mut self.group);
        self.scratch.renew();
        if rows == 0 {
            return Ok(());
        }
        let (mut chunks, mut memory) = (Vec::new(), self.group_bytes / 4);
        let finish =
            |encoder: Option<Encoder>| encoder.map(|encoder| encoder.finish(&self.compressors)).transpose();
        for (column, encoded) in
            self.idle.map(rows * encoders.len(), encoders, finish)?.into_iter().enumerate()
        {
            let copied = || {
                let (copy, source) = copy
                    .as_ref()
                    .and_then(|copy| Some((copy, copy.sources[column]?)))
                    .expect("a column is encoded or copied");
                self.compressors.with_one(|compressor| copy.chunks(source, compressor, &mut memory))
            };
            chunks.extend(encoded.map_or_else(copied, Ok)?);
        }
        self.expected_rows = rows;
        send(chunks)
    }

    fn group_rows(&self) -> usize {
        self.group.copy.as_ref().map_or(GROUP_ROWS, |copy| copy.rows)
    }

    fn expected_rows(&self) -> usize {
        self.group.copy.as_ref().map_or(self.expected_rows.max(self.group.rows), |copy| copy.rows)
    }

    fn is_copied(&self, column: usize) -> bool {
        self.group.copy.as_ref().is_some_and(|copy| copy.sources[column].is_some())
    }

    fn open_encoder(&mut self, column: usize) -> Result<()> {
        self.group.encoders.resize_with(self.columns.each.len(), || None);
        if self.group.encoders[column].is_none() && !self.is_copied(column) {
            let copied = self.group.copy.as_ref().map_or(0, |copy| copy.sources.iter().flatten().count());
            // Beside copied chunks, the row group is as long as the input's, and its pages must not be too many.
            let parts = if copied > 0 { 4 } else { 8 };
            let share = self.group_bytes / (parts * (self.columns.descriptor.num_columns() - copied));
            let (page_bytes, stored) =
                (share.clamp(LEAST_PAGE_BYTES, PAGE_BYTES), &self.columns.each[column].stored);
            self.group.encoders[column] = Some(match self.columns.each[column].flat {
                Some(layout) => {
                    let mut encoder =
                        FlatEncoder::new(stored.clone(), layout, page_bytes, self.expected_rows());
                    let categories =
                        self.columns.each[column].categories.as_ref().and_then(Categories::values);
                    categories.map_or(Ok(()), |categories| encoder.order_by(categories))?;
                    Encoder::Flat(encoder.into())
                }
                None => Encoder::General(
                    GeneralEncoder::new(stored, self.compressors.compression, page_bytes).into(),
                ),
            });
        }
        Ok(())
    }

    /// Gathers every column before encoding any, so that a refusal has no effect.
    fn write_piece(
        &mut self,
        piece: &Recipe,
        codings: Option<&Codings>,
        allowance: &mut Allowance,
    ) -> Gathered<()> {
        (0..self.columns.each.len()).try_for_each(|column| self.open_encoder(column))?;
        self.probe_codes.resize_with(self.columns.each.len(), ProbeCodes::default);
        let memory = AtomicUsize::new(self.memory());
        let columns = self.group.encoders.iter_mut().zip(&mut self.probe_codes).enumerate();
        let mut columns: Vec<_> = columns
            .filter_map(|(column, (encoder, codes))| Some((column, encoder.as_mut()?, codes)))
            .collect();
        if self.is_reversed {
            columns.reverse();
        }
        let (values, runs) = (piece.rows() * columns.len(), KnownRuns::default());
        // Gathering few rows of a block decodes all of them.
        let decoded = piece.probe_rows().map_or(0, |pick| pick.block.rows() * columns.len());
        let rows_to_come = rows_to_come(piece);
        let inputs = allowance.share_among(
            &self.idle,
            values.max(decoded),
            columns,
            |(column, encoder, probe_codes), allowance| {
                let mut gatherer =
                    Gatherer { recipe: piece, runs: &runs, rows_to_come, codings, probe_codes, allowance };
                let input = gatherer.input(column, &self.columns.each[column], encoder)?;
                Ok((column, encoder, input))
            },
        )?;
        self.idle.map(values, inputs, |(column, encoder, input)| {
            let noted = self.columns.each[column].has_runs.then(|| (input.plain_bytes(), Instant::now()));
            let before = encoder.memory();
            encoder.push(input, &self.compressors)?;
            // Columns that are alike all enlarge their dictionaries at the same row, by many times the piece's size.
            let growth = encoder.memory().saturating_sub(before);
            if memory.fetch_add(growth, Relaxed) + growth > self.group_bytes + self.group_bytes / 4
                && let Encoder::Flat(flat) = encoder
                && growth > flat.dictionary_memory() / 4
            {
                self.compressors.with_one(|compressor| flat.give_up_dictionary(compressor))?;
            }
            noted.inspect(|(bytes, started)| piece.note_decoded(column, *bytes, started.elapsed()));
            Ok(())
        })?;
        self.group.rows += piece.rows();
        Ok(())
    }

    /// Encodes the rows so far of the columns that were to be copied.
    fn give_up_copy(&mut self) -> Result<()> {
        let Some(Copying { part, sources, .. }) = self.group.copy.take() else { return Ok(()) };
        for (column, source) in
            sources.into_iter().enumerate().filter_map(|(column, source)| Some((column, source?)))
        {
            self.open_encoder(column)?;
            let (mut block, mut left) = (0, self.group.rows);
            while left > 0 {
                let array = part.decode(source, block)?;
                let array = array.slice(0, array.len().min(left));
                (block, left) = (block + 1, left - array.len());
                let values = super::convert::to_stored(
                    &array,
                    &self.columns.each[column].stored,
                    &mut Allowance::unlimited(),
                )?;
                self.group.encoders[column]
                    .as_mut()
                    .expect("it was opened")
                    .push(ColumnRows::Values(values), &self.compressors)?;
                self.free_memory()?;
                self.free_general_memory()?;
            }
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.group.encoders.iter().flatten().map(Encoder::memory).sum()
    }

    fn keep_within_memory(&mut self, send: &mut Send) -> Result<()> {
        let is_small = self.group.rows < SMALL_GROUP_ROWS
            && self.scratch.contents().len() + (self.group_bytes as u64) < SMALL_GROUP_BYTES;
        if self.group.copy.is_some() || is_small {
            self.free_memory()?;
        }
        if self.group.copy.is_some() {
            self.free_general_memory()?;
        }
        // Giving up a copy costs far more memory than the page index that has outgrown its share.
        let most = self.group_bytes + if self.group.copy.is_some() { self.group_bytes / 2 } else { 0 };
        if self.memory() > most { self.close(send) } else { Ok(()) }
    }

    /// The last resort of a row group that cannot end, since these columns then lose their statistics.
    fn free_general_memory(&mut self) -> Result<()> {
        if self.memory() <= self.group_bytes {
            return Ok(());
        }
        let share = self.group_bytes / self.group.encoders.iter().flatten().count();
        self.group.encoders.iter_mut().flatten().try_for_each(|encoder| match encoder {
            Encoder::General(encoder) if encoder.memory() > share / 2 => {
                encoder.set_pages_aside(&mut self.scratch)
            }
            _ => Ok(()),
        })
    }

    /// Gets back within the limit without ending the row group, as far as the flat columns allow.
    fn free_memory(&mut self) -> Result<()> {
        let mut excess = self.memory().saturating_sub(self.group_bytes);
        if excess == 0 {
            return Ok(());
        }
        excess += self.group_bytes / 8;
        let mut flat: Vec<&mut FlatEncoder> = Vec::new();
        for encoder in self.group.encoders.iter_mut().flatten() {
            if let Encoder::Flat(encoder) = encoder {
                flat.push(encoder);
            }
        }
        // Large dictionaries go first, then finished pages, and small dictionaries only if that is not enough.
        flat.sort_by_key(|encoder| std::cmp::Reverse(encoder.dictionary_memory()));
        let is_large = |encoder: &FlatEncoder| encoder.dictionary_memory() > self.group_bytes / 8;
        let large = flat.iter().take_while(|encoder| is_large(encoder)).count();
        let steps = (0..large).map(|at| (at, true)).chain((0..flat.len()).map(|at| (at, false)));
        for (at, is_dictionary) in steps.chain((large..flat.len()).flat_map(|at| [(at, true), (at, false)])) {
            let before = flat[at].memory();
            match is_dictionary {
                _ if excess == 0 => break,
                true => self.compressors.with_one(|compressor| flat[at].give_up_dictionary(compressor))?,
                false => flat[at].set_pages_aside(&mut self.scratch)?,
            }
            excess = (excess + flat[at].memory()).saturating_sub(before);
        }
        Ok(())
    }
}
