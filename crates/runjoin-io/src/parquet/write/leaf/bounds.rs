//! The least and greatest values of pages and chunks, and the statistics written from them.

use bytes::Bytes;
use runjoin_arrays::bytes::compare;

use super::values::{Order, PresentValues, ValueLayout};
use crate::parquet::format::page_index::{PageStatistics, write_column_index};
use crate::parquet::write::chunk::Statistics;

/// Longer byte arrays are cut short in statistics.
const BOUND_BYTES: usize = 64;

/// The rank of a value of fixed width, and as much of the value as statistics need. Tuples compare just as the values do.
type ValueBound = (u64, Vec<u8>);

/// A lower and an upper bound in their plain form, and whether each is exact.
type Written = ((Vec<u8>, Vec<u8>), (bool, bool));

/// The least and greatest of some values, if there are any.
#[derive(Clone, Debug, Default)]
pub struct Bounds(Option<(ValueBound, ValueBound)>);

impl Bounds {
    /// The bounds of the values at `indices`.
    #[inline]
    pub fn of<V: PresentValues>(
        values: &V,
        mut indices: impl Iterator<Item = usize>,
        layout: ValueLayout,
    ) -> Self {
        let Some(first) = indices.next() else { return Self(None) };
        let mut low = (values.rank(first), values.get(first));
        let mut high = low;
        for index in indices {
            let rank = values.rank(index);
            if rank < low.0 || (!V::IS_NUMBER && rank == low.0 && compare(values.get(index), low.1).is_lt()) {
                low = (rank, values.get(index));
            }
            if rank > high.0
                || (!V::IS_NUMBER && rank == high.0 && compare(values.get(index), high.1).is_gt())
            {
                high = (rank, values.get(index));
            }
        }
        let kept = layout.width.unwrap_or(BOUND_BYTES + 1);
        let bound = |(rank, value): (u64, &[u8])| {
            (layout.width.map_or(0, |_| rank), value[..value.len().min(kept)].to_vec())
        };
        Self(Some((bound(low), bound(high))))
    }

    pub fn of_all(values: &impl PresentValues, layout: ValueLayout) -> Self {
        let extremes = values.extremes();
        let values = extremes.as_ref().unwrap_or(values);
        Self::of(values, 0..values.len(), layout)
    }

    pub fn include(&mut self, other: Self) {
        self.0 = match (self.0.take(), other.0) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
    }

    /// The bounds to write, or `None` if there are no true ones.
    fn written(&self, layout: ValueLayout) -> Option<Written> {
        let ((_, low), (_, high)) = self.0.as_ref().filter(|_| layout.order != Order::None)?;
        if layout.order == Order::Float {
            return Some(((float_bound(low, true)?, float_bound(high, false)?), (true, true)));
        }
        if layout.width.is_some() {
            return (low.len() <= BOUND_BYTES).then(|| ((low.clone(), high.clone()), (true, true)));
        }
        let are_exact = (low.len() <= BOUND_BYTES, high.len() <= BOUND_BYTES);
        let low = if are_exact.0 { low } else { prefix(low, layout.order) };
        let high =
            if are_exact.1 { high.clone() } else { successor(prefix(high, layout.order), layout.order)? };
        Some(((low.to_vec(), high), are_exact))
    }
}

/// The format has NaN left out of bounds, but readers that order it above every number then drop its rows under
/// a filter. So values with a NaN among them get no bounds. A zero must admit both signs.
fn float_bound(bytes: &[u8], is_lower: bool) -> Option<Vec<u8>> {
    let narrow = bytes.try_into().map(|bytes| f32::from_le_bytes(bytes).into());
    let value = narrow.or(bytes.try_into().map(f64::from_le_bytes)).ok().filter(|value| !value.is_nan())?;
    let mut bytes = bytes.to_vec();
    if value == 0.0 {
        *bytes.last_mut()? = if is_lower { 0x80 } else { 0 };
    }
    Some(bytes)
}

/// The start of a long value, which for text ends with a whole character.
fn prefix(value: &[u8], order: Order) -> &[u8] {
    let cut = &value[..BOUND_BYTES];
    if order == Order::Text {
        &cut[..str::from_utf8(cut).map_or_else(|error| error.valid_up_to(), str::len)]
    } else {
        cut
    }
}

/// A short value greater than all that start with `prefix`.
fn successor(prefix: &[u8], order: Order) -> Option<Vec<u8>> {
    if order == Order::Text {
        let text = str::from_utf8(prefix).ok()?;
        let next = |(at, last): (usize, char)| Some(format!("{}{}", &text[..at], (last..=char::MAX).nth(1)?));
        return text.char_indices().rev().find_map(next).map(String::into_bytes);
    }
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// The statistics of a chunk's pages so far.
#[derive(Default)]
pub struct ChunkBounds {
    all: Bounds,
    previous: Bounds,
    pages: Vec<PageStatistics>,
    has_descent: bool,
    /// Whether some page has values but no bounds, which a column index cannot say.
    has_gap: bool,
}

impl ChunkBounds {
    pub fn add_page(&mut self, bounds: Bounds, nulls: usize, layout: ValueLayout) {
        let written = bounds.written(layout);
        if let Some((low, high)) = &bounds.0 {
            // Cutting text short can disturb its order.
            self.has_descent |= written.as_ref().is_some_and(|(_, are_exact)| *are_exact != (true, true));
            self.has_descent |=
                self.previous.0.as_ref().is_some_and(|before| low < &before.0 || high < &before.1);
            self.has_gap |= written.is_none();
            self.previous = bounds.clone();
        }
        self.pages
            .push(PageStatistics { bounds: written.map(|(bounds, _)| bounds), nulls: Some(nulls as u64) });
        self.all.include(bounds);
    }

    /// About the memory that each page takes until the chunk is written, apart from its bytes.
    pub fn memory(&self) -> usize {
        self.pages.len() * 320
    }

    /// The chunk's statistics and its column index.
    pub fn finish(self, layout: ValueLayout) -> (Statistics, Option<Bytes>) {
        let (bounds, are_exact) = self.all.written(layout).unzip();
        let nulls = self.pages.iter().map(|page| page.nulls).sum();
        let index = (!self.has_gap).then(|| write_column_index(&self.pages, !self.has_descent));
        (Statistics { bounds, are_exact: are_exact.unwrap_or_default(), nulls }, index)
    }
}
