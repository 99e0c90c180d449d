//! A table that runjoin's own readers read.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, project_schema};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, stream};
use runjoin::{Error, Source};
use runjoin_table::source::{Part, Scan, ScanColumn, ScanRequest};

use super::TableLocation;
use crate::error::to_datafusion;
use crate::machine::blocking;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

/// Gives the source, which on an executor may take opening it.
pub type Opener = Arc<dyn Fn(&TableLocation) -> runjoin::Result<Arc<dyn Source>> + Send + Sync>;

pub struct SourceTable {
    location: TableLocation,
    source: Arc<dyn Source>,
}

impl SourceTable {
    pub fn new(location: TableLocation, source: Arc<dyn Source>) -> Self {
        Self { location, source }
    }

    /// The scan of `columns`, for at most `partitions`, and how many it has parts for.
    fn describe(&self, columns: Vec<u64>, partitions: usize) -> runjoin::Result<ScanSpec> {
        let request = request(&columns);
        let (facts, scan) = (self.source.facts(&request.columns)?, self.source.scan(&request)?);
        let mut shares = 1;
        while shares < partitions && scan.part(shares)?.is_some() {
            shares += 1;
        }
        let location = self.location.clone();
        Ok(ScanSpec { location, columns, shares: shares as u64, rows: facts.rows, bytes: facts.bytes })
    }
}

impl fmt::Debug for SourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

#[async_trait]
impl TableProvider for SourceTable {
    fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.schema(), projection)?;
        let columns = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let columns = columns.into_iter().map(|column| column as u64).collect();
        let reading = self.describe(columns, state.config().target_partitions()).map_err(to_datafusion)?;
        let share = |share| {
            let column: ArrayRef = Arc::new(UInt64Array::from(vec![share]));
            Ok(vec![RecordBatch::try_from_iter([("share", column)])?])
        };
        let shares = (0..reading.shares).map(share).collect::<Result<Vec<_>>>()?;
        let shares = MemorySourceConfig::try_new_exec(&shares, shares[0][0].schema(), None)?;
        let source = self.source.clone();
        Ok(Arc::new(SourceScanExec::new(reading, schema, shares, Arc::new(move |_| Ok(source.clone())))))
    }
}

/// What a scan reads. Share `i` is the source's parts `i`, `i + shares`, and so on.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ScanSpec {
    #[prost(message, required, tag = "1")]
    location: TableLocation,
    #[prost(uint64, repeated, tag = "2")]
    columns: Vec<u64>,
    #[prost(uint64, tag = "3")]
    shares: u64,
    #[prost(uint64, optional, tag = "4")]
    rows: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    bytes: Option<u64>,
}

/// The same on every machine, so that all cut a source into the same parts.
fn request(columns: &[u64]) -> ScanRequest {
    let columns = columns.iter().map(|&column| ScanColumn::declared(column as usize)).collect();
    ScanRequest {
        key_columns: 0,
        block_rows: BATCH_ROWS,
        block_bytes: BATCH_BYTES,
        ..ScanRequest::of_keys(columns)
    }
}

/// Reads the shares whose numbers its input gives.
///
/// Ballista divides among tasks only the scans that it knows, and would run any other leaf whole in each. It
/// does know a table in memory, which is why the numbers come from one.
#[derive(Clone)]
pub struct SourceScanExec {
    pub(super) reading: ScanSpec,
    shares: Arc<dyn ExecutionPlan>,
    opener: Opener,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SourceScanExec {
    pub fn new(reading: ScanSpec, schema: SchemaRef, shares: Arc<dyn ExecutionPlan>, opener: Opener) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(shares.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { reading, shares, opener, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    fn open(&self, share: u64) -> runjoin::Result<Cursor> {
        let ScanSpec { location, columns, shares, .. } = &self.reading;
        let (source, schema) = ((self.opener)(location)?, self.schema());
        let found = source.schema();
        let found = columns.iter().map(|&column| found.fields().get(column as usize));
        if !found.eq(schema.fields().iter().map(Some)) {
            let path = location.path();
            return Err(Error::Data(format!("{} has other columns on an executor", path.display())));
        }
        let scan = source.scan(&request(columns))?;
        Ok(Cursor {
            part: scan.part(share as usize)?,
            scan,
            index: share as usize,
            step: *shares as usize,
            schema,
        })
    }
}

/// How far a share has been read.
struct Cursor {
    scan: Box<dyn Scan>,
    part: Option<Box<dyn Part>>,
    index: usize,
    step: usize,
    schema: SchemaRef,
}

impl Cursor {
    fn next(mut self) -> runjoin::Result<Option<(RecordBatch, Self)>> {
        while let Some(part) = &mut self.part {
            if let Some(block) = part.next()? {
                let rows = RecordBatchOptions::new().with_row_count(Some(block.rows()));
                let columns = block.arrays(self.schema.fields().len())?;
                return Ok(Some((
                    RecordBatch::try_new_with_options(self.schema.clone(), columns, &rows)?,
                    self,
                )));
            }
            self.index += self.step;
            self.part = self.scan.part(self.index)?;
        }
        Ok(None)
    }
}

impl fmt::Debug for SourceScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for SourceScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, schema) = (self.reading.location.path(), self.schema());
        if format == DisplayFormatType::TreeRender {
            return write!(f, "path={}", path.display());
        }
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "{}: path={}, projection=[{}]", self.name(), path.display(), names.join(", "))
    }
}

impl ExecutionPlan for SourceScanExec {
    fn name(&self) -> &str {
        "SourceScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.shares]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.reading.clone(), self.schema(), children.remove(0), self.opener.clone())))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let pieces = if args.partition().is_some() { self.reading.shares } else { 1 };
        let about = |all: Option<u64>| {
            all.map_or(Precision::Absent, |all| Precision::Inexact((all / pieces) as usize))
        };
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(
            unknown.with_num_rows(about(self.reading.rows)).with_total_byte_size(about(self.reading.bytes)),
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let numbers = |batch: RecordBatch| batch.column(0).as_primitive::<UInt64Type>().values().to_vec();
        let shares = self.shares.execute(partition, context)?;
        let shares = shares.map_ok(move |batch| stream::iter(numbers(batch)).map(Result::Ok)).try_flatten();
        let scan = self.clone();
        let cursors = shares.and_then(move |share| {
            let scan = scan.clone();
            async move { blocking(move || scan.open(share)).await.map_err(to_datafusion) }
        });
        let step = |cursor: Cursor| async { blocking(|| cursor.next()).await.map_err(to_datafusion) };
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = cursors.map_ok(move |cursor| stream::try_unfold(cursor, step)).try_flatten();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
