//! Reading the DELTA_BINARY_PACKED lengths at the start of the delta encodings of byte arrays.

use super::{bit_packing, read_varint, thrift};

/// Reads at most `most` 32-bit values from the front of `bytes`. `None` if they are cut short or malformed.
pub fn read_lengths(bytes: &mut &[u8], most: usize) -> Option<Vec<u32>> {
    fn signed(bytes: &mut &[u8]) -> Option<u32> {
        let mut reader = thrift::ThriftReader(bytes);
        let value: i64 = reader.integer()?;
        *bytes = reader.0;
        Some(value as u32)
    }
    let mut size = || usize::try_from(read_varint(bytes)?).ok();
    let (block_values, miniblocks, count) = (size()?, size()?, size().filter(|&count| count <= most)?);
    let groups = block_values.checked_div(miniblocks).filter(|&values| values >= 8)? / 8;
    let mut values = vec![signed(bytes)?];
    while values.len() < count {
        let least_step = signed(bytes)?;
        for &width in bytes.split_off(..miniblocks)? {
            let start = values.len();
            if start >= count {
                break;
            }
            let packed = bytes
                .split_off(..groups.checked_mul(width.into()).filter(|_| width <= 32)?.min(bytes.len()))?;
            bit_packing::unpack(packed, groups.min((count - start).div_ceil(8)), width, &mut values);
            for index in start..values.len() {
                values[index] = values[index - 1].wrapping_add(least_step).wrapping_add(values[index]);
            }
        }
    }
    values.truncate(count);
    Some(values)
}
