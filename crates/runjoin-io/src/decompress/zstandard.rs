//! Zstandard, whose writer chooses how much memory the reader needs: a window of up to 2 GiB for each frame.

use std::io::{self, Read};
use std::ops::Range;

use zstd::zstd_safe::{self, DCtx, DParameter, InBuffer, OutBuffer};

/// The longest header of a frame.
pub const FRAME_HEADER_BYTES: usize = 18;
/// Reads grow, since most of Arrow's buffers are small.
const READ_BYTES: Range<usize> = 4 << 10..128 << 10;
const LARGEST_WINDOW_LOG: u32 = 31;

/// The bytes of history that the frame which begins with `head` needs. 0 for anything else.
pub fn zstd_window(head: &[u8]) -> usize {
    const SINGLE_SEGMENT: u8 = 1 << 5;
    let &[0x28, 0xb5, 0x2f, 0xfd, flags, descriptor, ..] = head else { return 0 };
    let content = zstd_safe::get_frame_content_size(head).ok().flatten().unwrap_or(u64::MAX);
    let power = 1u64 << (10 + (descriptor >> 3));
    let window =
        if flags & SINGLE_SEGMENT == 0 { power + power / 8 * u64::from(descriptor & 7) } else { content };
    window.min(content).min(1 << LARGEST_WINDOW_LOG) as usize
}

/// Decompresses frames, asking before it takes memory.
pub struct ZstdReader<R, F> {
    input: R,
    buffer: Vec<u8>,
    unread: Range<usize>,
    context: DCtx<'static>,
    /// The window of the frame being read, and the bytes that it has given.
    frame: Option<(usize, usize)>,
    admit: F,
}

impl<R: Read, F: FnMut(usize, usize) -> runjoin::Result<()>> ZstdReader<R, F> {
    /// `admit` is given the frame's window, and how much of it is about to be in use. A frame that was written as a
    /// stream may be far shorter than its window, and only what it fills takes memory.
    pub fn new(input: R, admit: F) -> Self {
        let mut context = DCtx::create();
        context.set_parameter(DParameter::WindowLogMax(LARGEST_WINDOW_LOG)).expect("the format allows it");
        Self { input, buffer: Vec::new(), unread: 0..0, context, frame: None, admit }
    }

    /// Says whether there was more input.
    fn refill(&mut self) -> io::Result<bool> {
        let kept = self.unread.len();
        self.buffer.copy_within(self.unread.clone(), 0);
        self.buffer.resize((4 * self.buffer.len()).clamp(READ_BYTES.start, READ_BYTES.end), 0);
        self.unread = 0..kept;
        self.unread.end += self.input.read(&mut self.buffer[kept..])?;
        Ok(self.unread.end > kept)
    }
}

impl<R: Read, F: FnMut(usize, usize) -> runjoin::Result<()>> Read for ZstdReader<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !out.is_empty() {
            if self.frame.is_none() {
                while self.unread.len() < FRAME_HEADER_BYTES && self.refill()? {}
                if self.unread.is_empty() {
                    break;
                }
            }
            let unread = &self.buffer[self.unread.clone()];
            let (window, given) = self.frame.unwrap_or_else(|| (zstd_window(unread), 0));
            (self.admit)(window, window.min(given + out.len())).map_err(io::Error::other)?;
            let (mut from, mut to) = (InBuffer::around(unread), OutBuffer::around(&mut *out));
            let awaited = self.context.decompress_stream(&mut to, &mut from);
            let awaited = awaited.map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
            self.unread.start += from.pos();
            self.frame = (awaited > 0).then_some((window, given + to.pos()));
            if to.pos() > 0 {
                return Ok(to.pos());
            }
            if self.frame.is_some() && self.unread.is_empty() && !self.refill()? {
                return Err(io::Error::other("incomplete frame"));
            }
        }
        Ok(0)
    }
}
