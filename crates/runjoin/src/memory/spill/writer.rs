//! Making segments of a side, on many threads at once, and reading each back.

use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use arrow_buffer::MutableBuffer;
use arrow_schema::SchemaRef;
use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;
use runjoin_arrays::gather::{Allowance, Selection, in_pieces};
use runjoin_arrays::size::{Footprint, physical_bytes};
use runjoin_runtime::{Error, Result};
use runjoin_table::source::{Block, Deferred};

use super::codec::Codec;
use super::file::{SpillArea, SpillFile};
use crate::memory::{Budget, Reservation};

/// The files of one writer.
const MOST_FILES: usize = 8;

/// Some rows, of about one block, or a single row that is larger.
pub struct Segment {
    pub(super) rows: usize,
    pub(super) bytes: usize,
    pub(super) place: SegmentPlace,
}

pub(super) enum SegmentPlace {
    Memory(Vec<ArrayRef>, Reservation),
    Disk(Extent),
}

impl Segment {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Where a segment lies in a writer's files.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Extent {
    pub offset: u64,
    pub len: u64,
    /// The length of a copy of the key columns that follows, or 0.
    pub keys_len: u64,
    pub file: u32,
    pub rows: u32,
}

/// Makes [`Segment`]s: in memory up to an allowance, and after that on disk. Its files close when it and its spools
/// are dropped.
pub struct SpoolWriter {
    schema: SchemaRef,
    codec: Codec,
    /// The positions of the key columns, and their codec.
    keys: Option<(Vec<usize>, Codec)>,
    area: Arc<SpillArea>,
    budget: Budget,
    segment_bytes: usize,
    memory: Mutex<(usize, Footprint)>,
    /// Writes to one file wait for each other in the kernel, so threads that write at once get one each.
    files: [OnceLock<SpillFile>; MOST_FILES],
    writing: [Mutex<()>; MOST_FILES],
}

impl SpoolWriter {
    pub fn new(
        schema: &SchemaRef,
        area: &Arc<SpillArea>,
        budget: &Budget,
        segment_bytes: usize,
        in_memory: usize,
    ) -> Self {
        Self {
            schema: schema.clone(),
            codec: Codec::new(schema.fields().iter().map(AsRef::as_ref)),
            keys: None,
            area: area.clone(),
            budget: budget.clone(),
            segment_bytes,
            memory: Mutex::new((in_memory, Footprint::default())),
            files: Default::default(),
            writing: Default::default(),
        }
    }

