//! CSV through its public interface.

mod dialects;
mod exports;
mod properties;
mod types;
mod writing;

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, cast::AsArray, new_empty_array};
use parking_lot::Mutex;
use runjoin::{Cancel, Result, Source};
use runjoin_io::csv::{CsvFile, CsvOptions, CsvSink, CsvSource};
use runjoin_io::ranged::LocalFile;
use runjoin_runtime::workers::Workers;
use runjoin_table::sink::{Commit, Outbox, OutputInfo, Recipe, Sink};
use runjoin_table::source::{Block, ReadAs, ScanColumn, ScanRequest};

type Rows = Vec<Vec<Option<String>>>;

fn file(name: &str, bytes: impl AsRef<[u8]>) -> CsvFile {
    // These tests spell options as the command does.
    runjoin_runtime::interface::Interface::Command.adopt();
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    CsvFile {
        name: name.into(),
        file: LocalFile::contents(file).unwrap(),
        spill_dir: None,
        row_limit: Default::default(),
    }
}

fn open_with(
    bytes: impl AsRef<[u8]>,
    options: &CsvOptions,
    typed: bool,
    part_bytes: u64,
) -> Result<CsvSource> {
    let workers = Workers::new(3, &Cancel::default());
    CsvSource::open_in_parts_of(part_bytes, vec![file("t.csv", bytes)], options, typed, &workers)
}

fn open(bytes: impl AsRef<[u8]>, typed: bool) -> Result<CsvSource> {
    open_with(bytes, &CsvOptions::default(), typed, 16)
}

/// The blocks in order, having read the parts from the last to the first.
fn blocks(source: &CsvSource, columns: Vec<ScanColumn>) -> Result<Vec<Block>> {
    let request =
        ScanRequest { key_columns: 1, block_rows: 5, block_bytes: 400, ..ScanRequest::of_keys(columns) };
    let scan = source.scan(&request)?;
    let mut parts = Vec::new();
    for index in (0..(0..).take_while(|&part| source.file_of_part(part).is_some()).count()).rev() {
        let mut part = scan.part(index)?.unwrap();
        parts.push(std::iter::from_fn(|| part.next().transpose()).collect::<Result<Vec<_>>>()?);
    }
    Ok(parts.into_iter().rev().flatten().collect())
}

fn column(source: &CsvSource, index: usize, read_as: ReadAs) -> Result<ArrayRef> {
    let blocks = blocks(source, vec![ScanColumn { index, read_as }])?;
    let arrays = blocks.iter().map(|block| block.column(0)?.array()).collect::<Result<Vec<_>>>()?;
    if arrays.is_empty() {
        return Ok(new_empty_array(&arrow_schema::DataType::Utf8));
    }
    Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// The header and the rows, as text.
fn rows(source: &CsvSource) -> Result<Rows> {
    let schema = source.schema();
    let mut rows: Rows = vec![schema.fields().iter().map(|field| Some(field.name().clone())).collect()];
    let columns = (0..schema.fields().len()).map(|index| column(source, index, ReadAs::Text));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    for row in 0..columns[0].len() {
        let value =
            |column: &ArrayRef| column.is_valid(row).then(|| column.as_string::<i32>().value(row).into());
        rows.push(columns.iter().map(value).collect());
    }
    Ok(rows)
}

/// Rows on one line: `a|b / 1|-`, with `-` for null.
fn shown(source: &CsvSource) -> String {
    let line = |row: &Vec<Option<String>>| {
        row.iter().map(|v| v.as_deref().unwrap_or("-")).collect::<Vec<_>>().join("|")
    };
    rows(source).unwrap().iter().map(line).collect::<Vec<_>>().join(" / ")
}

#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl Written {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().clone()).unwrap()
    }
}

impl Write for Written {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

const LANE_BYTES: usize = 512 << 10;

struct Immediately;

impl Outbox for Immediately {
    fn send(&mut self, bytes: usize, commit: Commit) -> Result<()> {
        assert!(bytes <= LANE_BYTES / 2, "a commit of {bytes} bytes");
        commit()
    }
}

fn write(schema: &arrow_schema::SchemaRef, blocks: Vec<Block>, delimiter: u8) -> String {
    let written = Written::default();
    let sink = CsvSink::new(Box::new(written.clone()), delimiter);
    sink.start(&OutputInfo {
        is_ordered: false,
        schema: schema.clone(),
        sorted_by: vec![],
        lanes: 1,
        lane_bytes: LANE_BYTES,
        spill_dir: None,
    })
    .unwrap();
    let mut lane = sink.lane().unwrap();
    for block in blocks {
        let rows = runjoin_arrays::gather::Selection::range(0..block.rows());
        lane.push(Recipe::of_block(schema.clone(), Arc::new(block), rows, 1 << 20), &mut Immediately)
            .unwrap();
    }
    lane.flush(&mut Immediately).unwrap();
    sink.finish().unwrap();
    written.text()
}

fn write_arrays(arrays: Vec<ArrayRef>, delimiter: u8) -> String {
    let named = arrays.iter().enumerate().map(|(index, array)| (format!("c{index}"), array.clone(), true));
    let batch = arrow_array::RecordBatch::try_from_iter_with_nullable(named).unwrap();
    write(&batch.schema(), vec![Block::new(batch.num_rows(), arrays)], delimiter)
}
