//! Reading `NAME` or `LEFT_NAME=RIGHT_NAME`, where the names may themselves hold `=`.

use arrow_schema::SchemaRef;
use runjoin::{Error, KeyNames, Result, Side, Sides};

/// The keys that two inputs offer.
pub struct KeyChoices(pub Sides<SchemaRef>);

impl KeyChoices {
    /// The columns that `key` names exactly.
    pub fn find(&self, key: &str) -> Option<KeyNames> {
        self.find_by(key, |own, name| own == name)
    }

    /// The names in `key`. Whether plain ones exist is left to the join, which can suggest others.
    pub fn read(&self, key: &str) -> Result<KeyNames> {
        if let Some(names) = self.find(key) {
            return Ok(names);
        }
        if key.matches('=').count() < 2 {
            return key.parse();
        }
        // The join overlooks letter case and outer spaces in CSV's names.
        let is_like = |own: &str, name: &str| own.trim().to_lowercase() == name.trim().to_lowercase();
        self.find_by(key, is_like).ok_or_else(|| {
            Error::Usage(format!(
                "{key:?} is not a key: it has more than one \"=\", and at none does it divide into a left and a \
                 right column; write NAME or LEFT_NAME=RIGHT_NAME, with commas between keys"
            ))
        })
    }

    /// The whole of `key` on both sides, or else its two parts around the first `=` that gives columns.
    fn find_by(&self, key: &str, is_called: impl Fn(&str, &str) -> bool) -> Option<KeyNames> {
        let has = |side: Side, name| self.0[side].fields().iter().any(|field| is_called(field.name(), name));
        let parts = key.match_indices('=').map(|(at, _)| (&key[..at], &key[at + 1..]));
        let (left, right) = [(key, key)]
            .into_iter()
            .chain(parts)
            .find(|&(left, right)| has(Side::Left, left) && has(Side::Right, right))?;
        Some(KeyNames { left: left.into(), right: right.into() })
    }
}
