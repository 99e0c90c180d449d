//! Cutting products of rows into batches, whatever the fan-out.

use std::ops::Range;

use crate::error::Result;
use crate::gather::{NO_ROW, Selection, Shape};

/// From this many matches a row, filling and copying stretches beats gathering by index.
const LONG_STRETCH: usize = 8;

/// Collects stretches, each one streamed row against consecutive loaded positions, and sends them in batches.
pub struct Pairs<'a, Send> {
    streamed: Vec<u32>,
    /// [`NO_ROW`] for a stretch of one pair that has no loaded row.
    first: Vec<u32>,
    ends: Vec<u32>,
    len: u32,
    batch_rows: u32,
    order: Option<&'a [u32]>,
    send: Send,
}

impl<'a, Send: FnMut(Selection, Selection) -> Result<()>> Pairs<'a, Send> {
    /// `send` takes the streamed and the loaded rows of a batch. `order` gives the loaded row at a position.
    pub fn new(batch_rows: usize, order: Option<&'a [u32]>, send: Send) -> Self {
        Self {
            streamed: Vec::new(),
            first: Vec::new(),
            ends: Vec::new(),
            len: 0,
            batch_rows: batch_rows as u32,
            order,
            send,
        }
    }

    /// Pairs each of `rows` with `count` positions from `first`, or with no row if `count` is 0.
    #[inline]
    pub fn add(&mut self, rows: Range<u32>, first: u32, count: u32) -> Result<()> {
        rows.into_iter().try_for_each(|row| self.add_stretch(row, first, count.max(1)))
    }

    pub fn add_loaded_alone(&mut self, positions: Range<u32>) -> Result<()> {
        self.add_stretch(NO_ROW, positions.start, positions.len() as u32)
    }

    #[inline]
    fn add_stretch(&mut self, row: u32, mut first: u32, mut count: u32) -> Result<()> {
        while count > 0 {
            let taken = count.min(self.batch_rows - self.len);
            self.len += taken;
            self.streamed.push(row);
            self.first.push(first);
            self.ends.push(self.len);
            (first, count) = (first.wrapping_add(taken), count - taken);
            if self.len == self.batch_rows {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.len > 0 { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (rows, first, ends) = (
            std::mem::take(&mut self.streamed),
            std::mem::take(&mut self.first),
            std::mem::take(&mut self.ends),
        );
        let len = std::mem::take(&mut self.len) as usize;
        let stretches = || {
            first
                .iter()
                .zip(crate::runs::spans(&ends))
                .map(|(&first, span)| first..first.wrapping_add(span.len() as u32))
        };
        let long = len >= LONG_STRETCH * rows.len();
        let loaded = match self.order {
            None if long && !first.contains(&NO_ROW) => Selection::of_ranges(stretches()),
            Some(order) if long => {
                let mut loaded = Vec::with_capacity(len);
                for positions in stretches() {
                    loaded.extend_from_slice(
                        order.get(positions.start as usize..positions.end as usize).unwrap_or(&[NO_ROW]),
                    );
                }
                Selection::new(Shape::Indices(loaded))
            }
            order => {
                let mut loaded = spread(&ends, |stretch, start| first[stretch].wrapping_sub(start), 1);
                if let Some(order) = order {
                    loaded.iter_mut().for_each(|at| *at = order.get(*at as usize).copied().unwrap_or(NO_ROW));
                }
                Selection::new(Shape::Indices(loaded))
            }
        };
        let streamed = match long {
            true => Shape::Repeats { rows, ends },
            false => Shape::Indices(spread(&ends, |stretch, _| rows[stretch], 0)),
        };
        (self.send)(Selection::new(streamed), loaded)
    }
}

/// For each output position: `base(stretch, its start) + step * position`. Writing only the changes and then
/// summing them avoids a loop of unpredictable length for each stretch.
fn spread(ends: &[u32], base: impl Fn(usize, u32) -> u32, step: u32) -> Vec<u32> {
    let mut out = vec![0u32; ends.last().map_or(0, |&end| end as usize)];
    let mut previous = 0;
    for (stretch, span) in crate::runs::spans(ends).enumerate() {
        let base = base(stretch, span.start);
        out[span.start as usize] = base.wrapping_sub(std::mem::replace(&mut previous, base));
    }
    let mut sum = 0u32.wrapping_sub(step);
    for slot in &mut out {
        sum = sum.wrapping_add(*slot).wrapping_add(step);
        *slot = sum;
    }
    out
}
