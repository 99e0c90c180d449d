//! Results go where `runjoin join` sends its rows, through the same sinks.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, RecordBatchIterator, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::execution::SendableRecordBatchStream;
use futures::{TryStreamExt, stream};
use runjoin::tools::{Conversion, ConvertOptions, Target};
use runjoin::{Cancel, Error, Join, JoinOptions, Result, StreamSource};
use runjoin_cli::args::{OpenOutput, OutputArgs};
use runjoin_cli::terminal;
use runjoin_io::Format;
use runjoin_runtime::figures::format_count;
use runjoin_runtime::limits::MIN_LIMIT;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::error::{from_datafusion, without_panic};
use crate::machine::blocking;

/// Beside DataFusion's pool, the writer may take one part in this many of the limit.
const WRITER_DIVISOR: usize = 4;
/// Batches that wait for the writer, so that the query goes on meanwhile.
const QUEUED_BATCHES: usize = 2;

/// A query's result. Its rows have an order only if there is one partition.
pub struct QueryRows {
    pub schema: SchemaRef,
    pub partitions: Vec<SendableRecordBatchStream>,
}

impl QueryRows {
    /// The same rows, with the metadata that each column has in `meant`.
    pub fn meaning(self, meant: &Schema) -> Self {
        let fields = self.schema.fields().iter().zip(meant.fields());
        let fields = fields.map(|(own, meant)| Field::clone(own).with_metadata(meant.metadata().clone()));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), ..self }
    }
}

impl From<SendableRecordBatchStream> for QueryRows {
    fn from(rows: SendableRecordBatchStream) -> Self {
        Self { schema: rows.schema(), partitions: vec![rows] }
    }
}

pub struct Results {
    args: OutputArgs,
    /// The first result's, made early so that a query does not run only to find that it cannot be written.
    first: Option<OpenOutput>,
    limits: JoinOptions,
    quiet: bool,
}

impl Results {
    /// For `count` results, one after another.
    pub fn new(args: OutputArgs, count: usize, limits: JoinOptions, quiet: bool) -> Result<Self> {
        let first = args.create()?;
        let is_file = args.output.as_deref().is_some_and(|path| !runjoin_io::is_standard_output(path));
        if (is_file || !first.format.is_text()) && count != 1 {
            return Err(Error::Usage(format!("the output holds one result, and the SQL gives {count}")));
        }
        Ok(Self { args, first: Some(first), limits, quiet })
    }

    /// The format of the first result.
    pub fn format(&self) -> Option<Format> {
        self.first.as_ref().map(|output| output.format)
    }

    fn next_output(&mut self) -> Result<OpenOutput> {
        self.first.take().map_or_else(|| self.args.create(), Ok)
    }

    /// Runs the join that `prepare` makes within the limits that it is given, and whose columns are those of `schema`.
    pub async fn write_join(
        &mut self,
        schema: &Schema,
        keep_views: bool,
        prepare: impl FnOnce(JoinOptions) -> Result<Join>,
    ) -> Result<()> {
        let (output, schema) = (self.next_output()?, output_schema(schema, keep_views));
        // This program is large, and a small limit still has to leave the join the least that it needs.
        let spare = self.limits.memory.map_or(usize::MAX, |limit| limit - MIN_LIMIT);
        let mut limits = self.limits.clone();
        limits.memory_held_back = self.limits.memory_held_back.min(spare);
        let join = prepare(limits)?
            .with_names(|column| schema.field(column).name().clone())
            .with_layouts(|column, _| schema.field(column).data_type().clone());
        let report = blocking(move || join.run(&*output.sink, &Cancel::default())).await?;
        self.tell_written(report.output_rows);
        Ok(())
    }

