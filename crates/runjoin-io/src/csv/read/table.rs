//! Several files as one table.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use runjoin::{Error, Result};
use runjoin_runtime::workers::Workers;

use super::chunk::SplitPart;
use super::file::FileTable;
use super::headers::{match_columns, number_repeats, share_header};
use crate::csv::syntax::Dialect;
use crate::csv::types::{ColumnReading, Evidence, conclude};
use crate::csv::{CsvFile, CsvOptions};

/// The files of one input, with their columns matched and their parts numbered throughout.
#[derive(Debug)]
pub struct CsvTable {
    pub files: Vec<FileTable>,
    pub names: Vec<String>,
    /// Each repeated name, and what its column is called instead.
    pub renamed: Vec<(String, String)>,
    /// For each file, where it has each of the table's columns.
    pub positions: Vec<Vec<Option<usize>>>,
    /// For each file, the numbers of its parts.
    parts: Vec<Range<usize>>,
    nulls: Vec<String>,
    first_fault: OnceLock<Error>,
}

impl CsvTable {
    pub fn open(
        files: Vec<CsvFile>,
        options: &CsvOptions,
        part_bytes: u64,
        workers: &Workers,
    ) -> Result<Self> {
        let files = workers.map(files, |file| Ok(FileTable::open(file, options, part_bytes)))?;
        let files = share_dialect(files.into_iter().collect::<Result<_>>()?, options, workers)?;
        let files = share_header(files, options)?;
        let mut names = Vec::new();
        let positions = files.iter().map(|file| match_columns(&mut names, &file.names)).collect();
        let renamed = number_repeats(&mut names);
        let parts =
            files.iter().scan(0, |end, file| Some(std::mem::replace(end, *end + file.body.parts())..*end));
        let (parts, nulls) = (parts.collect(), options.nulls.clone());
        Ok(Self { files, names, renamed, positions, parts, nulls, first_fault: OnceLock::new() })
    }

    pub fn parts(&self) -> usize {
        self.parts.last().map_or(0, |parts| parts.end)
    }

    pub fn file_of_part(&self, part: usize) -> Option<usize> {
        (part < self.parts()).then(|| self.parts.partition_point(|parts| parts.end <= part))
    }

    /// Reads a part. If it has a fault, the error is the table's first, whichever thread got where first.
    pub fn read(&self, part: usize) -> Result<SplitPart> {
        let locate = |part: usize| {
            let file = self.file_of_part(part).expect("the part exists");
            (file, &self.files[file].body, part - self.parts[file].start)
        };
        let (file, body, own) = locate(part);
        let rows = body.read(own).map_err(|fault| {
            let unread = (0..part).map(locate).filter(|(_, body, part)| body.tally(*part).is_none());
            let first =
                || unread.into_iter().find_map(|(_, body, part)| body.read(part).err()).unwrap_or(fault);
            self.first_fault.get_or_init(first).clone()
        })?;
        Ok(SplitPart::new(
            rows,
            body.layout.dialect.delimiter,
            self.positions[file].clone(),
            self.nulls.clone(),
        ))
    }

    /// Reads every value to decide how each column reads. A column is left alone once it is known to be text.
    pub fn survey(&self, workers: &Workers) -> Result<Vec<ColumnReading>> {
        self.survey_parts(self.parts(), None, workers)
    }

    /// How `column` spells what numbers and dates it has, text or not, in up to `parts` from all over the table.
    pub fn survey_spelling(&self, column: usize, parts: usize, workers: &Workers) -> Result<ColumnReading> {
        Ok(self.survey_parts(parts.min(self.parts()), Some(column), workers)?.swap_remove(column))
    }

    fn survey_parts(
        &self,
        parts: usize,
        spelled: Option<usize>,
        workers: &Workers,
    ) -> Result<Vec<ColumnReading>> {
        let (next, has_commas) =
            (AtomicUsize::new(0), self.files.iter().any(|file| file.body.layout.dialect.delimiter == b','));
        // Only where commas separate no fields do other columns tell which mark is the decimal one.
        let is_wanted = |column: usize| spelled.is_none_or(|spelled| spelled == column || !has_commas);
        let blank = || vec![Evidence::default(); self.names.len()];
        let seen = workers.at_most(parts).each(|| {
            let (mut columns, mut scratch) = (blank(), Vec::new());
            while let Some(part) = Some(next.fetch_add(1, Relaxed)).filter(|&part| part < parts) {
                workers.check()?;
                let chunk = self.read(part * self.parts() / parts)?;
                for (column, evidence) in
                    columns.iter_mut().enumerate().filter(|(column, _)| is_wanted(*column))
                {
                    let rows = if chunk.position(column).is_some() { chunk.len() } else { 0 };
                    for value in chunk.values(column, 0..rows) {
                        if evidence.is_text() && spelled != Some(column) {
                            break;
                        }
                        evidence.add(value, value.and_then(|value| chunk.bare(value)), &mut scratch);
                    }
                }
            }
            Ok(columns)
        })?;
        let mut columns = blank();
        for (all, some) in seen.iter().flat_map(|seen| seen.iter().enumerate()) {
            columns[all].merge(some);
        }
        columns[0].excuse_empty_strings(self.files.iter().filter(|file| file.ends_in_quoted_null).count());
        Ok(conclude(&columns, has_commas))
    }
}

/// One program writes a table's files, and its escapes or stray quotes may show in the first lines of only some.
fn share_dialect(files: Vec<FileTable>, options: &CsvOptions, workers: &Workers) -> Result<Vec<FileTable>> {
    let was_found = |file: &FileTable| {
        let found = &file.body.layout.dialect;
        *found != Dialect { skips_spaces: found.skips_spaces, ..options.dialect(found.delimiter) }
    };
    let Some(sibling) =
        files.iter().find(|file| was_found(file)).map(|file| file.body.layout.dialect.clone())
    else {
        return Ok(files);
    };
    let files = workers
        .map(files, |file| Ok(if was_found(&file) { Ok(file) } else { file.like(&sibling, options) }))?;
    files.into_iter().collect()
}
