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
mod table;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runjoin::workers::Workers;
use runjoin::{Error, Result, Side, Sides, Source};

use self::input::Input;
pub use self::listing::{Listed, Listing};
use self::spool::Spool;
use crate::csv::CsvOptions;
use crate::format::Wrapper;

/// A table of more files than this opens each only while it is being read.
const MAX_HELD_OPEN: usize = 16;
/// With fewer, threads finish unevenly.
const PARTS_A_THREAD: usize = 3;

/// How to read an input.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// How CSV is read.
    pub csv: CsvOptions,
    /// Whether CSV columns are given types, as they are for any output but CSV.
    pub typed: bool,
    /// The folder for copies of pipes and compressed files; [`runjoin::memory::default_spill_dir`] if `None`.
    pub spill_dir: Option<PathBuf>,
    /// How long a row of CSV may be. Opening reads rows, before any join knows of them.
    pub row_limit: runjoin::memory::RowLimit,
    /// Whether Parquet's row groups are cut where they are too few for the threads. That suits any output but
    /// Parquet, into which only whole ones can be copied.
    pub cut_row_groups: bool,
}

/// Opens a file, a folder, a glob, a pipe or `-` (standard input) as one table.
///
/// A file's format follows from its extension, or else from its first bytes.
pub fn open(path: &Path, options: &ReadOptions, workers: &Workers) -> Result<Arc<dyn Source>> {
    Found::at(path, options, workers)?.open(options, workers)
}

/// Like [`open`] for both inputs of a join. Two compressed files are expanded side by side.
pub fn open_both(
    paths: Sides<&Path>,
    options: &Sides<ReadOptions>,
    workers: &Workers,
) -> Result<Sides<Arc<dyn Source>>> {
    if paths.left == Path::new("-") && paths.right == paths.left {
        return Err(Error::Usage("only one input can be standard input".into()));
    }
    let are_compressed = Side::ALL.iter().all(|&side| Wrapper::of_extension(paths[side]).is_some());
    let find = |&side: &Side| Found::at(paths[side], &options[side], workers);
    let mut found = workers.at_most(if are_compressed { 2 } else { 1 }).map(Side::ALL, find)?;
    Sides::try_from_fn(|side| found.remove(0).open(&options[side], workers))
}

/// The files of a table, ready to be read.
struct Found {
    inputs: Vec<Input>,
    listing: Option<Listing>,
    spool: Spool,
}

impl Found {
    fn at(path: &Path, options: &ReadOptions, workers: &Workers) -> Result<Self> {
        let (spool, listing) = (Spool::new(options.spill_dir.clone()), Listing::of(path)?);
        let paths: Vec<&Path> = match &listing {
            Some(listing) => listing.files.iter().map(|file| &*file.path).collect(),
            None => vec![path],
        };
        let hold_open = paths.len() <= MAX_HELD_OPEN;
        let inputs = workers.map(paths, |path| Input::new(path, hold_open, &spool, workers))?;
        let first = &inputs[0];
        if let Some(other) = inputs.iter().find(|input| input.format.is_text() != first.format.is_text()) {
            return Err(Error::Usage(format!(
                "{} and {} cannot be one table, since only one is text; choose the files with a glob",
                first.name, other.name
            )));
        }
        Ok(Self { inputs, listing, spool })
    }

    fn open(self, options: &ReadOptions, workers: &Workers) -> Result<Arc<dyn Source>> {
        let Self { mut inputs, listing, spool } = self;
        if options.cut_row_groups && workers.threads() > 1 {
            let parts = (PARTS_A_THREAD * workers.threads()).div_ceil(inputs.len());
            inputs.iter_mut().for_each(|input| input.parts = parts);
        }
        table::open(inputs, listing, spool, options, workers)
    }
}
