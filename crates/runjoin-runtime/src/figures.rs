//! Counts and sizes as people read and write them.

use bytesize::ByteSize;

use crate::{Error, Result};

/// A count as people read it, such as `284,170`.
pub fn format_count(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Such as `1 row` or `1,200 rows`.
pub fn count_of(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", format_count(count), if count == 1 { "" } else { "s" })
}

/// Reads a size such as `256MiB`, `2GB` or `1000000`.
///
/// ```
/// assert_eq!(runjoin_runtime::figures::parse_size("1.5 GiB")?, 3 << 29);
/// # Ok::<(), runjoin_runtime::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<usize> {
    let size = text.trim().parse::<ByteSize>().ok().and_then(|size| usize::try_from(size.0).ok());
    size.ok_or_else(|| Error::Usage(format!("{text:?} is not a size; write one such as 512MiB or 2GiB")))
}

/// A size as people read it, such as `1.5 GiB`.
pub fn format_size(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string()
}
