//! Comparing without regard to order: each row becomes one string of bytes, and both tables are sorted by it.
//! Any order will do, so the string begins with its own hash, which settles nearly every comparison.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, UInt64Array, cast::AsArray};
use arrow_schema::{DataType, Field, Schema};
use parking_lot::Mutex;
use runjoin_arrays::bytes;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Cancel;

use super::Difference;
use super::reading::{RowWindow, TableReading};
use crate::execution::input::{BlockColumns, Input};
use crate::execution::job::Job;
use crate::key::KeyReader;
use crate::memory::spill::Spool;
use crate::plan::Sizes;
use crate::spec::{JoinOptions, Side, Sides};
use crate::strategy::sort::{self, Ordered, Walk};
use crate::tools::content::{Digest, describe, fields, hash_of, push_field};

/// A message lists this many of a row's values at most.
const LISTED: usize = 12;
const HASH_BYTES: usize = size_of::<u64>();

pub fn compare(
    readings: Sides<TableReading>,
    options: &JoinOptions,
    sizes: Sizes,
    cancel: &Cancel,
) -> Result<(Sides<Digest>, Option<Difference>)> {
    let (job, schema) = (Job::new(options, sizes, cancel), readings.left.schema.clone());
    let ((left, left_sums), (right, right_sums)) =
        (sorted(&job, readings.left)?, sorted(&job, readings.right)?);
    let (tables, sums) = (Sides { left, right }, Sides { left: left_sums, right: right_sums });
    let mut reservation = job.budget.reservation();
    reservation.set(job.sizes.threads * (tables.left.walk_bytes() + tables.right.walk_bytes()));
    // Hashes are spread evenly, so equal ranges of them make equal shares.
    let shares = job.sizes.threads.min(256);
    let surpluses = job.workers.map(0..shares, |share| {
        least_surplus(&job, &tables, 256 * share / shares..256 * (share + 1) / shares)
    })?;
    let surplus = surpluses.into_iter().flatten().min_by(|a, b| a.0[HASH_BYTES..].cmp(&b.0[HASH_BYTES..]));
    let difference = surplus.map(|(row, counts)| {
        let named = schema.fields().iter().zip(fields(&row[HASH_BYTES..])).take(LISTED);
        let mut values: Vec<_> =
            named.map(|(field, value)| format!("{:?} = {}", field.name(), describe(value))).collect();
        values.extend((schema.fields().len() > LISTED).then(|| "…".into()));
        let column =
            sums.left.columns.iter().zip(&sums.right.columns).position(|(left, right)| left != right);
        let column = column.map(|column| schema.field(column).name().clone());
        Difference::Count { values: values.join(", "), counts, column }
    });
    Ok((Sides::from_fn(|side| sums[side].rows), difference))
}

/// A row, and how often each table has it.
type Surplus = (Vec<u8>, Sides<u64>);

/// Of the rows whose first byte is among `firsts`, the least by value that the tables do not have equally often.
fn least_surplus(job: &Job, tables: &Sides<Ordered>, firsts: Range<usize>) -> Result<Option<Surplus>> {
    let floor = [firsts.start as u8];
    let mut cursors = Sides::try_from_fn(|side| Cursor::new(job, &tables[side], &floor))?;
    let (mut row, mut surplus) = (Vec::new(), None::<Surplus>);
    loop {
        let next =
            Side::ALL.iter().filter_map(|&side| cursors[side].row()).min_by(|a, b| bytes::compare(a, b));
        let Some(next) = next.filter(|row| usize::from(row[0]) < firsts.end) else { return Ok(surplus) };
        next.clone_into(&mut row);
        let counts = Sides { left: cursors.left.count(&row)?, right: cursors.right.count(&row)? };
        let is_least = || surplus.as_ref().is_none_or(|(least, _)| row[HASH_BYTES..] < least[HASH_BYTES..]);
        if counts.left != counts.right && is_least() {
            surplus = Some((row.clone(), counts));
        }
    }
}

/// Hashes in which order plays no part.
#[derive(Default)]
struct Sums {
    rows: Digest,
    /// For each column, the sum of its values' hashes.
    columns: Vec<u64>,
}

/// A table's rows, each with how often it comes in succession, on their way to the sort.
struct Spooled {
    spool: Mutex<Spool>,
    piece_bytes: usize,
    sums: Mutex<Sums>,
}

