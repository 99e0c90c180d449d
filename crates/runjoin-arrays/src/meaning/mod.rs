//! What a column means, which is more than how it is stored.
//!
//! Sixteen bytes may be a UUID, and the integer 648 may be January 2024 or a quarter of 2132. A field says so in
//! its metadata: by an Arrow extension type, or by a mark that a reader has left there. Keys, folders and writers all
//! ask this module:
//!
//! | Question | Answer |
//! |---|---|
//! | What are these values, and do two columns compare? | [`Meaning`] |
//! | What holds the values of two columns? | [`common_field`], and [`widen`] to get them there |
//! | In what order are the values of an ordered dictionary? | [`Categories`] |
//! | How does a value read as text? | [`spell`] |
//! | What do pandas, Spark and GeoParquet say about a whole table? | [`lift`] and [`lower`] |
//!
//! What is not known here is opaque: it passes through whole, equals only its own type, and has no text.

mod categories;
mod common;
mod fields;
mod producers;
mod spelling;
mod widen;

use std::fmt;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field};
use runjoin_runtime::{Error, Result};
use serde_json::Value;

pub use categories::{Categories, common_categories, declared_categories, with_declared_categories};
pub use common::{Merge, common_field};
pub use fields::{Matched, children, map_children, map_fields, match_names};
pub use producers::{RangeIndex, has_only_file_geometry, lift, lower};
pub use spelling::{check_spelling, needs_spelling, spell};
pub use widen::widen;

use crate::runs::value_type;

/// The names of extension types.
pub mod extension {
    /// JSON text.
    pub const JSON: &str = "arrow.json";
    /// A UUID in 16 bytes.
    pub const UUID: &str = "arrow.uuid";
    /// Parquet's VARIANT.
    pub const VARIANT: &str = "arrow.parquet.variant";
    /// Parquet's BSON.
    pub const BSON: &str = "parquet.bson";
    /// A Parquet annotation that is newer than runjoin, with its number as the metadata.
    pub const UNKNOWN: &str = "parquet.unknown";
    /// A geometry in well-known binary.
    pub const GEOMETRY: &str = "geoarrow.wkb";
}

/// The mark of a time of day in UTC. The parquet crate writes it as `isAdjustedToUTC`.
pub const UTC_TIME: &str = "adjusted_to_utc";
/// The mark of a column that cannot be read exactly. Its value is the cause.
const REFUSAL: &str = "runjoin:refusal";

/// What the values of a field are, apart from those of its children.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Meaning {
    /// Just what their Arrow type says.
    #[default]
    Plain,
    /// Text that is JSON.
    Json,
    /// UUIDs.
    Uuid,
    /// Booleans of a byte each.
    Bool8,
    /// Times of day in UTC.
    UtcTime,
    /// Instants, each with its offset from UTC.
    OffsetTimestamp,
    /// pandas periods of this frequency.
    Period(String),
    /// Spark's year-month intervals, as counts of months.
    Months,
    /// Text that Spark compares by a collation.
    Collated,
    /// Values of any type, each of which has many encodings.
    Variant,
    /// Any other extension type.
    Opaque {
        /// The extension's name.
        name: String,
        /// Its metadata, parsed if it is JSON.
        parameters: Value,
    },
}

impl Meaning {
    /// The meaning of `field`, in any layout.
    pub fn of(field: &Field) -> Self {
        use DataType::*;
        let values = value_type(field.data_type());
        let Some(name) = field.extension_type_name() else {
            return match field.data_type() {
                RunEndEncoded(_, inner) if Self::of(inner) != Self::Plain => Self::of(inner),
                _ if matches!(values, Time32(_) | Time64(_)) && field.metadata().contains_key(UTC_TIME) => {
                    Self::UtcTime
                }
                _ => producers::meaning_of(field),
            };
        };
        let metadata = field.extension_type_metadata().unwrap_or_default();
        let parameters = serde_json::from_str(metadata).unwrap_or_else(|_| Value::from(metadata));
        match (name, values, parameters["freq"].as_str()) {
            (extension::JSON, Utf8 | LargeUtf8 | Utf8View, _) => Self::Json,
            (extension::UUID, FixedSizeBinary(16), _) => Self::Uuid,
            (extension::VARIANT, ..) => Self::Variant,
            ("arrow.bool8", Int8, _) => Self::Bool8,
            ("arrow.timestamp_with_offset", Struct(fields), _) if spelling::is_offset_timestamp(fields) => {
                Self::OffsetTimestamp
            }
            ("pandas.period", Int64, Some(frequency)) => Self::Period(frequency.into()),
            _ => Self::Opaque { name: name.into(), parameters },
        }
    }

