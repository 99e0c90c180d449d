//! Streams of record batches as sources.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use parking_lot::Mutex;
use runjoin_arrays::size::physical_bytes;
use runjoin_runtime::{Error, Result};

use super::batches::{BatchPart, PART_ROWS, SMALL_BATCH_ROWS, check_columns, into_parts};
use super::{Block, Facts, Part, Scan, ScanColumn, ScanRequest, Source};

/// Record batches, as a reader gives them.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// A stream of record batches, which can be read only once. Nothing need be known of its size.
pub struct StreamSource {
    schema: SchemaRef,
    partitions: Mutex<Option<Vec<Batches>>>,
    estimate: Facts,
}

impl StreamSource {
    /// A source of the batches that `reader` yields.
    pub fn new(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::of_partitions(reader.schema(), vec![Box::new(reader)])
    }

    /// A source of several streams that threads read at once. Its rows have an order only if there is one.
    pub fn of_partitions(schema: SchemaRef, partitions: Vec<Batches>) -> Self {
        Self { schema, partitions: Mutex::new(Some(partitions)), estimate: Facts::default() }
    }

    /// The same source with a guess at its size, which is used to plan and may be far out.
    pub fn with_estimate(self, rows: u64, bytes: u64) -> Self {
        Self { estimate: Facts { rows: Some(rows), bytes: Some(bytes), ..Facts::default() }, ..self }
    }
}

impl Source for StreamSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        Ok(self.estimate.clone())
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let used_up =
            "an input is a stream that has already been read; pass a table or a file to read it again";
        let partitions = self.partitions.lock().take().ok_or_else(|| Error::Usage(used_up.into()))?;
        let reader = |batches| Reader { batches: Some(batches), ready: VecDeque::new() };
        Ok(Box::new(Arc::new(StreamScan {
            schema: self.schema(),
            partitions: partitions.len(),
            idle: Mutex::new(partitions.into_iter().map(reader).collect()),
            request: Arc::new(request.clone()),
        })))
    }
}

struct Reader {
    /// Until they end.
    batches: Option<Batches>,
    /// The pieces of the latest batch that no thread has taken.
    ready: VecDeque<RecordBatch>,
}

struct StreamScan {
    schema: SchemaRef,
    partitions: usize,
    /// The partitions that have not ended, and that no thread is reading just now.
    idle: Mutex<VecDeque<Reader>>,
    request: Arc<ScanRequest>,
}

impl StreamScan {
    /// The next rows of `reader`: enough to be worth a block.
    fn read(&self, reader: &mut Reader) -> Result<Option<Box<dyn Part>>> {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < SMALL_BATCH_ROWS.min(self.request.block_rows) && bytes < self.request.block_bytes {
            if let Some(batch) = reader.ready.pop_front() {
                rows += batch.num_rows();
                if rows < SMALL_BATCH_ROWS {
                    bytes += batch.columns().iter().map(|column| physical_bytes(column)).sum::<usize>();
                }
                batches.push(batch);
            } else if let Some(batch) =
                reader.batches.as_mut().and_then(|batches| batches.next()).transpose()?
            {
                check_columns(&self.schema, &batch)?;
                reader.ready.extend(into_parts(&batch, &self.request, PART_ROWS.end, usize::MAX));
            } else {
                reader.batches = None;
                break;
            }
        }
        Ok((rows > 0).then(|| BatchPart::boxed(&batches, &self.request)))
    }
}

impl Scan for Arc<StreamScan> {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        match self.partitions {
            1 => self.idle.lock().front_mut().map_or(Ok(None), |only| self.read(only)),
            _ => {
                Ok((index < self.partitions)
                    .then(|| Box::new(Turns { scan: self.clone(), current: None }) as _))
            }
        }
    }
}

/// One thread's share of several partitions. It reads whichever has waited longest, since a producer that
/// feeds them all would have to buffer what one of them left unread.
struct Turns {
    scan: Arc<StreamScan>,
    current: Option<Box<dyn Part>>,
}

impl Part for Turns {
    fn next(&mut self) -> Result<Option<Block>> {
        loop {
            if let Some(block) = self.current.as_mut().map(|part| part.next()).transpose()?.flatten() {
                return Ok(Some(block));
            }
            // Whoever puts a reader back asks again later, so none is left unread.
            let Some(mut reader) = self.scan.idle.lock().pop_front() else { return Ok(None) };
            self.current = self.scan.read(&mut reader)?;
            if self.current.is_some() {
                self.scan.idle.lock().push_back(reader);
            }
        }
    }
}
