//! `runjoin inspect`.

use std::path::PathBuf;

use clap::Args;
use runjoin::tools::{self, ColumnInspection, Inspection, RunLengths};
use runjoin::{Cancel, Result};
use runjoin_arrays::encoding::Layout;
use runjoin_io::{Consumer, ReadOptions};
use runjoin_runtime::figures::{format_count, format_size};

use crate::args::{OneCsvArgs, ResourceArgs};
use crate::terminal;

/// Show each column's runs, order, and size and cost in each layout
#[derive(Args)]
pub struct InspectArgs {
    /// CSV, TSV, Parquet or Arrow IPC: a file, a folder, a quoted glob, or - for standard input
    file: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    csv: OneCsvArgs,
    #[command(flatten)]
    resources: ResourceArgs,
}

impl InspectArgs {
    pub fn run(self) -> Result<()> {
        let cancel = Cancel::default();
        let (limits, workers) = self.resources.claim(&cancel);
        let reading = ReadOptions::new(&limits, Consumer::Batches).with_csv(self.csv.options());
        let found =
            tools::inspect(runjoin_io::open(&self.file, &reading, &workers)?, &limits.into(), &cancel)?;
        let text: String = match self.json {
            true => {
                let json = serde_json::to_string_pretty(&found).expect("findings are only text and numbers");
                json.lines().map(|line| line.chars().map(in_json).collect::<String>() + "\n").collect()
            }
            false => lines(&found).iter().map(|line| terminal::escape(line) + "\n").collect(),
        };
        terminal::print(text.as_bytes())
    }
}

/// JSON must escape only some of the characters that a terminal obeys.
fn in_json(character: char) -> String {
    let text = character.to_string();
    if terminal::escape(&text) == text { text } else { format!("\\u{:04x}", u32::from(character)) }
}

fn lines(found: &Inspection) -> Vec<String> {
    let mut lines: Vec<String> = found.columns.iter().flat_map(column_lines).collect();
    let size =
        |&layout: &Layout| Some(format!("{} {layout}", format_size(found.file_bytes.get(layout)? as usize)));
    let sizes: Vec<_> = Layout::ALL.iter().filter_map(size).collect();
    lines.push(format!("{} rows; as an Arrow file: {}", format_count(found.rows), sizes.join(", ")));
    lines.extend(found.notes.iter().map(|note| format!("note: {note}")));
    lines
}

fn column_lines(column: &ColumnInspection) -> Vec<String> {
    let RunLengths { min, median, p90, max, mean } = column.run_lengths;
    let [runs, nulls, distinct, min, median, p90, max] =
        [column.runs, column.nulls, column.distinct, min, median, p90, max].map(format_count);
    let about = if column.distinct_is_exact { "" } else { "about " };
    let row = |layout: &str, bytes: &str, sequential: &str, random: &str| {
        format!("  {layout:<10} {bytes:>15} {sequential:>12} {random:>12}")
    };
    let mut lines = vec![
        format!("{}: {}, now {}", column.name, column.data_type, column.layout),
        format!("  nulls {nulls}, distinct {about}{distinct}, order {}", column.order),
        format!("  runs {runs}, of length min {min}, median {median}, mean {mean:.1}, p90 {p90}, max {max}"),
        row("layout", "bytes", "sequential", "random"),
    ];
    for &layout in Layout::ALL {
        let Some(bytes) = column.bytes.get(layout) else { continue };
        let costs = column.access.get(layout).map(|cost| [cost.sequential_ns, cost.random_ns]);
        let [sequential, random] =
            costs.map(|costs| costs.map(|ns| format!("{ns:.2} ns"))).unwrap_or_default();
        lines.push(row(layout.word(), &format_count(bytes), &sequential, &random));
    }
    lines.extend([format!("  advice: {}", advice(column)), String::new()]);
    lines
}

fn advice(column: &ColumnInspection) -> String {
    let (layout, bytes) = (column.advice, |layout| column.bytes.get(layout).unwrap_or(0) as f64);
    if layout == Layout::Plain {
        return "plain".into();
    }
    let random = |layout| Some(column.access.get(layout)?.random_ns).filter(|&ns| ns > 0.0);
    let ratio = random(layout).zip(random(Layout::Plain)).map(|(own, plain)| own / plain);
    let cost = ratio.map_or(String::new(), |ratio| format!("; a random read costs {ratio:.1} times as much"));
    format!("{layout}, {:.1} times smaller than plain{cost}", bytes(Layout::Plain) / bytes(layout))
}
