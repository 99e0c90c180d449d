//! Byte strings as exact words, where all of them differ only in a short ending, as most identifiers do.

use runjoin_arrays::bytes::{self, head};

use super::KeyPart;

/// The longest ending. A word has its bytes, highest first, and three bits for its length.
const LONGEST: usize = 7;
/// Less than any other word.
const NO_WORD: i64 = -1;

/// The byte strings that start with `prefix` and have at most `longest` bytes in all.
#[derive(Clone, Debug, Default)]
pub struct ShortTexts {
    prefix: Vec<u8>,
    longest: usize,
}

impl ShortTexts {
    /// The fewest that hold all of `part`, if those are short. The inner `None` is for a part of only nulls.
    pub fn of(part: &KeyPart) -> Option<Option<Self>> {
        let mut texts = (0..part.len()).filter(|&entry| !part.is_null(entry)).map(|entry| part.bytes(entry));
        let Some(mut prefix) = texts.next() else { return Some(None) };
        let mut longest = prefix.len();
        for text in texts {
            (prefix, longest) = (&prefix[..bytes::shared_len(prefix, text)], longest.max(text.len()));
            (longest - prefix.len() <= LONGEST).then_some(())?;
        }
        Some(Some(Self { prefix: prefix.to_vec(), longest }))
    }

    /// The fewest that hold both, if those are short.
    pub fn union(mut self, other: &Self) -> Option<Self> {
        self.prefix.truncate(bytes::shared_len(&self.prefix, &other.prefix));
        self.longest = self.longest.max(other.longest);
        (self.longest - self.prefix.len() <= LONGEST).then_some(self)
    }

    /// `part` as words that order as its byte strings do. Any that is not one of these gets a negative word.
    pub fn words(&self, part: &KeyPart) -> KeyPart {
        let (prefix, width) = (&self.prefix[..], self.longest - self.prefix.len());
        let (start, mask) = (head(prefix), !u64::MAX.unbounded_shl(8 * prefix.len().min(8) as u32));
        part.as_words(
            #[inline(always)]
            |text| {
                let len = text.len().wrapping_sub(prefix.len());
                if len > width || (prefix.len() > 8 && !bytes::same(&text[..prefix.len()], prefix)) {
                    return NO_WORD;
                }
                let first = head(text);
                let last = text.last_chunk().map_or_else(
                    || first.swap_bytes().unbounded_shr(64 - 8 * text.len() as u32),
                    |last| u64::from_be_bytes(*last),
                );
                let ending = (last & !(u64::MAX << (8 * len))) << (8 * (width - len));
                std::hint::select_unpredictable(
                    first & mask == start,
                    (ending << 3 | len as u64) as i64,
                    NO_WORD,
                )
            },
        )
    }
}
