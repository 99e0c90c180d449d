//! Comparing row by row. Each table has half of the threads, and the caller's thread compares what they send.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use runjoin_arrays::bytes;
use runjoin_runtime::error::contain_bug;
use runjoin_runtime::workers::Cancel;
use runjoin_runtime::{Error, Result};

use super::Difference;
use super::reading::{RowWindow, TableReading};
use crate::execution::job::Job;
use crate::plan::Sizes;
use crate::spec::{JoinOptions, Side, Sides};
use crate::tools::content::{CanonicalCells, Digest, describe};

pub fn compare(
    readings: Sides<TableReading>,
    options: &JoinOptions,
    sizes: Sizes,
    cancel: &Cancel,
) -> Result<(Sides<Digest>, Option<Difference>)> {
    let (schema, cancel) = (readings.left.schema.clone(), &cancel.child());
    let sizes = &Sizes { threads: sizes.threads.div_ceil(2), ..sizes };
    std::thread::scope(|scope| {
        let start = |reading: TableReading| {
            let (sender, receiver) = sync_channel(1);
            let read = move || {
                contain_bug(|| send_rows(reading, &Job::new(options, sizes.clone(), cancel), sender))
                    .inspect_err(|_| cancel.cancel())
            };
            let thread = std::thread::Builder::new().spawn_scoped(scope, read);
            let thread = thread.map_err(|cause| Error::io("cannot start a thread", &cause))?;
            Ok::<_, Error>((thread, Incoming { receiver, current: None, digest: Digest::default() }))
        };
        let ((left_thread, left), (right_thread, right)) = (start(readings.left)?, start(readings.right)?);
        let mut tables = Sides { left, right };
        let unequal = first_unequal(&mut tables);
        // The rest is still counted and hashed.
        while tables.left.skip() | tables.right.skip() {}
        let mut outcomes = [left_thread, right_thread]
            .map(|thread| thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
        outcomes.sort_by_key(|outcome| matches!(outcome, Err(Error::Cancelled)));
        outcomes.into_iter().collect::<Result<()>>()?;

        let rows = Sides::from_fn(|side| tables[side].digest.rows);
        let difference = match unequal {
            Some((row, column, values)) => {
                Some(Difference::Value { row, column: schema.field(column).name().clone(), values })
            }
            None => (rows.left != rows.right).then_some(Difference::Length { rows }),
        };
        Ok((Sides::from_fn(|side| tables[side].digest), difference))
    })
}

fn send_rows(reading: TableReading, job: &Job, sender: SyncSender<(RowWindow, Digest)>) -> Result<()> {
    reading.read(job, move |rows, out| {
        let (digest, sender) = (Digest::of(rows.len, rows.columns.iter().map(Ok))?, sender.clone());
        let bytes = rows.columns.iter().map(CanonicalCells::bytes).sum();
        out.send(bytes, Box::new(move || sender.send((rows, digest)).map_err(|_| Error::Cancelled)))
    })
}

struct Incoming {
    receiver: Receiver<(RowWindow, Digest)>,
    /// The latest rows, and the first of them that has not been compared.
    current: Option<(RowWindow, usize)>,
    digest: Digest,
}

impl Incoming {
    /// Goes on to the next rows, and tells whether there are any.
    fn skip(&mut self) -> bool {
        self.current = self.receiver.recv().ok().map(|(rows, digest)| {
            self.digest.append(digest);
            (rows, 0)
        });
        self.current.is_some()
    }

    fn rest(&mut self) -> Option<&mut (RowWindow, usize)> {
        if self.current.as_ref().is_none_or(|(rows, start)| *start == rows.len) {
            self.skip();
        }
        self.current.as_mut()
    }
}

/// The row, the column and the values.
fn first_unequal(tables: &mut Sides<Incoming>) -> Option<(u64, usize, Sides<String>)> {
    let mut compared = 0;
    loop {
        let ((left, left_start), (right, right_start)) = (tables.left.rest()?, tables.right.rest()?);
        let len = (left.len - *left_start).min(right.len - *right_start);
        let starts = Sides { left: *left_start, right: *right_start };
        let columns = left.columns.iter().zip(&right.columns).map(|(left, right)| Sides { left, right });
        let unequal = columns
            .enumerate()
            .filter_map(|(column, cells)| Some((unequal_row(cells, starts, len)?, column, cells)));
        if let Some((row, column, cells)) = unequal.min_by_key(|&(row, column, _)| (row, column)) {
            let value = |side: Side| describe(cells[side].values.get(cells[side].at(starts[side] + row)));
            return Some((compared + row as u64, column, Sides::from_fn(value)));
        }
        (*left_start, *right_start, compared) =
            (starts.left + len, starts.right + len, compared + len as u64);
    }
}

/// The first of `len` rows from `starts` whose values differ. It takes a step for each cell of either side.
fn unequal_row(
    Sides { left, right }: Sides<&CanonicalCells>,
    starts: Sides<usize>,
    len: usize,
) -> Option<usize> {
    let are_rows = left.ends.is_none() && right.ends.is_none();
    if are_rows && left.values.is_same_stretch(starts.left, &right.values, starts.right, len) {
        return None;
    }
    let (mut own, mut theirs, mut row) = (left.at(starts.left), right.at(starts.right), 0);
    while row < len {
        if !bytes::same(left.values.get(own), right.values.get(theirs)) {
            return Some(row);
        }
        let ends = (left.end(own) - starts.left, right.end(theirs) - starts.right);
        row = ends.0.min(ends.1);
        own += usize::from(ends.0 == row);
        theirs += usize::from(ends.1 == row);
    }
    None
}
