//! Telling the separator and the header from a file's first lines.

use std::collections::BTreeMap;

use runjoin::text::Number;

use crate::csv::syntax::{Row, Rows, unquote};
use crate::csv::types::Spelling;

/// In order of preference. Commas turn up in values more often than tabs and semicolons do.
const DELIMITERS: [u8; 4] = *b"\t;,|";

/// The most rows above a header that are taken for titles unasked.
const MAX_TITLES: usize = 100;

/// The rows that are examined.
const SAMPLE_ROWS: usize = 1000;

/// A file's first lines.
pub struct Sample<'a> {
    pub bytes: &'a [u8],
    /// Whether the file ends with them.
    pub is_whole: bool,
    /// Whether there may be titles above the header.
    pub may_have_titles: bool,
}

/// How the sample reads with one separator.
pub struct Guess {
    pub delimiter: u8,
    /// Where the header starts, unless every row is blank.
    pub header: Option<usize>,
    width: usize,
    /// The titles and the ragged rows: the lines that this separator fails to explain.
    oddities: usize,
}

/// The shape of a row that is not blank.
struct Line {
    row: Row,
    width: usize,
    /// The fields that hold something, and the position after the last of them.
    filled: usize,
    extent: usize,
    /// The position of the first number or date.
    first_figure: Option<usize>,
    follows_blank: bool,
}

impl Sample<'_> {
    /// The separator that explains the most lines. `usual` is the one that the file's name suggests.
    pub fn best_guess(&self, usual: u8) -> Guess {
        let guesses = DELIMITERS.map(|delimiter| self.guess(delimiter));
        let fits = |guess: &Guess| {
            guess.width > 1 && (usual != b'\t' || guess.delimiter == usual || guess.oddities == 0)
        };
        let best = guesses.into_iter().filter(fits).min_by_key(|guess| guess.oddities);
        best.unwrap_or_else(|| {
            self.guess(if usual == b',' && self.is_decimal_commas() { b';' } else { usual })
        })
    }

    /// Whether it is one column of numbers such as `1,5`, which a spreadsheet leaves unquoted.
    fn is_decimal_commas(&self) -> bool {
        let lines = self.bytes.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
        let values: Vec<_> = lines.skip(1).take(SAMPLE_ROWS).collect();
        let with_comma = values.iter().filter(|value| value.contains(&b',')).count();
        2 * with_comma > values.len()
            && values.iter().all(|value| Spelling::DecimalComma.standardise(value, &mut Vec::new()).is_some())
    }

    /// Where the header is, if `delimiter` is the separator.
    pub fn guess(&self, delimiter: u8) -> Guess {
        let mut rows = Rows::split(self.bytes.to_vec(), delimiter);
        if !self.is_whole && rows.open_quote.is_none() && rows.list.len() > 1 {
            rows.list.pop();
        }
        let lines = lines(&rows);
        let titles = if self.may_have_titles { titles(&rows, &lines, delimiter) } else { 0 };
        let width = lines.get(titles).map_or(0, |header| header.width);
        // A quote that is still open may only run past the sample.
        let unread = usize::from(rows.open_quote.is_some() && self.is_whole);
        Guess {
            delimiter,
            header: lines.get(titles).map(|header| header.row.start as usize).or(rows.open_quote.map(|_| {
                rows.list
                    .last()
                    .map_or(0, |&blank| crate::csv::syntax::after_line_end(&rows.bytes, rows.end(blank)))
            })),
            width,
            oddities: titles + unread + lines[titles..].iter().filter(|line| line.width != width).count(),
        }
    }
}

fn lines(rows: &Rows) -> Vec<Line> {
    let is_figure = |field: &[u8]| {
        let value = unquote(field);
        let value = value.trim_ascii();
        Number::parse(value).is_some()
            || Spelling::ALL.iter().any(|spelling| spelling.standardise(value, &mut Vec::new()).is_some())
    };
    let filled_rows = rows.list.iter().enumerate().filter(|&(_, &row)| !rows.is_blank(row));
    let shape = |(position, (index, &row)): (usize, (usize, &Row))| {
        let filled =
            || rows.fields(row).enumerate().filter(|(_, field)| !unquote(field).trim_ascii().is_empty());
        Line {
            row,
            width: row.width as usize,
            filled: filled().count(),
            extent: filled().last().map_or(0, |(column, _)| column + 1),
            first_figure: (position <= MAX_TITLES + 1)
                .then(|| rows.fields(row).position(is_figure))
                .flatten(),
            follows_blank: index > 0 && rows.is_blank(rows.list[index - 1]),
        }
    };
    filled_rows.take(SAMPLE_ROWS).enumerate().map(shape).collect()
}

/// How many lines come before the header. In doubt none do: a ragged row is an error, a lost one is not.
fn titles(rows: &Rows, lines: &[Line], delimiter: u8) -> usize {
    let Some(first_wide) = lines.iter().position(|line| line.width > 1) else { return 0 };
    let mut widths = BTreeMap::new();
    for (position, line) in lines.iter().enumerate().skip(first_wide) {
        let (count, last) = widths.entry(line.width).or_insert((0, 0));
        (*count, *last) = (*count + 1, position);
    }
    let width = widths.into_iter().max_by_key(|&(_, seen)| seen).map_or(0, |(width, _)| width);
    let extent = lines.iter().filter(|line| line.width == width).map(|line| line.extent).max();
    let first = |wanted: &dyn Fn(&Line) -> bool| {
        lines
            .iter()
            .take(MAX_TITLES + 1)
            .position(|line| line.width == width && line.filled > 1 && wanted(line))
    };
    let names_figures = |header: usize| {
        lines[header].first_figure.is_none()
            && lines.get(header + 1).is_some_and(|next| next.first_figure.is_some())
    };

    // Titles of several cells need evidence that the fuller row below them is a header.
    let is_set_apart = |&header: &usize| {
        let (above, line) = (&lines[..header], &lines[header]);
        above.iter().all(|title| title.filled < line.filled || title.width != width)
            && match line.follows_blank {
                true => line.first_figure.is_none(),
                false => {
                    names_figures(header)
                        && above.iter().all(|title| title.filled + 1 < line.filled || title.filled == 1)
                }
            }
    };
    let follows_single_cells = |&header: &usize| {
        let (above, line) = (&lines[..header], &lines[header]);
        let is_one_word = matches!(above, [only] if !rows.field(only.row, 0).contains(&b' '));
        let is_lone_name = is_one_word && above[0].width == 1;
        // `,a` and `a,` are also headers of two columns, one of them unnamed.
        let is_indented = above.iter().any(|title| title.extent > 1);
        let may_be_header = is_indented || width == 2 && above.iter().any(|title| title.width == 2);
        // One word above `a|b` or `a;b` is more likely the name of a lone column.
        let needs_evidence = is_indented || is_one_word && may_be_header || is_lone_name && delimiter != b',';
        above.iter().all(|title| title.filled == 1)
            && line.first_figure.is_none_or(|column| column > 0 && !may_be_header)
            && (line.follows_blank || names_figures(header) || !needs_evidence)
            && (header + 1 < lines.len() || !is_lone_name)
    };
    let fullest = first(&|line| Some(line.extent) == extent).filter(is_set_apart);
    fullest.or_else(|| first(&|_| true).filter(follows_single_cells)).unwrap_or(0)
}
