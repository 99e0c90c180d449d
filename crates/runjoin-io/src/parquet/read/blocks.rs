//! Cutting a part into blocks of bounded decoded size, before their columns are decoded.
//!
//! Page headers and size statistics nearly always prove that blocks of one length fit. Only where they cannot,
//! as when a page is larger than a block or a dictionary has a very long entry, are the rows measured. Even then they
//! are not if the part has room for the worst that a block could be, since a column that is copied is never decoded.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use parquet::file::metadata::ColumnChunkMetaData;
use runjoin_runtime::workers::Idle;

use super::cut::{CutChunk, CutRows};
use super::file::{ParquetFile, Width};
use super::measure::Ruler;
use super::pages::ChunkPages;
use crate::parquet::format::FormatResult;
use crate::parquet::format::page::{PageInfo, encoding};

/// Blocks are made up to this many times shorter than the average row allows, to avoid measuring.
const CAUTION: usize = 4;
/// A dictionary up to this size is read for its longest entry even where statistics give a bound.
const SMALL_DICTIONARY: u32 = 16 << 10;
/// Rows that cannot be larger than this are not worth measuring.
const SHORT_ROW: usize = 64;
/// The most sizes kept for a part that is measured.
const GRANULES: usize = 1 << 14;

/// Consecutive blocks of `step` rows, of which the last may be shorter.
#[derive(Clone, Debug)]
pub struct Series {
    pub rows: Range<usize>,
    pub step: usize,
    /// The number of the first of them in the part.
    pub first_block: usize,
}

/// The blocks of a part.
#[derive(Debug, Default)]
pub struct Blocks {
    series: Vec<Series>,
    len: usize,
    /// A close bound on the size of a row, if any is larger than a block.
    pub largest_row: usize,
}

impl Blocks {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn series_of(&self, block: usize) -> &Series {
        &self.series[self.series.partition_point(|series| series.first_block <= block) - 1]
    }

    /// The rows of a block, in its row group.
    pub fn rows_of(&self, block: usize) -> Range<usize> {
        let series = self.series_of(block);
        let start = series.rows.start + (block - series.first_block) * series.step;
        start..series.rows.end.min(start + series.step)
    }

    fn push(&mut self, rows: Range<usize>, step: usize) {
        let count = rows.len().div_ceil(step);
        match self.series.last_mut() {
            Some(last) if last.step == step && last.rows.end == rows.start => last.rows.end = rows.end,
            _ => self.series.push(Series { rows, step, first_block: self.len }),
        }
        self.len += count;
    }
}

/// A primitive column whose rows vary in size.
pub struct Varying<'a> {
    pub chunk: &'a ColumnChunkMetaData,
    pub pages: Arc<ChunkPages>,
    pub cut: Option<Arc<CutChunk>>,
    pub width: Width,
}

/// The limits of a block.
#[derive(Clone, Copy)]
pub struct Limits {
    pub rows: usize,
    pub bytes: usize,
    /// What every row takes, whatever its values.
    pub row_bytes: usize,
}

