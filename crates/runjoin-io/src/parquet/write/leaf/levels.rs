//! The repetition and definition levels of values that come in stored form.

use parquet::schema::types::ColumnDescriptor;

use crate::parquet::format::hybrid::{self, width_of};

/// The levels of some values, nulls included.
#[derive(Clone, Default)]
pub struct Levels {
    /// The rows that begin here.
    pub rows: usize,
    pub len: usize,
    /// The values that are not null.
    pub present: usize,
    /// Empty outside lists.
    pub repetitions: Vec<u8>,
    /// Empty if none is null.
    pub definitions: Vec<u8>,
}

/// The levels of a page, in a column for which a bit a row may not be enough.
pub struct PageLevels {
    most_repetition: u8,
    most_definition: u8,
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
}

impl PageLevels {
    pub fn new(leaf: &ColumnDescriptor) -> Self {
        let (most_repetition, most_definition) = (leaf.max_rep_level() as u8, leaf.max_def_level() as u8);
        Self { most_repetition, most_definition, repetitions: Vec::new(), definitions: Vec::new() }
    }

    pub fn without_buffers(self) -> Self {
        Self { repetitions: Vec::new(), definitions: Vec::new(), ..self }
    }

    pub fn len(&self) -> usize {
        self.definitions.len()
    }

    pub fn memory(&self) -> usize {
        self.repetitions.capacity() + self.definitions.capacity()
    }

    pub fn add(&mut self, levels: &Levels) {
        let end = self.len() + levels.len;
        self.repetitions.extend_from_slice(&levels.repetitions);
        self.definitions.extend_from_slice(&levels.definitions);
        self.definitions.resize(end, self.most_definition);
    }

    /// Appends them as a version 1 page has them, and forgets them.
    pub fn drain_into(&mut self, out: &mut Vec<u8>) {
        for (levels, most) in
            [(&mut self.repetitions, self.most_repetition), (&mut self.definitions, self.most_definition)]
        {
            if most > 0 {
                hybrid::with_length(out, |out| hybrid::encode(levels, width_of(most.into()), out));
            }
            levels.clear();
        }
    }
}
