//! Writing a Parquet file.
//!
//! Each `lane` builds whole row groups (`group`), and the `file` only appends them. A column takes one of three ways:
//!
//! | The rows of a Parquet input's chunk | The output's chunk |
//! |---|---|
//! | All, once each and in order | Is a `copy` of its bytes |
//! | In order, with gaps or repeats | Is made `thin` in stored form |
//! | In any other order, or from anywhere else | Is gathered (`gatherer`) as values, runs or codes |
//!
//! The first two are told apart only at the end of the input's row group, so until then the rows are just noted
//! (`carry`). The last two end in an `encoder`: runjoin's own (`leaf`), or the crate's Arrow writer (`general`).

mod carry;
mod chunk;
mod codings;
mod compress;
mod convert;
mod copy;
mod encoder;
mod errors;
mod file;
mod footer;
mod gatherer;
mod general;
mod group;
mod lane;
mod leaf;
mod schema;
mod settings;
mod thin;

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use runjoin::{Error, Result};
use runjoin_table::sink::{Lane, OutputInfo, Sink, WrittenBytes};

use codings::Codings;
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
    compression: Option<Compression>,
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
    /// A sink that writes to `destination`. With no `compression`, chunks that are copied keep theirs, and the others
    /// get Snappy.
    pub fn new(destination: Destination, compression: impl Into<Option<Compression>>) -> Self {
        let (destination, compression) = (Mutex::new(Some(destination)), compression.into());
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
        let footer = Footer::new(sorting, shares.common / 8, &info.spill_dir);
        let output = SharedFile {
            schema: info.schema.clone(),
            settings: FileSettings {
                asked_compression: self.compression,
                is_ordered: info.is_ordered,
                lanes: info.lanes,
                shares,
                spill_dir: info.spill_dir.clone(),
            },
            columns: OnceLock::new(),
            groups: AtomicUsize::new(0),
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

    fn written(&self) -> Option<WrittenBytes> {
        Some(self.output.get()?.writer.lock().written)
    }
}
