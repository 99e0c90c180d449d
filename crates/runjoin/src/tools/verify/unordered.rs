//! Comparing without regard to order: each row becomes one string of bytes, and both tables are sorted by it.
//! Any order will do, so the string begins with its own hash, which settles nearly every comparison.

use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, ArrayRef, UInt64Array, cast::AsArray};
use arrow_schema::{DataType, Field, Schema};
use parking_lot::Mutex;

use super::Difference;
use super::reading::{Reading, Rows};
use crate::error::Result;
use crate::input::{Columns, Input};
use crate::job::Job;
use crate::key::KeyReader;
use crate::plan::Sizes;
use crate::sort::{self, Ordered, Walk};
use crate::spec::{JoinOptions, Sides};
use crate::spill::{Piece, SpoolWriter};
use crate::tools::content::{Digest, describe, fields, hash_of, push_field};
use crate::workers::Cancel;

/// A message lists this many of a row's values at most.
const LISTED: usize = 12;
const HASH_BYTES: usize = size_of::<u64>();

pub fn compare(
    readings: Sides<Reading>,
    options: &JoinOptions,
    sizes: Sizes,
    cancel: &Cancel,
) -> Result<(Sides<Digest>, Option<Difference>)> {
    let (job, schema) = (Job::new(options, sizes, cancel), readings.left.schema.clone());
    let ((left, left_sums), (right, right_sums)) =
        (sorted(&job, readings.left)?, sorted(&job, readings.right)?);
    let mut tables = Sides { left: Groups::new(&left), right: Groups::new(&right) };
    let mut surplus: Option<(Vec<u8>, Sides<u64>)> = None;
    let mut next = Sides::try_from_fn(|side| tables[side].next())?;
    while let Some(row) = [&next.left, &next.right].into_iter().flatten().map(|(row, _)| row).min().cloned() {
        job.workers.check()?;
        let counts = Sides::try_from_fn(|side| match next[side].take_if(|(own, _)| *own == row) {
            Some((_, count)) => tables[side].next().map(|following| {
                next[side] = following;
                count
            }),
            None => Ok(0),
        })?;
        let is_least = surplus.as_ref().is_none_or(|(least, _)| row[HASH_BYTES..] < least[HASH_BYTES..]);
        if counts.left != counts.right && is_least {
            surplus = Some((row, counts));
        }
    }
    let difference = surplus.map(|(row, counts)| {
        let named = schema.fields().iter().zip(fields(&row[HASH_BYTES..])).take(LISTED);
        let mut values: Vec<_> =
            named.map(|(field, value)| format!("{:?} = {}", field.name(), describe(value))).collect();
        values.extend((schema.fields().len() > LISTED).then(|| "…".into()));
        let column = left_sums.iter().zip(&right_sums).position(|(left, right)| left != right);
        let column = column.map(|column| schema.field(column).name().clone());
        Difference::Count { values: values.join(", "), counts, column }
    });
    Ok((Sides::from_fn(|side| tables[side].digest), difference))
}

/// A table's rows, each with how often it comes in succession, on their way to the sort.
struct Spooled {
    writer: SpoolWriter,
    piece_bytes: usize,
    pieces: Mutex<Vec<Piece>>,
    /// For each column, the sum of its values' hashes.
    sums: Mutex<Vec<u64>>,
}

impl Spooled {
    fn add(&self, rows: &Rows) -> Result<()> {
        let (mut keys, mut counts, mut key) = (LargeBinaryBuilder::new(), Vec::new(), Vec::new());
        let (mut cells, mut sums, mut start) =
            (vec![0; rows.columns.len()], vec![0u64; rows.columns.len()], 0);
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
            keys.append_value(&key);
            counts.push(count);
            start = end;
            if start == rows.len || keys.values_slice().len() + 16 * counts.len() >= self.piece_bytes {
                let counts = UInt64Array::from(std::mem::take(&mut counts));
                let piece =
                    self.writer.store(counts.len(), vec![Arc::new(keys.finish()), Arc::new(counts)])?;
                self.pieces.lock().push(piece);
            }
        }
        self.sums.lock().iter_mut().zip(sums).for_each(|(all, own)| *all = all.wrapping_add(own));
        Ok(())
    }
}

fn sorted(job: &Job, reading: Reading) -> Result<(Ordered, Vec<u64>)> {
    let fields = [("row", DataType::LargeBinary), ("count", DataType::UInt64)];
    let schema =
        Arc::new(Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec()));
    let spooled = Arc::new(Spooled {
        writer: job.spool_writer(&schema, job.sizes.block_bytes, job.spool_share()),
        piece_bytes: job.sizes.block_bytes / 2,
        pieces: Mutex::default(),
        sums: Mutex::new(vec![0; reading.schema.fields().len()]),
    });
    let filled = spooled.clone();
    reading.read(job, move |rows, _| filled.add(&rows))?;
    let (pieces, sums) = (std::mem::take(&mut *spooled.pieces.lock()), spooled.sums.lock().clone());
    drop(spooled);
    let columns = Columns { keys: KeyReader::for_sorting([(0, schema.field(0))])?, key_columns: 2, schema };
    Ok((sort::sort(job, Input::of_pieces(&columns, pieces)?)?, sums))
}

/// The distinct rows of a sorted table, ascending, each with its count.
struct Groups<'a> {
    walk: Walk<'a>,
    /// The rows and the counts of a block, and its first row that has not been given.
    block: (Vec<ArrayRef>, usize),
    digest: Digest,
}

impl<'a> Groups<'a> {
    fn new(table: &'a Ordered) -> Self {
        Self { walk: table.walk(), block: (Vec::new(), 0), digest: Digest::default() }
    }

    fn next(&mut self) -> Result<Option<(Vec<u8>, u64)>> {
        let mut group: Option<(Vec<u8>, u64)> = None;
        loop {
            let (arrays, position) = &mut self.block;
            if arrays.first().is_none_or(|rows| *position == rows.len()) {
                let Some(span) = self.walk.next()? else { break };
                (*arrays, *position) = (span.block.arrays(2)?, 0);
            }
            let row = arrays[0].as_binary::<i64>().value(*position);
            let (first, count) = group.get_or_insert_with(|| (row.to_vec(), 0));
            if first != row {
                break;
            }
            *count += arrays[1].as_primitive::<UInt64Type>().value(*position);
            *position += 1;
        }
        Ok(group.inspect(|(row, count)| self.digest.add_unordered(row, *count)))
    }
}
