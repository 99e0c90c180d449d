//! The data page being filled: which rows are null, and the others as plain values, codes or runs of codes.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder};
use runjoin::Result;
use runjoin_arrays::gather::NO_ROW;

use super::bounds::Bounds;
use super::dictionary::Dictionary;
use super::levels::{Levels, PageLevels};
use super::reuse::Reuse;
use super::values::{Order, PresentValues, ValueLayout};
use crate::parquet::format::page::{PageInfo, encoding, kind};
use crate::parquet::format::{bit_packing, hybrid};
use crate::parquet::write::compress::{Compressor, FinishedPage, Tail};

pub struct PageBuilder {
    pub rows: usize,
    validity: NullBufferBuilder,
    /// In place of `validity`.
    levels: Option<PageLevels>,
    /// The values that are not null.
    present: usize,
    plain: Vec<u8>,
    plain_bounds: Bounds,
    pub reuse: Reuse,
    codes: Vec<u32>,
    /// Codes and how often each repeats. They follow `codes`.
    runs: Vec<(u32, u32)>,
}

impl PageBuilder {
    pub fn new(levels: Option<PageLevels>) -> Self {
        let (rows, present, plain, plain_bounds, reuse, codes, runs) = Default::default();
        Self {
            rows,
            validity: NullBufferBuilder::new(0),
            levels,
            present,
            plain,
            plain_bounds,
            reuse,
            codes,
            runs,
        }
    }

    /// Its values, nulls included.
    pub fn len(&self) -> usize {
        self.levels.as_ref().map_or(self.rows, PageLevels::len)
    }

    pub fn nulls(&self) -> usize {
        self.len() - self.present
    }

    pub fn has_levels(&self) -> bool {
        self.levels.is_some()
    }

    /// The size of what it holds.
    pub fn bytes(&self) -> usize {
        self.plain.len() + size_of_val(&self.codes[..]) + size_of_val(&self.runs[..])
    }

    pub fn memory(&self) -> usize {
        self.plain.capacity()
            + self.reuse.whole.iter().map(|fragment| fragment.compressed.len()).sum::<usize>()
            + 4 * self.codes.capacity()
            + 8 * self.runs.capacity()
            + self.validity.allocated_size()
            + self.levels.as_ref().map_or(0, PageLevels::memory)
    }

    /// It must be empty.
    pub fn free_buffers(&mut self) {
        *self = Self::new(self.levels.take().map(PageLevels::without_buffers));
    }

    /// Adds rows, whose values go to [`Self::codes`] or [`Self::add_plain`].
    pub fn add_rows(&mut self, rows: usize, nulls: Option<&NullBuffer>) {
        self.rows += rows;
        self.present += rows - nulls.map_or(0, NullBuffer::null_count);
        match nulls {
            Some(nulls) => self.validity.append_buffer(nulls),
            None => self.validity.append_n_non_nulls(rows),
        }
    }

    /// Like [`Self::add_rows`] for rows in stored form.
    pub fn add_levels(&mut self, levels: &Levels) {
        let Some(own) = &mut self.levels else {
            let is_present = |row: usize| levels.definitions[row] != 0;
            let nulls = (levels.present < levels.len)
                .then(|| BooleanBuffer::collect_bool(levels.len, is_present).into());
            return self.add_rows(levels.len, nulls.as_ref());
        };
        own.add(levels);
        self.rows += levels.rows;
        self.present += levels.present;
    }

    pub fn add_plain(&mut self, values: &impl PresentValues, layout: ValueLayout) {
        values.write_plain(&mut self.plain);
        self.plain_bounds.include(Bounds::of_all(values, layout));
    }

    /// The codes so far, to be added to.
    pub fn codes(&mut self) -> &mut Vec<u32> {
        /// Most runs are no longer, so writing this many at once leaves the loop without a branch to guess.
        const WIDE: usize = 8;
        if !self.runs.is_empty() {
            let mut position = self.codes.len();
            let end = position + self.runs.iter().map(|run| run.1 as usize).sum::<usize>();
            self.codes.resize(end + WIDE, 0);
            for (code, len) in self.runs.drain(..) {
                match len as usize {
                    ..=WIDE => self.codes[position..position + WIDE].fill(code),
                    len => self.codes[position..position + len].fill(code),
                }
                position += len as usize;
            }
            self.codes.truncate(end);
        }
        &mut self.codes
    }

