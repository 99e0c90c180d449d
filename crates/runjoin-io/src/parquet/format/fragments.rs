//! A Snappy page, decompressed one fragment at a time.
//!
//! Snappy's usual encoders compress each 64 KiB by itself, though the format does not promise that. Where it holds, a
//! page of any size passes through the processor's cache, and a fragment's compressed bytes mean the same in another
//! page. No library tells where fragments end. Any other page goes to the `snap` crate, which also names what is wrong.

use std::ops::Range;

use bytes::{Buf, Bytes};

use super::{FormatResult, read_varint};
use crate::ranged::Contents;

const FRAGMENT_BYTES: usize = 64 << 10;
/// More than any encoder makes of one.
const MOST_COMPRESSED_BYTES: usize = 80 << 10;
const READ_BYTES: usize = 512 << 10;

/// An element that is no longer than this is moved as this many bytes, with no branch on its kind or length.
const MOVE_BYTES: usize = 32;
/// Some input is staged after the fragment, so that literals and copies both come from one buffer.
const STAGE: Range<usize> = FRAGMENT_BYTES + 2 * MOVE_BYTES..FRAGMENT_BYTES + (8 << 10);
/// Masking a position with this spares a check of its bounds.
const POSITIONS: usize = 2 * FRAGMENT_BYTES - 1;
type Workspace = [u8; POSITIONS + 1 + MOVE_BYTES];

/// Compressed bytes that refer to no others.
#[derive(Clone)]
pub struct Fragment {
    /// Its place in the decompressed page.
    pub place: Range<usize>,
    pub compressed: Bytes,
}

/// The rest of a page.
pub struct Inflow {
    contents: Contents,
    body: Range<u64>,
    /// The next compressed bytes, and where those after them start.
    compressed: Bytes,
    unread: u64,
    /// How many bytes have been decompressed, and how many the page has.
    pub position: usize,
    pub len: usize,
    /// Until the last fragment.
    workspace: Option<Box<Workspace>>,
}

impl Inflow {
    /// For the page whose `body` decompresses to `len` bytes.
    pub fn new(contents: &Contents, body: Range<u64>, len: usize) -> FormatResult<Self> {
        let (contents, unread) = (contents.clone(), body.start);
        let mut inflow =
            Self { contents, body, compressed: Bytes::new(), unread, position: 0, len, workspace: None };
        inflow.read_on()?;
        let mut rest = &inflow.compressed[..];
        if read_varint(&mut rest) != Some(len as u64) {
            return Err("a page is not of the size that its header gives".into());
        }
        inflow.compressed.advance(inflow.compressed.len() - rest.len());
        Ok(inflow)
    }

    /// `before`, and then the next `least` bytes or more, if the page has so many. Notes the `fragments` among them.
    pub fn read(
        &mut self,
        before: &[u8],
        least: usize,
        fragments: &mut Vec<Fragment>,
    ) -> FormatResult<Bytes> {
        let end = self.len.min(self.position + least.min(self.len).next_multiple_of(FRAGMENT_BYTES));
        let mut out = Vec::with_capacity(before.len() + end - self.position);
        out.extend_from_slice(before);
        let new = || vec![0; size_of::<Workspace>()].try_into().expect("it has that length");
        let mut workspace = self.workspace.take().unwrap_or_else(new);
        while self.position < end {
            self.read_on()?;
            let len = FRAGMENT_BYTES.min(self.len - self.position);
            let is_last = self.position + len == self.len;
            let ends_well =
                |&used: &usize| !is_last || (used == self.compressed.len() && self.unread == self.body.end);
            let start = out.len();
            let Some(used) = decompress(&self.compressed, len, &mut workspace, &mut out).filter(ends_well)
            else {
                out.truncate(start);
                return self.read_rest_whole(out);
            };
            fragments.push(Fragment {
                place: self.position..self.position + len,
                compressed: self.compressed.split_to(used),
            });
            self.position += len;
        }
        self.workspace = (self.position < self.len).then_some(workspace);
        Ok(out.into())
    }

    #[cold]
    fn read_rest_whole(&mut self, before: Vec<u8>) -> FormatResult<Bytes> {
        let page = snap::raw::Decoder::new().decompress_vec(&self.contents.read(self.body.clone())?);
        let page = page.map_err(|cause| super::Fault::Invalid(cause.to_string()))?;
        // What comes before is the page's own.
        let start = std::mem::replace(&mut self.position, self.len) - before.len();
        Ok(Bytes::from(page).slice(start..))
    }

