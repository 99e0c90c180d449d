//! Values as they lie in a decompressed page, and picking some of them.

use std::ops::Range;

use arrow_buffer::Buffer;
use bytes::Bytes;
use runjoin_arrays::bytes::head;

use super::reuse::Reuse;
use super::values::{Flat, Numbers, Order, PresentValues, SIGN, ValueLayout};
use crate::parquet::format::FormatResult;
use crate::parquet::format::fragments::Fragment;

const CUT_SHORT: &str = "a page ends before its values do";
/// What comes before a byte array of varying length.
const LENGTH_BYTES: usize = 4;

/// Positions in a slice.
pub enum Picks<'a> {
    Each(&'a [u32]),
    Ranges(&'a [Range<u32>]),
}

impl Picks<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Each(each) => each.len(),
            Self::Ranges(ranges) => ranges.iter().map(Range::len).sum(),
        }
    }

    pub fn of<T: Copy>(&self, items: &[T]) -> Vec<T> {
        match self {
            Self::Each(each) => each.iter().map(|&at| items[at as usize]).collect(),
            Self::Ranges(ranges) => {
                let mut picked = Vec::with_capacity(self.len());
                ranges
                    .iter()
                    .for_each(|at| picked.extend_from_slice(&items[at.start as usize..at.end as usize]));
                picked
            }
        }
    }
}

/// Consecutive values in the PLAIN encoding.
pub struct PlainValues {
    bytes: Bytes,
    /// Where each is, without its length. Numbers need none.
    spans: Vec<[u32; 2]>,
    layout: ValueLayout,
    pub count: usize,
    /// Where `bytes` start in their page, and any of its fragments that they overlap.
    start: usize,
    fragments: Vec<Fragment>,
}

impl PlainValues {
    /// The `count` values with which `rest` starts, which then starts after them.
    pub fn take_from(rest: &mut Bytes, count: usize, layout: ValueLayout) -> FormatResult<Self> {
        if count.saturating_mul(layout.width.unwrap_or(LENGTH_BYTES)) > rest.len() {
            return Err(CUT_SHORT.into());
        }
        let (spans, len) = match layout.width {
            Some(width) if layout.has_numbers() => (Vec::new(), count * width),
            Some(width) => (
                (0..count).map(|at| [(at * width) as u32, ((at + 1) * width) as u32]).collect(),
                count * width,
            ),
            None => {
                let (mut spans, mut end, bytes) = (vec![[0; 2]; count], 0, &rest[..]);
                for span in &mut spans {
                    let len = bytes.get(end..).and_then(<[u8]>::first_chunk).ok_or(CUT_SHORT)?;
                    let start = end + LENGTH_BYTES;
                    end = start + u32::from_le_bytes(*len) as usize;
                    *span = [start as u32, end as u32];
                }
                (spans, end)
            }
        };
        if len > rest.len() {
            return Err(CUT_SHORT.into());
        }
        Ok(Self { bytes: rest.split_to(len), spans, layout, count, start: 0, fragments: Vec::new() })
    }

    /// The same values, known to be at `start` in a page that has these `fragments`.
    pub fn among(self, start: usize, fragments: &[Fragment]) -> Self {
        let overlaps =
            |own: &&Fragment| !self.layout.has_numbers() && own.place.start < start + self.bytes.len();
        Self { start, fragments: fragments.iter().filter(overlaps).cloned().collect(), ..self }
    }

    /// Tells `reuse` of the fragments in `picked`, which is about to be written from `position` on.
    pub fn offer_fragments(&self, picked: &Flat, mut position: usize, reuse: &mut Reuse) {
        let (Flat::Spans(spans), [_, ..]) = (picked, &self.fragments[..]) else { return };
        for bytes in spans.ranges() {
            let in_page = self.start + bytes.start..self.start + bytes.end;
            self.fragments.iter().for_each(|fragment| reuse.note(fragment, &in_page, position));
            position += bytes.len();
        }
    }

    /// The size of `picks` in the PLAIN encoding.
    pub fn bytes_of(&self, picks: &Picks) -> usize {
        let len = |[start, end]: [u32; 2]| (end - start) as usize + LENGTH_BYTES;
        match (self.layout.width, picks) {
            (Some(width), _) => width * picks.len(),
            (None, Picks::Each(each)) => each.iter().map(|&at| len(self.spans[at as usize])).sum(),
            (None, Picks::Ranges(ranges)) => (ranges.iter().filter(|at| !at.is_empty()))
                .map(|at| len([self.spans[at.start as usize][0], self.spans[at.end as usize - 1][1]]))
                .sum(),
        }
    }

    pub fn pick(&self, picks: &Picks) -> Flat {
        match self.layout.width {
            Some(4) if self.layout.has_numbers() => Flat::Four(self.numbers(picks)),
            Some(8) if self.layout.has_numbers() => Flat::Eight(self.numbers(picks)),
            width => Flat::Spans(Spans {
                bytes: self.bytes.clone(),
                spans: picks.of(&self.spans),
                length_bytes: if width.is_some() { 0 } else { LENGTH_BYTES },
                flip: if self.layout.order == Order::Decimal { SIGN } else { 0 },
            }),
        }
    }

    fn numbers<const WIDTH: usize>(&self, picks: &Picks) -> Numbers<WIDTH> {
        let bytes = match picks {
            Picks::Ranges([at]) => {
                self.bytes.slice(at.start as usize * WIDTH..at.end as usize * WIDTH).into()
            }
            _ => Buffer::from_vec(picks.of(self.bytes.as_chunks::<WIDTH>().0).into_flattened()),
        };
        Numbers::new(bytes, self.layout.order)
    }
}

/// Byte arrays that are still in their page.
pub struct Spans {
    bytes: Bytes,
    spans: Vec<[u32; 2]>,
    length_bytes: usize,
    flip: u64,
}

impl Spans {
    /// Where the values are with their lengths, neighbours together.
    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let neighbours = self.spans.chunk_by(|[_, end], [start, _]| end + self.length_bytes as u32 == *start);
        neighbours.map(|own| own[0][0] as usize - self.length_bytes..own[own.len() - 1][1] as usize)
    }
}

impl PresentValues for Spans {
    fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        let [start, end] = self.spans[index];
        &self.bytes[start as usize..end as usize]
    }

    #[inline]
    fn rank(&self, index: usize) -> u64 {
        head(self.get(index)).swap_bytes() ^ self.flip
    }

    fn write_plain(&self, out: &mut Vec<u8>) {
        self.ranges().for_each(|bytes| out.extend_from_slice(&self.bytes[bytes]));
    }
}
