//! A bounded sample from all over a source, and what it says of a column's layouts.

use std::ops::Range;
use std::path::PathBuf;

use arrow_array::{Array, ArrayRef};
use arrow_schema::Schema;
use runjoin_arrays::encoding::{self, Profile};
use runjoin_arrays::gather::{Allowance, Column, Selection, in_pieces};
use runjoin_arrays::runs::value_type;
use runjoin_arrays::size::{physical_bytes, plain_bytes};
use runjoin_runtime::Result;
use runjoin_runtime::limits::RowLimit;
use runjoin_runtime::workers::Workers;
use runjoin_table::source::{Access, Block, ScanColumn, ScanRequest, Source, spread_parts};

use crate::memory::Weight;

/// Windows of consecutive rows show runs, and having many shows a column whose beginning misleads.
pub const WINDOWS: usize = 32;
pub const WINDOW_ROWS: usize = 512;
/// The most that a sample holds, which must be small beside the least memory limit.
const MOST_BYTES: usize = 4 << 20;
/// No budget watches over sampling, and each thread may hold as much as a sample does.
pub const MOST_THREADS: usize = 2;
/// The rows of an output batch, for the share of the size that each batch's metadata takes.
const BATCH_ROWS: f64 = 65_536.0;

/// Windows of a source's rows, end to end.
pub struct Sample {
    pub block: Block,
    /// The whole source's rows.
    pub of_rows: f64,
}

/// Windows of an output, as rows of a [`Sample`].
pub struct SampledOutput {
    pub rows: Selection,
    /// The whole output's rows.
    pub of_rows: f64,
}

impl Sample {
    /// A sample of `columns`, which have the types in `schema`. `None` for a source that can be read only once, or
    /// whose pages are too large to risk reading.
    pub fn of(
        source: &dyn Source,
        columns: &[ScanColumn],
        key_columns: usize,
        schema: &Schema,
        (row_limit, spill_dir, workers): (RowLimit, &Option<PathBuf>, &Workers),
        window_rows: usize,
    ) -> Result<Option<Self>> {
        let facts = source.facts(columns)?;
        let Some(weight) = Weight::of(&facts)
            .filter(|_| facts.access != Access::Once && row_limit.has_room_for(facts.part_bytes))
        else {
            return Ok(None);
        };
        let in_memory = facts.access == Access::InMemory;
        let row_bytes = (weight.bytes / weight.rows.max(1)).max(1) as usize;
        let window = window_rows.min(MOST_BYTES / WINDOWS / row_bytes).max(1);
        let (block_rows, block_bytes) =
            if in_memory { (1 << 16, usize::MAX) } else { (8 * window, MOST_BYTES / 4) };
        let is_ample = row_limit.has_room_for(facts.part_bytes + facts.extra_part_bytes);
        let all_keys = ScanRequest {
            extra_part_bytes: if is_ample { facts.extra_part_bytes } else { 0 },
            is_sample: true,
            spill_dir: spill_dir.clone(),
            ..ScanRequest::of_keys(columns.to_vec())
        };
        let scan =
            source.scan(&ScanRequest { key_columns, row_limit, block_rows, block_bytes, ..all_keys })?;
        let stride = (weight.rows as usize / WINDOWS).max(window);
        let most_parts = if stride == window { usize::MAX } else { WINDOWS };
        let (visited, parts) = spread_parts(&*scan, most_parts);

        let (mut chunks, mut rows, mut bytes) = (Vec::new(), 0, 0);
        for index in visited {
            let Some(mut part) = scan.part(index)? else { break };
            let (mut start, mut windows) = (0, if most_parts < parts { 1 } else { usize::MAX });
            while windows > 0
                && bytes < MOST_BYTES
                && let Some(block) = part.next()?
            {
                while start < block.rows() && windows > 0 {
                    workers
                        .at_most(if in_memory { 1 } else { MOST_THREADS })
                        .map(0..block.width(), |column| block.column(column).map(drop))?;
                    let rows_taken = start..block.rows().min(start + window);
                    let selection = Selection::range(rows_taken.clone());
                    let arrays = block.take(
                        schema,
                        &selection,
                        &mut Allowance { compact: !in_memory, ..Allowance::unlimited() },
                    )?;
                    bytes += arrays.iter().map(|array| physical_bytes(array)).sum::<usize>();
                    rows += rows_taken.len();
                    chunks.push(arrays);
                    start = if stride == window { rows_taken.end } else { start + stride };
                    windows -= 1;
                }
                start = start.saturating_sub(block.rows());
            }
        }
        let block = Block::concat(schema, rows, chunks, &Workers::default());
        Ok(Some(Self { block, of_rows: (weight.rows as f64).max(rows as f64) }))
    }