    /// Of a row that is larger than a segment, the columns at `positions` can then be read without the others.
    pub fn with_keys(self, positions: Vec<usize>) -> Self {
        let codec = Codec::new(positions.iter().map(|&position| self.schema.field(position)));
        Self { keys: Some((positions, codec)), ..self }
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn segment_bytes(&self) -> usize {
        self.segment_bytes
    }

    /// Stores the `rows` of `block`, in order.
    pub fn write(&self, block: &Block, rows: &Selection) -> Result<Vec<Segment>> {
        let row_bytes = block.bytes()? as f64 / block.rows().max(1) as f64;
        let expected_segments =
            (rows.len() as f64 * row_bytes * 1.1 / self.segment_bytes as f64).ceil().max(1.0) as usize;
        let mut segments = Vec::new();
        let allowance = Allowance { bytes: self.segment_bytes, compact: true };
        in_pieces(
            rows.len(),
            rows.len().div_ceil(expected_segments).min(i32::MAX as usize),
            allowance,
            |part, allowance| {
                let sliced = (part.len() < rows.len()).then(|| rows.slice(part));
                let rows = sliced.as_ref().unwrap_or(rows);
                segments.push(self.store(rows.len(), block.take(&self.schema, rows, allowance)?)?);
                Ok(())
            },
        )?;
        Ok(segments)
    }

    /// Stores columns that are in compact form.
    pub fn store(&self, rows: usize, arrays: Vec<ArrayRef>) -> Result<Segment> {
        let bytes = bytes_of(&arrays);
        if let Some(reservation) = self.reserve(&arrays) {
            return Ok(Segment { rows, bytes, place: SegmentPlace::Memory(arrays, reservation) });
        }
        let keys =
            if rows == 1 && bytes > self.segment_bytes { self.copy_keys(&arrays)? } else { Vec::new() };
        let extent = self.append(&self.codec.encode(rows, arrays, bytes)?, &keys)?;
        Ok(Segment { rows, bytes, place: SegmentPlace::Disk(Extent { rows: rows as u32, ..extent }) })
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

    /// The keys of one row, encoded. Nothing, if they are much of that row.
    fn copy_keys(&self, row: &[ArrayRef]) -> Result<Vec<u8>> {
        let Some((positions, codec)) = &self.keys else { return Ok(Vec::new()) };
        let keys: Vec<ArrayRef> = positions.iter().map(|&position| row[position].clone()).collect();
        let bytes = bytes_of(&keys);
        if 2 * bytes > bytes_of(row) { Ok(Vec::new()) } else { codec.encode(1, keys, bytes) }
    }

    /// Writes `bytes` and then any `keys` to a file that no other thread is writing, if there is one.
    pub(super) fn append(&self, bytes: &[u8], keys: &[u8]) -> Result<Extent> {
        let free = (0..MOST_FILES).find_map(|number| Some((number, self.writing[number].try_lock()?)));
        let any = bytes.len() / 16 % MOST_FILES;
        let (number, _writing) = free.unwrap_or_else(|| (any, self.writing[any].lock()));
        let file = match self.files[number].get() {
            Some(file) => file,
            None => {
                let created = self.area.create()?;
                self.files[number].get_or_init(|| created)
            }
        };
        let offset = file.append(bytes)?;
        if !keys.is_empty() {
            file.append(keys)?;
        }
        Ok(Extent {
            offset,
            len: bytes.len() as u64,
            keys_len: keys.len() as u64,
            file: number as u32,
            rows: 0,
        })
    }

    /// Fills `bytes` from `skip` bytes into `extent`.
    pub(super) fn read_at(&self, bytes: &mut [u8], extent: Extent, skip: u64) -> Result<()> {
        let file = self.files.get(extent.file as usize).and_then(OnceLock::get);
        file.ok_or_else(|| Error::Data("a spill file was damaged".into()))?
            .read_at(bytes, extent.offset + skip)
    }

    fn decode(&self, codec: &Codec, extent: Extent, skip: u64, len: u64) -> Result<Vec<ArrayRef>> {
        let mut bytes = MutableBuffer::from_len_zeroed(len as usize);
        self.read_at(&mut bytes, extent, skip)?;
        codec.decode(bytes.into())
    }

    pub(super) fn read(self: &Arc<Self>, extent: Extent) -> Result<Block> {
        let Some((positions, codec)) = self.keys.as_ref().filter(|_| extent.keys_len > 0) else {
            return Ok(Block::new(extent.rows as usize, self.decode(&self.codec, extent, 0, extent.len)?));
        };
        let keys = positions.iter().copied().zip(self.decode(codec, extent, extent.len, extent.keys_len)?);
        let row = LargeRow { writer: self.clone(), extent, keys: keys.collect(), whole: OnceLock::new() };
        Ok(Block::deferred(1, Vec::new(), self.schema.fields().len(), Box::new(row)))
    }
}

fn bytes_of(arrays: &[ArrayRef]) -> usize {
    arrays.iter().map(|array| physical_bytes(array)).sum()
}

/// A row that stays on disk for as long as only its keys are asked for.
struct LargeRow {
    writer: Arc<SpoolWriter>,
    extent: Extent,
    keys: Vec<(usize, ArrayRef)>,
    whole: OnceLock<Result<Vec<ArrayRef>>>,
}

impl Deferred for LargeRow {
    fn decode(&self, column: usize) -> Result<ArrayRef> {
        if let Some((_, key)) = self.keys.iter().find(|(position, _)| *position == column) {
            return Ok(key.clone());
        }
        let read = || self.writer.decode(&self.writer.codec, self.extent, 0, self.extent.len);
        self.whole.get_or_init(read).as_ref().map(|arrays| arrays[column].clone()).map_err(Error::clone)
    }
}
