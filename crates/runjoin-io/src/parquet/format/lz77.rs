//! Snappy's and LZ4's blocks, decompressed into a temporary file. Their libraries need a whole block in memory, twice.
//!
//! Both are a series of literal bytes and of copies from earlier in the output.

use super::FormatResult;
use super::scratch::Scratch;
use super::sequential::Sequential;

/// As far back as LZ4 can reach, and as most writers of Snappy do. Copies from further back are read from the file.
const HISTORY_BYTES: usize = 64 << 10;
const BUFFER_BYTES: usize = 5 * HISTORY_BYTES;
/// Short stretches are moved as this many bytes, which takes one instruction.
const WORD: usize = 16;
const CORRUPT: &str = "a page cannot be decompressed";

/// Decompresses all of `input`.
pub fn snappy(input: &mut Sequential, out: &mut Window) -> FormatResult<()> {
    let claimed = input.varint()?;
    while !input.rest().is_empty() {
        let [tag, operand @ ..] = input.peek::<5>()?;
        let (size, operand) = (usize::from(tag >> 2), u32::from_le_bytes(operand) as usize);
        let (operand_bytes, len, distance) = match tag & 3 {
            0 if size < 60 => (0, size + 1, None),
            0 => (size - 59, (operand & (u32::MAX >> (8 * (63 - size))) as usize) + 1, None),
            1 => (1, (size & 7) + 4, Some((size >> 3) << 8 | operand & 0xff)),
            2 => (2, size + 1, Some(operand & 0xffff)),
            _ => (4, size + 1, Some(operand)),
        };
        input.skip(1 + operand_bytes as u64)?;
        match distance {
            Some(distance) => out.copy(distance, len)?,
            None => out.literal(input, len)?,
        }
    }
    if out.len() == claimed { Ok(()) } else { Err(CORRUPT.into()) }
}

/// Decompresses all of `input`, which is one block with no frame.
pub fn lz4(input: &mut Sequential, out: &mut Window) -> FormatResult<()> {
    fn length(start: u8, input: &mut Sequential) -> FormatResult<usize> {
        let (mut len, mut goes_on) = (usize::from(start), start == 15);
        while goes_on {
            let [more] = input.array()?;
            (len, goes_on) = (len + usize::from(more), more == 255);
        }
        Ok(len)
    }
    loop {
        let [token] = input.array()?;
        let len = length(token >> 4, input)?;
        out.literal(input, len)?;
        if input.rest().is_empty() {
            return Ok(());
        }
        let distance = u16::from_le_bytes(input.array()?);
        out.copy(distance.into(), length(token & 15, input)? + 4)?;
    }
}

/// The decompressed bytes, of which the last are in memory.
pub struct Window<'a> {
    file: &'a mut Scratch,
    /// Where in the file the first byte goes, and the most that may follow.
    start: u64,
    most: u64,
    buffer: Box<[u8; BUFFER_BYTES + WORD]>,
    filled: usize,
}

impl<'a> Window<'a> {
    pub fn new(file: &'a mut Scratch, most: u64) -> Self {
        let buffer = vec![0; BUFFER_BYTES + WORD].try_into().expect("it has that length");
        Self { start: file.end(), file, most, buffer, filled: 0 }
    }

    pub fn finish(self) -> FormatResult<()> {
        Ok(self.file.append(&self.buffer[..self.filled]).map(drop)?)
    }

    fn len(&self) -> u64 {
        self.file.end() - self.start + self.filled as u64
    }

    #[inline]
    fn literal(&mut self, input: &mut Sequential, len: usize) -> FormatResult<()> {
        if len > WORD || self.filled + len > BUFFER_BYTES {
            return input.take(len as u64, |bytes| self.extend(bytes));
        }
        self.buffer[self.filled..][..WORD].copy_from_slice(&input.peek::<WORD>()?);
        self.filled += len;
        input.skip(len as u64)
    }

    #[inline]
    fn copy(&mut self, distance: usize, len: usize) -> FormatResult<()> {
        let end = self.filled + len;
        if distance < WORD.min(len) || distance > self.filled || end > BUFFER_BYTES {
            return self.copy_with_care(distance, len);
        }
        while self.filled < end {
            let from = self.filled - distance;
            self.buffer.copy_within(from..from + WORD, self.filled);
            self.filled += WORD;
        }
        self.filled = end;
        Ok(())
    }

