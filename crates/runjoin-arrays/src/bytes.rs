//! Short byte strings, read a word at a time. A call to `memcmp` costs more than comparing most keys does.

use std::cmp::Ordering;

/// The first eight bytes as a little-endian number, padded with zeros.
#[inline(always)]
pub fn head(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    match (bytes.first_chunk(), bytes.first_chunk().zip(bytes.last_chunk())) {
        (Some(word), _) => u64::from_le_bytes(*word),
        (_, Some((low, high))) => {
            u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4))
        }
        _ if len == 0 => 0,
        _ => [0, len / 2, len - 1].into_iter().fold(0, |head, at| head | u64::from(bytes[at]) << (8 * at)),
    }
}

/// `a == b`.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk::<N>()) & (a.last_chunk::<N>() == b.last_chunk::<N>())
    }
    a.len() == b.len()
        && match a.len() {
            ..8 => head(a) == head(b),
            8..=16 => same_ends::<8>(a, b),
            17..=32 => same_ends::<16>(a, b),
            33..=64 => same_ends::<32>(a, b),
            _ => a == b,
        }
}

/// `a.cmp(b)`.
#[inline(always)]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let shared = a.len().min(b.len());
    let (own, theirs) = (&a[..shared], &b[..shared]);
    // A last word may overlap the one before it, which was equal.
    let ends = |bytes: &[u8]| {
        let word = |word: Option<&[u8; 8]>| u128::from(word.map_or(0, |word| u64::from_be_bytes(*word)));
        word(bytes.first_chunk()) << 64 | word(bytes.last_chunk())
    };
    let (own, theirs) = match shared {
        ..8 => (head(own).swap_bytes().into(), head(theirs).swap_bytes().into()),
        8..=16 => (ends(own), ends(theirs)),
        17..=64 => {
            let mut at = 0;
            while at + 16 < shared && own[at..at + 16] == theirs[at..at + 16] {
                at += 16;
            }
            let at = at.min(shared - 16);
            (ends(&own[at..at + 16]), ends(&theirs[at..at + 16]))
        }
        _ => return a.cmp(b),
    };
    own.cmp(&theirs).then(a.len().cmp(&b.len()))
}

/// How many bytes both start with.
#[inline]
pub fn shared_len(a: &[u8], b: &[u8]) -> usize {
    match b.get(..a.len()) {
        Some(start) if same(a, start) => a.len(),
        _ => a.iter().zip(b).take_while(|(a, b)| a == b).count(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_slices_wherever_two_strings_differ() {
        let mut texts = Vec::new();
        for len in (0..20).chain([31, 32, 33, 63, 64, 65]) {
            texts.extend([vec![7; len], vec![0; len]]);
            for (at, byte) in (0..len).flat_map(|at| [(at, 0), (at, 200)]) {
                texts.push_mut(vec![7; len])[at] = byte;
            }
        }
        for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
            assert_eq!((same(a, b), compare(a, b)), (a == b, a.cmp(b)), "{a:?} with {b:?}");
        }
    }
}
