//! Where each of a spool's segments lies. The list is itself kept on disk, so its memory does not grow with the input.

use runjoin_runtime::Result;

use super::writer::{Extent, SpoolWriter};

const PAGE_EXTENTS: usize = 64;

/// A tree of pages that grows at its end, where the last page of each level is in memory.
#[derive(Default)]
pub(super) struct SegmentIndex {
    /// The first level has extents of segments, and each other has extents of pages of the level before it.
    levels: Vec<Vec<Extent>>,
}

impl SegmentIndex {
    pub fn push(&mut self, extent: Extent) {
        self.push_at(0, extent);
    }

    fn push_at(&mut self, level: usize, extent: Extent) {
        if level == self.levels.len() {
            self.levels.push(Vec::new());
        }
        self.levels[level].push(extent);
    }

    pub fn write_full_pages(&mut self, writer: &SpoolWriter) -> Result<()> {
        let mut level = 0;
        while let Some(extents) = self.levels.get_mut(level).filter(|extents| extents.len() >= PAGE_EXTENTS) {
            let rest = extents.split_off(extents.len() - extents.len() % PAGE_EXTENTS);
            let full = std::mem::replace(extents, rest);
            level += 1;
            for page in full.chunks(PAGE_EXTENTS) {
                self.push_at(level, writer.append(bytemuck::cast_slice(page), &[])?);
            }
        }
        Ok(())
    }

    /// The extent of segment `number`, or `None` past the last.
    pub fn get(&self, mut number: usize, writer: &SpoolWriter) -> Result<Option<Extent>> {
        for (level, extents) in self.levels.iter().enumerate().rev() {
            let mut segments_each = PAGE_EXTENTS.pow(level as u32);
            let Some(mut extent) = extents.get(number / segments_each).copied() else {
                number -= extents.len() * segments_each;
                continue;
            };
            while segments_each > 1 {
                (number, segments_each) = (number % segments_each, segments_each / PAGE_EXTENTS);
                let (page, skip) = (extent, number / segments_each * size_of::<Extent>());
                writer.read_at(bytemuck::bytes_of_mut(&mut extent), page, skip as u64)?;
            }
            return Ok(Some(extent));
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_schema::Schema;

    use super::*;
    use crate::memory::Budget;
    use crate::memory::spill::SpillArea;
    use crate::spec::JoinOptions;

    #[test]
    fn every_extent_is_found_while_few_stay_in_memory() {
        let area = SpillArea::new(&JoinOptions::default(), Default::default());
        let writer = SpoolWriter::new(&Arc::new(Schema::empty()), &area, &Budget::new(0), 0, 0);
        let (mut index, count) = (SegmentIndex::default(), 2 * PAGE_EXTENTS.pow(2) + 3 * PAGE_EXTENTS + 5);
        for number in 0..count {
            index.push(Extent { offset: number as u64, ..Extent::default() });
            // Several pages may fill between two writes.
            if number % 150 == 0 || number + 1 == count {
                index.write_full_pages(&writer).unwrap();
            }
        }
        assert_eq!(index.levels.iter().map(Vec::len).collect::<Vec<_>>(), [5, 3, 2]);
        for number in 0..=count {
            let offset = index.get(number, &writer).unwrap().map(|extent| extent.offset);
            assert_eq!(offset, (number < count).then_some(number as u64));
        }
    }
}
