//! How keys compare, and lists of column names.

use clap::Args;
use runjoin::JoinOptions;
use runjoin::KeyTypes;

#[derive(Args)]
#[command(next_help_heading = "Comparing keys")]
pub struct KeyArgs {
    /// Let a null key match a null key
    #[arg(long)]
    nulls_equal: bool,

    /// Ignore white space around text keys
    #[arg(long)]
    trim: bool,

    /// Ignore letter case in text keys
    #[arg(long)]
    ignore_case: bool,

    /// Ignore Unicode forms, zero-width characters and repeated white space in text keys
    #[arg(long)]
    normalize: bool,
    /// Compare keys as text, int, decimal, date or timestamp; NAME:TYPE,... gives each key its own
    #[arg(long, value_name = "TYPE")]
    key_type: Vec<KeyTypes>,
}

impl KeyArgs {
    pub fn apply(&self, options: &mut JoinOptions) {
        (options.nulls_equal, options.trim) = (self.nulls_equal, self.trim);
        (options.ignore_case, options.normalize) = (self.ignore_case, self.normalize);
        let mut bare = self.key_type.iter().map(|types| types.others);
        options.key_type = bare.rfind(|&key_type| key_type != options.key_type).unwrap_or(options.key_type);
        options.key_types = self.key_type.iter().flat_map(|types| types.named.clone()).collect();
    }
}

/// The items of lists that commas separate. A list that `is_name` is one name with a comma in it.
pub fn split_names(lists: &[String], is_name: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(move |list| list.splitn(if is_name(list) { 1 } else { usize::MAX }, ','))
}
