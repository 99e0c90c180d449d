//! Text of another dialect rewritten in the standard one, so that decoding and copying know only that.

use super::{Dialect, End, Token, push_quoted};

/// Rows in the standard dialect.
#[derive(Default)]
pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// Where each row starts in `bytes`, and where it did in the original.
    pub starts: Vec<[u32; 2]>,
    /// The comments that were left out.
    pub comments: u64,
}

/// Rewrites `bytes`, which start at a row. A quote that is not properly closed ends the result with an open one.
pub fn rewrite(bytes: &[u8], dialect: &Dialect) -> Rewritten {
    let mut new = Rewritten { bytes: Vec::with_capacity(bytes.len() + 64), ..Rewritten::default() };
    let (mut value, mut starts_row) = (Vec::new(), true);
    for Token { span, end } in dialect.tokens(bytes) {
        if end == End::Comment {
            new.comments += 1;
            continue;
        }
        if starts_row {
            new.starts.push([new.bytes.len() as u32, span.start as u32]);
        }
        let mut field = &bytes[span];
        while let ([b' ', rest @ ..], true) = (field, dialect.skips_spaces) {
            field = rest;
        }
        let opens_quote = dialect.quote.is_some() && field.first().copied() == dialect.quote;
        let is_decoded = match opens_quote {
            true => dialect.unquote(field, &mut value),
            false => dialect.unescape_bare(field, &mut value),
        };
        let hides_separator = || memchr::memchr3(dialect.delimiter, b'\r', b'\n', field).is_some();
        if end == End::OpenQuote || !is_decoded && hides_separator() {
            new.bytes.push(b'"');
            break;
        }
        if is_decoded {
            push_quoted(&mut new.bytes, &value);
        } else if field.starts_with(b"\"") {
            push_quoted(&mut new.bytes, field);
        } else {
            new.bytes.extend_from_slice(field);
        }
        starts_row = end == End::Row;
        new.bytes.push(if starts_row { b'\n' } else { dialect.delimiter });
    }
    new
}
