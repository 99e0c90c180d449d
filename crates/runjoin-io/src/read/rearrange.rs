//! A file's blocks with the columns of the table it belongs to: reordered, widened or filled in.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_schema::FieldRef;
use runjoin::{Error, Result};
use runjoin_arrays::gather::{Selection, Shape};
use runjoin_arrays::meaning::widen;
use runjoin_arrays::runs::max_logical_len;
use runjoin_arrays::size::physical_bytes;
use runjoin_table::source::{Block, Deferred, Part, Pick, ScanColumn, ScanRequest};

/// Where a column of the table comes from.
pub enum Supply {
    /// A column of the file, and the field to widen it to, if any.
    Read(ScanColumn, Option<FieldRef>),
    /// One value for every row.
    Constant(ArrayRef),
    /// The same, in place of a column that is read all the same, so that the request is that for any other file.
    Instead(ScanColumn, ArrayRef),
    /// Integers that go up by `step` with each row of the part.
    Counting { first: i64, step: i64 },
}

enum Step {
    Read(usize, Option<FieldRef>),
    /// A block of one value.
    Repeat(Arc<Block>),
    Count {
        first: i64,
        step: i64,
    },
}

/// How to answer a request for the table's columns from one file.
pub struct Rearrangement {
    /// What to ask of the file.
    pub request: ScanRequest,
    name: String,
    steps: Vec<Step>,
    most_rows: usize,
}

impl Rearrangement {
    /// `supplies` has an item for each column of `request`. Messages call the file `name`.
    pub fn new(name: &str, request: &ScanRequest, supplies: Vec<Supply>) -> Self {
        let keys = &supplies[..request.key_columns];
        let key_columns =
            keys.iter().filter(|supply| matches!(supply, Supply::Read(..) | Supply::Instead(..))).count();
        let as_stored = |supply: &Supply| matches!(supply, Supply::Read(_, None) | Supply::Instead(..));
        // Rows that are counted cannot be skipped.
        let may_skip = keys.iter().all(as_stored)
            && !supplies.iter().any(|supply| matches!(supply, Supply::Counting { .. }));
        let useful_keys = if may_skip { request.useful_keys.clone() } else { Vec::new() };
        let block_bytes = request.block_bytes / if supplies.iter().all(as_stored) { 1 } else { 2 };
        let (mut columns, mut row_bytes, mut most_rows) = (Vec::new(), 0, request.block_rows);
        let steps = supplies.into_iter().map(|supply| match supply {
            Supply::Read(column, widen_to) => {
                row_bytes += widen_to.as_ref().map_or(0, |to| to.data_type().primitive_width().unwrap_or(8));
                columns.push(column);
                Step::Read(columns.len() - 1, widen_to)
            }
            Supply::Counting { first, step } => {
                row_bytes += size_of::<i64>();
                Step::Count { first, step }
            }
            Supply::Constant(ref value) | Supply::Instead(_, ref value) => {
                if let Supply::Instead(column, _) = &supply {
                    columns.push(column.clone());
                }
                row_bytes += physical_bytes(value).max(1);
                most_rows = most_rows.min(max_logical_len(value.data_type()));
                Step::Repeat(Arc::new(Block::new(1, [value.clone()])))
            }
        });
        let steps = steps.collect();
        let most_rows =
            block_bytes.checked_div(row_bytes).map_or(usize::MAX, |rows| rows.min(most_rows).max(1));
        let request = ScanRequest { columns, key_columns, useful_keys, block_bytes, ..request.clone() };
        Self { request, name: name.into(), steps, most_rows }
    }

    /// The table's blocks for a part that was scanned with [`Self::request`]. A column that does not change
    /// is a view of the file's, so a sink can still copy it undecoded.
    pub fn apply(self, part: Box<dyn Part>) -> Box<dyn Part> {
        if self.steps.iter().all(|step| matches!(step, Step::Read(_, None))) {
            return part;
        }
        Box::new(RearrangedPart { part, how: Arc::new(self), rest: None, rows_given: 0 })
    }
}

struct RearrangedPart {
    part: Box<dyn Part>,
    how: Arc<Rearrangement>,
    /// The rows of the file's latest block that are still to give.
    rest: Option<(Arc<Block>, Range<usize>)>,
    rows_given: usize,
}

impl Part for RearrangedPart {
    fn next(&mut self) -> Result<Option<Block>> {
        let (block, rest) = match self.rest.take() {
            Some(rest) => rest,
            None => match self.part.next()? {
                Some(block) => {
                    let rows = 0..block.rows();
                    (Arc::new(block), rows)
                }
                None => return Ok(None),
            },
        };
        let rows = rest.start..rest.start + rest.len().min(self.how.most_rows);
        self.rest = (rows.end < rest.end).then(|| (block.clone(), rows.end..rest.end));
        let rows_before = self.rows_given;
        self.rows_given += rows.len();
        let constant = |step: &Step| {
            let Step::Repeat(value) = step else { return None };
            let repeats = Shape::Repeats { rows: vec![0], ends: vec![rows.len() as u32] };
            Some(Pick { block: value.clone(), rows: Selection::new(repeats) }.into())
        };
        let rearranged = Rearranged {
            how: self.how.clone(),
            constants: self.how.steps.iter().map(constant).collect(),
            file: Pick { block, rows: Selection::range(rows.clone()) },
            rows_before,
        };
        Ok(Some(Block::deferred(rows.len(), Vec::new(), self.how.steps.len(), Box::new(rearranged))))
    }
}

struct Rearranged {
    how: Arc<Rearrangement>,
    file: Pick,
    /// For each column that has one value.
    constants: Vec<Option<Box<Pick>>>,
    /// The rows of the part that precede these.
    rows_before: usize,
}

impl Deferred for Rearranged {
    fn view(&self, column: usize) -> Option<(&Pick, usize)> {
        match self.how.steps[column] {
            Step::Read(index, None) => Some((&self.file, index)),
            _ => Some((self.constants[column].as_deref()?, 0)),
        }
    }

    fn decode(&self, column: usize) -> Result<ArrayRef> {
        let (index, to) = match &self.how.steps[column] {
            Step::Read(index, Some(to)) => (*index, to),
            Step::Count { first, step } => {
                let rows = self.rows_before..self.rows_before + self.file.rows.len();
                let values = rows.map(|row| first.wrapping_add(step.wrapping_mul(row as i64)));
                return Ok(Arc::new(Int64Array::from_iter_values(values)));
            }
            Step::Read(_, None) | Step::Repeat(_) => unreachable!("a view is decoded where it is stored"),
        };
        let array = self.file.block.column(index)?.take_all(&self.file.rows)?;
        widen(&array, to.data_type()).map_err(|cause| {
            Error::Data(format!(
                "a value of column {:?} in {} does not fit {}, as the other files have it: {cause}",
                to.name(),
                self.how.name,
                to.data_type()
            ))
        })
    }
}