    /// Whether a value of one is a value of the other wherever they are stored alike. JSON is text, and a UUID is its
    /// bytes.
    pub fn agrees_with(&self, other: &Self) -> bool {
        use Meaning::*;
        self == other || matches!((self, other), (Json | Uuid, Plain) | (Plain, Json | Uuid))
    }

    /// Whether equal values are always stored alike.
    pub fn has_one_encoding(&self) -> bool {
        !matches!(self, Self::Bool8 | Self::OffsetTimestamp | Self::Collated | Self::Variant)
    }
}

/// Whether what two fields store can be compared as it is, apart from their children.
pub fn compare_as_stored(left: &Field, right: &Field) -> bool {
    let [(own, own_type), (theirs, their_type)] =
        [left, right].map(|field| (Meaning::of(field), value_type(field.data_type())));
    // The text of a UUID is not its bytes.
    let mixes_uuid_and_text =
        (own == Meaning::Uuid || theirs == Meaning::Uuid) && (own_type.is_string() || their_type.is_string());
    own_type.is_null()
        || their_type.is_null()
        || (own.agrees_with(&theirs) && own.has_one_encoding() && !mixes_uuid_and_text)
}

/// Whether a column must keep its layout. Readers refuse an extension type whose storage is not the one that it
/// names, and only a dictionary has an order.
pub fn needs_its_layout(field: &Field) -> bool {
    field.extension_type_name().is_some()
        || field.dict_is_ordered() == Some(true)
        || declared_categories(field).is_some()
        || children(field.data_type()).iter().any(|child| needs_its_layout(child))
}

/// `field` as the extension type `name`.
pub fn with_extension(mut field: Field, name: &str, metadata: &str) -> Field {
    let pairs = [(EXTENSION_TYPE_NAME_KEY, name), (EXTENSION_TYPE_METADATA_KEY, metadata)];
    field.metadata_mut().extend(pairs.map(|(key, value)| (key.into(), value.into())));
    field
}

/// `field` marked as a column that cannot be read exactly. That stops only what needs its values.
pub fn refused(mut field: Field, cause: impl fmt::Display) -> Field {
    field.metadata_mut().insert(REFUSAL.into(), cause.to_string());
    field
}

/// Why `field` cannot be read exactly, if it has been [`refused`].
pub fn refusal(field: &Field) -> Option<&str> {
    field.metadata().get(REFUSAL).map(String::as_str)
}

/// Fails for a column that has been [`refused`].
pub fn check_readable(field: &Field) -> Result<()> {
    let Some(cause) = refusal(field) else { return Ok(()) };
    Err(Error::Data(format!("cannot read column {:?}: {cause}, or leave it out with --select", field.name())))
}

/// The type of `field` as a message names it.
pub fn type_name(field: &Field) -> String {
    let stored = field.data_type();
    match Meaning::of(field) {
        Meaning::Plain => stored.to_string(),
        Meaning::Json => "JSON".into(),
        Meaning::Uuid => "UUID".into(),
        Meaning::Bool8 => "Boolean".into(),
        Meaning::UtcTime => format!("{stored} in UTC"),
        Meaning::OffsetTimestamp => "timestamp with offset".into(),
        Meaning::Period(frequency) => format!("pandas period {frequency:?}"),
        Meaning::Months => "year-month interval".into(),
        Meaning::Collated => format!("{stored} with a Spark collation"),
        Meaning::Variant => "VARIANT".into(),
        Meaning::Opaque { name, parameters } => {
            const MOST_CHARACTERS: usize = 120;
            let parameters = if parameters == "" { String::new() } else { format!(" {parameters}") };
            let shown: String = parameters.chars().take(MOST_CHARACTERS).collect();
            format!("{}{shown}{}", name.escape_debug(), if shown.len() < parameters.len() { "…" } else { "" })
        }
    }
}
