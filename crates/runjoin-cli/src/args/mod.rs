//! Groups of options that several commands can share. Their words and defaults are the engine's own.

mod csv;
mod keys;
mod output;
mod report;
mod resources;

pub use csv::{CsvArgs, OneCsvArgs};
pub use keys::{KeyArgs, split_names};
pub use output::{OpenOutput, OutputArgs};
pub use report::ReportArgs;
pub use resources::ResourceArgs;

/// A parser for an option that [`runjoin_runtime::word_option`] defined, which lists its words in the help.
macro_rules! words {
    ($option:ty) => {
        clap::builder::TypedValueParser::try_map(
            clap::builder::PossibleValuesParser::new(<$option>::WORDS),
            |word| word.parse::<$option>(),
        )
    };
}
pub(crate) use words;
