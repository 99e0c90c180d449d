//! The record of runs expanded for a consumer that cannot take them.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow_schema::Schema;
use parking_lot::Mutex;
use serde::Serialize;

/// A run-end encoded column that was expanded, because the consumer cannot take runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decoded {
    /// Its name in the output.
    pub column: String,
    /// Its size once expanded.
    pub bytes: u64,
    /// The time that took, summed over threads.
    pub seconds: f64,
}

/// For each output column, the bytes and the time that expanding it has taken.
#[derive(Debug, Default)]
pub struct DecodingLog(Mutex<BTreeMap<usize, (u64, Duration)>>);

impl DecodingLog {
    pub(super) fn add(&self, column: usize, bytes: usize, time: Duration) {
        let mut columns = self.0.lock();
        let (all_bytes, all_time) = columns.entry(column).or_default();
        *all_bytes += bytes as u64;
        *all_time += time;
    }

    /// The columns of `schema` that were expanded.
    pub fn entries(&self, schema: &Schema) -> Vec<Decoded> {
        let entry = |(&column, &(bytes, time)): (&usize, &(u64, Duration))| Decoded {
            column: schema.field(column).name().clone(),
            bytes,
            seconds: time.as_secs_f64(),
        };
        self.0.lock().iter().map(entry).collect()
    }
}
