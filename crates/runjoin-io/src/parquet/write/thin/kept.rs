//! The rows of a row group that are in the output, which ascend and may have gaps and repeats.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use runjoin_arrays::gather::bits::set_positions;
use runjoin_arrays::gather::{Selection, Shape};
use runjoin_arrays::runs::spans;

/// The most rows in a batch of [`KeptRows::for_batches`] that has repeats.
const BATCH_ROWS: usize = 1 << 13;

pub struct KeptRows {
    /// The row of the first bit.
    first: usize,
    /// A bit for each row, from the first that is kept to the last.
    mask: BooleanBufferBuilder,
    /// The rows that come more than once, and how many more times.
    repeats: Vec<[u32; 2]>,
    len: usize,
}

impl Default for KeptRows {
    fn default() -> Self {
        Self { first: 0, mask: BooleanBufferBuilder::new(0), repeats: Vec::new(), len: 0 }
    }
}

/// The rows from the first of `rows` to the last, if they ascend and none is missing.
pub fn ascending_span(rows: &Selection) -> Option<Range<usize>> {
    let (first, end) = match rows.shape() {
        _ if rows.is_empty() || rows.has_missing() => return None,
        Shape::Range(range) => (range.start, range.end),
        Shape::Ranges(ranges) if ranges.is_sorted_by(|a, b| a.start < a.end && a.end <= b.start + 1) => {
            (ranges.first()?.start, ranges.last().filter(|last| !last.is_empty())?.end)
        }
        Shape::Repeats { rows, .. } | Shape::Indices(rows) if rows.is_sorted() => {
            (*rows.first()?, rows.last()? + 1)
        }
        _ => return None,
    };
    Some(first as usize..end as usize)
}

impl KeptRows {
    /// The number of output rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The rows from the first to the last.
    pub fn span(&self) -> Range<usize> {
        self.first..self.first + self.mask.len()
    }

    /// Whether they are the first rows of the row group, once each.
    pub fn is_prefix(&self) -> bool {
        self.span() == (0..self.len) && self.repeats.is_empty()
    }

    pub fn memory(&self) -> usize {
        self.mask.capacity() / 8 + 8 * self.repeats.capacity()
    }

    /// Adds `rows`, counted from `base`. They must have an [`ascending_span`] that starts no earlier than the last row.
    pub fn add(&mut self, base: usize, rows: &Selection) {
        match rows.shape() {
            Shape::Range(range) => self.add_range(base, range),
            Shape::Ranges(ranges) => ranges.iter().for_each(|range| self.add_range(base, range)),
            Shape::Repeats { rows, ends } => rows
                .iter()
                .zip(spans(ends))
                .for_each(|(&row, span)| self.add_row(base + row as usize, span.len())),
            Shape::Indices(rows) if rows.is_sorted_by(|row, next| row < next) => {
                self.add_row(base + rows[0] as usize, 1);
                let position = |row: u32| base + row as usize - self.first;
                self.mask.resize(position(rows[rows.len() - 1]) + 1);
                let bytes = self.mask.as_slice_mut();
                rows.iter().for_each(|&row| bytes[position(row) / 8] |= 1 << (position(row) % 8));
                self.len += rows.len() - 1;
            }
            Shape::Indices(rows) => {
                rows.chunk_by(u32::eq).for_each(|same| self.add_row(base + same[0] as usize, same.len()))
            }
        }
    }

    fn add_range(&mut self, base: usize, rows: &Range<u32>) {
        self.add_row(base + rows.start as usize, 1);
        self.mask.append_n(rows.len() - 1, true);
        self.len += rows.len() - 1;
    }

    fn add_row(&mut self, row: usize, times: usize) {
        if self.len == 0 {
            self.first = row;
        }
        let is_new = row >= self.span().end;
        if is_new {
            self.mask.resize(row - self.first);
            self.mask.append(true);
        }
        self.len += times;
        match (self.repeats.last_mut(), (times - usize::from(is_new)) as u32) {
            (_, 0) => {}
            (Some([last, count]), more) if *last as usize == row => *count += more,
            (_, more) => self.repeats.push([row as u32, more]),
        }
    }

    /// How often `row` comes.
    pub fn times(&self, row: usize) -> usize {
        let rows = row..row + 1;
        self.distinct(&rows) + self.repeats_among(&rows).first().map_or(0, |&[_, more]| more as usize)
    }

    /// How many of `rows` come at all.
    pub fn distinct(&self, rows: &Range<usize>) -> usize {
        self.bits(rows).1.count_set_bits()
    }

    /// Whether each of `rows` comes exactly once.
    pub fn has_once(&self, rows: &Range<usize>) -> bool {
        self.distinct(rows) == rows.len() && self.repeats_among(rows).is_empty()
    }

    /// Gives `each` those of `rows` that come, as often as they do, counted from `base`.
    pub fn for_batches<E>(
        &self,
        rows: Range<usize>,
        base: usize,
        mut each: impl FnMut(&[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (start, bits) = self.bits(&rows);
        let (distinct, mut repeats) =
            (set_positions(&bits, (start - base) as u32), self.repeats_among(&rows));
        if repeats.is_empty() {
            return if distinct.is_empty() { Ok(()) } else { each(&distinct) };
        }
        let mut batch = Vec::new();
        for row in distinct {
            let is_repeated = repeats.first().is_some_and(|&[own, _]| own as usize == base + row as usize);
            let more =
                repeats.split_off(..usize::from(is_repeated)).and_then(<[_]>::first).map_or(0, |own| own[1]);
            for _ in 0..=more {
                if batch.len() == BATCH_ROWS {
                    each(&batch)?;
                    batch.clear();
                }
                batch.push(row);
            }
        }
        each(&batch)
    }

    /// The bits of those of `rows` that have any, and the row of the first.
    fn bits(&self, rows: &Range<usize>) -> (usize, BooleanBuffer) {
        let (start, end) = (rows.start.max(self.first), rows.end.min(self.span().end));
        match start < end {
            true => (start, BooleanBuffer::from_bits(self.mask.as_slice(), start - self.first, end - start)),
            false => (rows.start, BooleanBuffer::new_unset(0)),
        }
    }

    fn repeats_among(&self, rows: &Range<usize>) -> &[[u32; 2]] {
        let before = |row: usize| self.repeats.partition_point(|&[own, _]| (own as usize) < row);
        &self.repeats[before(rows.start)..before(rows.end)]
    }
}
