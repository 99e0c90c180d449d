//! Reading sampled keys as a join under other options would.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray, cast::AsArray};
use arrow_schema::{DataType, SchemaRef, TimeUnit};
use runjoin_arrays::gather::{self, Allowance};
use runjoin_arrays::runs::value_type;
use runjoin_arrays::{check, text};
use runjoin_runtime::Result;
use runjoin_table::source::Source;

use super::overlap::{Hashes, Overlap};
use super::sampler::{SampledKeys, Samples};
use super::terms::Terms;
use crate::key::{KeyPair, KeyReader, NullRule, normalized};
use crate::spec::{JoinOptions, KeyNames, KeyType, Side, Sides};

/// This many keys show whether reading them as a type can be of any use.
const TRIAL_KEYS: usize = 64;

/// Where the keys come from, and how they compared. A report keeps this, and so holds on to no table.
pub struct KeyOrigins {
    schemas: Sides<SchemaRef>,
    text_sources: Sides<Option<Arc<dyn Source>>>,
    /// In the schemas.
    indices: Sides<Vec<usize>>,
    /// Of an as-of join, those of the groups.
    pub(super) keys: Vec<KeyNames>,
    pub(super) given: Terms,
    pub(super) nulls_equal: bool,
    pub(super) is_asof: bool,
    nulls: Sides<NullRule>,
    /// The items of `--key-type` that are for an as-of join's time.
    time_types: Vec<String>,
}

impl KeyOrigins {
    /// `key_type` is what the keys that have no type of their own were compared as.
    pub fn new(
        sources: &Sides<Arc<dyn Source>>,
        indices: Sides<Vec<usize>>,
        options: &JoinOptions,
        key_type: KeyType,
    ) -> Self {
        let time =
            options.asof.as_ref().and_then(|asof| Some(item(&asof.on, options.named_key_type(&asof.on)?)));
        let bare = (options.key_type != key_type).then(|| options.key_type.to_string());
        Self {
            schemas: Sides::from_fn(|side| sources[side].schema()),
            text_sources: Sides::from_fn(|side| {
                Some(sources[side].clone()).filter(|source| source.is_text())
            }),
            indices,
            keys: options.on.clone(),
            given: Terms { key_type, ..Terms::of(options) },
            nulls_equal: options.nulls_equal,
            is_asof: options.asof.is_some(),
            nulls: Sides::from_fn(|side| NullRule::of(side, options)),
            time_types: time.into_iter().chain(bare).collect(),
        }
    }

    pub(super) fn is_text_source(&self, side: Side) -> bool {
        self.text_sources[side].is_some()
    }

    /// The type of a key's sampled values.
    pub(super) fn data_type(&self, side: Side, key: usize) -> &DataType {
        match self.is_text_source(side) {
            true => &DataType::Utf8,
            false => value_type(self.schemas[side].field(self.indices[side][key]).data_type()),
        }
    }

    /// The options that turn the given terms into `terms`. A `--key-type` is whole, so it can replace the given one.
    pub(super) fn options_for(&self, terms: &Terms) -> String {
        let given = &self.given;
        let flags = [
            ("--trim", terms.trim && !given.trim),
            ("--ignore-case", terms.ignore_case && !given.ignore_case),
            ("--normalize", terms.normalize && !given.normalize),
        ];
        let mut options: Vec<String> =
            flags.iter().filter(|(_, is_new)| *is_new).map(|&(flag, _)| flag.into()).collect();
        if (terms.key_type, &terms.key_types) != (given.key_type, &given.key_types) {
            let named =
                self.keys.iter().zip(&terms.key_types).filter_map(|(key, own)| Some(item(key, (*own)?)));
            let bare = (terms.key_type != KeyType::Auto).then(|| terms.key_type.to_string());
            let items: Vec<_> = named.chain(self.time_types.clone()).chain(bare).collect();
            options.push(format!("--key-type {}", text::shell_word(&items.join(","))));
        }
        options.join(" ")
    }