    /// Adds `rows` of the runs of `codes` that stop at `ends`, and returns how many are not null.
    pub fn add_runs(&mut self, codes: &[u32], ends: &[u32], rows: Range<u32>, has_nulls: bool) -> usize {
        let (mut start, before) = (rows.start, self.present);
        let runs = codes.iter().zip(ends).map(|(&code, &end)| {
            let end = end.min(rows.end);
            (code, end - std::mem::replace(&mut start, end))
        });
        if !has_nulls {
            self.runs.extend(runs);
            self.add_rows(rows.len(), None);
            return rows.len();
        }
        for (code, len) in runs {
            if code == NO_ROW {
                self.rows += len as usize;
                self.validity.append_n_nulls(len as usize);
            } else {
                self.runs.push((code, len));
                self.add_rows(len as usize, None);
            }
        }
        self.present - before
    }

    /// Replaces its codes by their values, unless those take more than `bytes`.
    pub fn make_plain(&mut self, dictionary: &Dictionary, layout: ValueLayout, bytes: usize) -> bool {
        let codes = self.codes().iter().map(|&code| code as usize);
        if codes.map(|code| dictionary.plain(code).len()).sum::<usize>() > bytes {
            return false;
        }
        let codes = std::mem::take(&mut self.codes);
        codes.iter().for_each(|&code| self.plain.extend_from_slice(dictionary.plain(code as usize)));
        self.plain_bounds = Bounds::of(dictionary, codes.iter().map(|&code| code as usize), layout);
        true
    }

    /// Encodes it, and leaves it empty.
    pub fn finish(
        &mut self,
        layout: ValueLayout,
        is_nullable: bool,
        dictionary: Option<&Dictionary>,
        compressor: &mut Compressor,
    ) -> Result<(FinishedPage, Bounds)> {
        let (bounds, text_bytes) = match dictionary {
            Some(dictionary) => self.summarise_codes(dictionary, layout),
            None => {
                (std::mem::take(&mut self.plain_bounds), self.plain.len().saturating_sub(4 * self.present))
            }
        };
        let info = PageInfo {
            kind: kind::DATA,
            encoding: if dictionary.is_some() { encoding::RLE_DICTIONARY } else { encoding::PLAIN },
            values: self.len() as u32,
            text_bytes: layout.width.is_none().then_some(text_bytes as u64),
            ..PageInfo::default()
        };
        let (validity, reused) = (self.validity.finish(), std::mem::take(&mut self.reuse).whole);
        let tail = Tail { len: self.plain.len(), fragments: &reused };
        let page = match dictionary {
            None if !is_nullable && !self.has_levels() => compressor.page(info, &self.plain, tail),
            _ => compressor.page_with(info, tail, |out| {
                if let Some(levels) = &mut self.levels {
                    levels.drain_into(out);
                } else if is_nullable {
                    hybrid::with_length(out, |out| match &validity {
                        Some(validity) => hybrid::encode_bits(validity.inner(), out),
                        None => hybrid::encode_run(1, self.rows, 1, out),
                    });
                }
                match dictionary {
                    Some(dictionary) => self.write_codes(dictionary.len(), out),
                    None if layout.order == Order::Boolean => bit_packing::pack(&self.plain, 1, out),
                    None => out.extend_from_slice(&self.plain),
                }
            }),
        };
        (self.rows, self.present) = (0, 0);
        self.plain.clear();
        self.codes.clear();
        self.runs.clear();
        Ok((page?, bounds))
    }

    /// The bounds of the entries that it uses, and the total length of its byte arrays.
    fn summarise_codes(&self, dictionary: &Dictionary, layout: ValueLayout) -> (Bounds, usize) {
        let codes = self.codes.iter().chain(self.runs.iter().map(|run| &run.0)).map(|&code| code as usize);
        let bounds = if dictionary.len() <= (self.codes.len() + self.runs.len()) / 2 {
            let mut is_used = vec![false; dictionary.len()];
            codes.for_each(|code| is_used[code] = true);
            Bounds::of(dictionary, (0..is_used.len()).filter(|&code| is_used[code]), layout)
        } else {
            Bounds::of(dictionary, codes, layout)
        };
        if layout.width.is_some() {
            return (bounds, 0);
        }
        let single: usize = self.codes.iter().map(|&code| dictionary.text_bytes(code)).sum();
        let repeated: usize =
            self.runs.iter().map(|&(code, len)| dictionary.text_bytes(code) * len as usize).sum();
        (bounds, single + repeated)
    }

    fn write_codes(&mut self, entries: usize, out: &mut Vec<u8>) {
        let width = hybrid::width_of(entries.saturating_sub(1) as u32).max(1);
        out.push(width);
        let run_bits = 8 * (1 + usize::from(width.div_ceil(8)));
        if self.codes.is_empty() && self.runs.len() * run_bits <= self.present * usize::from(width) {
            for alike in self.runs.chunk_by(|a, b| a.0 == b.0) {
                hybrid::encode_run(alike[0].0, alike.iter().map(|run| run.1 as usize).sum(), width, out);
            }
        } else {
            hybrid::encode(self.codes(), width, out);
        }
    }
}