impl Spooled {
    fn add(&self, rows: &RowWindow) -> Result<()> {
        let (mut keys, mut counts, mut key) = (LargeBinaryBuilder::new(), Vec::new(), Vec::new());
        let (mut cells, mut sums, mut start) =
            (vec![0; rows.columns.len()], vec![0u64; rows.columns.len()], 0);
        let (mut digest, writer) = (Digest::default(), self.spool.lock().writer().clone());
        while start < rows.len {
            let ends = rows.columns.iter().zip(&cells).map(|(column, &cell)| column.end(cell));
            let end = ends.min().unwrap_or(rows.len);
            let count = (end - start) as u64;
            key.resize(HASH_BYTES, 0);
            for ((column, cell), sum) in rows.columns.iter().zip(&mut cells).zip(&mut sums) {
                push_field(column.values.get(*cell), &mut key);
                *sum = sum.wrapping_add(hash_of(column.values.get(*cell)).wrapping_mul(count));
                *cell += usize::from(column.end(*cell) == end);
            }
            let hash = hash_of(&key[HASH_BYTES..]);
            key[..HASH_BYTES].copy_from_slice(&hash.to_le_bytes());
            digest.add_unordered(&key, count);
            keys.append_value(&key);
            counts.push(count);
            start = end;
            if start == rows.len || keys.values_slice().len() + 16 * counts.len() >= self.piece_bytes {
                let counts = UInt64Array::from(std::mem::take(&mut counts));
                let piece = writer.store(counts.len(), vec![Arc::new(keys.finish()), Arc::new(counts)])?;
                self.spool.lock().push(piece)?;
            }
        }
        let all = &mut *self.sums.lock();
        all.rows.merge_unordered(digest);
        all.columns.iter_mut().zip(sums).for_each(|(all, own)| *all = all.wrapping_add(own));
        Ok(())
    }
}

fn sorted(job: &Job, reading: TableReading) -> Result<(Ordered, Sums)> {
    let fields = [("row", DataType::LargeBinary), ("count", DataType::UInt64)];
    let schema =
        Arc::new(Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec()));
    let spooled = Arc::new(Spooled {
        spool: Mutex::new(Spool::new(job.spool_writer(&schema, job.sizes.block_bytes, job.spool_share()))),
        piece_bytes: job.sizes.block_bytes / 2,
        sums: Mutex::new(Sums { columns: vec![0; reading.schema.fields().len()], ..Sums::default() }),
    });
    let filled = spooled.clone();
    reading.read(job, move |rows, _| filled.add(&rows))?;
    let (spool, sums) = (spooled.spool.lock().take(), std::mem::take(&mut *spooled.sums.lock()));
    drop(spooled);
    let columns =
        BlockColumns { keys: KeyReader::for_sorting([(0, schema.field(0))])?, key_columns: 2, schema };
    Ok((sort::sort(job, Input::of_spool(&columns, spool)?)?, sums))
}

/// A place in a sorted table.
struct Cursor<'a> {
    job: &'a Job<'a>,
    walk: Walk<'a>,
    /// The rows and the counts of the current block; `None` at the end.
    block: Option<(LargeBinaryArray, UInt64Array)>,
    position: usize,
}

impl<'a> Cursor<'a> {
    /// At the first row that is not less than `floor`.
    fn new(job: &'a Job<'a>, table: &'a Ordered, floor: &[u8]) -> Result<Self> {
        let floor_row: ArrayRef = Arc::new(LargeBinaryArray::from_iter_values([floor]));
        let mut cursor = Self { job, walk: table.walk(), block: None, position: 0 };
        cursor.walk.skip_to(&table.columns.keys.read_arrays(&[floor_row])?.bound(0));
        cursor.next_block()?;
        while cursor.row().is_some_and(|row| row < floor) {
            cursor.advance()?;
        }
        Ok(cursor)
    }

    fn row(&self) -> Option<&[u8]> {
        self.block.as_ref().map(|(rows, _)| rows.value(self.position))
    }

    /// Moves past `row`, and gives how often the table has it.
    fn count(&mut self, row: &[u8]) -> Result<u64> {
        let mut count = 0;
        while let Some((_, counts)) =
            self.block.as_ref().filter(|(rows, _)| bytes::same(rows.value(self.position), row))
        {
            count += counts.value(self.position);
            self.advance()?;
        }
        Ok(count)
    }

    fn advance(&mut self) -> Result<()> {
        self.position += 1;
        if self.block.as_ref().is_some_and(|(rows, _)| self.position < rows.len()) {
            Ok(())
        } else {
            self.next_block()
        }
    }

    fn next_block(&mut self) -> Result<()> {
        self.job.workers.check()?;
        let arrays = self.walk.next()?.map(|span| span.block.arrays(2)).transpose()?;
        self.block = arrays.map(|arrays| (arrays[0].as_binary().clone(), arrays[1].as_primitive().clone()));
        self.position = 0;
        Ok(())
    }
}
