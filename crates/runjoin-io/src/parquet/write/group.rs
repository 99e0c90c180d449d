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

use super::carry::{CarriedColumn, Carrying, WORTHWHILE_ROWS};
use super::chunk::FinishedChunk;
use super::codings::Codings;
use super::compress::Compressors;
use super::copy;
use super::encoder::Encoder;
use super::gatherer::{Gatherer, KnownRuns, ProbeCodes, rows_to_come};
use super::general::GeneralEncoder;
use super::leaf::LeafEncoder;
use super::schema::WrittenColumns;
use super::settings::FileSettings;
use super::thin::GroupRoom;
use crate::parquet::format::scratch::Scratch;

/// The most rows in a row group that is not copied.
const GROUP_ROWS: usize = 1 << 20;
/// Memory ends a row group with fewer rows and bytes only as a last resort.
const SMALL_GROUP_ROWS: usize = 1 << 15;
const SMALL_GROUP_BYTES: u64 = 16 << 20;
/// A row group ends at this size if it is thinned, so that the next one can use the same memory.
const MOST_THINNED_BYTES: usize = 32 << 20;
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
    /// It may go on from one row group to the next.
    carrying: Option<Carrying>,
}

#[derive(Default)]
struct Group {
    rows: usize,
    /// For each column, from its first rows on.
    encoders: Vec<Option<Encoder>>,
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
            compressors: Compressors::new(settings.compression()),
            idle,
            group_bytes,
            piece_bytes,
            scratch: Scratch::new(settings.spill_dir.clone()),
            is_reversed: lane % 2 == 1,
            piece_size: PieceSize::new(GROUP_ROWS, Allowance { bytes: piece_bytes, compact: false }),
            expected_rows: GROUP_ROWS.min(group_bytes / (2 * columns.descriptor.num_columns())),
            probe_codes: Vec::new(),
            group: Group::default(),
            carrying: None,
            columns,
        }
    }

    /// Carries some columns of the recipes that follow. For a copy, the last row group must be closed.
    pub fn begin_carrying(&mut self, mut carrying: Carrying, send: &mut Send) -> Result<()> {
        self.stop_carrying()?;
        if self.group.rows >= WORTHWHILE_ROWS && self.has_unsuited_encoder(Some(&carrying)) {
            self.close(send)?;
        }
        for (carried, encoder) in carrying.columns.iter_mut().zip(&self.group.encoders) {
            carried.take_if(|_| matches!(encoder, Some(Encoder::General(_))));
        }
        self.carrying = Some(carrying);
        Ok(())
    }

    /// Whether some column's encoder cannot take rows in the form that they have with `carrying`.
    fn has_unsuited_encoder(&self, carrying: Option<&Carrying>) -> bool {
        self.group.encoders.iter().enumerate().any(|(column, encoder)| {
            let is_carried = carrying.is_some_and(|carrying| carrying.columns[column].is_some());
            matches!(
                (encoder, is_carried),
                (Some(Encoder::General(_)), true) | (Some(Encoder::Leaves(_)), false)
            )
        })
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
        if self.carrying.as_ref().is_some_and(|carrying| !carrying.continues(recipe)) {
            self.stop_carrying()?;
        }
        if self.has_unsuited_encoder(self.carrying.as_ref()) {
            self.close(send)?;
        }
        let mut start = 0;
        while start < recipe.rows() {
            if self.group.rows >= self.group_rows() {
                self.close(send)?;
            }
            let room = (self.group_rows() - self.group.rows).min(self.most_thinned_rows());
            let (wanted, mut size) = ((recipe.rows() - start).min(room), self.piece_size);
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
        self.stop_carrying()
    }

    /// Ends the row group, if it has any rows.
    pub fn close(&mut self, send: &mut Send) -> Result<()> {
        self.thin(self.rows_to_copy() == Some(self.group.rows), true)?;
        let Group { rows, encoders } = std::mem::take(&mut self.group);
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
                let carrying = self.carrying.as_ref().expect("a column is encoded or copied");
                let carried = carrying.columns[column].as_ref().expect("a column is encoded or copied");
                copy::chunks(&carrying.part, carried.source, &mut memory)
            };
            chunks.extend(encoded.map_or_else(copied, Ok)?);
        }
        self.expected_rows = rows;
        send(chunks)
    }

    /// The rows of the input's row group, while this one may yet be a copy of it.
    fn rows_to_copy(&self) -> Option<usize> {
        self.carrying.as_ref()?.rows_to_copy()
    }

    fn group_rows(&self) -> usize {
        self.rows_to_copy().unwrap_or(GROUP_ROWS)
    }

    /// The rows to note at a time, so that a row group can end near its size.
    fn most_thinned_rows(&self) -> usize {
        let thinned = self.carrying.as_ref().filter(|carrying| carrying.rows_to_copy().is_none());
        thinned.map_or(usize::MAX, |carrying| (self.group_bytes / 4).div_ceil(carrying.bytes_of(1).max(1)))
    }

    fn is_carried(&self, column: usize) -> bool {
        self.carrying.as_ref().is_some_and(|carrying| carrying.columns[column].is_some())
    }

    fn open_encoder(&mut self, column: usize) -> Result<()> {
        if self.group.encoders[column].is_some() {
            return Ok(());
        }
        let leaves = self.columns.descriptor.num_columns();
        let share = match self.carrying.as_ref().filter(|carrying| carrying.rows_to_copy().is_some()) {
            // Beside copied chunks, the row group is as long as the input's, and its pages must not be too many.
            Some(carrying) => {
                let copied = carrying.columns.iter().flatten().filter(|column| column.can_be_copied).count();
                self.group_bytes / (4 * (leaves - copied).max(1))
            }
            None => self.group_bytes / (8 * leaves),
        };
        let (page_bytes, written) = (share.clamp(LEAST_PAGE_BYTES, PAGE_BYTES), &self.columns.each[column]);
        let most_rows = MOST_THINNED_BYTES / self.carrying.as_ref().map_or(0, |own| own.bytes_of(1)).max(1);
        let expected_rows =
            self.rows_to_copy().unwrap_or(self.expected_rows.min(most_rows).max(self.group.rows));
        self.group.encoders[column] = Some(match written.flat {
            Some(layout) => {
                let mut encoder = LeafEncoder::new(written.stored.clone(), layout, page_bytes, expected_rows);
                let categories = written.categories.as_ref().and_then(Categories::values);
                categories.map_or(Ok(()), |categories| encoder.order_by(categories))?;
                Encoder::Flat(encoder.into())
            }
            None if self.is_carried(column) => {
                let leaves = self.columns.descriptor.columns()[written.leaves.clone()].iter();
                let open = |leaf: &Arc<_>| {
                    LeafEncoder::of_leaf(written.stored.clone(), leaf, page_bytes, expected_rows)
                };
                Encoder::Leaves(leaves.map(open).collect())
            }
            None => Encoder::General(
                GeneralEncoder::new(&written.stored, self.compressors.compression, page_bytes).into(),
            ),
        });
        Ok(())
    }

    /// Gathers every column before encoding any, so that a refusal has no effect.
    fn write_piece(
        &mut self,
        piece: &Recipe,
        codings: Option<&Codings>,
        allowance: &mut Allowance,
    ) -> Gathered<()> {
        self.group.encoders.resize_with(self.columns.each.len(), || None);
        let is_gathered: Vec<bool> =
            (0..self.columns.each.len()).map(|column| !self.is_carried(column)).collect();
        (0..is_gathered.len())
            .filter(|&column| is_gathered[column])
            .try_for_each(|column| self.open_encoder(column))?;
        self.probe_codes.resize_with(self.columns.each.len(), ProbeCodes::default);
        let memory = AtomicUsize::new(self.memory());
        let columns = self.group.encoders.iter_mut().zip(&mut self.probe_codes).enumerate();
        let mut columns: Vec<_> = columns
            .filter(|(column, _)| is_gathered[*column])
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
        self.carrying.iter_mut().for_each(|carrying| carrying.keep(piece));
        self.group.rows += piece.rows();
        Ok(())
    }

    fn stop_carrying(&mut self) -> Result<()> {
        self.thin(false, false)?;
        self.carrying = None;
        Ok(())
    }

    /// Gives the encoders the rows that have been noted, but for the columns that `is_copy` leaves to be copied.
    fn thin(&mut self, is_copy: bool, goes_on: bool) -> Result<()> {
        let Some(carrying) = self.carrying.as_mut().filter(|carrying| carrying.kept.len() > 0) else {
            return Ok(());
        };
        let is_thinned = |column: &Option<CarriedColumn>| {
            column.as_ref().is_some_and(|own| !(is_copy && own.can_be_copied))
        };
        let is_thinned: Vec<bool> = carrying.columns.iter().map(is_thinned).collect();
        if !is_copy {
            carrying.give_up_copy();
        }
        (0..is_thinned.len())
            .filter(|&column| is_thinned[column])
            .try_for_each(|column| self.open_encoder(column))?;

        let (used, leaves) = (self.memory().into(), self.columns.descriptor.num_columns());
        let room = GroupRoom { limit: self.group_bytes, leaves, used, scratch: (&mut self.scratch).into() };
        let carrying = self.carrying.as_mut().expect("it has rows");
        let columns = carrying.columns.iter_mut().zip(&mut self.group.encoders).zip(is_thinned);
        let columns: Vec<_> = columns
            .filter_map(|((column, encoder), is_thinned)| {
                Some((column.as_mut().filter(|_| is_thinned)?, encoder.as_mut()?))
            })
            .collect();
        let rows = (&*carrying.part, &carrying.kept, goes_on && !is_copy);
        self.idle.map(carrying.kept.span().len() * columns.len(), columns, |(column, encoder)| {
            self.compressors.with_one(|compressor| column.thin(rows, encoder.leaves(), compressor, &room))
        })?;
        carrying.clear();
        Ok(())
    }

    fn memory(&self) -> usize {
        let noted = self.carrying.as_ref().map_or(0, |carrying| carrying.kept.memory());
        noted + self.group.encoders.iter().flatten().map(Encoder::memory).sum::<usize>()
    }

    fn keep_within_memory(&mut self, send: &mut Send) -> Result<()> {
        let is_copy = self.rows_to_copy().is_some();
        let to_thin =
            self.carrying.as_ref().filter(|_| !is_copy).map_or(0, |own| own.bytes_of(own.kept.len()));
        let bytes = self.scratch.contents().len().saturating_add(self.group_bytes.max(to_thin) as u64);
        let is_small = self.group.rows < SMALL_GROUP_ROWS && bytes < SMALL_GROUP_BYTES;
        if is_copy || is_small {
            self.free_memory()?;
        }
        if is_copy {
            self.free_general_memory()?;
        }
        let is_full = match () {
            // Giving up a copy costs far more than the page index that has outgrown its share.
            () if is_copy => self.memory() > self.group_bytes + self.group_bytes / 2,
            () if is_small => self.memory() > self.group_bytes,
            () if to_thin > MOST_THINNED_BYTES => true,
            // Dictionaries and open pages come on top of the thinned bytes.
            () => self.memory().saturating_add(to_thin.saturating_add(to_thin / 2)) > self.group_bytes,
        };
        if is_full { self.close(send) } else { Ok(()) }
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
        let mut flat: Vec<_> = self.group.encoders.iter_mut().flatten().flat_map(Encoder::leaves).collect();
        // Large dictionaries go first, then finished pages, and small dictionaries only if that is not enough.
        flat.sort_by_key(|encoder| std::cmp::Reverse(encoder.dictionary_memory()));
        let is_large = |encoder: &LeafEncoder| encoder.dictionary_memory() > self.group_bytes / 8;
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
