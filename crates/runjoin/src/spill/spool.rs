//! Pieces of a side, written by many threads and read back as a source.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;

use super::file::{Extent, SpillArea, SpillFile};
use crate::error::Result;
use crate::gather::{Allowance, Selection, in_pieces};
use crate::memory::{Budget, Reservation};
use crate::plan::Weight;
use crate::size::{Footprint, physical_bytes};
use crate::source::{Access, Block, Facts, Part, Scan, ScanColumn, ScanRequest, Source};

/// The files of one writer.
const MOST_FILES: usize = 8;

/// Some rows, of about one block.
#[derive(Clone)]
pub struct Piece {
    rows: u32,
    bytes: u32,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Memory(Arc<(Vec<ArrayRef>, Reservation)>),
    Disk(Arc<SpillFile>, Extent),
}

impl Piece {
    pub fn rows(&self) -> usize {
        self.rows as usize
    }
}

/// Makes [`Piece`]s: in memory up to an allowance, and after that on disk.
pub struct SpoolWriter {
    schema: SchemaRef,
    area: Arc<SpillArea>,
    budget: Budget,
    piece_bytes: usize,
    memory: Mutex<(usize, Footprint)>,
    /// Writes to one file wait for each other in the kernel, so threads that write at once get one each.
    files: [Mutex<Option<Arc<SpillFile>>>; MOST_FILES],
}

impl SpoolWriter {
    pub fn new(
        schema: &SchemaRef,
        area: &Arc<SpillArea>,
        budget: &Budget,
        piece_bytes: usize,
        in_memory: usize,
    ) -> Self {
        let memory = Mutex::new((in_memory, Footprint::default()));
        Self {
            schema: schema.clone(),
            area: area.clone(),
            budget: budget.clone(),
            piece_bytes,
            memory,
            files: Default::default(),
        }
    }

    /// Stores the `rows` of `block`, in order.
    pub fn write(&self, block: &Block, rows: &Selection) -> Result<Vec<Piece>> {
        let row_bytes = block.bytes()? as f64 / block.rows().max(1) as f64;
        let expected_pieces =
            (rows.len() as f64 * row_bytes * 1.1 / self.piece_bytes as f64).ceil().max(1.0) as usize;
        let mut pieces = Vec::new();
        let allowance = Allowance { bytes: self.piece_bytes, compact: true };
        in_pieces(
            rows.len(),
            rows.len().div_ceil(expected_pieces).min(i32::MAX as usize),
            allowance,
            |part, allowance| {
                let sliced = (part.len() < rows.len()).then(|| rows.slice(part));
                let rows = sliced.as_ref().unwrap_or(rows);
                pieces.push(self.store(rows.len(), block.take(&self.schema, rows, allowance)?)?);
                Ok(())
            },
        )?;
        Ok(pieces)
    }

    /// Stores columns that are in compact form.
    pub fn store(&self, rows: usize, arrays: Vec<ArrayRef>) -> Result<Piece> {
        let bytes: usize = arrays.iter().map(|array| physical_bytes(array)).sum();
        let piece =
            |place| Piece { rows: rows as u32, bytes: u32::try_from(bytes).unwrap_or(u32::MAX), place };
        if let Some(reservation) = self.reserve(&arrays) {
            return Ok(piece(Place::Memory(Arc::new((arrays, reservation)))));
        }
        let mut slot = self
            .files
            .iter()
            .find_map(Mutex::try_lock)
            .unwrap_or_else(|| self.files[bytes % MOST_FILES].lock());
        let file = match &mut *slot {
            Some(file) => file,
            none => none.insert(Arc::new(self.area.create(&self.schema)?)),
        };
        let extent = file.write(rows, arrays, bytes)?;
        Ok(piece(Place::Disk(file.clone(), extent)))
    }

    fn reserve(&self, arrays: &[ArrayRef]) -> Option<Reservation> {
        let (allowance, footprint) = &mut *self.memory.lock();
        if *allowance == 0 {
            return None;
        }
        let bytes: usize = arrays.iter().map(|array| footprint.add(array)).sum();
        let mut reservation = self.budget.reservation();
        let fits = bytes <= *allowance && reservation.try_grow(bytes);
        *allowance = if fits { *allowance - bytes } else { 0 };
        fits.then_some(reservation)
    }
}

/// Pieces as a source: each is a part.
#[derive(Clone)]
pub struct Spool {
    schema: SchemaRef,
    pieces: Arc<[Piece]>,
}

impl Spool {
    pub fn new(schema: &SchemaRef, pieces: Vec<Piece>) -> Self {
        Self { schema: schema.clone(), pieces: pieces.into() }
    }

    pub fn weigh(pieces: &[Piece]) -> Weight {
        let sum = |of: fn(&Piece) -> u32| pieces.iter().map(|piece| u64::from(of(piece))).sum();
        Weight { rows: sum(|piece| piece.rows), bytes: sum(|piece| piece.bytes) }
    }
}

impl Source for Spool {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        let Weight { rows, bytes } = Self::weigh(&self.pieces);
        let in_memory = self.pieces.iter().all(|piece| matches!(piece.place, Place::Memory(_)));
        let access = if in_memory { Access::InMemory } else { Access::Seekable };
        Ok(Facts { access, rows: Some(rows), bytes: Some(bytes), ..Facts::default() })
    }

    /// Every column is given, whichever were asked for: the keys come first either way.
    fn scan(&self, _: &ScanRequest) -> Result<Box<dyn Scan>> {
        Ok(Box::new(self.clone()))
    }
}

impl Scan for Spool {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        Ok(self.pieces.get(index).map(|piece| Box::new(Some(piece.clone())) as _))
    }
}

impl Part for Option<Piece> {
    fn next(&mut self) -> Result<Option<Block>> {
        let Some(piece) = self.take() else { return Ok(None) };
        let arrays = match &piece.place {
            Place::Memory(held) => held.0.clone(),
            Place::Disk(file, extent) => file.read(*extent)?,
        };
        Ok(Some(Block::new(piece.rows(), arrays)))
    }
}
