//! Fan-out without repeating the probe rows.
//!
//! Where order is free, pairs go in *layers*: every row with its first match, then with its second, and so on. A
//! layer's probe columns are then a slice of the block. If not all rows have that many matches, they are a slice
//! of one copy of the rows, which has those with the most matches first.

use std::cmp::Reverse;
use std::sync::Arc;

use runjoin_arrays::gather::kernels::take;
use runjoin_arrays::gather::{Allowance, LONG_STRETCH, NO_ROW, Refusal, Selection, Shape};
use runjoin_runtime::Result;
use runjoin_table::source::Block;

use super::{Emitter, Outlet};
use crate::key::matches::Matches;

impl Emitter<'_> {
    /// Sends as many layers of the `open` entries as pay, and returns their number. Only the entries that have
    /// further matches stay open.
    pub(super) fn send_layers(
        self,
        out: &mut Outlet,
        probe: &Arc<Block>,
        build: &Arc<Block>,
        matches: &Matches,
        open: &mut Vec<u32>,
    ) -> Result<u32> {
        let (Some(least_rows), Some(counts)) = (out.least_layer_rows(self.probe), &matches.counts) else {
            return Ok(0);
        };
        let entries = matches.entries();
        // An entry without matches is in the first layer.
        let count = |&entry: &u32| counts[entry as usize].max(1);
        let rows = |open: &[u32]| match matches.ends {
            None => open.len(),
            Some(_) => open.iter().map(|&entry| entries.rows(entry as usize).len()).sum(),
        };
        if rows(open) < least_rows {
            return Ok(0);
        }
        let fan_out =
            open.iter().map(|entry| u64::from(count(entry))).sum::<u64>() as f64 / open.len() as f64;
        // Layers give up copying a key's build rows as one stretch.
        let width =
            |block: &Block| Ok::<_, runjoin_runtime::Error>(block.bytes()? as f64 / block.rows() as f64);
        if width(probe)? < width(build)? * (fan_out / LONG_STRETCH as f64).min(2.0) {
            return Ok(0);
        }
        let mut send = |block: &Arc<Block>, first_row: u32, open: &[u32], layer: u32| {
            let own = Selection::new(Shape::Range(first_row..first_row + rows(open) as u32));
            self.send(out, (block, own), (build, layer_of(matches, open, layer)))
        };

        let mut done = 0;
        if open.len() == counts.len() {
            done = open.iter().map(count).min().unwrap_or(0);
            (0..done).try_for_each(|layer| send(probe, matches.rows.start, open, layer))?;
            open.retain(|entry| count(entry) > done);
        }
        if rows(&Vec::from_iter(open.iter().copied().filter(|entry| count(entry) > done + 1))) < least_rows {
            return Ok(done);
        }
        open.sort_by_key(|entry| Reverse(count(entry)));
        let chosen = match matches.ends {
            None => Selection::of_rows(open.iter().map(|entry| matches.rows.start + entry).collect()),
            Some(_) => Selection::of_ranges(open.iter().map(|&entry| entries.rows(entry as usize))),
        };
        let copy = match probe.gathered(&chosen, &mut Allowance::unlimited()) {
            Err(Refusal::TooLarge) => return Ok(done),
            copy => Arc::new(copy?),
        };
        while rows(open) >= least_rows {
            send(&copy, 0, open, done)?;
            done += 1;
            open.truncate(open.partition_point(|entry| count(entry) > done));
        }
        Ok(done)
    }
}

/// For each row of the `open` entries, its match number `layer`.
fn layer_of(matches: &Matches, open: &[u32], layer: u32) -> Selection {
    let mut rows = take(&matches.first, open);
    rows.iter_mut().for_each(|position| *position = position.saturating_add(layer));
    if let Some(order) = matches.order {
        rows.iter_mut().for_each(|at| *at = order.get(*at as usize).copied().unwrap_or(NO_ROW));
    }
    matches.entries().repeating(open, rows)
}
