//! Decompressing as a stream, for every format.

mod zstandard;

use std::io::{self, Read};

pub use zstandard::{FRAME_HEADER_BYTES, ZstdReader, zstd_window};

/// Why a decompressor stopped. It reports all of these as I/O errors.
#[derive(Debug)]
pub enum DecompressFailure {
    /// Its [`Compressed`] input could not be read.
    Unreadable(io::Error),
    /// Its window does not fit in memory.
    Refused(runjoin::Error),
    /// It found fault with the bytes.
    Corrupt(io::Error),
}

impl From<io::Error> for DecompressFailure {
    fn from(cause: io::Error) -> Self {
        match cause.downcast::<Unreadable>() {
            Ok(Unreadable(cause)) => Self::Unreadable(cause),
            Err(cause) => cause.downcast().map_or_else(Self::Corrupt, Self::Refused),
        }
    }
}

/// The input of a decompressor, whose errors can be told from the decompressor's own.
pub struct Compressed<R>(pub R);

impl<R: Read> Read for Compressed<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(out) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.map_err(unreadable),
            }
        }
    }
}

/// Marks `cause` as a failure to read.
pub fn unreadable(cause: io::Error) -> io::Error {
    io::Error::other(Unreadable(cause))
}

#[derive(Debug)]
struct Unreadable(io::Error);

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Unreadable {}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the line dropped"))
        }
    }

    #[test]
    fn a_failed_read_is_told_from_bad_bytes() {
        type Decoder = fn(Box<dyn Read>) -> Box<dyn Read>;
        let text = (0..20_000).map(|n| n.to_string()).collect::<String>().into_bytes();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
        gzip.write_all(&text).and_then(|()| lz4.write_all(&text)).unwrap();
        let cases: [(Vec<u8>, Decoder); 3] = [
            (gzip.finish().unwrap(), |input| Box::new(flate2::read::MultiGzDecoder::new(input))),
            (lz4.finish().unwrap(), |input| Box::new(lz4_flex::frame::FrameDecoder::new(input))),
            (zstd::encode_all(&text[..], 1).unwrap(), |input| {
                Box::new(ZstdReader::new(input, |_, _| Ok(())))
            }),
        ];
        for (bytes, decoder) in cases {
            let half = || io::Cursor::new(bytes[..bytes.len() / 2].to_vec());
            let failure =
                |input| DecompressFailure::from(io::copy(&mut decoder(input), &mut io::sink()).unwrap_err());
            assert!(matches!(failure(Box::new(Compressed(half()))), DecompressFailure::Corrupt(_)));
            assert!(matches!(
                failure(Box::new(Compressed(half().chain(Broken)))),
                DecompressFailure::Unreadable(_)
            ));
        }
    }
}
