//! Writing a Parquet file.

use std::sync::Arc;

use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::basic;
use parquet::file::properties::WriterProperties;
use runjoin::error::contain_panic;
use runjoin::output::{Lane, Outbox, OutputInfo, Recipe, Sink};
use runjoin::{Error, Result};

use crate::{Compression, Destination};

type Writer = Arc<Mutex<Option<ArrowWriter<Destination>>>>;

/// A Parquet file as the output of a join.
pub struct ParquetSink {
    destination: Mutex<Option<Destination>>,
    compression: Compression,
    writer: Writer,
}

fn failed(cause: parquet::errors::ParquetError) -> Error {
    Error::Data(format!("cannot write Parquet: {cause}"))
}

impl ParquetSink {
    /// A sink that writes to `destination`.
    pub fn new(destination: Destination, compression: Compression) -> Self {
        Self { destination: Mutex::new(Some(destination)), compression, writer: Writer::default() }
    }
}

impl Sink for ParquetSink {
    fn start(&self, info: &OutputInfo) -> Result<()> {
        let properties = WriterProperties::builder().set_compression(match self.compression {
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
            Compression::Lz4 => basic::Compression::LZ4_RAW,
            Compression::None => basic::Compression::UNCOMPRESSED,
        });
        let destination = self.destination.lock().take().expect("a sink starts once");
        let open = || {
            ArrowWriter::try_new(destination, info.schema.clone(), Some(properties.build())).map_err(failed)
        };
        *self.writer.lock() = Some(contain_panic("the output's schema", open)?);
        Ok(())
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(BatchLane(self.writer.clone())))
    }

    fn finish(&self) -> Result<()> {
        self.writer.lock().take().expect("the sink has started").close().map(drop).map_err(failed)
    }
}

struct BatchLane(Writer);

impl Lane for BatchLane {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        recipe.compact_batches(|batch| {
            let (writer, bytes) = (self.0.clone(), batch.get_array_memory_size());
            let write =
                move || writer.lock().as_mut().expect("the sink has started").write(&batch).map_err(failed);
            out.send(bytes, Box::new(write))
        })
    }
}