    fn read_on(&mut self) -> FormatResult<()> {
        if self.compressed.len() >= MOST_COMPRESSED_BYTES || self.unread == self.body.end {
            return Ok(());
        }
        let start = self.unread - self.compressed.len() as u64;
        if let Some(rest) = self.contents.in_memory(start..self.body.end) {
            (self.compressed, self.unread) = (rest, self.body.end);
            return Ok(());
        }
        let more = (self.body.end - self.unread).min(READ_BYTES as u64) as usize;
        let mut bytes = vec![0; self.compressed.len() + more];
        let (kept, new) = bytes.split_at_mut(self.compressed.len());
        kept.copy_from_slice(&self.compressed);
        self.contents.read_into(self.unread, new)?;
        (self.compressed, self.unread) = (bytes.into(), self.unread + more as u64);
        Ok(())
    }
}

/// What the first byte of an element says: a literal, or a copy with a distance of one, two or four bytes.
#[derive(Clone, Copy)]
struct Element {
    /// The bytes that it gives, or more than [`MOVE_BYTES`] if it is of a rare kind.
    len: u8,
    /// The bits of a copy's distance that are in the first byte, and those of the next two that are the rest.
    distance: u16,
    distance_mask: u16,
}

static ELEMENTS: [Element; 256] = {
    let (mut elements, mut tag) = ([Element { len: u8::MAX, distance: 0, distance_mask: 0 }; 256], 0);
    while tag < 256 {
        let size = (tag >> 2) as u8;
        match tag & 3 {
            0 => elements[tag].len = size + 1,
            1 => {
                elements[tag] =
                    Element { len: (size & 7) + 4, distance: (size as u16 >> 3) << 8, distance_mask: 0xff }
            }
            2 => elements[tag] = Element { len: size + 1, distance: 0, distance_mask: 0xffff },
            _ => {}
        }
        tag += 1;
    }
    elements
};

/// Appends the `len` bytes of the fragment with which `input` starts, and gives its size there. `None` if it is none.
fn decompress(input: &[u8], len: usize, workspace: &mut Workspace, out: &mut Vec<u8>) -> Option<usize> {
    // What did not shrink is one literal.
    if let Some((literal, used)) = literal_at(input).filter(|(literal, _)| literal.len() == len) {
        out.extend_from_slice(literal);
        return Some(used);
    }
    let (mut used, mut filled) = (0, 0);
    while filled < len {
        let (base, staged) = (used, (input.len() - used).min(STAGE.len()));
        workspace[STAGE][..staged].copy_from_slice(&input[used..][..staged]);
        let short_end = base + staged.saturating_sub(1 + MOVE_BYTES);
        loop {
            if used < short_end {
                let at = STAGE.start + used - base;
                let (after, now_filled) = short_elements(workspace, at..at + short_end - used, filled..len);
                (used, filled) = (used + after - at, now_filled);
            }
            if filled < len {
                let (size, given) = any_element(&input[used..], &mut workspace[..len], filled)?;
                (used, filled) = (used + size, filled + given);
            }
            if filled >= len || (used >= short_end && base + staged < input.len()) {
                break;
            }
        }
    }
    (filled == len).then(|| {
        out.extend_from_slice(&workspace[..len]);
        used
    })
}

/// Follows the elements that start in `input` until one is long, overlaps itself or is wrong, or `output` is full.
/// Gives the positions reached in both.
#[inline(never)]
fn short_elements(workspace: &mut Workspace, input: Range<usize>, output: Range<usize>) -> (usize, usize) {
    use std::hint::select_unpredictable;
    let (mut at, mut filled) = (input.start, output.start);
    while at < input.end && filled < output.end {
        let word = u32::from_le_bytes(*workspace[at & POSITIONS..].first_chunk().expect("there is slack"));
        let (tag, element) = (word as usize & 0xff, ELEMENTS[word as usize & 0xff]);
        let (len, is_literal) = (usize::from(element.len), tag & 3 == 0);
        let distance = usize::from(element.distance | (word >> 8) as u16 & element.distance_mask);
        let is_clear = select_unpredictable(is_literal, true, (distance >= len) & (distance <= filled));
        if !(is_clear & (len <= MOVE_BYTES)) {
            break;
        }
        let from = select_unpredictable(is_literal, at + 1, filled.wrapping_sub(distance)) & POSITIONS;
        workspace.copy_within(from..from + MOVE_BYTES, filled & POSITIONS);
        // The next element waits on this alone, so it does not go through the table.
        at += select_unpredictable(is_literal, (tag >> 2) + 2, (tag & 3) + 1);
        filled += len;
    }
    (at, filled)
}

