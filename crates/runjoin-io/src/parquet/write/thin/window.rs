//! As many consecutive values of a page as stay in the processor's cache, and the rows that they belong to.

use std::ops::Range;

use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use crate::parquet::format::FormatResult;
use crate::parquet::format::fragments::{Fragment, Inflow};
use crate::parquet::format::hybrid::{Decoder, HybridRun};
use crate::parquet::read::OpenPage;
use crate::parquet::write::leaf::{Levels, Picks, PlainValues, ValueLayout};

/// Nulls included.
const WINDOW_VALUES: usize = 1 << 13;
/// For values of a page's mean size.
const WINDOW_BYTES: usize = 128 << 10;
/// How much more of a page is decompressed when its values run out.
const INFLOW_BYTES: usize = 256 << 10;

/// A page that is read a window at a time.
pub struct WindowedPage {
    /// With what is left of it.
    page: OpenPage,
    /// Its dictionary codes or booleans, unless its values are plain.
    codes: Option<Decoder>,
    /// The plain values that have not been decompressed yet, and the fragments of those that have.
    inflow: Option<Inflow>,
    fragments: Vec<Fragment>,
    window_len: usize,
}

pub enum WindowValues {
    Plain(PlainValues),
    Codes(Vec<u32>),
}

pub struct Window {
    /// The rows of which it has any part. Within lists, the last may go on in the next window.
    pub rows: Range<usize>,
    pub levels: Levels,
    pub values: WindowValues,
    /// Within lists, where each row starts among the levels, and where the last ends.
    level_starts: Vec<u32>,
    /// If any is null, the same among the values.
    value_starts: Vec<u32>,
}

impl WindowedPage {
    pub fn new(page: OpenPage, inflow: Option<Inflow>, is_boolean: bool) -> FormatResult<Self> {
        let codes = match page.encoding {
            _ if is_boolean => Some(page.booleans()?),
            Encoding::PLAIN => None,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => Some(page.codes()?),
            _ => return Err("a page has an encoding that does not suit its column".into()),
        };
        let bytes = inflow.as_ref().map_or(page.values.len(), |inflow| inflow.len);
        let window_len = (WINDOW_BYTES * page.count / bytes.max(1)).clamp(1, WINDOW_VALUES);
        Ok(Self { page, codes, inflow, fragments: Vec::new(), window_len })
    }

    fn plain_values(&mut self, count: usize, layout: ValueLayout) -> FormatResult<PlainValues> {
        let rest = &mut self.page.values;
        let Some(inflow) = &mut self.inflow else { return PlainValues::take_from(rest, count, layout) };
        loop {
            let start = inflow.position - rest.len();
            self.fragments.retain(|fragment| fragment.place.end > start);
            match PlainValues::take_from(rest, count, layout) {
                Ok(values) => return Ok(values.among(start, &self.fragments)),
                Err(fault) if inflow.position == inflow.len => return Err(fault),
                Err(_) => *rest = inflow.read(rest, rest.len().max(INFLOW_BYTES), &mut self.fragments)?,
            }
        }
    }

    pub fn is_spent(&self) -> bool {
        self.page.count == 0
    }

    /// The next window, before which `rows_begun` rows have begun. Codes must be below `entries`.
    pub fn next(
        &mut self,
        rows_begun: usize,
        leaf: &ColumnDescriptor,
        layout: ValueLayout,
        entries: usize,
    ) -> FormatResult<Window> {
        let (len, defined) = (self.page.count.min(self.window_len), leaf.max_def_level() as u8);
        self.page.count -= len;
        let repetitions = read_levels(&mut self.page.repetitions, len, leaf.max_rep_level() as u8)?;
        let mut definitions = read_levels(&mut self.page.definitions, len, defined)?;
        let present = len - count_nulls(&definitions, defined);
        if present == len {
            definitions.clear();
        }

        let continues_row = repetitions.first().is_some_and(|&level| level > 0);
        let mut level_starts = Vec::new();
        if !repetitions.is_empty() {
            let starts = continues_row.then_some(0).into_iter().chain(memchr::memchr_iter(0, &repetitions));
            level_starts.extend(starts.chain([len]).map(|start| start as u32));
        }
        let first_row = rows_begun.checked_sub(continues_row.into()).ok_or("a column begins within a row")?;
        let rows = first_row..first_row + level_starts.len().checked_sub(1).unwrap_or(len);

        let mut value_starts = Vec::new();
        if present < len {
            let mut before = 0;
            value_starts.push(0);
            value_starts.extend(definitions.iter().map(|&level| {
                before += u32::from(level == defined);
                before
            }));
            if !level_starts.is_empty() {
                value_starts = Picks::Each(&level_starts).of(&value_starts);
            }
        }
        let values = match &mut self.codes {
            None => WindowValues::Plain(self.plain_values(present, layout)?),
            Some(decoder) => {
                let mut codes = Vec::with_capacity(present);
                decoder.read_into(present, &mut codes)?;
                let entries = entries as u32;
                if codes.iter().fold(false, |any, &code| any | (code >= entries)) {
                    return Err("a page refers to an entry that its dictionary lacks".into());
                }
                WindowValues::Codes(codes)
            }
        };
        let levels = Levels { rows: rows.end - rows_begun, len, present, repetitions, definitions };
        Ok(Window { rows, levels, values, level_starts, value_starts })
    }
}

