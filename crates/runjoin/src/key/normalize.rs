//! The one spelling of text that looks alike, for [`crate::JoinOptions::normalize`].

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// `text` in NFKC, without zero-width characters, and with each run of white space as one space.
pub fn normalized(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && !text.contains("  ") {
        return Cow::Borrowed(text);
    }
    let mut normal = String::with_capacity(text.len());
    // Zero-width characters go first, since one can stand between a letter and its accent.
    for character in text.chars().filter(|&character| !is_zero_width(character)).nfkc() {
        if !character.is_whitespace() {
            normal.push(character);
        } else if !normal.ends_with(' ') {
            normal.push(' ');
        }
    }
    Cow::Owned(normal)
}

fn is_zero_width(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' // soft hyphen
        | '\u{34f}' | '\u{180e}' | '\u{2060}'..='\u{2064}' | '\u{feff}' // joiners and the byte order mark
        | '\u{200b}'..='\u{200d}' // zero-width space, non-joiner and joiner
        | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' // direction
        | '\u{fe00}'..='\u{fe0f}' // variation selectors
    )
}
