//! A cursor over a flat, wholly dictionary-encoded chunk, which gives its runs and codes rather than values.
//! Booleans are read as codes too, into a dictionary of false and true.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, DictionaryArray, UInt32Array, new_empty_array};
use arrow_schema::{DataType, Field};
use parquet::basic::Type as Physical;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use runjoin_arrays::gather::{NO_ROW, Selection, Shape};
use runjoin_arrays::runs::Runs;
use runjoin_table::source::Block;

use super::file::ParquetFile;
use super::levels::OpenPage;
use super::pages::{ChunkPages, page_of};
use crate::parquet::format::FormatResult;
use crate::parquet::format::hybrid::{Decoder, HybridRun, width_of};
use crate::parquet::format::page::{PageInfo, Pages, encoding, kind};

/// Codes are read as runs where their pages are this many times smaller than packed codes would be.
const RUN_COMPRESSION: usize = 3;
/// Text keys stay a dictionary where a block has this many rows for each entry.
const ROWS_AN_ENTRY: usize = 4;

/// Some rows of a column, as positions in its dictionary.
pub struct Codes {
    /// A block of one column, the same for every block of the chunk.
    pub dictionary: Arc<Block>,
    /// Null rows have no position.
    pub rows: Selection,
}

impl Codes {
    pub fn to_values(&self) -> FormatResult<ArrayRef> {
        Ok(self.dictionary.column(0)?.take_all(&self.rows)?)
    }

    /// The values in the layout that is cheapest to match: runs, a dictionary of text, or plain.
    pub fn to_keys(&self) -> FormatResult<ArrayRef> {
        let entries = self.dictionary.column(0)?;
        let is_text = entries.data_type().primitive_width().is_none();
        match self.rows.shape() {
            Shape::Repeats { rows, ends } => {
                let values = entries.take_all(&Selection::new(Shape::Indices(rows.clone())))?;
                let data_type = DataType::RunEndEncoded(
                    Field::new("run_ends", DataType::Int32, false).into(),
                    Field::new("values", values.data_type().clone(), true).into(),
                );
                Ok(Runs { ends: ends.iter().map(|&end| end as usize).collect(), values }
                    .into_array(&data_type)?)
            }
            _ if is_text && (1..=self.rows.len() / ROWS_AN_ENTRY).contains(&entries.len()) => {
                let codes = self.rows.indices().iter().map(|&code| if code == NO_ROW { 0 } else { code });
                let codes = UInt32Array::new(codes.collect(), self.rows.present().cloned());
                Ok(Arc::new(DictionaryArray::try_new(codes, entries.array()?)?))
            }
            _ => self.to_values(),
        }
    }
}

/// Reads any rows of one chunk, fastest in ascending order.
pub struct CodedCursor {
    pages: Arc<ChunkPages>,
    dictionary: Arc<Block>,
    has_runs: bool,
    open: Option<CodePage>,
}

struct CodePage {
    /// The rows yet to be read.
    rows: Range<usize>,
    /// `None` if the column has no nulls.
    definitions: Option<Decoder>,
    codes: Decoder,
}

impl CodedCursor {
    /// Whether a column of `data_type` with these pages can be read this way.
    pub fn can_read(data_type: &DataType, pages: &Pages) -> bool {
        match data_type {
            DataType::Boolean => {
                pages.data.iter().all(|page| matches!(page.encoding, encoding::PLAIN | encoding::RLE))
            }
            DataType::Dictionary(..) | DataType::Null => false,
            _ => !data_type.is_nested() && pages.data.iter().all(PageInfo::is_coded),
        }
    }

    /// A cursor over `chunk`, which is of the file's column `column`.
    pub fn new(
        file: &ParquetFile,
        chunk: &ColumnChunkMetaData,
        column: usize,
        pages: Arc<ChunkPages>,
    ) -> FormatResult<Self> {
        let entries = decode_dictionary(file, chunk, column, &pages)?;
        let packed_bits = pages.rows * usize::from(width_of(entries.len() as u32));
        let bits: usize = pages.data.iter().map(|page| 8 * page.uncompressed_bytes as usize).sum();
        // Codes that grow with the rows are packed narrowly at first, so a bit a row is never enough to tell.
        let has_runs = bits * RUN_COMPRESSION < packed_bits && bits < 4 * pages.rows;
        Ok(Self { dictionary: Arc::new(Block::new(entries.len(), [entries])), has_runs, pages, open: None })
    }

    pub fn read(&mut self, chunk: &ColumnChunkMetaData, rows: Range<usize>) -> FormatResult<Codes> {
        let mut out = Collector::new(self.has_runs, rows.len());
        let mut position = rows.start;
        while position < rows.end {
            let mut page = match self.open.take() {
                Some(page) if page.rows.contains(&position) => page,
                spent => {
                    drop(spent);
                    self.open_page(chunk, position)?
                }
            };
            page.read(position - page.rows.start, |_| {})?;
            let len = page.rows.end.min(rows.end) - position;
            page.read(len, |stretch| out.push(stretch))?;
            position += len;
            self.open = Some(page);
        }
        if out.entries_needed > self.dictionary.rows() as u64 {
            return Err("a page refers to an entry that its dictionary lacks".into());
        }
        Ok(Codes { dictionary: self.dictionary.clone(), rows: out.finish() })
    }