    /// An output that is the source itself.
    pub fn unchanged(&self) -> SampledOutput {
        SampledOutput { rows: Selection::range(0..self.block.rows()), of_rows: self.of_rows }
    }

    /// Whether the sample is the whole source.
    pub fn is_complete(&self) -> bool {
        self.block.rows() as f64 >= self.of_rows
    }

    /// The measures of `output`, which has rows of this sample, in `column`. Its distinct values are counted only if
    /// it `may_have_dictionary`.
    pub fn profile(
        &self,
        column: usize,
        output: &SampledOutput,
        may_have_dictionary: bool,
    ) -> Result<Profile> {
        let &SampledOutput { ref rows, of_rows: output_rows } = output;
        let column = self.block.column(column)?;
        let scale = output_rows / rows.len().max(1) as f64;
        let mut profile =
            Profile { rows: output_rows, batches: (output_rows / BATCH_ROWS).ceil(), ..Profile::default() };
        let runs_type = encoding::runs_type(column.data_type());
        each_piece(rows, |rows, allowance| {
            let runs = encoding::take(column, rows, &runs_type, false, allowance)?;
            let values = runjoin_arrays::runs::Runs::of(&runs).map_or(runs.clone(), |runs| runs.values);
            profile.runs += scale * values.len() as f64;
            profile.run_value_bytes += scale * physical_bytes(&values) as f64;
            profile.has_nulls |= values.null_count() > 0;
            Ok(())
        })?;
        // Neighbouring windows meet at what would seldom be the end of a run.
        let seams = if rows.len() as f64 >= output_rows { 0.0 } else { (WINDOWS - 1) as f64 * scale };
        let real_share = (profile.runs - seams).max(1.0) / profile.runs.max(1.0);
        (profile.runs, profile.run_value_bytes) =
            (profile.runs * real_share, profile.run_value_bytes * real_share);

        let mut bytes = 0;
        each_piece(&Selection::range(0..column.len()), |rows, allowance| {
            bytes += plain_bytes(&column.take(rows, allowance)?);
            Ok(())
        })?;
        profile.plain_bytes = output_rows * bytes as f64 / column.len().max(1) as f64;
        // No dictionary takes less than a byte a row.
        let may_win = profile.run_value_bytes + 4.0 * profile.runs > output_rows;
        if may_win
            && may_have_dictionary
            && encoding::dictionary_type(value_type(column.data_type())).is_some()
        {
            let mut values = Vec::new();
            each_piece(&Selection::range(0..column.len()), |rows, allowance| {
                values.extend(runjoin_arrays::runs::run_values(&encoding::take(
                    column, rows, &runs_type, false, allowance,
                )?));
                Ok(())
            })?;
            let values = Column::concat(value_type(&runs_type), values, &Workers::default()).array()?;
            profile.distinct = self.estimate_distinct(&values)?.min(output_rows);
            let present = values.len() - values.logical_null_count();
            profile.distinct_bytes =
                profile.distinct * physical_bytes(&values) as f64 / present.max(1) as f64;
        } else {
            profile.distinct_bytes = f64::INFINITY;
        }
        Ok(profile)
    }

    /// The distinct values of the whole source, from the value of each sampled run.
    fn estimate_distinct(&self, values: &ArrayRef) -> Result<f64> {
        let (firsts, codes) = encoding::distinct_values(values)?;
        let mut counts = vec![0u32; firsts.len().max(1)];
        let nulls = values.logical_nulls();
        for (row, &code) in codes.iter().enumerate() {
            counts[code as usize] += u32::from(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        }
        Ok(with_unseen(counts[..firsts.len()].iter().map(|&count| count as usize))
            .min(firsts.len() as f64 * self.of_rows / self.block.rows().max(1) as f64))
    }
}

/// How many different values there are, given how often a sample has each of those that it has. Those seen just once or
/// twice tell how many were not seen at all (Chao's estimator).
pub fn with_unseen(counts: impl Iterator<Item = usize>) -> f64 {
    let (mut seen, mut once, mut twice) = (0.0, 0.0, 0.0);
    for count in counts {
        (seen, once, twice) = (seen + 1.0, once + f64::from(count == 1), twice + f64::from(count == 2));
    }
    seen + once * (once - 1.0f64).max(0.0) / (2.0 * (twice + 1.0))
}

fn each_piece(
    rows: &Selection,
    mut attempt: impl FnMut(&Selection, &mut Allowance) -> runjoin_arrays::gather::Gathered<()>,
) -> Result<()> {
    let allowance = Allowance { bytes: MOST_BYTES, compact: false };
    in_pieces(rows.len(), rows.len(), allowance, |part: Range<usize>, allowance| {
        attempt(&rows.slice(part), allowance)
    })
}
