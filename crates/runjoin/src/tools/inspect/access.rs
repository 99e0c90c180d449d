//! Timing reads of the same rows in each layout.

use std::hint::black_box;
use std::time::{Duration, Instant};

use arrow_schema::DataType;
use runjoin_arrays::encoding::{self, Layout, plain_type};
use runjoin_arrays::gather::{Allowance, Column, Gathered, PieceSize, Selection};
use runjoin_runtime::Result;

use super::{AccessCost, PerLayout};
use crate::key::{mix, scale};

/// The most rows read at random from one batch.
const PROBES: usize = 2048;
/// The quickest of this many tries counts, which leaves out the first one's checks and any interruption.
const TRIES: usize = 3;

/// For each layout, the sequential reads and the random ones.
#[derive(Default)]
pub struct Timings([[Timing; 2]; Layout::ALL.len()]);

#[derive(Clone, Copy, Default)]
struct Timing {
    time: Duration,
    rows: usize,
}

impl Timings {
    /// Of one batch from the middle of a block's `column`, which is declared as `data_type`.
    pub fn of(column: &Column, data_type: &DataType, batch_rows: usize, batch_bytes: usize) -> Result<Self> {
        let mut size = PieceSize::new(batch_rows, Allowance { bytes: batch_bytes, compact: true });
        let (_, timings) = size.fit(column.len(), |len, allowance| {
            let start = (column.len() - len) / 2;
            Self::of_rows(column, data_type, &Selection::range(start..start + len), *allowance)
        })?;
        Ok(timings)
    }

    fn of_rows(
        column: &Column,
        data_type: &DataType,
        rows: &Selection,
        allowance: Allowance,
    ) -> Gathered<Self> {
        let (mut timings, plain, len) = (Self::default(), plain_type(data_type), rows.len());
        let scattered = (0..len.min(PROBES)).map(|probe| scale(mix(probe as u64), len) as u32);
        let reads = [Selection::range(0..len), Selection::of_rows(scattered.collect())];
        for (layout, timings) in Layout::ALL.iter().zip(&mut timings.0) {
            let Some(to) = layout.data_type(data_type) else { continue };
            let laid_out = Column::new(encoding::take(column, rows, &to, false, &mut { allowance })?);
            for (rows, timing) in reads.iter().zip(timings) {
                *timing = Timing { time: Duration::MAX, rows: rows.len() };
                for _ in 0..TRIES {
                    let started = Instant::now();
                    black_box(encoding::take(&laid_out, rows, &plain, false, &mut { allowance })?);
                    timing.time = timing.time.min(started.elapsed());
                }
            }
        }
        Ok(timings)
    }

    pub fn add(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().flatten().zip(other.0.into_iter().flatten()) {
            own.time += other.time;
            own.rows += other.rows;
        }
    }

    pub fn costs(&self) -> PerLayout<AccessCost> {
        let each = |of: Timing| (of.rows > 0).then(|| of.time.as_nanos() as f64 / of.rows as f64);
        PerLayout::from_fn(|layout| {
            let [sequential, random] = self.0[layout as usize];
            Some(AccessCost { sequential_ns: each(sequential)?, random_ns: each(random)? })
        })
    }
}
