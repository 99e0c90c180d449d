//! One table of the files found at a path.

use std::sync::Arc;

use runjoin::workers::Workers;
use runjoin::{Result, Source};

use super::files::Files;
use super::folder::{FileOfPart, Folder};
use super::input::Input;
use super::{Listing, ReadOptions};
use crate::csv::{CsvFile, CsvSource};

pub fn open(
    inputs: Vec<Input>,
    listing: Option<Listing>,
    options: &ReadOptions,
    workers: &Workers,
) -> Result<Arc<dyn Source>> {
    let (source, file_of_part): (Arc<dyn Source>, FileOfPart) = match &inputs[..] {
        [first, ..] if first.format.is_text() => {
            let files = inputs.into_iter().map(|input| CsvFile {
                name: input.name,
                file: input.bytes,
                row_limit: options.row_limit,
                spill_dir: options.spill_dir.clone(),
            });
            let source = Arc::new(CsvSource::open(files.collect(), &options.csv, options.typed, workers)?);
            (source.clone(), Arc::new(move |part| source.file_of_part(part)))
        }
        [only] => (only.open_typed()?, Arc::new(|_| Some(0))),
        _ => {
            let source = Arc::new(Files::open(inputs, workers)?);
            (source.clone(), Arc::new(move |part| source.file_of_part(part)))
        }
    };
    Ok(match listing {
        Some(listing) => Arc::new(Folder::new(source, file_of_part, listing)),
        None => source,
    })
}
