//! One table of the files found at a path.

use std::sync::Arc;

use runjoin::{Result, Source};
use runjoin_runtime::workers::Workers;

use super::files::{Files, open_file};
use super::folder::{FileSet, Folder};
use super::input::InputFile;
use super::{Listing, ReadOptions};
use crate::csv::{CsvFile, CsvSource};

pub fn open(
    inputs: Vec<InputFile>,
    listing: Option<Listing>,
    options: &ReadOptions,
    workers: &Workers,
) -> Result<Arc<dyn Source>> {
    let (source, files): (Arc<dyn Source>, Arc<dyn FileSet>) = match &inputs[..] {
        [first, ..] if first.format.is_text() => {
            let files = inputs.into_iter().map(|input| CsvFile {
                name: input.name,
                file: input.bytes,
                row_limit: options.row_limit,
                spill_dir: options.spill_dir.clone(),
            });
            let source = Arc::new(CsvSource::open(files.collect(), &options.csv, options.typed, workers)?);
            (source.clone(), source)
        }
        [only] => (open_file(only)?, Arc::new(OneFile)),
        _ => {
            let source = Arc::new(Files::open(inputs, workers)?);
            (source.clone(), source)
        }
    };
    Ok(match listing {
        Some(listing) => Arc::new(Folder::new(source, files, listing)),
        None => source,
    })
}

struct OneFile;

impl FileSet for OneFile {
    fn file_of_part(&self, _: usize) -> Option<usize> {
        Some(0)
    }

    fn has_column(&self, _: usize, _: usize) -> bool {
        true
    }
}

impl FileSet for CsvSource {
    fn file_of_part(&self, part: usize) -> Option<usize> {
        self.file_of_part(part)
    }

    fn has_column(&self, file: usize, column: usize) -> bool {
        self.has_column(file, column)
    }
}
