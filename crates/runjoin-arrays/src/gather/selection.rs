//! Which rows of a block go into an output batch.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_buffer::{BooleanBuffer, NullBuffer};
use runjoin_runtime::{Error, Result};

use super::bits::{self, SHORT_BITS};
use super::kernels;
use crate::check::are_run_ends;
use crate::runs::spans;

/// In place of a row number: this side has no row here, so its columns are null.
pub const NO_ROW: u32 = u32::MAX;
/// From this many consecutive rows on average, copying stretches beats gathering by index.
pub const LONG_STRETCH: usize = 8;

/// The cheapest description of a list of rows.
#[derive(Clone, Debug)]
pub enum Shape {
    /// Consecutive rows, which columns pass on without a copy.
    Range(Range<u32>),
    /// Several stretches of consecutive rows.
    Ranges(Vec<Range<u32>>),
    /// Each of `rows` (or [`NO_ROW`]) repeated up to the output position in `ends`.
    Repeats {
        /// The row of each run.
        rows: Vec<u32>,
        /// Strictly increasing output positions, as in run-end encoding.
        ends: Vec<u32>,
    },
    /// One row number, or [`NO_ROW`], for each output row.
    Indices(Vec<u32>),
}

/// A list of rows, with what every column needs to know about it worked out once.
#[derive(Clone, Debug)]
pub struct Selection {
    shape: Shape,
    len: usize,
    may_miss: bool,
    /// The rows that a column needs to have all that are named; `None` if the shape contradicts itself.
    reach: OnceLock<Option<u64>>,
    indices: OnceLock<Vec<u32>>,
    /// For [`Shape::Ranges`], the output position after each.
    range_ends: OnceLock<Vec<u32>>,
    present: OnceLock<Option<NullBuffer>>,
    /// For [`Shape::Indices`], its long stretches.
    stretches: OnceLock<Option<Vec<Range<u32>>>>,
    repeats: OnceLock<Option<Arc<Repeats>>>,
    /// Where the rows were chosen by a bitmap: the row of its first bit, and the bitmap.
    mask: Option<(u32, BooleanBuffer)>,
}

/// A selection as runs of one row each.
#[derive(Debug)]
pub struct Repeats {
    /// The row of each run.
    pub rows: Selection,
    /// The output position after each run.
    pub ends: Arc<[u32]>,
}

impl Selection {
    /// The rows that `shape` describes. It is checked when they are first taken.
    pub fn new(shape: Shape) -> Self {
        let (len, may_miss) = match &shape {
            Shape::Range(range) => (range.len(), false),
            Shape::Ranges(ranges) => (ranges.iter().map(Range::len).sum(), false),
            Shape::Repeats { rows, ends } => {
                (ends.last().map_or(0, |&end| end as usize), rows.contains(&NO_ROW))
            }
            Shape::Indices(rows) => (rows.len(), true),
        };
        Self {
            shape,
            len,
            may_miss,
            reach: OnceLock::new(),
            indices: OnceLock::new(),
            range_ends: OnceLock::new(),
            present: OnceLock::new(),
            stretches: OnceLock::new(),
            repeats: OnceLock::new(),
            mask: None,
        }
    }

    /// Consecutive rows.
    pub fn range(rows: Range<usize>) -> Self {
        let narrow = |row| u32::try_from(row).expect("row numbers fit in 32 bits");
        Self::new(Shape::Range(narrow(rows.start)..narrow(rows.end)))
    }

    /// Row numbers, none of which is [`NO_ROW`].
    pub fn of_rows(rows: Vec<u32>) -> Self {
        Self { may_miss: false, ..Self::new(Shape::Indices(rows)) }
    }

    /// Strictly ascending row numbers, as a range if they are consecutive.
    pub fn of_ascending(rows: Vec<u32>) -> Self {
        debug_assert!(rows.is_sorted_by(|row, next| row < next));
        match rows[..] {
            [first, .., last] if (last - first) as usize == rows.len() - 1 => {
                Self::new(Shape::Range(first..last + 1))
            }
            _ => Self::of_rows(rows),
        }
    }

    /// The rows whose bits are set, the first bit being that of row `base`.
    pub fn of_mask(base: u32, mask: &BooleanBuffer) -> Self {
        let rows = Self::of_ascending(bits::set_positions(mask, base));
        // Under a few rows for each of its words, the mask saves nothing.
        let is_dense = matches!(rows.shape, Shape::Indices(_)) && rows.len >= mask.len() / 16;
        Self { mask: is_dense.then(|| (base, mask.clone())), ..rows }
    }

    pub(super) fn mask(&self) -> Option<(u32, &BooleanBuffer)> {
        self.mask.as_ref().map(|(base, mask)| (*base, mask))
    }