/// Empty for a column that has no such levels.
fn read_levels(decoder: &mut Decoder, len: usize, most: u8) -> FormatResult<Vec<u8>> {
    if most == 0 {
        return Ok(Vec::new());
    }
    let (mut levels, mut highest) = (Vec::with_capacity(len), 0);
    decoder.read(len, |run| match run {
        HybridRun::Run(level, count) => {
            highest = level.max(highest);
            levels.resize(levels.len() + count, level as u8);
        }
        HybridRun::Values(values) => {
            highest = values.iter().copied().fold(highest, u32::max);
            levels.extend(values.iter().map(|&level| level as u8));
        }
    })?;
    if highest <= most.into() { Ok(levels) } else { Err("a page has a level that its column lacks".into()) }
}

fn count_nulls(definitions: &[u8], defined: u8) -> usize {
    // Counts that fit a byte are summed a vector at a time.
    let count = |some: &[u8]| some.iter().map(|&level| u8::from(level != defined)).sum::<u8>();
    definitions.chunks(128).map(|some| usize::from(count(some))).sum()
}

impl Window {
    /// The first row that begins here.
    pub fn first_begun(&self) -> usize {
        self.rows.end - self.levels.rows
    }

    /// How many values, nulls included, `rows` have. They are counted from the first here.
    pub fn len_of(&self, rows: &[u32]) -> usize {
        let len =
            |&row: &u32| (self.level_starts[row as usize + 1] - self.level_starts[row as usize]) as usize;
        if self.level_starts.is_empty() { rows.len() } else { rows.iter().map(len).sum() }
    }

    /// Gives `take` the levels of `rows`, and where those of their values are that are not null.
    pub fn pick<T>(&self, rows: &[u32], take: impl FnOnce(&Levels, &Picks) -> T) -> T {
        let is_continued = rows[0] == 0 && self.first_begun() > self.rows.start;
        let take = |levels: Picks, values: Picks| {
            let pick = |own: &[u8]| if own.is_empty() { Vec::new() } else { levels.of(own) };
            let levels = Levels {
                rows: rows.len() - usize::from(is_continued),
                len: levels.len(),
                present: values.len(),
                repetitions: pick(&self.levels.repetitions),
                definitions: pick(&self.levels.definitions),
            };
            take(&levels, &values)
        };
        match (self.level_starts.is_empty(), self.value_starts.is_empty()) {
            (true, true) => take(Picks::Each(rows), Picks::Each(rows)),
            (true, false) => {
                let (mut values, mut count) = (vec![0; rows.len()], 0);
                for &row in rows {
                    values[count] = self.value_starts[row as usize];
                    count += (self.value_starts[row as usize + 1] - values[count]) as usize;
                }
                take(Picks::Each(rows), Picks::Each(&values[..count]))
            }
            (false, has_no_nulls) => {
                let ranges = |starts: &[u32]| -> Vec<_> {
                    let neighbours = rows.chunk_by(|row, next| row + 1 == *next);
                    neighbours
                        .map(|rows| starts[rows[0] as usize]..starts[rows[0] as usize + rows.len()])
                        .collect()
                };
                let levels = ranges(&self.level_starts);
                let values = (!has_no_nulls).then(|| ranges(&self.value_starts));
                take(Picks::Ranges(&levels), Picks::Ranges(values.as_ref().unwrap_or(&levels)))
            }
        }
    }
}
