//! The grammar of CSV: RFC 4180, with any line end and with quotes as plain text inside unquoted fields.
//!
//! That standard dialect is split with vector instructions. Text in any other is first rewritten in it.

mod dialect;
mod lexer;
mod rewrite;
mod rows;

use std::borrow::Cow;

pub(super) use dialect::{Dialect, End, MAX_COMMENT_BYTES, Token};
pub(super) use lexer::{State, Transition, line_end, needs_quotes};
pub(super) use rows::{Row, Rows};

/// The value of a field as written: without its quotes, if it is quoted.
#[inline]
pub(super) fn unquote(field: &[u8]) -> Cow<'_, [u8]> {
    match field {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'"') => Cow::Borrowed(inner),
        [b'"', ..] => unescape(field).map_or(Cow::Borrowed(field), Cow::Owned),
        _ => Cow::Borrowed(field),
    }
}

/// The value of a quoted field, or `None` if the field only starts like one, as `"Al" Smith` does.
pub(super) fn unescape(field: &[u8]) -> Option<Vec<u8>> {
    let mut rest = field.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let mut value = Vec::with_capacity(rest.len());
    while let Some(quote) = memchr::memchr(b'"', rest) {
        value.extend_from_slice(&rest[..=quote]);
        rest = rest[quote + 1..].strip_prefix(b"\"")?;
    }
    value.extend_from_slice(rest);
    Some(value)
}

/// Appends `value` as a field, quoted if it must be. The empty string is, since an empty field is null.
pub(super) fn push_field(out: &mut Vec<u8>, value: &[u8], delimiter: u8) {
    if !value.is_empty() && !needs_quotes(value, delimiter) {
        return out.extend_from_slice(value);
    }
    push_quoted(out, value);
}

#[inline]
fn push_quoted(out: &mut Vec<u8>, value: &[u8]) {
    out.push(b'"');
    let mut copied = 0;
    for quote in memchr::memchr_iter(b'"', value) {
        out.extend_from_slice(&value[copied..=quote]);
        copied = quote;
    }
    out.extend_from_slice(&value[copied..]);
    out.push(b'"');
}

/// The lines that end in `bytes`, which follow the byte `previous`.
pub(super) fn count_lines(previous: u8, bytes: &[u8]) -> u64 {
    let before = |at: usize| if at == 0 { previous } else { bytes[at - 1] };
    memchr::memchr2_iter(b'\r', b'\n', bytes).filter(|&at| (before(at), bytes[at]) != (b'\r', b'\n')).count()
        as u64
}

/// Where the next line starts, given the position of a line end or of the text's end.
pub(super) fn after_line_end(bytes: &[u8], at: usize) -> usize {
    at + 1 + usize::from(bytes[at..].starts_with(b"\r\n"))
}

/// Appends `len` bytes of `from` at `start`. Short values are copied at a fixed size, which needs no call.
#[inline(always)]
pub(super) fn append(out: &mut Vec<u8>, from: &[u8], start: usize, len: usize) {
    match from[start..].first_chunk::<32>() {
        Some(padded) if len <= 32 && out.capacity() - out.len() >= 32 => {
            let end = out.len() + len;
            out.extend_from_slice(padded);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&from[start..start + len]),
    }
}
