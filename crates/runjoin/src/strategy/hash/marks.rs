//! Which build keys have been matched. Each thread has its own marks until the end.

use arrow_buffer::{BooleanBuffer, Buffer};

/// Up to this many ids get a byte each: setting one then need not wait for the one before.
const MOST_BYTES: usize = 1 << 17;

/// Both forms have one more place than there are ids, where misses land.
pub enum MatchedBits {
    Bytes(Vec<u8>),
    Bits(Vec<u64>),
}

impl MatchedBits {
    pub fn new(ids: usize) -> Self {
        if ids <= MOST_BYTES { Self::Bytes(vec![0; ids + 1]) } else { Self::Bits(vec![0; ids / 64 + 2]) }
    }

    pub fn set(&mut self, ids: &[u32]) {
        match self {
            Self::Bytes(bytes) => {
                let Some(last) = bytes.len().checked_sub(1) else { return };
                ids.iter().for_each(|&id| bytes[(id as usize).min(last)] = 1);
            }
            Self::Bits(words) => {
                let Some(last) = words.len().checked_sub(1) else { return };
                ids.iter().for_each(|&id| words[(id as usize / 64).min(last)] |= 1 << (id % 64));
            }
        }
    }

    /// A bit for each of the `ids` that any thread has marked.
    pub fn union(all: Vec<Self>, ids: usize) -> BooleanBuffer {
        let bits = all.into_iter().map(|marks| match marks {
            Self::Bytes(bytes) => BooleanBuffer::collect_bool(ids, |id| bytes[id] != 0),
            Self::Bits(words) => {
                BooleanBuffer::new(Buffer::from_vec(words.into_iter().map(u64::to_le).collect()), 0, ids)
            }
        });
        bits.reduce(|all, own| &all | &own).unwrap_or_else(|| BooleanBuffer::new_unset(ids))
    }
}
