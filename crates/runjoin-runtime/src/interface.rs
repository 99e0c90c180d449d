//! Naming an option as the caller spells it.
//!
//! Messages are written with the command's options, such as `--key-type date`. [`respell`] turns those into
//! `key_type="date"` for Python, and into `JoinOptions::key_type` for Rust.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The way that a process is using runjoin. It has one, and errors cross threads and other libraries on their way
/// to it, so this is not passed along with each join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    /// A Rust program, unless another interface has been adopted.
    Rust,
    /// `runjoin` or `runjoin-sql`.
    Command,
    /// The Python module.
    Python,
}

static CURRENT: AtomicU8 = AtomicU8::new(Interface::Rust as u8);

/// The Rust type that has each option as a field, by the option's name. A field's name follows `=` if it differs.
const OWNERS: [(&str, &str); 5] = [
    (
        "JoinOptions",
        "on select suffix indicator encoding key-type trim ignore-case normalize nulls-equal memory spill-dir",
    ),
    ("Guards", "validate min-match max-rows"),
    (
        "CsvOptions",
        "delimiter quote escape comment null=nulls text-encoding skip-rows skip-footer pad-rows no-header",
    ),
    ("WriteOptions", "format compression overwrite"),
    ("JoinPaths", "output report unmatched-left=unmatched.left unmatched-right=unmatched.right"),
];

/// The options that take no value.
const FLAGS: &str = "indicator trim ignore-case normalize nulls-equal pad-rows no-header overwrite";

/// The values that could be mistaken for the next word of a sentence.
const WORDS: &str = "none text int decimal date timestamp plain null nan n/a snappy zstd lz4";

impl Interface {
    /// Makes this the interface of the process.
    pub fn adopt(self) {
        CURRENT.store(self as u8, Relaxed);
    }

    fn current() -> Self {
        [Self::Rust, Self::Command, Self::Python][usize::from(CURRENT.load(Relaxed))]
    }

    /// `message` with its options as this interface spells them. What is in double quotes is a user's, and stays.
    pub fn spell(self, message: &str) -> Cow<'_, str> {
        if self == Self::Command || !message.contains("--") {
            return message.into();
        }
        let (mut spelled, mut rest) = (String::new(), message);
        while let Some(first) = rest.chars().next() {
            let starts_word = spelled.is_empty() || spelled.ends_with([' ', '(']);
            if let Some(option) = Mention::at_start_of(rest).filter(|_| starts_word) {
                spelled += &option.spelled(self);
                rest = option.rest;
            } else {
                let len = if first == '"' && starts_word { quoted_len(rest) } else { first.len_utf8() };
                spelled += &rest[..len];
                rest = &rest[len..];
            }
        }
        spelled.into()
    }
}

/// `message` as the interface of this process spells it.
pub fn respell(message: &str) -> Cow<'_, str> {
    Interface::current().spell(message)
}

/// An option in a message.
struct Mention<'a> {
    name: &'a str,
    owner: &'static str,
    field: &'static str,
    value: Option<String>,
    /// The message after it.
    rest: &'a str,
}

impl<'a> Mention<'a> {
    fn at_start_of(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix("--")?;
        let (name, rest) = text
            .split_at(text.find(|own: char| !own.is_ascii_lowercase() && own != '-').unwrap_or(text.len()));
        let fields =
            OWNERS.iter().flat_map(|&(owner, options)| options.split(' ').map(move |option| (owner, option)));
        let mut fields =
            fields.map(|(owner, option)| (owner, option.split_once('=').unwrap_or((option, option))));
        let (owner, (_, field)) = fields.find(|(_, (option, _))| *option == name)?;
        let value =
            rest.strip_prefix([' ', '=']).filter(|_| !has_word(FLAGS, name)).and_then(value_at_start_of);
        let (value, rest) = value.map_or((None, rest), |(value, rest)| (Some(value), rest));
        Some(Self { name, owner, field, value, rest })
    }

    fn spelled(&self, interface: Interface) -> String {
        let is_number =
            |value: &str| value.parse::<f64>().is_ok() && self.owner != "JoinOptions" && self.name != "null";
        let value = self
            .value
            .as_deref()
            .map(|value| if is_number(value) { value.into() } else { format!("{value:?}") });
        if interface == Interface::Python {
            let value = value.or(has_word(FLAGS, self.name).then(|| "True".into()));
            return match self.name {
                "output" => "the output".into(),
                name => format!("{}={}", name.replace('-', "_"), value.unwrap_or_default()),
            };
        }
        let path = format!("{}::{}", self.owner, self.field.replace('-', "_"));
        value.map_or_else(|| path.clone(), |value| format!("{path} = {value}"))
    }
}

fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|own| own == word)
}

/// An option's value, out of any quotes that a shell would need, and the text after it.
fn value_at_start_of(text: &str) -> Option<(String, &str)> {
    if let Some(quote) = text.chars().next().filter(|first| "'\"".contains(*first)) {
        let (value, rest) = text[1..].split_once(quote)?;
        // A shell's way to put a single quote between single quotes.
        let more = rest.strip_prefix("\\'").and_then(value_at_start_of);
        return Some(more.map_or((value.into(), rest), |(more, rest)| (format!("{value}'{more}"), rest)));
    }
    let word = text.split(' ').next()?.trim_end_matches([',', ';', '.', ':', ')']);
    let is_prose = word.chars().all(|own| own.is_ascii_lowercase()) && !has_word(WORDS, word);
    (!is_prose && !word.starts_with("--")).then(|| (word.into(), &text[word.len()..]))
}

/// The length of the text in double quotes with which `text` starts, as `{:?}` writes it.
fn quoted_len(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => return at + 1,
            b'\\' => _ = bytes.next(),
            _ => {}
        }
    }
    1
}

#[cfg(test)]
mod tests {
    use super::Interface::*;

    #[test]
    fn each_interface_has_its_own_spelling() {
        for (command, python, rust) in [
            ("set --memory to 91MiB", "set memory= to 91MiB", "set JoinOptions::memory to 91MiB"),
            ("give --overwrite to", "give overwrite=True to", "give WriteOptions::overwrite to"),
            ("(--skip-footer 2)", "(skip_footer=2)", "(CsvOptions::skip_footer = 2)"),
            ("--key-type date, int", r#"key_type="date", int"#, r#"JoinOptions::key_type = "date", int"#),
            ("--validate m:1 failed:", r#"validate="m:1" failed:"#, r#"Guards::validate = "m:1" failed:"#),
            ("--null NA --trim", r#"null="NA" trim=True"#, r#"CsvOptions::nulls = "NA" JoinOptions::trim"#),
        ] {
            assert_eq!([Command, Python, Rust].map(|to| to.spell(command)), [command, python, rust]);
        }
    }

    #[test]
    fn a_value_loses_its_shell_quotes() {
        let spelled =
            Python.spell(r#"--quote '"', --quote "'", --escape '\' or --comment='#' or --null 'it'\''s'"#);
        assert_eq!(spelled, r##"quote="\"", quote="'", escape="\\" or comment="#" or null="it's""##);
    }

    #[test]
    fn a_users_text_stays() {
        let message = r#"no column "a \" --trim" in x--trim.csv, nor --unknown"#;
        assert_eq!(Python.spell(message), message);
    }
}
