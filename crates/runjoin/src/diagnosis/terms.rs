//! One way to compare keys.

use crate::spec::{JoinOptions, KeyNames, KeyType};

/// The options of the same names.
#[derive(Clone, PartialEq)]
pub struct Terms {
    pub trim: bool,
    pub ignore_case: bool,
    pub normalize: bool,
    pub key_type: KeyType,
    /// For each key, the type that it has of its own.
    pub key_types: Vec<Option<KeyType>>,
}

impl Terms {
    pub fn of(options: &JoinOptions) -> Self {
        let JoinOptions { trim, ignore_case, normalize, key_type, .. } = *options;
        let key_types = options.on.iter().map(|key| options.named_key_type(key)).collect();
        Self { trim, ignore_case, normalize, key_type, key_types }
    }

    /// The options of a join on `keys` under these terms.
    pub fn options(&self, keys: &[KeyNames]) -> JoinOptions {
        let Self { trim, ignore_case, normalize, key_type, .. } = *self;
        let key_types =
            keys.iter().zip(&self.key_types).filter_map(|(key, own)| Some((key.left.clone(), (*own)?)));
        let (on, key_types) = (keys.to_vec(), key_types.collect());
        JoinOptions { on, trim, ignore_case, normalize, key_type, key_types, ..JoinOptions::default() }
    }

    pub fn type_of(&self, key: usize) -> KeyType {
        self.key_types[key].unwrap_or(self.key_type)
    }

    /// These terms with the one choice at `index` as in `given`, or `None` past the last. The choices that are
    /// least often needed come first.
    pub fn reverted(&self, index: usize, given: &Self) -> Option<Self> {
        let mut terms = self.clone();
        match index {
            0 => terms.normalize = given.normalize,
            1 => terms.ignore_case = given.ignore_case,
            2 => terms.trim = given.trim,
            _ => terms.key_types[index - 3] = *given.key_types.get(index - 3)?,
        }
        Some(terms)
    }
}
