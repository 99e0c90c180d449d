//! Changing bytes in the ways that trip decoders.

use std::ops::Range;

use runjoin_testkit::generate::Gen;

/// Extreme sizes and counts, in fixed widths and as Thrift's and Parquet's variable-length integers.
pub const NUMBERS: &[&[u8]] = &[
    &[0],
    &[1],
    &[0x7f],
    &[0x80],
    &[0xff],
    &[0, 0, 0, 0],
    &[0xff, 0xff, 0xff, 0x7f],
    &[0xff, 0xff, 0xff, 0xff],
    &[0, 0, 0, 0x40],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
    &[0xfe, 0xff, 0x7f],
    &[0xfe, 0xff, 0xff, 0xff, 0x0f],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
];

/// Makes a few changes that start within `places`. Only if `may_move` do the bytes after them move.
pub fn mutate(random: &mut Gen, bytes: &mut Vec<u8>, places: Range<usize>, tokens: &[&[u8]], may_move: bool) {
    for _ in 0..random.pick(&[1, 1, 1, 2, 4]) {
        let at = places.start + random.below(places.len());
        let Some(&old) = bytes.get(at) else { continue };
        let new = match random.below(8) {
            0 => vec![old ^ 1 << random.below(8)],
            1 => vec![old.wrapping_add(random.pick(&[1, 2, 0xfe, 0xff]))],
            2 => vec![random.below(256) as u8],
            3 => bytes[random.below(bytes.len())..].iter().take(random.below(12)).copied().collect(),
            _ => random.pick(tokens).to_vec(),
        };
        let replaced = if may_move { random.pick(&[0, 1, 1, 2]) } else { new.len() };
        if at + replaced <= bytes.len() {
            bytes.splice(at..at + replaced, new);
        }
    }
}
