//! How CSV is read: for both inputs, or for one.

use clap::Args;
use runjoin::Side;
use runjoin_io::csv::{CsvOptions, Setting, parse_character, parse_comment, parse_delimiter};

/// Defines the CSV options under a prefix. Those for one side appear only in the long help.
macro_rules! csv_options {
    ($name:ident, $prefix:literal, $heading:literal) => {
        #[derive(Args)]
        #[command(next_help_heading = $heading)]
        struct $name {
            /// The separator, such as ';' or tab [default: detected]
            #[arg(id = concat!($prefix, "delimiter"), long = concat!($prefix, "delimiter"))]
            #[arg(value_name = "CHAR", value_parser = parse_delimiter, hide_short_help = !$prefix.is_empty())]
            delimiter: Option<u8>,

            /// The quote around fields, or none [default: ", or none if detected]
            #[arg(id = concat!($prefix, "quote"), long = concat!($prefix, "quote"))]
            #[arg(value_name = "CHAR", value_parser = parse_character, hide_short_help = !$prefix.is_empty())]
            quote: Option<Setting<u8>>,

            /// The escape before a quote, such as '\', or none [default: detected]
            #[arg(id = concat!($prefix, "escape"), long = concat!($prefix, "escape"))]
            #[arg(value_name = "CHAR", value_parser = parse_character, hide_short_help = !$prefix.is_empty())]
            escape: Option<Setting<u8>>,

            /// Skip lines that start with this, such as '#', or none [default: detected]
            #[arg(id = concat!($prefix, "comment"), long = concat!($prefix, "comment"))]
            #[arg(value_name = "TEXT", value_parser = parse_comment, allow_hyphen_values = true)]
            #[arg(hide_short_help = !$prefix.is_empty())]
            comment: Option<Setting<String>>,

            /// Text that means null, such as NA; may be repeated
            #[arg(id = concat!($prefix, "null"), long = concat!($prefix, "null"))]
            #[arg(value_name = "TEXT", allow_hyphen_values = true, hide_short_help = !$prefix.is_empty())]
            nulls: Vec<String>,

            /// The encoding, such as windows-1252 [default: UTF-8, or by its mark]
            #[arg(id = concat!($prefix, "text-encoding"), long = concat!($prefix, "text-encoding"))]
            #[arg(value_name = "NAME", hide_short_help = !$prefix.is_empty())]
            text_encoding: Option<String>,

            /// The number of lines above the table [default: detected]
            #[arg(id = concat!($prefix, "skip-rows"), long = concat!($prefix, "skip-rows"))]
            #[arg(value_name = "N", hide_short_help = !$prefix.is_empty())]
            skip_rows: Option<usize>,

            /// The number of lines below the table [default: detected]
            #[arg(id = concat!($prefix, "skip-footer"), long = concat!($prefix, "skip-footer"))]
            #[arg(value_name = "N", hide_short_help = !$prefix.is_empty())]
            skip_footer: Option<usize>,

            /// Read the values that a short row lacks as null
            #[arg(id = concat!($prefix, "pad-rows"), long = concat!($prefix, "pad-rows"))]
            #[arg(hide_short_help = !$prefix.is_empty())]
            pad_rows: bool,

            /// The first row holds values; name the columns column_1, column_2, ...
            #[arg(id = concat!($prefix, "no-header"), long = concat!($prefix, "no-header"))]
            #[arg(hide_short_help = !$prefix.is_empty())]
            no_header: bool,
        }

        impl $name {
            /// These options, and those of `base` where these say nothing.
            fn over(&self, mut base: CsvOptions) -> CsvOptions {
                base.delimiter = self.delimiter.or(base.delimiter);
                base.quote = self.quote.unwrap_or(base.quote);
                base.escape = self.escape.unwrap_or(base.escape);
                base.comment = self.comment.clone().unwrap_or(base.comment);
                base.nulls.extend_from_slice(&self.nulls);
                base.text_encoding = self.text_encoding.clone().or(base.text_encoding);
                base.skip_rows = self.skip_rows.or(base.skip_rows);
                base.skip_footer = self.skip_footer.or(base.skip_footer);
                base.pad_rows |= self.pad_rows;
                base.no_header |= self.no_header;
                base
            }
        }
    };
}

csv_options!(OnlyInput, "", "CSV input");
csv_options!(BothSides, "", "CSV input (each also as --left-... and --right-...)");
csv_options!(LeftSide, "left-", "CSV input, left only");
csv_options!(RightSide, "right-", "CSV input, right only");

#[derive(Args)]
pub struct CsvArgs {
    #[command(flatten)]
    both: BothSides,
    #[command(flatten)]
    left: LeftSide,
    #[command(flatten)]
    right: RightSide,
}

impl CsvArgs {
    pub fn options(&self, side: Side) -> CsvOptions {
        let both = self.both.over(CsvOptions::default());
        match side {
            Side::Left => self.left.over(both),
            Side::Right => self.right.over(both),
        }
    }
}

/// For a command with one input.
#[derive(Args)]
pub struct OneCsvArgs {
    #[command(flatten)]
    only: OnlyInput,
}

impl OneCsvArgs {
    pub fn options(&self) -> CsvOptions {
        self.only.over(CsvOptions::default())
    }
}
