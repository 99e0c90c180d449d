//! Run-end encoded columns: runs are gathered, and rows never expanded.
#![allow(unsafe_code)]

use arrow_array::{Array, ArrayRef, Int16Array, Int32Array, Int64Array, make_array};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::DataType;
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

use super::{Allowance, Column, Gathered, NO_ROW, Refusal, Selection, Shape, Values, kernels};
use crate::check::are_run_ends;
use crate::runs::{Runs, max_logical_len, spans};

pub(super) fn store(
    data_type: &DataType,
    value_type: &DataType,
    chunks: &[ArrayRef],
    workers: &Workers,
) -> Box<dyn Values> {
    let (mut ends, mut values) = (Vec::new(), Vec::new());
    for runs in chunks.iter().filter_map(|chunk| Runs::of(chunk)) {
        let base = ends.last().copied().unwrap_or(0);
        ends.extend(runs.ends.iter().map(|&end| base + end as u32));
        values.push(runs.values);
    }
    Box::new(RunEnds {
        data_type: data_type.clone(),
        ends,
        values: Column::concat(value_type, values, workers),
    })
}

#[derive(Debug)]
struct RunEnds {
    data_type: DataType,
    ends: Vec<u32>,
    values: Column,
}

/// Collects the runs of the output while walking those of the input.
struct Walk<'a> {
    ends: &'a [u32],
    physical: usize,
    out_physical: Vec<u32>,
    out_ends: Vec<u32>,
}

impl Walk<'_> {
    /// Moves to the run that holds `logical`, without a search if it is this run or the next.
    fn seek(&mut self, logical: u32) {
        let starts_by = |run: usize| run == 0 || self.ends[run - 1] <= logical;
        let holds = |run: usize| self.ends.get(run).is_some_and(|&end| logical < end) && starts_by(run);
        self.physical = match self.physical {
            run if holds(run) => run,
            run if holds(run + 1) => run + 1,
            _ => self.ends.partition_point(|&end| end <= logical),
        };
    }

    fn append(&mut self, physical: u32, count: usize) {
        match self.out_ends.last_mut() {
            Some(end) if self.out_physical.last() == Some(&physical) => *end += count as u32,
            last => {
                let start = last.map_or(0, |end| *end);
                self.out_physical.push(physical);
                self.out_ends.push(start + count as u32);
            }
        }
    }

    fn repeat(&mut self, logical: u32, count: usize) {
        if logical == NO_ROW {
            return self.append(NO_ROW, count);
        }
        self.seek(logical);
        self.append(self.physical as u32, count);
    }

    fn copy(&mut self, mut logical: std::ops::Range<u32>) {
        while !logical.is_empty() {
            self.seek(logical.start);
            let end = self.ends[self.physical].min(logical.end);
            self.append(self.physical as u32, (end - logical.start) as usize);
            logical.start = end;
        }
    }
}

impl Values for RunEnds {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        if rows.len() > max_logical_len(&self.data_type) {
            return Err(Refusal::TooLarge);
        }
        let mut walk = Walk { ends: &self.ends, physical: 0, out_physical: Vec::new(), out_ends: Vec::new() };
        match rows.shape() {
            Shape::Range(range) => walk.copy(range.clone()),
            Shape::Ranges(ranges) => ranges.iter().for_each(|range| walk.copy(range.clone())),
            Shape::Repeats { rows, ends } => {
                rows.iter().zip(spans(ends)).for_each(|(&row, run)| walk.repeat(row, run.len()))
            }
            Shape::Indices(rows) => rows.iter().for_each(|&row| walk.repeat(row, 1)),
        }
        allowance.spend(4 * walk.out_ends.len())?;
        let values = self.values.take(&Selection::new(Shape::Indices(walk.out_physical)), allowance)?;
        Ok(out.child_data(children(&self.data_type, &walk.out_ends, values)))
    }
}

/// An array of the REE type `data_type`. `ends` increase strictly, one for each of `values`, and fit the type.
pub(crate) fn run_array(data_type: &DataType, ends: &[u32], values: ArrayRef) -> Result<ArrayRef> {
    let len = ends.last().map_or(0, |&end| end as usize);
    let has_type = matches!(data_type, DataType::RunEndEncoded(own_ends, own_values)
        if own_ends.data_type().is_run_ends_type() && own_values.data_type().equals_datatype(values.data_type()));
    if !(has_type && ends.len() == values.len() && are_run_ends(ends) && len <= max_logical_len(data_type)) {
        return Err(Error::Internal(format!("runs of {} do not make a {data_type}", values.data_type())));
    }
    let out = ArrayData::builder(data_type.clone()).len(len).child_data(children(data_type, ends, values));
    // SAFETY: all that the type asks of its two children was just checked.
    Ok(make_array(unsafe { kernels::finish(out) }))
}

fn children(data_type: &DataType, ends: &[u32], values: ArrayRef) -> Vec<ArrayData> {
    let ends = match max_logical_len(data_type) {
        most if most == i16::MAX as usize => {
            Int16Array::from_iter_values(ends.iter().map(|&end| end as i16)).into()
        }
        most if most == i32::MAX as usize => {
            Int32Array::from_iter_values(ends.iter().map(|&end| end as i32)).into()
        }
        _ => Int64Array::from_iter_values(ends.iter().map(|&end| end.into())).into(),
    };
    vec![ends, values.into_data()]
}
