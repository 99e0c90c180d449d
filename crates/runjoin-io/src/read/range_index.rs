//! A pandas index that is stored only as a range, as the column that it is in the frame.

use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use runjoin::{Result, Source};
use runjoin_arrays::meaning::RangeIndex;
use runjoin_table::source::{Facts, Part, Scan, ScanColumn, ScanRequest, Skipped};

use super::rearrange::{Rearrangement, Supply};

/// `file`, with a last column for its index if it has such a one.
pub fn with_range_index(file: Arc<dyn Source>) -> Arc<dyn Source> {
    match RangeIndex::of(&file.schema(), || file.facts(&[]).ok()?.rows) {
        Some(RangeIndex { start, step, schema }) => {
            Arc::new(Indexed { file, schema: schema.into(), start, step, firsts: OnceLock::new() })
        }
        None => file,
    }
}

struct Indexed {
    file: Arc<dyn Source>,
    schema: SchemaRef,
    start: i64,
    step: i64,
    /// The index of each part's first row.
    firsts: OnceLock<Result<Arc<[i64]>>>,
}

impl Indexed {
    fn is_index(&self, column: &ScanColumn) -> bool {
        column.index + 1 == self.schema.fields().len()
    }

    /// Counts the rows of each part, which takes no decoding.
    fn find_firsts(&self) -> Result<Arc<[i64]>> {
        let scan = self.file.scan(&ScanRequest::of_keys(Vec::new()))?;
        let (mut firsts, mut next) = (Vec::new(), self.start);
        while let Some(mut part) = scan.part(firsts.len())? {
            firsts.push(next);
            while let Some(block) = part.next()? {
                next = next.wrapping_add(self.step.wrapping_mul(block.rows() as i64));
            }
        }
        Ok(firsts.into())
    }
}

impl Source for Indexed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        let own: Vec<_> = columns.iter().filter(|column| !self.is_index(column)).cloned().collect();
        let facts = self.file.facts(&own)?;
        let added = facts.rows.unwrap_or(0).saturating_mul(8 * (columns.len() - own.len()) as u64);
        Ok(Facts { bytes: facts.bytes.map(|bytes| bytes.saturating_add(added)), ..facts })
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let is_index: Vec<bool> = request.columns.iter().map(|column| self.is_index(column)).collect();
        let (request, step) = (request.clone(), self.step);
        let rearrangement = move |first: i64| {
            let supplies = request.columns.iter().zip(&is_index).map(|(column, is_index)| match is_index {
                true => Supply::Counting { first, step },
                false => Supply::Read(column.clone(), None),
            });
            Rearrangement::new("an index", &request, supplies.collect())
        };
        let firsts = self.firsts.get_or_init(|| self.find_firsts()).clone()?;
        Ok(Box::new(IndexedScan { scan: self.file.scan(&rearrangement(0).request)?, firsts, rearrangement }))
    }
}

struct IndexedScan<F> {
    scan: Box<dyn Scan>,
    firsts: Arc<[i64]>,
    /// For a part whose first row has this index.
    rearrangement: F,
}

impl<F: Fn(i64) -> Rearrangement + Send + Sync> Scan for IndexedScan<F> {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let found = self.scan.part(index)?.zip(self.firsts.get(index));
        Ok(found.map(|(part, &first)| (self.rearrangement)(first).apply(part)))
    }

    fn skipped(&self) -> Skipped {
        self.scan.skipped()
    }
}