    /// Stretches of rows, joined where one continues another.
    pub fn of_ranges(ranges: impl IntoIterator<Item = Range<u32>>) -> Self {
        let mut joined: Vec<Range<u32>> = Vec::new();
        for range in ranges {
            match joined.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => joined.push(range),
            }
        }
        Self::new(if joined.len() == 1 { Shape::Range(joined.remove(0)) } else { Shape::Ranges(joined) })
    }

    /// `len` times no row.
    pub fn missing(len: usize) -> Self {
        let runs = usize::from(len > 0);
        Self::new(Shape::Repeats { rows: vec![NO_ROW; runs], ends: vec![len as u32; runs] })
    }

    /// How the rows are described.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The number of output rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no output rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the shape is sound, and names no row that a column of `len` rows lacks. The rows are read only once,
    /// however many columns ask.
    pub(super) fn fits(&self, len: usize) -> bool {
        let of_rows = |rows: &[u32]| match self.may_miss {
            true => u64::from(kernels::highest(rows, 1)),
            false => u64::from(kernels::highest(rows, 0)) + u64::from(!rows.is_empty()),
        };
        let of_ranges = |ranges: &[Range<u32>]| {
            let (ascend, end) = (ranges.iter())
                .fold((true, 0), |(ascend, end), own| (ascend & (own.start <= own.end), own.end.max(end)));
            ascend.then_some(end.into())
        };
        let find = || match &self.shape {
            Shape::Range(range) => of_ranges(std::slice::from_ref(range)),
            Shape::Ranges(ranges) => of_ranges(ranges),
            Shape::Repeats { rows, ends } => {
                (rows.len() == ends.len() && are_run_ends(ends)).then(|| of_rows(rows))
            }
            Shape::Indices(rows) => Some(of_rows(rows)),
        };
        self.reach.get_or_init(find).is_some_and(|reach| reach <= len as u64)
    }

    /// Fails unless the rows can be taken from a column of `len` rows.
    pub fn check_within(&self, len: usize) -> Result<()> {
        if self.fits(len) {
            return Ok(());
        }
        Err(Error::Internal(match self.reach.get().copied().flatten() {
            Some(reach) => format!("row {} was asked of a column of {len} rows", reach - 1),
            None => "the runs or ranges of a selection are out of order".into(),
        }))
    }

    /// One row number, or [`NO_ROW`], for each output row. Expanded on first use.
    pub fn indices(&self) -> &[u32] {
        let expand = |fill: &dyn Fn(&mut Vec<u32>)| {
            self.indices.get_or_init(|| {
                let mut indices = Vec::with_capacity(self.len);
                fill(&mut indices);
                indices
            })
        };
        match &self.shape {
            Shape::Indices(rows) => rows,
            Shape::Range(range) => expand(&|out| out.extend(range.clone())),
            Shape::Ranges(ranges) => expand(&|out| ranges.iter().for_each(|range| out.extend(range.clone()))),
            Shape::Repeats { rows, ends } => self.indices.get_or_init(|| kernels::repeat(rows, ends)),
        }
    }

    /// The rows as stretches of consecutive ones, if those are long and no row is missing.
    pub(super) fn long_stretches(&self) -> Option<&[Range<u32>]> {
        let are_long = |stretches: usize, rows: usize| LONG_STRETCH * stretches <= rows;
        let breaks = |rows: &[u32]| {
            rows.iter()
                .zip(&rows[1..])
                .map(|(&row, &next)| u32::from(row.wrapping_add(1) != next))
                .sum::<u32>() as usize
        };
        let find = |rows: &[u32]| {
            // A glance rules out most selections.
            let may_be_long =
                breaks(rows.get(..64)?) < 32 && !self.has_missing() && are_long(breaks(rows), rows.len());
            let stretches =
                rows.chunk_by(|&row, &next| row + 1 == next).map(|rows| rows[0]..rows[0] + rows.len() as u32);
            may_be_long.then(|| stretches.collect())
        };
        match &self.shape {
            Shape::Range(range) => Some(std::slice::from_ref(range)),
            Shape::Ranges(ranges) => are_long(ranges.len(), self.len).then_some(ranges),
            Shape::Repeats { .. } => None,
            Shape::Indices(rows) => self.stretches.get_or_init(|| find(rows)).as_deref(),
        }
    }

    /// The rows as runs, if some row comes twice in succession.
    pub fn repeats(&self) -> Option<&Repeats> {
        let find = || {
            let (rows, ends) = match &self.shape {
                Shape::Repeats { rows, ends } => (rows.clone(), ends[..].into()),
                Shape::Indices(rows) => {
                    let lasts = kernels::run_lasts(rows)?;
                    (kernels::take(rows, &lasts), lasts.iter().map(|last| last + 1).collect())
                }
                _ => return None,
            };
            let is_range = !rows.contains(&NO_ROW) && rows.is_sorted_by(|&row, &next| row + 1 == next);
            let rows = if is_range { Self::of_ascending(rows) } else { Self::new(Shape::Indices(rows)) };
            Some(Arc::new(Repeats { rows, ends }))
        };
        self.repeats.get_or_init(find).as_deref()
    }

    /// Which output rows have a row on this side; `None` if all do.
    pub fn present(&self) -> Option<&NullBuffer> {
        let find = || {
            let bits = match &self.shape {
                _ if !self.may_miss => return None,
                Shape::Repeats { rows, ends } if self.len >= SHORT_BITS * rows.len() => {
                    repeat_bits(ends, |run| rows[run] != NO_ROW)
                }
                _ => bits::present_bits(self.indices()),
            };
            Some(NullBuffer::new(bits)).filter(|present| present.null_count() > 0)
        };
        self.present.get_or_init(find).as_ref()
    }

    /// Whether no output row has a row on this side.
    pub fn is_all_missing(&self) -> bool {
        match &self.shape {
            Shape::Repeats { rows, .. } => rows.iter().all(|&row| row == NO_ROW),
            _ => self.present().map_or(self.is_empty(), |present| present.null_count() == self.len),
        }
    }

    /// Whether some output row has no row on this side.
    pub fn has_missing(&self) -> bool {
        self.may_miss && (matches!(self.shape, Shape::Repeats { .. }) || self.present().is_some())
    }

    /// The `picked` ones of these rows. Taking them gives what taking these, and then `picked` of the result, would.
    pub fn compose<'a>(&'a self, picked: &'a Self) -> Cow<'a, Self> {
        assert!(picked.fits(self.len), "a row is not among {} rows", self.len);
        let composed = match (&self.shape, &picked.shape) {
            (_, Shape::Range(range)) if range.len() == self.len => return Cow::Borrowed(self),
            (Shape::Range(Range { start: 0, .. }), _) => return Cow::Borrowed(picked),
            (_, Shape::Range(range)) => {
                return Cow::Owned(self.slice(range.start as usize..range.end as usize));
            }
            (Shape::Repeats { rows, .. }, _)
                if rows.len() == 1 && !picked.is_empty() && !picked.has_missing() =>
            {
                return Cow::Owned(Self::new(Shape::Repeats {
                    rows: rows.clone(),
                    ends: vec![picked.len as u32],
                }));
            }
            _ => {
                let own = self.indices();
                picked.indices().iter().map(|&row| own.get(row as usize).copied().unwrap_or(NO_ROW)).collect()
            }
        };
        let may_miss = self.has_missing() || picked.has_missing();
        Cow::Owned(if may_miss { Self::new(Shape::Indices(composed)) } else { Self::of_rows(composed) })
    }

    /// The output rows in `part`.
    pub fn slice(&self, part: Range<usize>) -> Self {
        assert!(part.start <= part.end && part.end <= self.len, "{part:?} is not within {} rows", self.len);
        let (from, to) = (part.start as u32, part.end as u32);
        let shape = match &self.shape {
            Shape::Range(range) => Shape::Range(range.start + from..range.start + to),
            Shape::Indices(rows) => Shape::Indices(rows[part].to_vec()),
            Shape::Ranges(ranges) => {
                let sum = |end: &mut u32, range: &Range<u32>| {
                    *end += range.len() as u32;
                    Some(*end)
                };
                let ends = self.range_ends.get_or_init(|| ranges.iter().scan(0, sum).collect());
                let trimmed = overlapping(ends, from..to).map(|run| {
                    let (range, end) = (&ranges[run], ends[run]);
                    let start = end - range.len() as u32;
                    range.start + from.saturating_sub(start)..range.end - end.saturating_sub(to)
                });
                return Self::of_ranges(trimmed);
            }
            Shape::Repeats { rows, ends } => {
                let runs = overlapping(ends, from..to);
                let ends = ends[runs.clone()].iter().map(|&end| end.min(to) - from).collect();
                Shape::Repeats { rows: rows[runs].to_vec(), ends }
            }
        };
        let sliced = Self::new(shape);
        Self { may_miss: sliced.may_miss && self.may_miss, ..sliced }
    }
}

/// The runs that have some of `rows`, given their ends.
fn overlapping(ends: &[u32], rows: Range<u32>) -> Range<usize> {
    let first = ends.partition_point(|&end| end <= rows.start);
    if rows.is_empty() { first..first } else { first..ends.partition_point(|&end| end < rows.end) + 1 }
}

/// A bit for each row, from a bit for each run.
pub(super) fn repeat_bits(ends: &[u32], bit: impl Fn(usize) -> bool) -> BooleanBuffer {
    let len = ends.last().map_or(0, |&end| end as usize);
    // A bit is set where the value changes, and then each becomes the parity of those up to it.
    let (mut words, mut before) = (vec![0u64; len.div_ceil(64)], false);
    for (run, rows) in spans(ends).enumerate() {
        let own = bit(run);
        words[rows.start as usize / 64] ^=
            u64::from(own != std::mem::replace(&mut before, own)) << (rows.start % 64);
    }
    let mut carry = 0;
    for word in &mut words {
        let parities = [1, 2, 4, 8, 16, 32].iter().fold(*word, |word, shift| word ^ word << shift) ^ carry;
        (*word, carry) = (parities.to_le(), (parities as i64 >> 63) as u64);
    }
    BooleanBuffer::new(words.into(), 0, len)
}
