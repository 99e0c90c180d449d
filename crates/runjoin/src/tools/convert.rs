//! A table in other layouts or another format, with its rows in the same order.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, SchemaRef};
use parking_lot::Mutex;
use runjoin_arrays::encoding::{Layout, plain_type, runs_type};
use runjoin_arrays::meaning;
use runjoin_runtime::figures::{format_count, format_size};
use runjoin_runtime::limits::RowLimit;
use runjoin_runtime::workers::{Cancel, Workers, cores};
use runjoin_runtime::{Error, Result};
use runjoin_table::sink::{OutputColumns, OutputInfo, Sink};
use runjoin_table::source::{ReadAs, ScanColumn, Source, categories_of};

use super::content::{CanonicalCells, ContentHash, Digest};
use super::merge::Merging;
use super::pass::{self, Resources};
use crate::emit::OutputSinks;
use crate::execution::job::Job;
use crate::join::{BatchSink, position, unknown_column};
use crate::plan::sample::{Sample, WINDOW_ROWS};
use crate::report::Decoded;

runjoin_runtime::word_option! {
    /// The layout that a conversion gives each column.
    #[non_exhaustive]
    Target, "encoding" {
        /// The smallest for each, measured on a sample. A source that can be read only once keeps its own.
        Auto = "auto",
        /// No runs and no dictionaries, at any depth.
        Plain = "plain",
        /// Run-end encoded.
        Runs = "ree",
        /// A dictionary, or plain for booleans and nested types.
        Dictionary = "dictionary",
        /// As it came in.
        Keep = "keep",
    }
}

/// How to convert.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// The layout of the output's columns.
    pub encoding: Target,
    /// The columns to keep, in this order; all if `None`.
    pub columns: Option<Vec<String>>,
    /// Whether a source of text, such as CSV, gives it as it was written rather than in its columns' types.
    pub keep_text: bool,
    /// Memory and threads.
    pub resources: Resources,
}

/// What a conversion did. It displays as the command's lines on standard error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Converted {
    /// The rows read and written.
    pub rows: u64,
    /// Of the columns converted.
    pub hash: ContentHash,
    /// The columns whose runs were expanded.
    pub decoded: Vec<Decoded>,
    /// What the source had to say, such as lines skipped.
    pub notes: Vec<String>,
}

/// A conversion whose schema is fixed, but which has not yet run.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::{cast::AsArray, types::Int32Type};
/// use runjoin::tools::{Conversion, ConvertOptions, Target};
/// use runjoin::{Cancel, TableSource};
///
/// let table = arrow_array::record_batch!(("state", Utf8, ["ok", "ok", "down"]))?;
/// let mut options = ConvertOptions::default();
/// options.encoding = Target::Runs;
/// let batches = Conversion::new(Arc::new(TableSource::from(table)), &options)?.collect(&Cancel::default())?;
/// assert_eq!(batches[0].column(0).as_run::<Int32Type>().run_ends().values(), [2, 3]);
/// # Ok::<(), runjoin::Error>(())
/// ```
pub struct Conversion {
    source: Arc<dyn Source>,
    options: ConvertOptions,
    /// The output's columns. Where those are text as written, the same follow in their types, for the hash.
    wanted: Vec<ScanColumn>,
    layout: Arc<OutputColumns>,
}

fn has_runs(data_type: &DataType) -> bool {
    matches!(data_type, DataType::RunEndEncoded(..))
}

impl Conversion {
    /// Checks the options and the names. No row is read, but for the sample of [`Target::Auto`].
    pub fn new(mut source: Arc<dyn Source>, options: &ConvertOptions) -> Result<Self> {
        options.resources.options()?;
        let typed = chosen_columns(&*source, options.columns.as_deref())?;
        let as_written = options.keep_text && source.is_text();
        let text = |column: &ScanColumn| ScanColumn { index: column.index, read_as: ReadAs::Text };
        let written = if as_written { typed.iter().map(text).collect() } else { typed.clone() };
        let kept = pass::schema_of(&*source, &written);
        kept.fields().iter().try_for_each(|field| meaning::check_readable(field))?;
        let limit = RowLimit::new(options.resources.memory);
        let categories = written.iter().map(|column| categories_of(&mut source, column.index, limit));
        let layout =
            OutputColumns::of_block(kept.clone()).with_categories(categories.collect::<Result<_>>()?);
        let mut layout = layout.with_types(output_types(&*source, &written, &kept, options)?);
        let metadata =
            if options.columns.is_none() { source.schema().metadata().clone() } else { Default::default() };
        layout.schema = Arc::new(Schema::clone(&layout.schema).with_metadata(metadata));
        let wanted = if as_written { [written, typed].concat() } else { written };
        Ok(Self { source, options: options.clone(), wanted, layout: Arc::new(layout) })
    }

    /// The output's columns.
    pub fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    /// Writes the rows to `sink`, and hashes them.
    pub fn run(&self, sink: &dyn Sink, cancel: &Cancel) -> Result<Converted> {
        self.write(sink, self.layout.origins.len(), true, cancel)
    }

    /// Writes the rows to `sink` without hashing them, and returns how many they are.
    pub fn copy(&self, sink: &dyn Sink, cancel: &Cancel) -> Result<u64> {
        Ok(self.write(sink, 0, true, cancel)?.rows)
    }

