//! Writing a Parquet file.
//!
//! Each `lane` builds whole row groups (`group`), and the `file` only appends them. A column chunk is either copied
//! from the input (`copy`), or its rows are gathered (`gatherer`) for an `encoder`: runjoin's own, which takes values,
//! runs or codes (`flat`), or the crate's Arrow writer (`general`).

mod chunk;
mod codings;
mod compress;
mod convert;
mod copy;
mod encoder;
mod errors;
mod file;
mod flat;
mod footer;
mod gatherer;
mod general;
mod group;
mod lane;
mod schema;
mod settings;

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use runjoin::{Error, Result};
use runjoin_table::sink::{Lane, OutputInfo, Sink};

use codings::Codings;
use compress::codec_of;
use file::FileWriter;
use footer::Footer;
use lane::{GroupLane, SharedFile};
use schema::WrittenColumns;
use settings::{FileSettings, MemoryShares};

use crate::{Compression, Destination};

/// A Parquet file as the output of a join.
///
/// ```
/// use runjoin_io::{Compression, parquet::ParquetSink};
///
/// let sink = ParquetSink::new(Box::new(Vec::new()), Compression::Snappy);
/// ```
pub struct ParquetSink {
    destination: Mutex<Option<Destination>>,
    compression: Compression,
    output: OnceLock<Arc<SharedFile>>,
    lanes_opened: AtomicUsize,
}

/// The least for a lane, before what each of its columns adds.
const LANE_BYTES: usize = 2 << 20;
const FLAT_COLUMN_BYTES: usize = 16 << 10;
const GENERAL_COLUMN_BYTES: usize = 128 << 10;
/// Enough for row groups of the usual 2^20 rows at the usual widths.
const AMPLE_LANE_BYTES: usize = 256 << 20;

impl ParquetSink {
    /// A sink that writes to `destination`.
    pub fn new(destination: Destination, compression: Compression) -> Self {
        let destination = Mutex::new(Some(destination));
        Self { destination, compression, output: OnceLock::new(), lanes_opened: AtomicUsize::new(0) }
    }

    fn output(&self) -> Result<&Arc<SharedFile>> {
        self.output.get().ok_or_else(|| Error::Usage("a Parquet sink was used before it was started".into()))
    }
}

impl Sink for ParquetSink {
    fn lane_bytes(&self, schema: &SchemaRef) -> RangeInclusive<usize> {
        let column_bytes = |column: &schema::WrittenColumn| match column.flat {
            Some(_) => FLAT_COLUMN_BYTES,
            None => GENERAL_COLUMN_BYTES * column.leaves.len(),
        };
        let columns = WrittenColumns::new(schema, None);
        let least = LANE_BYTES + columns.map_or(0, |columns| columns.each.iter().map(column_bytes).sum());
        least..=AMPLE_LANE_BYTES.max(4 * least)
    }

    fn start(&self, info: &OutputInfo) -> Result<()> {
        let sorting = WrittenColumns::new(&info.schema, None)?.sorting_leaves(&info.sorted_by);
        let destination = self.destination.lock().take();
        let destination =
            destination.ok_or_else(|| Error::Usage("a Parquet sink can be used only once".into()))?;
        let useful = self.lane_bytes(&info.schema);
        let bytes = info.lane_bytes.clamp(*useful.start(), *useful.end());
        let shares = MemoryShares {
            group: bytes / 2,
            piece: (bytes / 12).min(8 << 20),
            common: bytes / 8 * info.lanes.max(1),
        };
        let footer = Footer::new(codec_of(self.compression), sorting, shares.common / 8, &info.spill_dir);
        let output = SharedFile {
            schema: info.schema.clone(),
            settings: FileSettings {
                compression: self.compression,
                lanes: info.lanes,
                shares,
                spill_dir: info.spill_dir.clone(),
            },
            columns: OnceLock::new(),
            codings: Codings::new(info.schema.fields().len(), shares.common),
            writer: Mutex::new(FileWriter::new(destination, footer)),
        };
        self.output.get_or_init(|| Arc::new(output));
        Ok(())
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(GroupLane::new(self.output()?.clone(), self.lanes_opened.fetch_add(1, Relaxed))))
    }

    fn finish(&self) -> Result<()> {
        let output = self.output()?;
        output.writer.lock().finish(&*output.columns(None)?)
    }
}
