//! From a path to a source.
//!
//! [`listing`] finds the files, [`input`] makes each seekable and learns its format, [`files`] makes one
//! table of several, and [`folder`] adds the columns that their folders' names give.

mod columns;
mod files;
mod folder;
mod input;
mod listing;
mod options;
mod range_index;
mod rearrange;
mod room;
mod table;

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;

use runjoin::{Error, Result, Side, Sides, Source};
use runjoin_runtime::workers::Workers;

pub use self::listing::{Listed, Listing};
use crate::ranged::Copies;

use self::input::{InputFile, Unread, is_pipe};
pub use self::options::{Consumer, ReadOptions};
use self::room::Room;
use crate::paths::Wrapper;

/// A table of more files than this opens each only while it is being read.
const MAX_HELD_OPEN: usize = 16;
/// With fewer, threads finish unevenly.
const PARTS_A_THREAD: usize = 3;

/// Opens a file, a folder, a glob, a pipe or `-` (standard input) as one table.
///
/// A file's format follows from its extension, or else from its first bytes. Reading fails once a file has changed.
pub fn open(path: &Path, options: &ReadOptions, workers: &Workers) -> Result<Arc<dyn Source>> {
    let room = Room::new(options.row_limit, workers.threads(), 0);
    let found = FoundFiles::at(path, options, &room, workers)?;
    let threads = room.threads_for_footers(&[found.footers()])?;
    found.open(options, threads, workers)
}

/// Like [`open`] for both inputs of a join. Two compressed files are expanded side by side, and two pipes are read
/// side by side.
pub fn open_both(
    paths: Sides<&Path>,
    options: &Sides<ReadOptions>,
    workers: &Workers,
) -> Result<Sides<Arc<dyn Source>>> {
    if paths.left == Path::new("-") && paths.right == paths.left {
        return Err(Error::Usage("only one input can be standard input".into()));
    }
    let pipes = Side::ALL.iter().filter(|&&side| is_pipe(paths[side])).count();
    let room = Room::new(options.left.row_limit, workers.threads(), pipes);
    let find = |side: Side| FoundFiles::at(paths[side], &options[side], &room, workers);
    let mut found = if pipes == 2 {
        // One writer may feed both, and waits on whichever is full. So this takes two threads, however few may work.
        std::thread::scope(|scope| {
            let right = scope.spawn(|| find(Side::Right));
            let mut both = [find(Side::Left), right.join().unwrap_or_else(|cause| resume_unwind(cause))];
            if matches!(both[0], Err(Error::Cancelled)) && both[1].is_err() {
                both.reverse();
            }
            both.into_iter().collect::<Result<Vec<_>>>()
        })?
    } else {
        let are_compressed = Side::ALL.iter().all(|&side| Wrapper::of_extension(paths[side]).is_some());
        workers.at_most(if are_compressed { room.threads() } else { 1 }).map(Side::ALL, |&side| find(side))?
    };
    let threads = room.threads_for_footers(&[found[0].footers(), found[1].footers()])?;
    Sides::try_from_fn(|side| found.remove(0).open(&options[side], threads, workers))
}

/// The files of a table, ready to be read.
struct FoundFiles {
    inputs: Vec<InputFile>,
    listing: Option<Listing>,
}

impl FoundFiles {
    fn at(path: &Path, options: &ReadOptions, room: &Room, workers: &Workers) -> Result<Self> {
        let (copies, listing) = (Copies::new(options.spill_dir.clone()), Listing::of(path)?);
        let paths: Vec<&Path> = match &listing {
            Some(listing) => listing.files.iter().map(|file| &*file.path).collect(),
            None => vec![path],
        };
        // Expanding takes long, and the last file must be of the same moment as the first.
        let hold_open = paths.len() <= MAX_HELD_OPEN;
        let unread = workers.map(paths, |path| Unread::at(path, hold_open))?;
        let inputs = workers
            .at_most(room.threads())
            .map(unread, |unread| InputFile::new(unread, &copies, room, workers))?;
        let first = &inputs[0];
        if let Some(other) = inputs.iter().find(|input| input.format.is_text() != first.format.is_text()) {
            return Err(Error::Usage(format!(
                "{} and {} cannot be one table, since only one is text; choose the files with a glob",
                first.name, other.name
            )));
        }
        Ok(Self { inputs, listing })
    }

    /// The name and the memory of the largest footer, and how many are held at once: of several files, one that is
    /// being read and one that is kept.
    fn footers(&self) -> (&str, usize, usize) {
        let largest = self.inputs.iter().max_by_key(|input| input.footer_bytes).expect("a table has a file");
        (&largest.name, largest.footer_bytes, self.inputs.len().min(2))
    }

    fn open(
        self,
        options: &ReadOptions,
        footer_threads: usize,
        workers: &Workers,
    ) -> Result<Arc<dyn Source>> {
        let Self { mut inputs, listing } = self;
        let threads = if inputs[0].format.is_text() { workers.threads() } else { footer_threads };
        if options.cut_row_groups && workers.threads() > 1 {
            let parts = (PARTS_A_THREAD * workers.threads()).div_ceil(inputs.len());
            inputs.iter_mut().for_each(|input| input.parts = parts);
        }
        table::open(inputs, listing, options, &workers.at_most(threads))
    }
}
