//! Groups of eight integers of `width` bits in `width` bytes, least significant bit first.

/// Calls `function::<width>`, so that each width is compiled with constant shifts.
macro_rules! with_width {
    ($width:expr, $function:ident $arguments:tt) => {
        with_width!($width, $function $arguments,
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
    };
    ($width:expr, $function:ident $arguments:tt, $($known:literal)*) => {
        match $width {
            0 => {}
            $($known => $function::<$known, _> $arguments,)*
            _ => unreachable!("a width is at most 32 bits"),
        }
    };
}

/// Appends `values`, padded with zeros to a whole group. Each must fit in `width` bits.
pub fn pack<T: Copy + Default + Into<u32>>(values: &[T], width: u8, out: &mut Vec<u8>) {
    let (groups, rest) = values.as_chunks::<8>();
    let start = out.len();
    out.resize(start + values.len().div_ceil(8) * usize::from(width), 0);
    let (whole, tail) = out[start..].split_at_mut(groups.len() * usize::from(width));
    with_width!(width, pack_groups(groups, whole));
    if !rest.is_empty() {
        let mut last = [T::default(); 8];
        last[..rest.len()].copy_from_slice(rest);
        with_width!(width, pack_groups(&[last], tail));
    }
}

fn pack_groups<const WIDTH: usize, T: Copy + Into<u32>>(groups: &[[T; 8]], out: &mut [u8]) {
    for (group, out) in groups.iter().zip(out.as_chunks_mut::<WIDTH>().0) {
        let mut words = [0u64; 5];
        for (position, &value) in group.iter().enumerate() {
            let bit = position * WIDTH;
            let shifted = u128::from(value.into()) << (bit % 64);
            words[bit / 64] |= shifted as u64;
            words[bit / 64 + 1] |= (shifted >> 64) as u64;
        }
        out.copy_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    }
}

/// Appends the values of `groups` groups. Bytes missing from the end of `bytes` count as zeros.
pub fn unpack(bytes: &[u8], groups: usize, width: u8, out: &mut Vec<u32>) {
    let start = out.len();
    out.resize(start + 8 * groups, 0);
    with_width!(width, unpack_groups(bytes, out[start..].as_chunks_mut().0));
}

fn unpack_groups<const WIDTH: usize, T: From<u32>>(bytes: &[u8], groups: &mut [[T; 8]]) {
    /// The widest group, and room to load a whole word at its last value.
    const WINDOW: usize = 40;
    let unpack = |window: &[u8; WINDOW]| {
        std::array::from_fn(|position| {
            let bit = position * WIDTH;
            let word = u64::from_le_bytes(*window[bit / 8..].first_chunk().expect("the window has room"));
            T::from((word >> (bit % 8) & ((1 << WIDTH) - 1)) as u32)
        })
    };
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = bytes.get(index * WIDTH..).unwrap_or_default();
        *group = match rest.first_chunk() {
            Some(window) => unpack(window),
            None => {
                let mut window = [0; WINDOW];
                window[..rest.len()].copy_from_slice(rest);
                unpack(&window)
            }
        };
    }
}