    /// Readers of only `keys`.
    pub(super) fn readers(&self, terms: &Terms, keys: &[usize]) -> Result<Sides<KeyReader>> {
        let (options, is_text) =
            (terms.options(&self.keys), Sides::from_fn(|side| self.is_text_source(side)));
        let mut readers = Sides::from_fn(|side| KeyReader { columns: Vec::new(), nulls: self.nulls[side] });
        for &key in keys {
            let fields = Sides::from_fn(|side| self.schemas[side].field(self.indices[side][key]));
            let pair = KeyPair::new(fields, is_text, &options.of_key(&self.keys[key]))?;
            for &side in Side::ALL {
                let column = pair.0[side]
                    .clone()
                    .spelled_by(self.text_sources[side].as_ref(), self.indices[side][key]);
                readers[side].columns.push(column.of_sampled_text());
            }
        }
        Ok(readers)
    }

    /// The unmatched keys that match under `terms`, besides those that are `explained`.
    pub(super) fn overlap(&self, samples: &Samples, terms: &Terms, explained: &Overlap) -> Result<Overlap> {
        let readers = self.readers(terms, &Vec::from_iter(0..self.keys.len()))?;
        Overlap::find(samples, explained, |side, piece: &SampledKeys| hashes(&readers[side], &piece.arrays))
    }

    /// How well a few values of a key can be read as `key_type`; 0 if a whole side's cannot.
    pub(super) fn readable(&self, samples: &Samples, key: usize, key_type: KeyType) -> usize {
        let to = match key_type {
            KeyType::Int => DataType::Decimal128(38, 0),
            KeyType::Decimal => DataType::Float64,
            KeyType::Date => DataType::Date32,
            _ => DataType::Timestamp(TimeUnit::Microsecond, None),
        };
        let count = |side: Side, array: &ArrayRef| {
            if !self.data_type(side, key).is_string() {
                return Ok(usize::from(self.data_type(side, key).is_numeric() == to.is_numeric()));
            }
            let few = texts(&array.slice(0, array.len().min(TRIAL_KEYS)))?;
            let few: ArrayRef = Arc::new(
                few.iter()
                    .map(|text| text.map(|text| normalized(text).trim().to_owned()))
                    .collect::<StringArray>(),
            );
            let read = match &self.text_sources[side] {
                Some(source) => source.guess_text(self.indices[side][key], &few, &to)?,
                None => text::read_as(&few, &to)?,
            };
            Ok::<_, runjoin_runtime::Error>(read.len() - read.null_count())
        };
        let of_side = |side: Side| {
            let firsts = samples.of(side).into_iter().filter_map(|sample| sample.pieces.first());
            firsts.map(|piece| count(side, &piece.arrays[key]).unwrap_or(0)).sum::<usize>()
        };
        of_side(Side::Left) * of_side(Side::Right)
    }
}

fn item(key: &KeyNames, key_type: KeyType) -> String {
    format!("{}:{key_type}", key.left)
}

/// The hash of each key in `arrays` that could match something.
pub(super) fn hashes(reader: &KeyReader, arrays: &[ArrayRef]) -> Result<Hashes> {
    let keys = reader.read_arrays(arrays)?;
    let usable = reader.usable(&keys);
    let is_usable = |key: usize| usable.as_ref().is_none_or(|usable| usable.is_valid(key));
    Ok(keys.hashes(0).into_iter().enumerate().map(|(key, hash)| is_usable(key).then_some(hash)).collect())
}

/// Sampled values of any layout as plain text.
pub(super) fn texts(array: &ArrayRef) -> Result<StringArray> {
    let plain = gather::expand(array, &mut Allowance::unlimited())?;
    check::everything(&plain)?;
    Ok(arrow_cast::cast(&plain, &DataType::Utf8)?.as_string().clone())
}
