//! A type for each key.

use std::str::FromStr;

use runjoin_runtime::{Error, Result};

use super::{JoinOptions, KeyNames, KeyType};

/// The values of [`JoinOptions::key_type`] and [`JoinOptions::key_types`]. As text: `TYPE`, `NAME:TYPE`, or several
/// with commas between them.
///
/// ```
/// use runjoin::{KeyType, KeyTypes};
///
/// let types: KeyTypes = "id:int,day:date".parse()?;
/// assert_eq!(types.named[1], ("day".into(), KeyType::Date));
/// # Ok::<(), runjoin::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct KeyTypes {
    /// For keys that are not named.
    pub others: KeyType,
    /// By the keys' left names.
    pub named: Vec<(String, KeyType)>,
}

impl FromStr for KeyTypes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut types, mut start, mut end) = (Self::default(), 0, 0);
        // A comma ends an item only after a type, since a name may have commas too.
        for piece in text.split(',') {
            end += piece.len();
            let item = &text[start..end];
            let (name, word) = item.rsplit_once(':').map_or((None, item), |(name, word)| (Some(name), word));
            match (name, word.trim().parse()) {
                (_, Err(error)) if end == text.len() => return Err(error),
                (_, Err(_)) => {}
                (Some(name), Ok(key_type)) => {
                    types.named.push((name.into(), key_type));
                    start = end + 1;
                }
                (None, Ok(key_type)) => (start, types.others) = (end + 1, key_type),
            }
            end += 1;
        }
        Ok(types)
    }
}

impl JoinOptions {
    /// The names of the keys, and last of all those of an as-of join's time.
    fn key_names(&self) -> impl Iterator<Item = &KeyNames> {
        self.on.iter().chain(self.asof.as_ref().map(|asof| &asof.on))
    }

    /// Whether `name` in [`Self::key_types`] stands for `key`.
    fn names_key(&self, name: &str, key: &KeyNames) -> bool {
        match self.key_names().any(|key| key.left == name) {
            true => key.left == name,
            false => key.left.trim().to_lowercase() == name.trim().to_lowercase(),
        }
    }

    /// The type that [`Self::key_types`] gives `key`, if any.
    pub(crate) fn named_key_type(&self, key: &KeyNames) -> Option<KeyType> {
        self.key_types.iter().rfind(|(name, _)| self.names_key(name, key)).map(|&(_, key_type)| key_type)
    }

    /// The options by which `key` compares. One that has a type of its own compares as it would alone.
    pub(crate) fn of_key(&self, key: &KeyNames) -> Self {
        match self.named_key_type(key) {
            Some(key_type) => Self { key_type, on: vec![key.clone()], ..self.clone() },
            None => self.clone(),
        }
    }

    /// Refuses a type for a column that is no key.
    pub(crate) fn check_key_types(&self) -> Result<()> {
        let is_key = |name: &String| self.key_names().any(|key| self.names_key(name, key));
        let Some((name, _)) = self.key_types.iter().find(|(name, _)| !is_key(name)) else { return Ok(()) };
        let keys: Vec<String> = self.key_names().map(|key| format!("{:?}", key.left)).collect();
        Err(Error::Usage(format!(
            "--key-type names {name:?}, which is not a key; the keys' left names are {}",
            keys.join(", ")
        )))
    }
}
