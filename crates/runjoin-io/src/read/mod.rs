//! From a path to a source.
//!
//! [`listing`] finds the files, [`input`] makes each seekable and learns its format, [`files`] makes one
//! table of several, and [`folder`] adds the columns that their folders' names give.

mod columns;
mod files;
mod folder;
mod input;
mod listing;
mod rearrange;
mod spool;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runjoin::workers::Workers;
use runjoin::{Error, Result, Source};

use self::files::Files;
use self::folder::{FileOfPart, Folder};
use self::input::Input;
use self::listing::Listing;
use self::spool::Spool;
use crate::Format;
use crate::csv::{CsvFile, CsvOptions, CsvSource};

/// A table of more files than this opens each only while it is being read.
const MAX_HELD_OPEN: usize = 16;

/// How to read an input.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// How CSV is read.
    pub csv: CsvOptions,
    /// Whether CSV columns are given types, as they are for any output but CSV.
    pub typed: bool,
    /// The folder for copies of pipes and compressed files; the system's temporary folder if `None`.
    pub spill_dir: Option<PathBuf>,
}

/// Opens a file, a folder, a glob, a pipe or `-` (standard input) as one table.
///
/// A file's format follows from its extension, or else from its first bytes.
pub fn open(path: &Path, options: &ReadOptions, workers: &Workers) -> Result<Arc<dyn Source>> {
    let spool = Spool::new(options.spill_dir.clone());
    let Some(listing) = Listing::of(path)? else {
        return Ok(table(vec![Input::new(path, true, &spool, workers)?], spool, options, workers)?.0);
    };
    let hold_open = listing.files.len() <= MAX_HELD_OPEN;
    let inputs = workers.map(&listing.files, |file| Input::new(&file.path, hold_open, &spool, workers))?;
    let (source, file_of_part) = table(inputs, spool, options, workers)?;
    Ok(Arc::new(Folder::new(source, file_of_part, listing)?))
}

fn table(
    inputs: Vec<Input>,
    spool: Spool,
    options: &ReadOptions,
    workers: &Workers,
) -> Result<(Arc<dyn Source>, FileOfPart)> {
    let first = &inputs[0];
    if let Some(other) = inputs.iter().find(|input| input.format.is_text() != first.format.is_text()) {
        return Err(Error::Usage(format!(
            "{} and {} cannot be one table, since only one is text; choose the files with a glob",
            first.name, other.name
        )));
    }
    if first.format.is_text() {
        let mut csv = options.csv.clone();
        // The reader knows the plain extension only.
        if inputs.iter().all(|input| input.format == Format::Tsv && !input.name.ends_with(".tsv")) {
            csv.delimiter.get_or_insert(b'\t');
        }
        let files = inputs.into_iter().map(|input| CsvFile { file: input.bytes.whole_file().unwrap().unwrap(), name: input.name });
        let source = Arc::new(CsvSource::open(files.collect(), &csv, options.typed, workers)?);
        Ok((source.clone(), Arc::new(move |_| Some(0))))
    } else if let [only] = &inputs[..] {
        Ok((only.open_typed(&spool)?, Arc::new(|_| Some(0))))
    } else {
        let source = Arc::new(Files::open(inputs, spool, workers)?);
        Ok((source.clone(), Arc::new(move |part| source.file_of_part(part))))
    }
}
