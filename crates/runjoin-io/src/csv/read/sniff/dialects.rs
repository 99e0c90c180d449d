//! The evidence for a space after each separator, for backslash escapes, and for quotes that are plain text.

use memchr::memmem;

use super::{FirstLines, Guess};
use crate::csv::Setting;
use crate::csv::syntax::{Dialect, End, unescape};

impl FirstLines<'_> {
    /// Tries what else the dialect may have, once its separator is known.
    pub(super) fn refine(&self, guess: Guess) -> Guess {
        let mut guess = self.try_no_quotes(self.try_escapes(self.try_spaces(guess)));
        let dialect = &guess.layout.dialect;
        guess.layout.doubts_escapes = self.options.escape == Setting::Detect && dialect.escape.is_none();
        let is_in_single_quotes = |field: &[u8]| matches!(field, [b'\'', .., b'\'']);
        if let Some(header) = guess.table.first().filter(|_| self.options.quote == Setting::Detect)
            && guess.rows.fields(header.row).all(is_in_single_quotes)
        {
            guess.notes.push("single quotes were read as text; --quote \"'\" takes them off");
        }
        guess
    }

    fn has(&self, text: &[u8]) -> bool {
        memmem::find(self.bytes, text).is_some()
    }

    /// `other` if it is better than `guess`, with a note that says so.
    fn choose(guess: Guess, other: Guess, is_better: bool, note: Option<&'static str>) -> Guess {
        let notes = guess.notes.iter().copied().chain(note).collect();
        if is_better { Guess { notes, ..other } } else { guess }
    }

    /// The fields as written of the table's whole rows, each with whether it is its row's first.
    fn fields(&self, guess: &Guess) -> Vec<(&[u8], bool)> {
        let (layout, text) = (&guess.layout, &self.bytes[guess.header.unwrap_or_default()..]);
        let (mut fields, mut row_start) = (Vec::<(&[u8], bool)>::new(), 0);
        for token in layout.dialect.tokens(text).filter(|token| token.end != End::Comment) {
            let is_cut = !self.is_whole && token.span.end == text.len();
            fields.push((&text[token.span], fields.len() == row_start));
            if token.end != End::Delimiter {
                let is_row =
                    fields.len() - row_start == layout.fields() && !fields[row_start].0.starts_with(b"#");
                if is_cut || !is_row && row_start > 0 {
                    fields.truncate(row_start);
                }
                row_start = fields.len();
            }
        }
        fields
    }

    fn try_spaces(&self, mut guess: Guess) -> Guess {
        let dialect = &guess.layout.dialect;
        let is_spaced = |field: &[u8]| field.starts_with(b" ");
        let header_has_spaces =
            guess.table.first().is_some_and(|header| guess.rows.fields(header.row).skip(1).any(is_spaced));
        let is_worth_trying =
            header_has_spaces || guess.misread() > 0 && self.has(&[dialect.delimiter, b' ']);
        if dialect.delimiter == b' ' || !is_worth_trying {
            return guess;
        }
        let spaced = self.guess(Dialect { skips_spaces: true, ..dialect.clone() });
        let fields = self.fields(&spaced);
        let later = || fields.iter().filter(|(field, is_first)| !is_first && !field.is_empty());
        let header = fields.get(1..spaced.layout.width).unwrap_or_default();
        // In `a | b` the spaces align columns, and dropping only those in front would help nobody.
        let is_aligned = fields.first().is_some_and(|(field, _)| field.ends_with(b" "));
        // Some writers leave the space out before a quote, which would otherwise not open its field.
        let is_quoted = |field: &[u8]| field.first().copied() == dialect.quote;
        let is_throughout = header.iter().any(|(field, _)| is_spaced(field))
            && !is_aligned
            && later().all(|(field, _)| is_spaced(field) || is_quoted(field));
        let mends_rows = spaced.misread() < guess.misread()
            && later().skip(header.len()).all(|(field, _)| is_spaced(field));
        let is_better = mends_rows || is_throughout && self.options.delimiter.is_none();
        if is_throughout && !is_better {
            guess.notes.push("the space after each separator was kept; without --delimiter it is dropped");
        }
        Self::choose(guess, spaced, is_better, Some("dropped the spaces after each separator"))
    }

    fn try_escapes(&self, guess: Guess) -> Guess {
        let dialect = &guess.layout.dialect;
        let is_given = dialect.escape.is_some();
        let is_likely = self.sibling.is_some_and(|sibling| sibling.escape.is_some());
        let may_escape = is_given || self.options.escape == Setting::Detect && dialect.quote == Some(b'"');
        let escape = dialect.escape.unwrap_or(b'\\');
        if !may_escape || dialect.quote.is_none() || !is_likely && !self.has(&[escape]) {
            return guess;
        }
        let [quoted, anywhere] = [false, true].map(|escapes_unquoted| {
            self.guess(Dialect { escape: Some(escape), escapes_unquoted, ..dialect.clone() })
        });

        // A writer that escapes outside quotes leaves no escape before an ordinary character, and no bare quote.
        let (fields, dialect) = (self.fields(&anywhere), &anywhere.layout.dialect);
        let is_quoted = |field: &[u8]| field.trim_ascii_start().first().copied() == dialect.quote;
        let bare = || fields.iter().map(|&(field, _)| field).filter(|field| !is_quoted(field));
        let is_database_text = is_given && dialect.delimiter == b'\t' && bare().count() == fields.len();
        let is_escapable =
            |&byte: &u8| dialect.is_special(byte) || is_database_text && dialect.meaning(byte).is_some();
        let is_careful = |field: &[u8]| {
            let mut bytes = field.iter();
            while let Some(&byte) = bytes.next() {
                if Some(byte) == dialect.quote || byte == escape && !bytes.next().is_none_or(is_escapable) {
                    return field == b"\\N";
                }
            }
            true
        };
        let is_shown = |field: &[u8]| match is_given {
            true => field.split_last().is_some_and(|(_, rest)| rest.contains(&escape)),
            false => dialect.has_only_escaped_quotes(field),
        };
        let mends_rows = anywhere.misread() < quoted.misread();
        let is_expected = self.sibling.is_some_and(|sibling| sibling.escapes_unquoted);
        let escapes_anywhere = anywhere.misread() <= quoted.misread()
            && (is_given && mends_rows
                || bare().all(is_careful) && (mends_rows || is_expected || bare().any(is_shown)));

        let escaped = if escapes_anywhere { anywhere } else { quoted };
        let wins_ties = is_likely || escapes_anywhere;
        let is_sound = escaped.unread == 0 || !self.is_whole;
        let is_better = is_given || is_sound && escaped.misread() < guess.misread() + usize::from(wins_ties);
        let note = "read the backslash as an escape; --escape none keeps it as text";
        Self::choose(guess, escaped, is_better, (!is_given).then_some(note))
    }

    /// Files with tabs or bars often quote nothing, so that a quote at the start of a value is part of it.
    fn try_no_quotes(&self, mut guess: Guess) -> Guess {
        let dialect = &guess.layout.dialect;
        if self.options.quote != Setting::Detect
            || b",;".contains(&dialect.delimiter)
            || dialect.escape.is_some()
        {
            return guess;
        }
        let is_likely = self.sibling.is_some_and(|sibling| sibling.quote.is_none());
        if !is_likely && !self.has(b"\"") {
            guess.layout.doubts_quotes = true;
            return guess;
        }
        let unquoted = self.guess(dialect.with_quote(None));
        let fields = self.fields(&unquoted);
        let with_quotes = fields.iter().filter(|(field, _)| field.contains(&b'"'));
        let (sound, stray): (Vec<&(&[u8], bool)>, Vec<_>) =
            with_quotes.partition(|(field, _)| unescape(field).is_some());
        let has_quoted_header =
            fields.iter().take(unquoted.layout.width).any(|(field, _)| unescape(field).is_some());
        let has_doubled_quotes = sound.iter().any(|(field, _)| field[1..field.len() - 1].contains(&b'"'));
        if has_quoted_header || unquoted.ragged > guess.ragged && guess.unread == 0 {
            return guess;
        }
        // A field of a few lines may be open only because the sample ends.
        let is_broken = guess.ragged > 0 || guess.unread > if self.is_whole { 0 } else { 3 };
        let is_better = unquoted.ragged == 0
            && !has_doubled_quotes
            && (is_broken && !stray.is_empty() && (!self.is_whole || stray.len() >= sound.len())
                || is_likely);
        guess.layout.doubts_quotes = !has_doubled_quotes;
        if !is_better
            && !sound.is_empty()
            && stray.iter().any(|(field, _)| !field.starts_with(b"\""))
            && !has_doubled_quotes
        {
            guess
                .notes
                .push("took off the quotes around fields, though others stand alone; --quote none keeps all");
        }
        let note = "read quotes as plain text, since they do not pair up";
        Self::choose(guess, unquoted, is_better, Some(note))
    }
}