/// The bytes of the literal with which `input` starts, if it does, and that element's size.
fn literal_at(input: &[u8]) -> Option<(&[u8], usize)> {
    let size = usize::from(input.first().filter(|&tag| tag & 3 == 0)? >> 2);
    let start = 1 + size.saturating_sub(59);
    let len = 1 + if size < 60 { size } else { little_endian(input.get(1..start)?) };
    Some((input.get(start..start + len)?, start + len))
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Follows the element with which `input` starts. Gives its size, and how many bytes it adds to the `filled` ones.
fn any_element(input: &[u8], output: &mut [u8], filled: usize) -> Option<(usize, usize)> {
    let tag = usize::from(*input.first()?);
    if tag & 3 == 0 {
        let (literal, size) = literal_at(input)?;
        output.get_mut(filled..filled + literal.len())?.copy_from_slice(literal);
        return Some((size, literal.len()));
    }
    let size = [2, 3, 5][(tag & 3) - 1];
    let len = if tag & 3 == 1 { ELEMENTS[tag].len.into() } else { (tag >> 2) + 1 };
    let distance = usize::from(ELEMENTS[tag].distance) | little_endian(input.get(1..size)?);
    let from = filled.checked_sub(distance).filter(|_| distance > 0 && filled + len <= output.len())?;
    // What has been copied repeats the pattern too, so each round takes twice as much.
    let mut done = 0;
    while done < len {
        let count = (distance + done).min(len - done);
        output.copy_within(from..from + count, filled + done);
        done += count;
    }
    Some((size, len))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::prelude::*;

    use super::super::lz77::tests::repetitive;
    use super::super::write_varint;
    use super::*;

    fn inflated(block: &[u8], len: usize, step: usize) -> FormatResult<(Vec<u8>, Vec<Fragment>)> {
        let contents: Contents = Arc::new(Bytes::copy_from_slice(block));
        // A slice is read piece by piece, as a file is.
        let contents = contents.slice(0, block.len() as u64).unwrap();
        let mut inflow = Inflow::new(&contents, 0..block.len() as u64, len)?;
        let (mut bytes, mut fragments) = (Bytes::new(), Vec::new());
        while inflow.position < len {
            bytes = inflow.read(&bytes, step, &mut fragments)?;
        }
        Ok((bytes.into(), fragments))
    }

    #[test]
    fn agrees_with_the_library_on_sound_and_damaged_pages() {
        for seed in 0..8 {
            let random = &mut StdRng::seed_from_u64(seed);
            let words =
                (0..100_000).flat_map(|_| format!("{:x} ", random.random_range(0..3000) * 977).into_bytes());
            let bytes = [words.collect(), repetitive(random)].concat();
            let block = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            let (own, fragments) = inflated(&block, bytes.len(), random.random_range(1..300_000)).unwrap();
            assert!(own == bytes && fragments.len() == bytes.len().div_ceil(FRAGMENT_BYTES), "seed {seed}");
            for _ in 0..10 {
                let mut damaged = block.clone();
                *damaged[4..].choose_mut(random).unwrap() = random.random();
                damaged.resize(damaged.len() + 1 - *[0, 1, 1, 1, 9].choose(random).unwrap(), 0);
                let theirs = snap::raw::Decoder::new().decompress_vec(&damaged).ok();
                assert!(
                    inflated(&damaged, bytes.len(), 200_000).ok().map(|own| own.0) == theirs,
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn a_copy_from_an_earlier_fragment_is_followed_and_ends_the_fragments() {
        let (first, mut block): (Vec<u8>, _) =
            ((0..FRAGMENT_BYTES).map(|at| (at % 251) as u8).collect(), Vec::new());
        write_varint(FRAGMENT_BYTES as u64 + 10, &mut block);
        block.extend([&[61 << 2, 0xff, 0xff][..], &first, &[9 << 2 | 2, 100, 0]].concat());
        let (own, fragments) = inflated(&block, FRAGMENT_BYTES + 10, 1).unwrap();
        assert!(own == snap::raw::Decoder::new().decompress_vec(&block).unwrap() && fragments.len() == 1);
    }
}