/// Cuts `wanted`, ascending ranges of a row group's rows, into blocks. `take_room` is asked for the memory of a block
/// that exceeds the `limits`.
pub fn cut(
    file: &ParquetFile,
    wanted: &[Range<usize>],
    columns: &[Varying],
    mut limits: Limits,
    idle: &Idle,
    take_room: impl FnOnce(usize) -> bool,
) -> FormatResult<Blocks> {
    let mut blocks = Blocks::default();
    let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else { return Ok(blocks) };
    let slight_bytes = limits.bytes / (2 * columns.len().max(1));
    let ceilings =
        columns.iter().map(|column| Ceilings::of(column, slight_bytes)).collect::<FormatResult<Vec<_>>>()?;
    let span = first.start..last.end;
    blocks.largest_row = limits.row_bytes;
    let varying: usize = ceilings
        .iter()
        .map(|ceilings| ceilings.bytes(&span).div_ceil(span.len()))
        .fold(0, usize::saturating_add);
    let typical: usize = ceilings.iter().map(|ceilings| ceilings.typical_row).sum();
    let longest = |row_bytes: usize| {
        (limits.bytes / row_bytes.max(1)).clamp(1, limits.rows.clamp(1, i32::MAX as usize))
    };
    let most_bytes = |rows: Range<usize>| {
        let varying = ceilings.iter().map(|ceilings| ceilings.bytes(&rows));
        varying.fold(rows.len() * limits.row_bytes, usize::saturating_add)
    };
    let sizes_at = |step: usize| {
        let blocks = wanted.iter().flat_map(move |rows| {
            rows.clone().step_by(step).map(move |start| start..rows.end.min(start + step))
        });
        blocks.map(most_bytes)
    };
    let shortest = (longest(limits.row_bytes + typical) / CAUTION).max(1);
    let mut step = longest(limits.row_bytes.saturating_add(varying));
    while step >= shortest {
        // Even lengths leave no sliver of a block at the end.
        let even = span.len().div_ceil(span.len().div_ceil(step));
        if columns.is_empty() || sizes_at(even).all(|bytes| bytes <= limits.bytes) {
            wanted.iter().for_each(|rows| blocks.push(rows.clone(), even));
            return Ok(blocks);
        }
        step = step * 3 / 4;
    }

    let step = longest(limits.row_bytes + typical);
    if take_room(sizes_at(step).max().unwrap_or(0)) {
        wanted.iter().for_each(|rows| blocks.push(rows.clone(), step));
        return Ok(blocks);
    }

    let mut measured = Vec::new();
    for (column, ceilings) in columns.iter().zip(&ceilings) {
        match ceilings.spans.iter().map(|span| span.row).max() {
            Some(row) if row <= SHORT_ROW => limits.row_bytes += row,
            _ => measured.push(column),
        }
    }
    let sizes = Mutex::new(Sizes::new(span.clone()));
    let measure = |column: &Varying| {
        let own = Sizes::of(span.clone(), column)?;
        sizes.lock().add(&own);
        Ok(())
    };
    idle.map(span.len() * measured.len(), measured, |column| file.guard(|| measure(column)))?;
    let sizes = sizes.into_inner();
    blocks.largest_row = limits.row_bytes + sizes.largest.iter().max().unwrap_or(&0);
    wanted.iter().for_each(|rows| sizes.cut(rows.clone(), limits, &mut blocks));
    Ok(blocks)
}

/// Upper bounds on the size of a column's rows.
struct Ceilings {
    spans: Vec<Ceiling>,
    /// A low guess at the average row.
    typical_row: usize,
}

struct Ceiling {
    rows: Range<usize>,
    /// The bound for all of `rows` together.
    total: usize,
    /// The bound for any one of them.
    row: usize,
}

impl Ceilings {
    /// A bound of `slight_bytes` for the whole chunk needs no tightening.
    fn of(Varying { chunk, pages, cut, width }: &Varying, slight_bytes: usize) -> FormatResult<Self> {
        if let Some(cut) = cut {
            let ceiling = |span: &CutRows| Ceiling {
                rows: span.rows.clone(),
                total: span.bytes,
                row: span.largest_row,
            };
            let typical_row = cut.spans.iter().map(|span| span.bytes).sum::<usize>() / pages.rows;
            return Ok(Self { spans: cut.spans.iter().map(ceiling).collect(), typical_row });
        }
        let chunk_text =
            chunk.unencoded_byte_array_data_bytes().and_then(|bytes| usize::try_from(bytes).ok());
        let is_bounded = pages.data.iter().all(|page| page.text_bytes.is_some())
            || chunk_text.is_some_and(|bytes| bytes.saturating_mul(pages.data.len()) <= slight_bytes);
        let longest_entry = match pages.dictionary {
            Some(page) if is_bounded && page.uncompressed_bytes > SMALL_DICTIONARY => page.uncompressed_bytes,
            _ => Ruler::new(chunk, pages, *width)?.entries.into_iter().max().unwrap_or(0),
        };
        let ceiling = |page: &PageInfo, rows| {
            let (values, stored) = (page.values as usize, page.uncompressed_bytes as usize);
            let (value, text) = match page.encoding {
                _ if !width.is_text => (0, 0),
                _ if page.is_coded() => (longest_entry as usize, values * longest_entry as usize),
                encoding::DELTA_BYTE_ARRAY => (stored, values * stored),
                _ => (stored, stored),
            };
            let text =
                text.min(page.text_bytes.map(|bytes| bytes as usize).or(chunk_text).unwrap_or(usize::MAX));
            let total = text + values * width.item;
            Ceiling {
                rows,
                total,
                row: if chunk.column_descr().max_rep_level() == 0 { value } else { total },
            }
        };
        let spans = if pages.has_rows {
            pages.data.iter().enumerate().map(|(index, page)| ceiling(page, pages.rows_of(index))).collect()
        } else {
            let total =
                pages.data.iter().map(|page| ceiling(page, 0..0).total).fold(0, usize::saturating_add);
            vec![Ceiling { rows: 0..pages.rows, total, row: total }]
        };
        let stored: usize = pages.all().map(|page| page.uncompressed_bytes as usize).sum();
        let items: usize = pages.data.iter().map(|page| page.values as usize * width.item).sum();
        let text = if width.is_text { chunk_text.unwrap_or(stored) } else { 0 };
        Ok(Self { spans, typical_row: (text + items) / pages.rows })
    }

