//! Rows as aligned text that fits a width.

use runjoin_runtime::figures::format_count;
use unicode_width::UnicodeWidthStr;

use super::escape;

const GAP: &str = "  ";
const MORE: &str = "…";
/// Columns are narrowed, down to this, before any is left out.
const NARROWEST: usize = 20;
const BOLD: &str = "1";
const DIM: &str = "2";

/// `None` for a null.
pub type Cell = Option<String>;

/// The first rows of a table.
#[derive(Default)]
pub struct TextTable {
    pub names: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// The rows of the whole table.
    pub row_count: u64,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub width: usize,
    pub colour: bool,
}

impl Style {
    fn paint(self, code: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }
}

impl TextTable {
    pub fn render(&self, style: Style) -> String {
        let cells = |column: usize| self.rows.iter().map(move |row| row[column].as_deref());
        let natural = self.names.iter().enumerate().map(|(column, name)| {
            cells(column).map(|cell| shown(cell).width()).fold(escape(name).width().max(1), usize::max)
        });
        let widths = fit(&natural.collect::<Vec<_>>(), style.width);
        let is_number = |text: &str| text.parse::<f64>().is_ok();
        let to_right: Vec<bool> = (0..widths.len())
            .map(|column| cells(column).any(|cell| cell.is_some()) && cells(column).flatten().all(is_number))
            .collect();
        let line = |cell: &dyn Fn(usize) -> (String, Option<&'static str>)| {
            let cells = widths.iter().enumerate().map(|(column, &width)| {
                let (text, code) = cell(column);
                let text = cut(text, width);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                let text = code.map_or(text.clone(), |code| style.paint(code, &text));
                if to_right[column] { padding + &text } else { text + &padding }
            });
            let more = (widths.len() < self.names.len()).then(|| style.paint(DIM, MORE));
            cells.chain(more).collect::<Vec<_>>().join(GAP).trim_end().to_owned() + "\n"
        };
        let mut text = line(&|column| (escape(&self.names[column]), Some(BOLD)));
        text += &line(&|column| ("─".repeat(widths[column]), Some(DIM)));
        for row in &self.rows {
            text += &line(&|column| (shown(row[column].as_deref()), row[column].is_none().then_some(DIM)));
        }
        let rows = count(self.row_count, self.rows.len(), "row");
        text + &format!("{rows}, {}\n", count(self.names.len() as u64, widths.len(), "column"))
    }
}

fn shown(cell: Option<&str>) -> String {
    cell.map_or("null".into(), escape)
}

fn count(all: u64, shown: usize, noun: &str) -> String {
    let shown = if shown as u64 == all { String::new() } else { format!(" ({shown} shown)") };
    format!("{} {noun}{}{shown}", format_count(all), if all == 1 { "" } else { "s" })
}

/// Widths for as many of the first columns as fit in `room`, the widest ones narrowed first.
fn fit(natural: &[usize], room: usize) -> Vec<usize> {
    let total = |count: usize, cap: usize| {
        let more = if count < natural.len() { GAP.len() + MORE.width() } else { 0 };
        natural[..count].iter().map(|&width| width.min(cap)).sum::<usize>() + GAP.len() * (count - 1) + more
    };
    let most = natural.len().min(room);
    let count = (1..=most).rfind(|&count| total(count, NARROWEST) <= room).unwrap_or(most.min(1));
    let cap = (1..=room).rfind(|&cap| count == 0 || total(count, cap) <= room).unwrap_or(1);
    natural[..count].iter().map(|&width| width.min(cap)).collect()
}

/// `text`, ending in an ellipsis if it is wider than `width`.
fn cut(mut text: String, width: usize) -> String {
    if text.width() <= width {
        return text;
    }
    let too_wide = text.char_indices().find(|&(at, next)| text[..at + next.len_utf8()].width() >= width);
    text.truncate(too_wide.map_or(0, |(at, _)| at));
    text + MORE
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> TextTable {
        let row = |id: &str, name: Option<&str>| {
            vec![Some(id.into()), name.map(String::from), Some("x".repeat(30))]
        };
        let rows = vec![row("7", Some("a\x1b[2J\n")), row("1.25", None), row("10", Some(&"東京".repeat(20)))];
        TextTable { names: vec!["id".into(), "na\tme".into(), "rest".into()], rows, row_count: 1234 }
    }

    #[test]
    fn aligns_escapes_and_says_what_is_left_out() {
        let expected = [
            "  id  na\\tme                 …",
            "────  ─────────────────────  …",
            "   7  a\\u{1b}[2J\\n           …",
            "1.25  null                   …",
            "  10  東京東京東京東京東京…  …",
            "1,234 rows (3 shown), 3 columns (2 shown)",
        ];
        assert_eq!(table().render(Style { width: 30, colour: false }).lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn fits_every_width() {
        for width in 4..140 {
            let text = table().render(Style { width, colour: false });
            assert!(text.lines().take(5).all(|line| line.width() <= width), "{width}:\n{text}");
        }
    }
}
