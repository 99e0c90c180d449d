//! Cutting products of rows into batches, whatever the fan-out.

use std::ops::Range;

use runjoin_arrays::gather::{LONG_STRETCH, NO_ROW, Selection, Shape};
use runjoin_runtime::Result;

use crate::key::matches::Matches;

/// A run of this many probe rows is worth a batch to itself.
const LONG_RUN: usize = 4096;

/// Collects stretches, each one probe row against consecutive build positions, and sends them in batches.
pub struct Pairs<'a, Send> {
    probe: Vec<u32>,
    /// [`NO_ROW`] for a stretch of one pair that has no build row.
    first: Vec<u32>,
    ends: Vec<u32>,
    len: u32,
    batch_rows: u32,
    order: Option<&'a [u32]>,
    keeps_row_order: bool,
    send: Send,
}

impl<'a, Send: FnMut(Selection, Selection) -> Result<()>> Pairs<'a, Send> {
    /// `send` takes the probe and the build rows of a batch. `order` gives the build row at a position.
    /// With `keeps_row_order`, all of a probe row's pairs come before the next row's.
    pub fn new(batch_rows: usize, order: Option<&'a [u32]>, keeps_row_order: bool, send: Send) -> Self {
        Self {
            probe: Vec::new(),
            first: Vec::new(),
            ends: Vec::new(),
            len: 0,
            batch_rows: batch_rows as u32,
            order,
            keeps_row_order,
            send,
        }
    }

    /// Pairs each of `rows` with `count` positions from `first`, or with no row if `count` is 0.
    #[inline]
    pub fn add(&mut self, rows: Range<u32>, first: u32, count: u32) -> Result<()> {
        let count = count.max(1);
        if rows.len() >= LONG_RUN.min(self.batch_rows as usize).max(2)
            && rows.len() > count as usize
            && (count == 1 || !self.keeps_row_order)
        {
            return self.send_run(rows, first, count);
        }
        rows.into_iter().try_for_each(|row| self.add_stretch(row, first, count))
    }

    /// Like [`Self::add`] for each of the `open` entries of `matches`, without its first `done` matches.
    pub fn add_all(&mut self, matches: &Matches, counts: &[u32], mut open: &[u32], done: u32) -> Result<()> {
        let count = |entry: u32| (counts[entry as usize] - done).max(1);
        let first = |entry: u32| matches.first[entry as usize] + done;
        loop {
            // Single rows that leave the batch short of full need no step of their own.
            let (mut fitting, room) =
                (0, if matches.ends.is_none() { self.batch_rows - self.len } else { 0 });
            let mut added = 0;
            while let Some(&entry) = open.get(fitting).filter(|&&entry| count(entry) < room - added) {
                (added, fitting) = (added + count(entry), fitting + 1);
            }
            let whole = open.split_off(..fitting).expect("they were counted");
            self.probe.extend(whole.iter().map(|entry| matches.rows.start + entry));
            self.first.extend(whole.iter().map(|&entry| first(entry)));
            let mut end = self.len;
            self.ends.extend(whole.iter().map(|&entry| {
                end += count(entry);
                end
            }));
            self.len += added;
            let Some(&entry) = open.split_off_first() else { return Ok(()) };
            self.add(matches.entries().rows(entry as usize), first(entry), count(entry))?;
        }
    }

    /// Sends a long run whole against each of its matches in turn, which costs nothing a row.
    fn send_run(&mut self, rows: Range<u32>, first: u32, count: u32) -> Result<()> {
        self.flush()?;
        (0..count).map(|step| first + step).try_for_each(|position| {
            let row =
                self.order.map_or(position, |order| order.get(position as usize).copied().unwrap_or(NO_ROW));
            let repeated = Shape::Repeats { rows: vec![row], ends: vec![rows.end - rows.start] };
            (self.send)(Selection::new(Shape::Range(rows.clone())), Selection::new(repeated))
        })
    }

    pub fn add_build_alone(&mut self, positions: Range<u32>) -> Result<()> {
        self.add_stretch(NO_ROW, positions.start, positions.len() as u32)
    }

    #[inline]
    fn add_stretch(&mut self, row: u32, mut first: u32, mut count: u32) -> Result<()> {
        while count > 0 {
            let taken = count.min(self.batch_rows - self.len);
            self.len += taken;
            self.probe.push(row);
            self.first.push(first);
            self.ends.push(self.len);
            (first, count) = (first.wrapping_add(taken), count - taken);
            if self.len == self.batch_rows {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Sends what has been collected.
    pub fn flush(&mut self) -> Result<()> {
        if self.len == 0 {
            return Ok(());
        }
        let (rows, first, ends) = (
            std::mem::take(&mut self.probe),
            std::mem::take(&mut self.first),
            std::mem::take(&mut self.ends),
        );
        let len = std::mem::take(&mut self.len) as usize;
        let stretches = || {
            first
                .iter()
                .zip(runjoin_arrays::runs::spans(&ends))
                .map(|(&first, span)| first..first.wrapping_add(span.len() as u32))
        };
        let long = len >= LONG_STRETCH * rows.len();
        let build = match self.order {
            None if long && !first.contains(&NO_ROW) => Selection::of_ranges(stretches()),
            Some(order) if long => {
                let mut build = Vec::with_capacity(len);
                for positions in stretches() {
                    build.extend_from_slice(
                        order.get(positions.start as usize..positions.end as usize).unwrap_or(&[NO_ROW]),
                    );
                }
                Selection::new(Shape::Indices(build))
            }
            order => {
                let mut build = spread(&ends, |stretch, start| first[stretch].wrapping_sub(start), 1);
                if let Some(order) = order {
                    build.iter_mut().for_each(|at| *at = order.get(*at as usize).copied().unwrap_or(NO_ROW));
                }
                Selection::new(Shape::Indices(build))
            }
        };
        let probe = match long {
            true => Shape::Repeats { rows, ends },
            false => Shape::Indices(spread(&ends, |stretch, _| rows[stretch], 0)),
        };
        (self.send)(Selection::new(probe), build)
    }
}

/// For each output position: `base(stretch, its start) + step * position`. Writing only the changes and then
/// summing them avoids a loop of unpredictable length for each stretch.
fn spread(ends: &[u32], base: impl Fn(usize, u32) -> u32, step: u32) -> Vec<u32> {
    let mut out = vec![0u32; ends.last().map_or(0, |&end| end as usize)];
    let mut previous = 0;
    for (stretch, span) in runjoin_arrays::runs::spans(ends).enumerate() {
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
