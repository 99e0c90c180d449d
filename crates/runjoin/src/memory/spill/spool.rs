//! A list of segments, which is read back as a source.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use runjoin_runtime::Result;
use runjoin_table::source::{Access, Block, Facts, Part, Scan, ScanColumn, ScanRequest, Source};

use super::index::SegmentIndex;
use super::writer::{Extent, Segment, SegmentPlace, SpoolWriter};
use crate::memory::{Reservation, Weight};

/// The file of an extent whose offset is a position among the segments in memory.
const IN_MEMORY: u32 = u32::MAX;

/// Segments of one writer.
pub struct Spool {
    writer: Arc<SpoolWriter>,
    index: SegmentIndex,
    in_memory: Vec<(Vec<ArrayRef>, Reservation)>,
    len: usize,
    weight: Weight,
}

impl Spool {
    pub fn new(writer: impl Into<Arc<SpoolWriter>>) -> Self {
        Self {
            writer: writer.into(),
            index: SegmentIndex::default(),
            in_memory: Vec::new(),
            len: 0,
            weight: Weight::default(),
        }
    }

    /// What makes its segments.
    pub fn writer(&self) -> &Arc<SpoolWriter> {
        &self.writer
    }

    /// Leaves an empty spool of the same writer.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.writer.clone()))
    }

    pub fn push(&mut self, Segment { rows, bytes, place }: Segment) -> Result<()> {
        self.len += 1;
        self.weight =
            Weight { rows: self.weight.rows + rows as u64, bytes: self.weight.bytes + bytes as u64 };
        match place {
            SegmentPlace::Memory(arrays, reservation) => {
                let offset = self.in_memory.len() as u64;
                self.in_memory.push((arrays, reservation));
                self.index.push(Extent { file: IN_MEMORY, offset, rows: rows as u32, ..Extent::default() });
                Ok(())
            }
            SegmentPlace::Disk(extent) => {
                self.index.push(extent);
                self.index.write_full_pages(&self.writer)
            }
        }
    }

    pub fn extend(&mut self, segments: Vec<Segment>) -> Result<()> {
        segments.into_iter().try_for_each(|segment| self.push(segment))
    }

    /// The number of segments.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn into_reader(self) -> Arc<SpoolReader> {
        Arc::new(SpoolReader(Arc::new(self)))
    }

    pub fn weight(&self) -> Weight {
        self.weight
    }
}

/// A finished spool as a source, of which each segment is a part.
#[derive(Clone)]
pub struct SpoolReader(Arc<Spool>);

impl Source for SpoolReader {
    fn schema(&self) -> SchemaRef {
        self.0.writer.schema().clone()
    }

    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        let access = if self.0.in_memory.len() == self.0.len { Access::InMemory } else { Access::Seekable };
        Ok(Facts {
            access,
            rows: Some(self.0.weight.rows),
            bytes: Some(self.0.weight.bytes),
            ..Facts::default()
        })
    }

    /// Every column is given, whichever were asked for: the keys come first either way.
    fn scan(&self, _: &ScanRequest) -> Result<Box<dyn Scan>> {
        Ok(Box::new(self.clone()))
    }
}

impl Scan for SpoolReader {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let extent = self.0.index.get(index, &self.0.writer)?;
        Ok(extent.map(|extent| Box::new(Unread(self.0.clone(), Some(extent))) as _))
    }
}

/// A segment, until it has been given.
struct Unread(Arc<Spool>, Option<Extent>);

impl Part for Unread {
    fn next(&mut self) -> Result<Option<Block>> {
        let Some(extent) = self.1.take() else { return Ok(None) };
        Ok(Some(match extent.file {
            IN_MEMORY => Block::new(extent.rows as usize, self.0.in_memory[extent.offset as usize].0.clone()),
            _ => self.0.writer.read(extent)?,
        }))
    }
}
