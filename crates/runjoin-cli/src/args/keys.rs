//! How keys compare, and lists of column names.

use clap::Args;
use runjoin::{JoinOptions, KeyType};

use super::words;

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

    /// Compare keys as this type; the values written do not change
    #[arg(long, value_name = "TYPE", default_value_t, value_parser = words!(KeyType), ignore_case = true)]
    key_type: KeyType,
}

impl KeyArgs {
    pub fn over(&self, base: JoinOptions) -> JoinOptions {
        let Self { nulls_equal, trim, ignore_case, key_type } = *self;
        JoinOptions { nulls_equal, trim, ignore_case, key_type, ..base }
    }
}

/// The items of lists that commas separate. A list that `is_name` is one name with a comma in it.
pub fn split_names(lists: &[String], is_name: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(move |list| list.splitn(if is_name(list) { 1 } else { usize::MAX }, ','))
}