    /// Unless `keep_views`, the view types that DataFusion reads text as are given as plain ones.
    pub async fn write_rows(&mut self, rows: QueryRows, keep_views: bool) -> Result<()> {
        let output = self.next_output()?;
        let (schema, mut open) = (output_schema(&rows.schema, keep_views), rows.partitions.len());
        let is_ordered = open == 1;
        let (sender, mut receiver) = mpsc::channel(QUEUED_BATCHES);
        // A partition's end is a message of its own, so that a query that breaks off never passes for a complete one.
        let mut query = JoinSet::new();
        for (mut rows, sender) in rows.partitions.into_iter().zip(std::iter::repeat(sender)) {
            let wanted = schema.clone();
            query.spawn(async move {
                loop {
                    let next = without_panic(async { rows.try_next().await.map_err(from_datafusion) }).await;
                    let next = next.transpose().map(|batch| conform(&batch?, &wanted));
                    let is_last = !matches!(next, Some(Ok(_)));
                    if sender.send(next).await.is_err() || is_last {
                        break;
                    }
                }
            });
        }
        // Several threads read, and each must meet the same error.
        let mut failure = None;
        let batches = std::iter::from_fn(move || {
            while open > 0 && failure.is_none() {
                match receiver.blocking_recv() {
                    Some(Some(Ok(batch))) => return Some(Ok(batch)),
                    Some(Some(Err(error))) => failure = Some(error),
                    Some(None) => open -= 1,
                    None => failure = Some(Error::Data("the query broke off".into())),
                }
            }
            failure.clone().map(|error| Err(ArrowError::from(error)))
        });
        let source = Arc::new(StreamSource::new(RecordBatchIterator::new(batches, schema)));
        let memory = self.limits.memory.map(|limit| (limit / WRITER_DIVISOR).max(MIN_LIMIT));
        let mut options = ConvertOptions::default();
        options.encoding = Target::Keep;
        options.resources = self.limits.clone().into();
        (options.resources.memory, options.resources.memory_held_back) = (memory, 0);
        let copy = if is_ordered { Conversion::copy } else { Conversion::copy_in_any_order };
        let written =
            blocking(move || copy(&Conversion::new(source, &options)?, &*output.sink, &Cancel::default()));
        let written = written.await;
        drop(query);
        self.tell_written(written?);
        Ok(())
    }

    fn tell_written(&self, rows: u64) {
        if let Some(path) = self.args.output.as_deref().filter(|path| !runjoin_io::is_standard_output(path)) {
            let noun = if rows == 1 { "row" } else { "rows" };
            self.tell([format!("wrote {} {noun} to {}", format_count(rows), path.display())]);
        }
    }

    /// Prints what EXPLAIN gives as text, since a table would cut it short. A file gets its rows.
    pub async fn write_plans(&mut self, plans: QueryRows, remark: Option<&str>) -> Result<()> {
        self.tell(remark.map(|remark| format!("note: {remark}")));
        if self.args.output.is_some() {
            return self.write_rows(plans, false).await;
        }
        let mut text = String::new();
        for batch in
            stream::select_all(plans.partitions).try_collect::<Vec<_>>().await.map_err(from_datafusion)?
        {
            let (kinds, plans) = (batch.column(0).as_string::<i32>(), batch.column(1).as_string::<i32>());
            for (kind, plan) in kinds.iter().flatten().zip(plans.iter().flatten()) {
                text += &format!("{}:\n", terminal::escape(kind));
                text.extend(plan.lines().map(|line| format!("  {}\n", terminal::escape(line))));
            }
        }
        terminal::print(text.as_bytes())
    }

    pub fn tell(&self, lines: impl IntoIterator<Item = String>) {
        if !self.quiet {
            terminal::tell(lines);
        }
    }
}

pub fn is_view(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView)
}

/// SQL lets columns of different tables share a name, which files do not: later ones get runjoin's suffix.
fn output_schema(schema: &Schema, keep_views: bool) -> SchemaRef {
    let suffix = JoinOptions::default().suffix;
    let mut given = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let mut name = field.name().clone();
        while given.contains(&name) || (name != *field.name() && schema.column_with_name(&name).is_some()) {
            name += &suffix;
        }
        given.insert(name.clone());
        let data_type = match field.data_type() {
            DataType::Utf8View if !keep_views => DataType::Utf8,
            DataType::BinaryView if !keep_views => DataType::Binary,
            other => other.clone(),
        };
        // Only declared categories outlast DataFusion's operators.
        let is_ordered = runjoin_arrays::meaning::declared_categories(field).is_some();
        Field::clone(field).with_name(name).with_data_type(data_type).with_dict_is_ordered(is_ordered)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| cast(column, field.data_type())).collect::<Result<_, _>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)
}
