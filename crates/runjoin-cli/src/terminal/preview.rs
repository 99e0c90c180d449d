//! A sink that shows the first rows and only counts the rest.

use std::fmt;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use parking_lot::Mutex;
use runjoin::Result;
use runjoin_table::sink::{Lane, Outbox, OutputInfo, Recipe, Sink};

use super::table::{Cell, Style, TextTable};

const ROWS: usize = 20;
/// More of a value than any cell shows.
const VALUE_BYTES: usize = 1 << 10;
/// For a terminal that does not tell its width.
const USUAL_WIDTH: usize = 80;

#[derive(Default)]
pub struct Preview(Arc<Mutex<TextTable>>);

impl Sink for Preview {
    fn start(&self, info: &OutputInfo) -> Result<()> {
        self.0.lock().names = info.schema.fields().iter().map(|field| field.name().clone()).collect();
        Ok(())
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(PreviewLane { table: self.0.clone(), sent: 0 }))
    }

    fn finish(&self) -> Result<()> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let style = Style {
            width: terminal_size::terminal_size().map_or(USUAL_WIDTH, |(width, _)| width.0.into()),
            colour: !is_set("NO_COLOR") && std::env::var_os("TERM").is_none_or(|name| name != "dumb"),
        };
        super::print(self.0.lock().render(style).as_bytes())
    }
}

struct PreviewLane {
    table: Arc<Mutex<TextTable>>,
    /// A lane's rows keep their order, so only its first can be among the output's first.
    sent: usize,
}

impl Lane for PreviewLane {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        let wanted = {
            let mut table = self.table.lock();
            table.row_count += recipe.rows() as u64;
            recipe.rows().min(ROWS - self.sent.max(table.rows.len()))
        };
        if wanted == 0 {
            return Ok(());
        }
        self.sent += wanted;
        let mut rows = Vec::new();
        recipe.slice(0..wanted).batches(|batch| cells_of(&batch).map(|more| rows.extend(more)))?;
        let table = self.table.clone();
        let commit = move || {
            let shown = &mut table.lock().rows;
            shown.extend(rows);
            shown.truncate(ROWS);
            Ok(())
        };
        out.send(0, Box::new(commit))
    }
}

fn cells_of(batch: &RecordBatch) -> Result<Vec<Vec<Cell>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    let options = FormatOptions::new().with_null("null");
    for (field, stored) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        // A glance at what a type without text stores is better than no preview.
        let column = &runjoin_arrays::meaning::spell(field, stored).unwrap_or_else(|_| stored.clone());
        let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
        for (row, cells) in rows.iter_mut().enumerate() {
            let mut text = Beginning::default();
            // It fails once the beginning is complete.
            let _ = fmt::write(&mut text, format_args!("{}", formatter.value(row)));
            cells.push(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(text.0));
        }
    }
    Ok(rows)
}

/// Keeps the first [`VALUE_BYTES`] of what is written to it.
#[derive(Default)]
struct Beginning(String);

impl fmt::Write for Beginning {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.floor_char_boundary(VALUE_BYTES - self.0.len());
        self.0.push_str(&text[..fits]);
        if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