    /// Like [`Self::copy`], for rows whose order is of no account. Each thread then fills row groups of its own.
    pub fn copy_in_any_order(&self, sink: &dyn Sink, cancel: &Cancel) -> Result<u64> {
        Ok(self.write(sink, 0, false, cancel)?.rows)
    }

    /// The rows as batches, which do not count against the memory limit.
    pub fn collect(&self, cancel: &Cancel) -> Result<Vec<RecordBatch>> {
        let batches = Arc::new(Mutex::new(Vec::new()));
        let kept = batches.clone();
        let keep = move |batch| {
            kept.lock().push(batch);
            Ok(())
        };
        self.write(&BatchSink::new(keep), 0, true, cancel)?;
        Ok(std::mem::take(&mut *batches.lock()))
    }

    /// The hash is of the last `hashed` columns read.
    fn write(&self, sink: &dyn Sink, hashed: usize, ordered: bool, cancel: &Cancel) -> Result<Converted> {
        let (options, schema) = (self.options.resources.options()?, self.schema());
        let types = || schema.fields().iter().map(|field| field.data_type());
        let merging = Merging::new(sink);
        let merges = self.options.encoding != Target::Keep && types().any(has_runs);
        let sink = if merges { &merging } else { sink };
        let as_runs = types().all(has_runs) || self.layout.kept_types.iter().all(has_runs);
        let input = pass::open(&self.source, &self.wanted, as_runs)?;
        let sizes = pass::sizes(
            &self.options.resources,
            &input,
            None,
            sink.lane_bytes(&schema),
            self.layout.category_bytes(),
        )?;
        let (lanes, lane_bytes, spill_dir) = (sizes.threads, sizes.lane_bytes, options.spill_dir.clone());
        sink.start(&OutputInfo {
            schema: schema.clone(),
            sorted_by: Vec::new(),
            is_ordered: ordered,
            lanes,
            lane_bytes,
            spill_dir,
        })?;

        let job = Job::new(&options, sizes, cancel);
        let out = OutputSinks::new(&job, sink, self.layout.clone(), ordered);
        let digests = pass::send_all(&job, input, out, |digest: &mut Digest, block| {
            let columns = block.width() - hashed..block.width();
            digest.append(Digest::of(
                block.rows(),
                columns.map(|index| CanonicalCells::of(&block.column(index)?.array()?)),
            )?);
            Ok(())
        })?;
        sink.finish()?;
        let mut digest = Digest::default();
        digests.into_iter().for_each(|part| digest.append(part));
        let decoded = job.decoding.entries(&schema);
        Ok(Converted {
            rows: digest.rows,
            hash: digest.finish(&schema),
            decoded,
            notes: crate::report::spelled_notes(self.source.notes()),
        })
    }
}

fn chosen_columns(source: &dyn Source, names: Option<&[String]>) -> Result<Vec<ScanColumn>> {
    let schema = source.schema();
    let Some(names) = names else {
        return Ok((0..schema.fields().len()).map(ScanColumn::declared).collect());
    };
    let mut columns = Vec::new();
    for name in names {
        let index = position(&schema, name, source.is_text())?;
        let column = ScanColumn::declared(index.ok_or_else(|| unknown_column("the input", &schema, name))?);
        if columns.contains(&column) {
            return Err(Error::Usage(format!("the column {name:?} is chosen twice")));
        }
        columns.push(column);
    }
    if columns.is_empty() { Err(Error::Usage("choose at least one column".into())) } else { Ok(columns) }
}

fn output_types(
    source: &dyn Source,
    columns: &[ScanColumn],
    kept: &Schema,
    options: &ConvertOptions,
) -> Result<Vec<DataType>> {
    let (target, row_limit) = (options.encoding, RowLimit::new(options.resources.memory));
    let sample = if target == Target::Auto {
        // Keys come in blocks of any length where they have runs, but are decoded even between the windows.
        let as_keys =
            if kept.fields().iter().any(|field| has_runs(field.data_type())) { columns.len() } else { 0 };
        let workers = Workers::new(options.resources.threads.unwrap_or_else(cores), &Cancel::default());
        Sample::of(
            source,
            columns,
            as_keys,
            kept,
            (row_limit, &options.resources.spill_dir, &workers),
            WINDOW_ROWS,
        )?
    } else {
        None
    };
    let types = kept.fields().iter().enumerate().map(|(column, field)| {
        let kept = field.data_type();
        let layout = match (target, &sample) {
            _ if meaning::needs_its_layout(field) && target != Target::Plain => return Ok(kept.clone()),
            (Target::Auto, Some(sample)) => sample.profile(column, &sample.unchanged(), true)?.best(kept),
            (Target::Auto | Target::Keep, _) => return Ok(kept.clone()),
            (Target::Runs, _) => return Ok(runs_type(kept)),
            (Target::Plain, _) => Layout::Plain,
            (Target::Dictionary, _) => Layout::Dictionary,
        };
        Ok(layout.data_type(kept).unwrap_or_else(|| plain_type(kept)))
    });
    types.collect()
}

impl fmt::Display for Converted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rows:    {}\nhash:    {}", format_count(self.rows), self.hash)?;
        for Decoded { column, bytes, seconds } in &self.decoded {
            let size = format_size(*bytes as usize);
            write!(f, "\ndecoded: the runs of {column:?} to {size} in {seconds:.3} s")?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote:    {note}"))
    }
}