    fn bytes(&self, rows: &Range<usize>) -> usize {
        let spans = &self.spans[self.spans.partition_point(|span| span.rows.end <= rows.start)..];
        let bound = |span: &Ceiling| {
            let shared = span.rows.end.min(rows.end) - span.rows.start.max(rows.start);
            span.total.min(span.row.saturating_mul(shared))
        };
        spans.iter().take_while(|span| span.rows.start < rows.end).map(bound).fold(0, usize::saturating_add)
    }
}

/// The measured sizes of a part's rows, a granule of them at a time.
struct Sizes {
    rows: Range<usize>,
    /// A granule has `1 << shift` rows.
    shift: u32,
    totals: Vec<usize>,
    /// For each granule, a bound for any one of its rows.
    largest: Vec<usize>,
}

impl Sizes {
    fn new(rows: Range<usize>) -> Self {
        let shift = rows.len().div_ceil(GRANULES).next_power_of_two().ilog2();
        let zeros = vec![0; rows.len().div_ceil(1 << shift)];
        Self { rows, shift, totals: zeros.clone(), largest: zeros }
    }

    fn of(rows: Range<usize>, column: &Varying) -> FormatResult<Self> {
        let (mut sizes, mut last) = (Self::new(rows.clone()), (usize::MAX, 0));
        // A row may be told in several amounts.
        let add = |row: usize, bytes: usize| {
            let granule = (row - rows.start) >> sizes.shift;
            last = (row, bytes + if row == last.0 { last.1 } else { 0 });
            sizes.totals[granule] += bytes;
            sizes.largest[granule] = last.1.max(sizes.largest[granule]);
        };
        match &column.cut {
            Some(cut) => cut.row_sizes(rows.clone(), add)?,
            None => Ruler::new(column.chunk, &column.pages, column.width)?.rows(rows.clone(), add)?,
        }
        Ok(sizes)
    }

    fn add(&mut self, column: &Self) {
        let sums = self.totals.iter_mut().chain(&mut self.largest);
        sums.zip(column.totals.iter().chain(&column.largest)).for_each(|(sum, own)| *sum += own);
    }

    fn bytes(&self, rows: Range<usize>) -> usize {
        let (start, end) = (rows.start - self.rows.start, rows.end - self.rows.start);
        let bound = |granule: usize| {
            let shared = end.min((granule + 1) << self.shift) - start.max(granule << self.shift);
            self.totals[granule].min(self.largest[granule] * shared)
        };
        (start >> self.shift..=(end - 1) >> self.shift).map(bound).sum()
    }

    /// Each change of length makes cursors start afresh, so blocks grow again only where they are
    /// much smaller than they might be.
    fn cut(&self, mut rows: Range<usize>, limits: Limits, blocks: &mut Blocks) {
        let longest = limits.rows.clamp(1, i32::MAX as usize).min(rows.len());
        let mut step = longest;
        while !rows.is_empty() {
            let fits = |len: usize| {
                let block = rows.start..rows.end.min(rows.start + len);
                block.len() * limits.row_bytes + self.bytes(block) <= limits.bytes
            };
            while step < longest && fits(8 * step) {
                step = longest.min(2 * step);
            }
            while step > 1 && !fits(step) {
                step /= 2;
            }
            let end = rows.end.min(rows.start + step);
            blocks.push(rows.start..end, step);
            rows.start = end;
        }
    }
}
