//! What people see. Text from files or arguments reaches a terminal only through [`escape`].

mod preview;
mod progress;
mod table;

use std::io::{self, Write};

use runjoin::{Error, Result};

pub use preview::Preview;
pub use progress::progress_line;

/// `text` with the characters that a terminal would obey, or that reorder a line, spelled out.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Writes lines on standard error. If that fails, there is nowhere left to say so.
pub fn tell(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let text: String = lines.into_iter().map(|line| escape(line.as_ref()) + "\n").collect();
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes on standard output.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(output_failure)
}

pub fn output_failure(cause: io::Error) -> Error {
    Error::io("cannot write standard output", &cause)
}
