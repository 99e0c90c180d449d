//! The grammar of any dialect, a byte at a time.

use std::ops::Range;

use super::State;

/// The longest text that can start a comment. Each of its bytes is a state of the lexer.
pub const MAX_COMMENT_BYTES: usize = 8;

/// The characters that give a file its fields and rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// Whether the escape also counts outside quotes, as for MySQL and Python but not for Spark.
    pub escapes_unquoted: bool,
    /// What starts a line that is no row. Empty if nothing does.
    pub comment: Vec<u8>,
    /// Whether spaces before a field are no part of it.
    pub skips_spaces: bool,
}

/// A field as written, or a comment.
pub struct Token {
    pub span: Range<usize>,
    pub end: End,
}

/// What ends a [`Token`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Delimiter,
    /// A line end, or the end of the text.
    Row,
    Comment,
    /// The end of the text, inside quotes.
    OpenQuote,
}

impl Dialect {
    /// RFC 4180, with any separator.
    pub fn standard(delimiter: u8) -> Self {
        Self {
            delimiter,
            quote: Some(b'"'),
            escape: None,
            escapes_unquoted: false,
            comment: Vec::new(),
            skips_spaces: false,
        }
    }

    /// This dialect with a backslash as its escape.
    pub fn with_backslash(&self, escapes_unquoted: bool) -> Self {
        Self { escape: Some(b'\\'), escapes_unquoted, ..self.clone() }
    }

    pub fn with_quote(&self, quote: Option<u8>) -> Self {
        Self { quote, ..self.clone() }
    }

    #[inline]
    pub fn is_standard(&self) -> bool {
        self.quote == Some(b'"') && self.escape.is_none() && self.comment.is_empty() && !self.skips_spaces
    }

    /// Whether `bytes` hold nothing that the standard dialect would read otherwise.
    pub fn is_standard_in(&self, bytes: &[u8]) -> bool {
        !self.skips_spaces
            && lacks(bytes, self.escape)
            && (self.quote == Some(b'"') || lacks(bytes, self.quote) && lacks(bytes, Some(b'"')))
            && (self.comment.is_empty() || memchr::memmem::find(bytes, &self.comment).is_none())
    }

    /// The escape of unquoted fields.
    pub fn bare_escape(&self) -> Option<u8> {
        self.escape.filter(|_| self.escapes_unquoted || self.quote.is_none())
    }

    /// The state before a row.
    pub fn row_start(&self) -> State {
        if self.comment.is_empty() { State::MayOpen } else { State::Prefix(0) }
    }

    /// Moves `state` past `byte`, and tells what the byte ends.
    #[inline(always)]
    pub fn step(&self, state: &mut State, byte: u8) -> Option<End> {
        use State::*;
        let is = |mark: Option<u8>| mark == Some(byte);
        *state = match *state {
            Escaped => Unquoted,
            QuotedEscaped => Quoted,
            Quoted if is(self.quote) => MayOpen,
            Quoted if is(self.escape) => QuotedEscaped,
            Quoted if self.quote.is_some() => Quoted,
            _ if byte == b'\n' || byte == b'\r' => {
                let before = std::mem::replace(state, self.row_start());
                return Some(if before == Comment { End::Comment } else { End::Row });
            }
            Comment => Comment,
            Prefix(matched) if self.comment.get(usize::from(matched)) == Some(&byte) => {
                if usize::from(matched) + 1 == self.comment.len() { Comment } else { Prefix(matched + 1) }
            }
            _ if byte == self.delimiter => {
                *state = MayOpen;
                return Some(End::Delimiter);
            }
            _ if is(self.bare_escape()) => Escaped,
            MayOpen | Prefix(0) if is(self.quote) => Quoted,
            MayOpen | Prefix(0) if self.skips_spaces && byte == b' ' => MayOpen,
            _ => Unquoted,
        };
        None
    }

    /// The state after `bytes`.
    pub fn state_after(&self, mut state: State, bytes: &[u8]) -> State {
        let mut from = 0;
        if lacks(bytes, self.quote) && lacks(bytes, self.escape) {
            if state == State::Quoted && self.quote.is_some() {
                return state;
            }
            // Only the last line matters. The first byte may be escaped, so it is no sure line end.
            let last_line = memchr::memrchr2(b'\r', b'\n', bytes).filter(|&at| at > 0);
            if let Some(at) = last_line.filter(|_| state != State::QuotedEscaped) {
                (state, from) = (self.row_start(), at + 1);
            }
        }
        for &byte in &bytes[from..] {
            self.step(&mut state, byte);
        }
        state
    }

