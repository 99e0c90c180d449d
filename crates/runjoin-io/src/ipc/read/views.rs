//! Some rows of a view array, whose strings may lie anywhere in its buffers, in any order.

use std::ops::Range;

use arrow_buffer::Buffer;
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use runjoin::Result;

use super::extent::StoredBuffer;
use super::fault;

/// Reading over a gap this small costs less than another read.
const MAX_GAP: usize = 4 << 10;
/// The most bytes read at once for several strings.
const MAX_WINDOW: usize = 256 << 10;

fn is_long(view: u128) -> bool {
    view as u32 > MAX_INLINE_VIEW_LEN
}

/// The bytes of the strings in `rows` that are too long to lie in their views.
pub fn long_bytes(buffers: &[StoredBuffer], rows: Range<usize>) -> Result<usize> {
    let views = buffers[0].values::<u128>(rows)?;
    Ok(views.iter().filter(|&&view| is_long(view)).map(|&view| view as u32 as usize).sum())
}

/// The views of `rows`, and after them buffers that hold only their strings.
pub fn read(buffers: &[StoredBuffer], rows: Range<usize>) -> Result<Vec<Buffer>> {
    let mut views = buffers[0].values::<u128>(rows)?.to_vec();
    let long = views.iter().enumerate().filter(|&(_, &view)| is_long(view));
    let mut long: Vec<(usize, ByteView)> = long.map(|(row, &view)| (row, view.into())).collect();
    long.sort_unstable_by_key(|(_, view)| (view.buffer_index, view.offset));

    let mut kept = Vec::new();
    let mut rest = &long[..];
    while let Some((_, first)) = rest.first() {
        let extent = buffers.get(1 + first.buffer_index as usize);
        let extent = extent.ok_or_else(|| fault("a view points outside its buffer"))?;
        let (strings, window, used) = next_window(rest);
        let bytes = extent.read(window.clone())?;
        let mut packed = (used < window.len()).then(|| Vec::with_capacity(used));
        for &(row, view) in strings {
            let mut offset = view.offset as usize - window.start;
            if let Some(packed) = &mut packed {
                packed.extend_from_slice(&bytes[offset..][..view.length as usize]);
                offset = packed.len() - view.length as usize;
            }
            views[row] = ByteView { buffer_index: kept.len() as u32, offset: offset as u32, ..view }.into();
        }
        kept.push(packed.map_or(bytes, Buffer::from_vec));
        rest = &rest[strings.len()..];
    }
    Ok([Buffer::from_vec(views)].into_iter().chain(kept).collect())
}

/// The first of the sorted `strings` that one read serves, the bytes to read, and the sum of their lengths.
fn next_window(strings: &[(usize, ByteView)]) -> (&[(usize, ByteView)], Range<usize>, usize) {
    let first = strings[0].1;
    let (mut window, mut used, mut count) = (first.offset as usize..first.offset as usize, 0, 0);
    for (_, view) in strings {
        let (start, end) = (view.offset as usize, view.offset as usize + view.length as usize);
        let is_far = start > window.end + MAX_GAP || end > window.end.max(window.start + MAX_WINDOW);
        if count > 0 && (view.buffer_index != first.buffer_index || is_far) {
            break;
        }
        (window.end, used, count) = (window.end.max(end), used + view.length as usize, count + 1);
    }
    (&strings[..count], window, used)
}
