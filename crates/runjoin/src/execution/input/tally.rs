//! Counting, numbering and vetting an input's rows as they are read.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use runjoin_arrays::gather::{Allowance, Selection};
use runjoin_runtime::Result;
use runjoin_runtime::limits::RowLimit;
use runjoin_table::source::{Block, Part, Scan};

use crate::execution::meter::Meter;
use crate::key::KeyReader;
use crate::memory::LargeRows;
use crate::report::SideReport;
use crate::spec::Side;

/// An input's counts. They are kept by part, so reading a part again counts nothing twice.
pub struct Tally {
    side: Side,
    parts: Mutex<Vec<SideReport>>,
    /// The latest scan, which knows what it left out.
    scan: Mutex<Option<Arc<dyn Scan>>>,
}

impl Tally {
    pub fn new(side: Side) -> Arc<Self> {
        Arc::new(Self { side, parts: Mutex::default(), scan: Mutex::default() })
    }

    /// `scan`, counted. With `numbered`, blocks have that many rows at most, and a last column that ascends
    /// through the input.
    pub(super) fn watch(
        self: &Arc<Self>,
        scan: Box<dyn Scan>,
        keys: &KeyReader,
        numbered: Option<usize>,
        vetting: Option<Vetting>,
        meter: Option<Arc<Meter>>,
    ) -> Arc<dyn Scan> {
        meter.iter().for_each(|meter| meter.rewind(self.side));
        let scan = self.scan.lock().insert(scan.into()).clone();
        Arc::new(WatchedScan(Arc::new(Watched {
            tally: self.clone(),
            scan,
            keys: keys.clone(),
            numbered,
            vetting,
            meter,
        })))
    }

    /// The counts, once every part has been read to its end.
    pub fn total(&self, matched_rows: u64) -> SideReport {
        let skipped = self.scan.lock().as_ref().map(|scan| scan.skipped()).unwrap_or_default();
        let start =
            SideReport { rows: skipped.rows, null_keys: skipped.null_keys, matched_rows, unreadable_keys: 0 };
        self.parts.lock().iter().fold(start, |sum, part| SideReport {
            rows: sum.rows + part.rows,
            null_keys: sum.null_keys + part.null_keys,
            unreadable_keys: sum.unreadable_keys + part.unreadable_keys,
            ..sum
        })
    }
}

/// What is done about a block of one row, which may be of any size.
pub(super) struct Vetting {
    pub row_limit: RowLimit,
    pub large_rows: Arc<LargeRows>,
}

impl Vetting {
    fn admit(&self, row: &Block) -> Result<()> {
        // Its size is known only once it is in memory, and until then is taken to be the largest so far.
        self.large_rows.wait_for_room()?;
        let bytes = row.bytes()?;
        self.row_limit.check(bytes)?;
        self.large_rows.note(bytes);
        self.large_rows.wait_for_room()
    }
}

struct Watched {
    tally: Arc<Tally>,
    scan: Arc<dyn Scan>,
    keys: KeyReader,
    numbered: Option<usize>,
    vetting: Option<Vetting>,
    meter: Option<Arc<Meter>>,
}

struct WatchedScan(Arc<Watched>);

impl Scan for WatchedScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let watch = |part| WatchedPart {
            watched: self.0.clone(),
            part,
            index,
            counts: SideReport::default(),
            rest: None,
        };
        Ok(self.0.scan.part(index)?.map(|part| Box::new(watch(part)) as _))
    }
}

struct WatchedPart {
    watched: Arc<Watched>,
    part: Box<dyn Part>,
    index: usize,
    counts: SideReport,
    /// What is left of a block that was too long to number.
    rest: Option<Block>,
}

impl Part for WatchedPart {
    fn next(&mut self) -> Result<Option<Block>> {
        let mut block = loop {
            match self.rest.take().map_or_else(|| self.part.next(), |rest| Ok(Some(rest)))? {
                Some(block) if block.rows() == 0 => {}
                Some(block) => break block,
                None => {
                    let mut parts = self.watched.tally.parts.lock();
                    let len = parts.len().max(self.index + 1);
                    parts.resize(len, SideReport::default());
                    parts[self.index] = self.counts;
                    return Ok(None);
                }
            }
        };
        if let Some(vetting) = self.watched.vetting.as_ref().filter(|_| block.rows() == 1) {
            vetting.admit(&block)?;
        }
        if let Some(most) = self.watched.numbered.filter(|&most| block.rows() > most) {
            let slice =
                |rows: Range<usize>| block.gathered(&Selection::range(rows), &mut Allowance::unlimited());
            (block, self.rest) = (slice(0..most)?, Some(slice(most..block.rows())?));
        }
        if self.watched.numbered.is_some() {
            block = block.numbered_from((self.index as i64) << 36 | self.counts.rows as i64);
        }
        self.watched.meter.iter().for_each(|meter| meter.read(self.watched.tally.side, block.rows()));
        let (null_keys, unreadable_keys) = self.watched.keys.count_missing(&block)?;
        self.counts.rows += block.rows() as u64;
        self.counts.null_keys += null_keys as u64;
        self.counts.unreadable_keys += unreadable_keys as u64;
        Ok(Some(block))
    }
}