    fn open_page(&self, chunk: &ColumnChunkMetaData, row: usize) -> FormatResult<CodePage> {
        let index = self.pages.holding(&(row..row + 1)).start;
        let page = OpenPage::new(self.pages.page(chunk, &self.pages.data[index])?, chunk.column_descr())?;
        let codes = if chunk.column_type() == Physical::BOOLEAN { page.booleans() } else { page.codes() }?;
        let definitions = (chunk.column_descr().max_def_level() > 0).then_some(page.definitions);
        Ok(CodePage { rows: self.pages.rows_of(index), definitions, codes })
    }
}

/// Consecutive rows of a page.
enum Rows<'a> {
    Nulls(usize),
    Present(HybridRun<'a>),
    /// Levels, and the codes of those that are not zero.
    Mixed(&'a [u32], &'a [u32]),
}

impl CodePage {
    fn read(&mut self, count: usize, mut each: impl FnMut(Rows)) -> FormatResult<()> {
        self.rows.start += count;
        let codes = &mut self.codes;
        let Some(definitions) = &mut self.definitions else {
            return codes.read(count, |stretch| each(Rows::Present(stretch)));
        };
        let (mut outcome, mut present) = (Ok(()), Vec::new());
        definitions.read(count, |levels| match levels {
            _ if outcome.is_err() => {}
            HybridRun::Run(0, len) => each(Rows::Nulls(len)),
            HybridRun::Run(_, len) => outcome = codes.read(len, |stretch| each(Rows::Present(stretch))),
            HybridRun::Values(levels) => {
                present.clear();
                outcome = codes.read_into(levels.iter().sum::<u32>() as usize, &mut present);
                each(Rows::Mixed(levels, &present));
            }
        })?;
        outcome
    }
}

/// Builds a selection, of runs if it has `ends`.
struct Collector {
    codes: Vec<u32>,
    ends: Option<Vec<u32>>,
    has_nulls: bool,
    entries_needed: u64,
}

impl Collector {
    fn new(has_runs: bool, rows: usize) -> Self {
        let codes = Vec::with_capacity(if has_runs { 0 } else { rows });
        Self { codes, ends: has_runs.then(Vec::new), has_nulls: false, entries_needed: 0 }
    }

    fn push(&mut self, rows: Rows) {
        let largest = match rows {
            Rows::Nulls(_) => None,
            Rows::Present(HybridRun::Run(code, _)) => Some(code),
            Rows::Present(HybridRun::Values(codes)) | Rows::Mixed(_, codes) => codes.iter().copied().max(),
        };
        self.entries_needed = self.entries_needed.max(largest.map_or(0, |code| u64::from(code) + 1));
        self.has_nulls |= !matches!(rows, Rows::Present(_));
        match rows {
            Rows::Nulls(len) => self.repeat(NO_ROW, len),
            Rows::Present(HybridRun::Run(code, len)) => self.repeat(code, len),
            Rows::Present(HybridRun::Values(codes)) if self.ends.is_none() => {
                self.codes.extend_from_slice(codes)
            }
            Rows::Present(HybridRun::Values(codes)) => codes.iter().for_each(|&code| self.repeat(code, 1)),
            Rows::Mixed(levels, codes) => {
                let mut next = 0;
                let spread = levels.iter().map(|&level| {
                    let code = codes.get(next).copied().unwrap_or(NO_ROW);
                    next += level as usize;
                    code | level.wrapping_sub(1)
                });
                match self.ends {
                    None => self.codes.extend(spread),
                    Some(_) => spread.for_each(|code| self.repeat(code, 1)),
                }
            }
        }
    }

    #[inline]
    fn repeat(&mut self, code: u32, len: usize) {
        let Some(ends) = &mut self.ends else { return self.codes.resize(self.codes.len() + len, code) };
        match ends.last_mut() {
            Some(end) if self.codes.last() == Some(&code) => *end += len as u32,
            last => {
                let end = last.map_or(0, |end| *end) + len as u32;
                ends.push(end);
                self.codes.push(code);
            }
        }
    }

    fn finish(self) -> Selection {
        match self.ends {
            Some(ends) => Selection::new(Shape::Repeats { rows: self.codes, ends }),
            None if self.has_nulls => Selection::new(Shape::Indices(self.codes)),
            None => Selection::of_rows(self.codes),
        }
    }
}

/// The entries of a flat chunk's dictionary. The general reader is shown them as a page of values.
fn decode_dictionary(
    file: &ParquetFile,
    chunk: &ColumnChunkMetaData,
    column: usize,
    pages: &ChunkPages,
) -> FormatResult<ArrayRef> {
    let data_type = file.schema.field(column).data_type();
    if data_type == &DataType::Boolean {
        return Ok(Arc::new(BooleanArray::from(vec![false, true])));
    }
    let Some(info) = pages.dictionary.filter(|info| info.values > 0) else {
        return Ok(new_empty_array(data_type));
    };
    let values = PageInfo { kind: kind::DATA, encoding: encoding::PLAIN, ..info };
    let page = page_of(&values, pages.page(chunk, &info)?.buffer().clone());
    file.columns[column].assembly.entries(&file.metadata, Box::new(OnePage(Some(page))), info.values as usize)
}

struct OnePage(Option<Page>);

impl Iterator for OnePage {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        let values = self.0.as_ref().map(|page| page.num_values() as usize);
        Ok(values.map(|_| PageMetadata { num_rows: values, num_levels: values, is_dict: false }))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.0 = None;
        Ok(())
    }
}
