//! The shapes of a file's first lines, and which of them come before the header.

use std::collections::BTreeMap;

use super::SAMPLE_ROWS;
use super::first_row::is_figure;
use crate::csv::syntax::{Row, Rows, unquote};

/// The most rows above a header that are taken for titles unasked.
const MAX_TITLES: usize = 100;

/// The shape of a row that is not blank.
#[derive(Clone, Copy)]
pub struct Line {
    pub row: Row,
    pub width: usize,
    /// The fields that hold something, and the position after the last of them.
    pub filled: usize,
    pub extent: usize,
    /// The position of the first number or date.
    pub first_figure: Option<usize>,
    pub follows_blank: bool,
    pub starts_with_hash: bool,
}

pub fn lines(rows: &Rows) -> Vec<Line> {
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
                .then(|| rows.fields(row).position(|field| is_figure(&unquote(field))))
                .flatten(),
            follows_blank: index > 0 && rows.is_blank(rows.list[index - 1]),
            starts_with_hash: rows.bytes[row.start as usize] == b'#',
        }
    };
    filled_rows.take(SAMPLE_ROWS).enumerate().map(shape).collect()
}

/// The commonest width, or of several the one that comes last.
pub fn usual_width<'a>(lines: impl Iterator<Item = &'a Line>) -> Option<usize> {
    let mut widths = BTreeMap::new();
    for (position, line) in lines.enumerate() {
        let (count, last) = widths.entry(line.width).or_insert((0, 0));
        (*count, *last) = (*count + 1, position);
    }
    widths.into_iter().max_by_key(|&(_, seen)| seen).map(|(width, _)| width)
}

/// How many lines come before the header. In doubt none do: a ragged row is an error, a lost one is not.
pub fn titles(rows: &Rows, lines: &[Line], delimiter: u8, pads_rows: bool, finds_comments: bool) -> usize {
    let hashed = lines.iter().take_while(|line| finds_comments && line.starts_with_hash).count();
    // Of the lines that start with `#`, one as wide as the next without may be the header.
    let comments = lines.get(hashed).map_or(0, |next| {
        let is_named = next.first_figure.is_none()
            && lines.get(hashed + 1).is_some_and(|row| row.first_figure.is_some());
        let is_comment = |line: &&Line| line.width != next.width || is_named && line.first_figure.is_some();
        lines[..hashed].iter().take_while(is_comment).count()
    });
    let mut lines = lines[comments..].to_vec();
    let Some(first_wide) = lines.iter().position(|line| line.width > 1) else { return comments };
    let wide = || lines[first_wide..].iter();
    let width =
        if pads_rows { wide().map(|line| line.width).max() } else { usual_width(wide()) }.unwrap_or(0);
    // A header need not have the separator with which every row ends.
    let extent = wide().filter(|line| line.width == width).map(|line| line.extent).max().unwrap_or(0);
    for line in lines.iter_mut().filter(|line| (extent.max(2)..width).contains(&line.width)) {
        line.width = width;
    }
    comments + plain_titles(rows, &lines, width, delimiter)
}

/// The titles above a table of `width` columns.
fn plain_titles(rows: &Rows, lines: &[Line], width: usize, delimiter: u8) -> usize {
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
        // They may as well be the name and the first values of a lone column.
        let is_lone_name = above.iter().all(|title| title.width == 1)
            && (is_one_word || above.len() > 1 && above.len() >= lines.len() - header);
        // `,a` and `a,` are also headers of two columns, one of them unnamed.
        let is_indented = above.iter().any(|title| title.extent > 1);
        let may_be_header = is_indented || width == 2 && above.iter().any(|title| title.width == 2);
        // One word above `a|b` or `a;b` is more likely the name of a lone column.
        let needs_evidence = is_indented || is_one_word && may_be_header || is_lone_name && delimiter != b',';
        above.iter().all(|title| title.filled == 1)
            && line.first_figure.is_none_or(|column| column > 0 && !may_be_header)
            && (line.follows_blank || names_figures(header) || !needs_evidence)
            && (header + 1 < lines.len() || !is_lone_name || line.follows_blank && !is_one_word)
    };
    let fullest = first(&|line| Some(line.extent) == extent).filter(is_set_apart);
    fullest.or_else(|| first(&|_| true).filter(follows_single_cells)).unwrap_or(0)
}