    /// The fields and comments of `bytes`, which start at a row.
    pub fn tokens<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Token> + 'a {
        let (mut start, mut state, mut is_due) = (0, self.row_start(), false);
        std::iter::from_fn(move || {
            let rest = bytes.get(start..).filter(|rest| is_due || !rest.is_empty())?;
            let found =
                rest.iter().enumerate().find_map(|(at, &byte)| Some((at, self.step(&mut state, byte)?)));
            let (len, end) = found.unwrap_or(match state {
                State::Comment => (rest.len(), End::Comment),
                _ if state.is_quoted() => (rest.len(), End::OpenQuote),
                _ => (rest.len(), End::Row),
            });
            let span = start..start + len;
            (start, is_due) = (super::after_line_end(bytes, span.end), end == End::Delimiter);
            Some(Token { span, end })
        })
    }

    /// Puts the value of a quoted field in `value`. False if it is not quoted, or only starts as if it were.
    pub fn unquote(&self, field: &[u8], value: &mut Vec<u8>) -> bool {
        value.clear();
        let Some(quote) = self.quote else { return false };
        let Some(mut rest) = field.strip_prefix(&[quote]) else { return false };
        let escape = self.escape.unwrap_or(quote);
        while let Some(at) = memchr::memchr2(quote, escape, rest) {
            value.extend_from_slice(&rest[..at]);
            let (byte, taken) = match rest[at..] {
                [last] => return last == quote,
                [first, next, ..] if first == quote && next != quote => return false,
                [_, next, ..] if self.is_special(next) => (next, 2),
                _ => (escape, 1),
            };
            value.push(byte);
            rest = &rest[at + taken..];
        }
        false
    }

    /// Puts the value of an unquoted field in `value`. False if the field is its own value.
    pub fn unescape_bare(&self, field: &[u8], value: &mut Vec<u8>) -> bool {
        value.clear();
        let Some(escape) = self.escape.filter(|escape| field.contains(escape)) else { return false };
        // Those who escape only inside quotes would have quoted a field with a quote.
        if self.bare_escape().is_none() && !self.has_only_escaped_quotes(field) {
            return false;
        }
        let mut bytes = field.iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            let meaning = bytes.peek().filter(|_| byte == escape).and_then(|&next| self.meaning(next));
            value.push(meaning.inspect(|_| _ = bytes.next()).unwrap_or(byte));
        }
        value.len() < field.len()
    }

    /// Whether `field` has quotes, and the escape before each.
    pub fn has_only_escaped_quotes(&self, field: &[u8]) -> bool {
        let Some(quote) = self.quote.filter(|quote| field.contains(quote)) else { return false };
        memchr::memchr_iter(quote, field).all(|at| at > 0 && Some(field[at - 1]) == self.escape)
    }

    /// Whether a writer has to escape `byte`.
    pub fn is_special(&self, byte: u8) -> bool {
        [self.quote, self.escape].contains(&Some(byte)) || [self.delimiter, b'\r', b'\n'].contains(&byte)
    }

    /// What `byte` stands for after the escape in an unquoted field, if the two are more than text.
    pub fn meaning(&self, byte: u8) -> Option<u8> {
        match byte {
            _ if self.is_special(byte) || byte == b'"' => Some(byte),
            _ if self.escape != Some(b'\\') => None,
            // As PostgreSQL, MySQL and ClickHouse write them.
            b't' => Some(b'\t'),
            b'n' => Some(b'\n'),
            b'r' => Some(b'\r'),
            b'b' => Some(0x08),
            b'f' => Some(0x0c),
            b'v' => Some(0x0b),
            b'0' => Some(0),
            b'\'' => Some(byte),
            _ => None,
        }
    }
}

fn lacks(bytes: &[u8], mark: Option<u8>) -> bool {
    mark.is_none_or(|mark| memchr::memchr(mark, bytes).is_none())
}
