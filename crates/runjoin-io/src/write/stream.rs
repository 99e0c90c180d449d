//! An output that is written directly: standard output, a device or a pipe.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::paths::is_standard_output;

#[derive(Debug)]
pub(super) struct Stream {
    state: State,
    /// Whether bytes are discarded, rather than refused, once the reader has closed the pipe.
    pub outlasts_reader: bool,
}

#[derive(Debug)]
enum State {
    /// Opening a named pipe waits for its reader, who may first be feeding an input or reading another output.
    Unopened(PathBuf),
    Open(File),
    Abandoned,
}

impl Stream {
    pub fn new(path: &Path) -> io::Result<Self> {
        let state = if is_standard_output(path) {
            State::Open(io::stdout().as_fd().try_clone_to_owned()?.into())
        } else if fs::metadata(path)?.file_type().is_fifo() {
            State::Unopened(std::path::absolute(path)?)
        } else {
            State::Open(open(path)?)
        };
        Ok(Self { state, outlasts_reader: false })
    }

    pub fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        if let State::Unopened(path) = &self.state {
            self.state = State::Open(open(path)?);
        }
        if let State::Open(file) = &mut self.state {
            match file.write_vectored(pieces) {
                Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe && self.outlasts_reader => {
                    self.state = State::Abandoned;
                }
                written => return written,
            }
        }
        Ok(pieces.iter().map(|piece| piece.len()).sum())
    }
}

impl Drop for Stream {
    /// The reader of a named pipe waits until it has been opened and closed.
    fn drop(&mut self) {
        if let State::Unopened(path) = &self.state {
            drop(open(path));
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).open(path)
}
