//! The changes that options make to text keys before they are compared.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeStringArray, cast::AsArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;
use runjoin_runtime::Result;

use super::normalize::normalized;
use crate::spec::JoinOptions;

/// All but the last are the options of the same names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edits {
    trim: bool,
    ignore_case: bool,
    normalize: bool,
    drops_utc_offset: bool,
}

impl Edits {
    pub fn of(options: &JoinOptions) -> Self {
        Self {
            trim: options.trim,
            ignore_case: options.ignore_case,
            normalize: options.normalize,
            drops_utc_offset: false,
        }
    }

    /// For text that is read as times of day in UTC.
    pub fn without_utc_offset(self) -> Self {
        Self { drops_utc_offset: true, ..self }
    }

    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    /// `array` as it is compared. Only text changes.
    pub fn apply(self, array: &ArrayRef) -> Result<ArrayRef> {
        if !array.data_type().is_string() || self.is_none() {
            return Ok(array.clone());
        }
        let large = arrow_cast::cast(array, &DataType::LargeUtf8)?;
        let texts = large.as_string::<i64>();
        let (mut bytes, mut ends) = (String::new(), Vec::with_capacity(texts.len() + 1));
        ends.push(0);
        for text in texts.iter().map(Option::unwrap_or_default) {
            let text = self.normal(text);
            let mut text = if self.trim { text.trim() } else { &text };
            if self.drops_utc_offset {
                text = ["Z", "+00", "+00:00"]
                    .iter()
                    .find_map(|offset| text.strip_suffix(offset))
                    .unwrap_or(text);
            }
            match self.ignore_case && !text.is_ascii() {
                // Through upper case, so that letters with two lower-case forms agree. That can split off accents.
                true => bytes += &self.normal(&text.to_uppercase().to_lowercase()),
                false => bytes += text,
            }
            ends.push(bytes.len() as i64);
        }
        if self.ignore_case {
            bytes.make_ascii_lowercase();
        }
        let ends = OffsetBuffer::new(ends.into());
        Ok(Arc::new(LargeStringArray::try_new(ends, bytes.into_bytes().into(), texts.nulls().cloned())?))
    }

    fn normal(self, text: &str) -> Cow<'_, str> {
        if self.normalize { normalized(text) } else { Cow::Borrowed(text) }
    }
}
