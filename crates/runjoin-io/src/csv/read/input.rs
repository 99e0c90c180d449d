//! A file of UTF-8 text, and the messages that point into it.

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use runjoin::{Error, Result};
use runjoin_runtime::disk::default_spill_dir;
use runjoin_runtime::limits::RowLimit;

use crate::csv::CsvFile;
use crate::csv::syntax::count_lines;
use crate::ranged::{Contents, LocalFile};

/// The bytes read at a time when looking for something.
pub const WINDOW: u64 = 64 << 10;

pub const NAME_THE_ENCODING: &str = "name its encoding with --text-encoding, such as windows-1252 or utf-16";

/// One file's text.
#[derive(Debug)]
pub struct CsvText {
    pub name: String,
    /// The position after any byte-order mark.
    pub start: u64,
    pub len: u64,
    file: Contents,
    row_limit: RowLimit,
}

impl CsvText {
    /// Text in another encoding, by its byte-order mark or else by `encoding`, goes through a temporary file.
    pub fn open(file: CsvFile, encoding: Option<&'static Encoding>) -> Result<Self> {
        let input = Self::new(file.name, file.file, file.row_limit);
        let (encoding, mark) =
            Encoding::for_bom(&input.read(0..3)?).unwrap_or((encoding.unwrap_or(UTF_8), 0));
        let input = Self { start: mark as u64, ..input };
        if encoding == UTF_8 {
            Ok(input)
        } else {
            input.transcoded(encoding, &file.spill_dir.unwrap_or_else(default_spill_dir))
        }
    }

    fn new(name: String, file: Contents, row_limit: RowLimit) -> Self {
        Self { name, start: 0, len: file.len(), file, row_limit }
    }

    fn transcoded(self, encoding: &'static Encoding, folder: &Path) -> Result<Self> {
        let failed = |cause| {
            let (name, folder) = (&self.name, folder.display());
            Error::io(
                format_args!("cannot convert {name} in {folder} (--spill-dir sets another folder)"),
                &cause,
            )
        };
        let mut spool = runjoin_runtime::disk::private_file(folder).map_err(failed)?;
        let mut decoder = encoding.new_decoder_without_bom_handling();
        let mut is_valid = true;
        for window in self.windows(self.start..self.len) {
            let (at, bytes) = window?;
            let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
            let mut text = String::with_capacity(room.expect("a window is small"));
            let (outcome, _) =
                decoder.decode_to_string_without_replacement(&bytes, &mut text, at + WINDOW >= self.len);
            spool.write_all(text.as_bytes()).map_err(failed)?;
            is_valid = outcome == DecoderResult::InputEmpty;
            if !is_valid {
                break;
            }
        }
        let input = Self::new(self.name.clone(), LocalFile::contents(spool).map_err(failed)?, self.row_limit);
        let fault = format!("the text is not {}; {NAME_THE_ENCODING}", encoding.name());
        if is_valid { Ok(input) } else { Err(input.fault(input.len, fault)) }
    }

    /// The bytes in `range`, or as many of them as the file has.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let len = range.end.min(self.len).saturating_sub(range.start) as usize;
        // Only one long row makes a read much longer than a part.
        self.row_limit.check(len)?;
        let mut bytes = vec![0; len];
        let read = self.file.read_into(range.start, &mut bytes);
        read.map_err(|cause| Error::io(format_args!("cannot read {}", self.name), &cause))?;
        Ok(bytes)
    }

    /// The bytes in `range` a [`WINDOW`] at a time, each with its position.
    pub fn windows(&self, range: Range<u64>) -> impl Iterator<Item = Result<(u64, Vec<u8>)>> {
        let end = range.end.min(self.len);
        (range.start..end)
            .step_by(WINDOW as usize)
            .map(move |at| Ok((at, self.read(at..end.min(at + WINDOW))?)))
    }

    /// The lines that end in `range`.
    pub fn lines_in(&self, range: Range<u64>) -> Result<u64> {
        let (mut lines, mut previous) = (0, 0);
        for window in self.windows(range) {
            let (_, bytes) = window?;
            lines += count_lines(previous, &bytes);
            previous = bytes[bytes.len() - 1];
        }
        Ok(lines)
    }

    /// An error on the line of byte `at`. Lines are counted only now, so reading need not keep track.
    pub fn fault(&self, at: u64, what: impl Display) -> Error {
        match self.lines_in(0..at) {
            Ok(lines) => Error::Data(format!("{}, line {}: {what}", self.name, lines + 1)),
            Err(error) => error,
        }
    }
}
