//! The record of runs expanded for a consumer that cannot take them.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow_schema::Schema;
use parking_lot::Mutex;

use crate::report::Decoded;

#[derive(Debug, Default)]
pub struct DecodingLog(Mutex<BTreeMap<usize, (u64, Duration)>>);

impl DecodingLog {
    pub fn add(&self, column: usize, bytes: usize, time: Duration) {
        let mut columns = self.0.lock();
        let (all_bytes, all_time) = columns.entry(column).or_default();
        *all_bytes += bytes as u64;
        *all_time += time;
    }

    pub fn entries(&self, schema: &Schema) -> Vec<Decoded> {
        let entry = |(&column, &(bytes, time)): (&usize, &(u64, Duration))| Decoded {
            column: schema.field(column).name().clone(),
            bytes,
            seconds: time.as_secs_f64(),
        };
        self.0.lock().iter().map(entry).collect()
    }
}
