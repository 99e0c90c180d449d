//! From the entries of another dictionary to the codes of a chunk's own.

use arrow_buffer::BooleanBuffer;
use runjoin_arrays::gather::NO_ROW;

const UNSEEN: u32 = NO_ROW - 1;

/// Only the entries that rows have are taken over. The others are values of rows that are not in the output, and
/// must not be in the file.
#[derive(Default)]
pub struct Translation {
    /// Each entry's code, or [`UNSEEN`], and then [`NO_ROW`].
    codes: Vec<u32>,
    /// How many entries have been taken over.
    pub count: usize,
}

impl Translation {
    pub fn new(entries: usize) -> Self {
        let mut codes = vec![UNSEEN; entries + 1];
        codes[entries] = NO_ROW;
        Self { codes, count: 0 }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.codes[..])
    }

    /// Appends the code of each of `entries` to `out`. `take_over` appends the codes of those not seen before.
    pub fn translate(
        &mut self,
        entries: &[u32],
        out: &mut Vec<u32>,
        take_over: impl FnOnce(&[u32], &mut Vec<u32>),
    ) {
        let (last, start, codes) = (self.codes.len() - 1, out.len(), &self.codes[..]);
        out.extend(entries.iter().map(|&entry| codes[(entry as usize).min(last)]));
        let found = &mut out[start..];
        if self.count == last || !found.contains(&UNSEEN) {
            return;
        }
        let unseen = BooleanBuffer::collect_bool(found.len(), |row| found[row] == UNSEEN);
        let (mut fresh, mut count) = (vec![0; unseen.count_set_bits() + 1], 0);
        for entry in unseen.set_indices().map(|row| entries[row]) {
            fresh[count] = entry;
            count += usize::from(std::mem::replace(&mut self.codes[entry as usize], 0) == UNSEEN);
        }
        let mut added = Vec::with_capacity(count);
        take_over(&fresh[..count], &mut added);
        fresh.iter().zip(added).for_each(|(&entry, code)| self.codes[entry as usize] = code);
        self.count += count;
        unseen.set_indices().for_each(|row| found[row] = self.codes[entries[row] as usize]);
    }
}