    /// For a copy that overlaps itself, fills the buffer, or begins before it.
    fn copy_with_care(&mut self, distance: usize, mut len: usize) -> FormatResult<()> {
        if distance == 0 || distance as u64 > self.len() {
            return Err(CORRUPT.into());
        }
        while len > 0 {
            let start = self.make_room()?;
            let end = BUFFER_BYTES.min(start + len);
            if let Some(from) = start.checked_sub(distance) {
                // What has been copied repeats the pattern too, so each round takes twice as much.
                while self.filled < end {
                    let count = (self.filled - from).min(end - self.filled);
                    self.buffer.copy_within(from..from + count, self.filled);
                    self.filled += count;
                }
            } else {
                self.filled = end.min(distance);
                let from = self.file.end() - (distance - start) as u64;
                self.file.contents().read_into(from, &mut self.buffer[start..self.filled])?;
            }
            len -= self.filled - start;
        }
        Ok(())
    }

    fn extend(&mut self, mut bytes: &[u8]) -> FormatResult<()> {
        while !bytes.is_empty() {
            let start = self.make_room()?;
            let (now, later) = bytes.split_at(bytes.len().min(BUFFER_BYTES - start));
            self.buffer[start..][..now.len()].copy_from_slice(now);
            (self.filled, bytes) = (start + now.len(), later);
        }
        Ok(())
    }

    /// Moves all but the history of a full buffer to the file. Gives the bytes that are left in it.
    fn make_room(&mut self) -> FormatResult<usize> {
        if self.filled == BUFFER_BYTES {
            if self.len() > self.most {
                return Err(CORRUPT.into());
            }
            self.file.append(&self.buffer[..BUFFER_BYTES - HISTORY_BYTES])?;
            self.buffer.copy_within(BUFFER_BYTES - HISTORY_BYTES..BUFFER_BYTES, 0);
            self.filled = HISTORY_BYTES;
        }
        Ok(self.filled)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use rand::prelude::*;

    use super::super::write_varint;
    use super::*;
    use crate::ranged::Contents;

    type Decoder = fn(&mut Sequential, &mut Window) -> FormatResult<()>;

    fn decode(decoder: Decoder, bytes: &[u8], most: usize) -> FormatResult<Vec<u8>> {
        let mut input = Sequential::new(
            &(std::sync::Arc::new(bytes::Bytes::copy_from_slice(bytes)) as Contents),
            0..bytes.len() as u64,
        );
        let mut file = Scratch::new(None);
        let start = file.append(b"an earlier page")?.end;
        let mut out = Window::new(&mut file, most as u64);
        decoder(&mut input, &mut out)?;
        out.finish()?;
        Ok(file.contents().read(start..file.end())?.into())
    }

    pub fn repetitive(random: &mut StdRng) -> Vec<u8> {
        let mut bytes = vec![7];
        while bytes.len() < 2 * BUFFER_BYTES {
            let longest = *[4, 20, 20, 300, 70_000].choose(random).unwrap();
            let furthest = bytes.len().min(*[3, 20, 70_000].choose(random).unwrap());
            let (is_new, distance) = (random.random_ratio(1, 3), random.random_range(1..=furthest));
            for _ in 0..random.random_range(1..longest) {
                bytes.push(if is_new { random.random() } else { bytes[bytes.len() - distance] });
            }
        }
        bytes
    }

    #[test]
    fn agrees_with_the_libraries_on_sound_and_damaged_blocks() {
        for seed in 0..12 {
            let random = &mut StdRng::seed_from_u64(seed);
            let bytes = repetitive(random);
            let mut by_snappy = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            let mut by_lz4 = lz4_flex::block::compress(&bytes);
            assert!(decode(snappy, &by_snappy, bytes.len()).unwrap() == bytes, "seed {seed}");
            assert!(decode(lz4, &by_lz4, bytes.len()).unwrap() == bytes, "seed {seed}");
            for _ in 0..20 {
                *by_snappy[4..].choose_mut(random).unwrap() = random.random();
                let theirs = snap::raw::Decoder::new().decompress_vec(&by_snappy).ok();
                assert!(decode(snappy, &by_snappy, bytes.len()).ok() == theirs, "seed {seed}");
                *by_lz4.choose_mut(random).unwrap() = random.random();
                if let Ok(theirs) = lz4_flex::block::decompress(&by_lz4, bytes.len()) {
                    assert!(decode(lz4, &by_lz4, bytes.len()).unwrap() == theirs, "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn snappy_copies_from_any_distance() {
        let random = &mut StdRng::seed_from_u64(0);
        let (literal, copies, mut block) = (repetitive(random), 8000, Vec::new());
        write_varint((literal.len() + 64 * copies) as u64, &mut block);
        block.push(63 << 2);
        block.extend((literal.len() as u32 - 1).to_le_bytes().iter().chain(&literal));
        for _ in 0..copies {
            block.push(63 << 2 | 3);
            block.extend(random.random_range(1..literal.len() as u32).to_le_bytes());
        }
        let theirs = snap::raw::Decoder::new().decompress_vec(&block).unwrap();
        assert!(decode(snappy, &block, theirs.len()).unwrap() == theirs);
    }
}
