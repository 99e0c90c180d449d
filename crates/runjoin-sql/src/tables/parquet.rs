//! Parquet files under DataFusion's scan.
//!
//! DataFusion's own listing table takes a footer's `sorting_columns` as the order of the rows, and then drops
//! sorts. A footer may lie, so this table declares no order.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, Statistics, project_schema};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::{ParquetFormat, transform_schema_to_view};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::{TableSchema, TableSchemaBuilder};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::object_store::{self, ObjectStoreExt};
use datafusion::physical_expr::expressions::{Column, cast};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::FutureExt;
use futures::future::join_all;
use runjoin::Source;
use runjoin_io::parquet::ParquetSource;
use runjoin_io::{Listed, Listing};
use tokio::sync::OnceCell;

use super::source::SourceTable;

/// Footers that are read at once. Each read waits for a thread several times.
const OPEN_AT_ONCE: usize = 16;

#[derive(Debug)]
struct ParquetTable {
    schema: SchemaRef,
    listed: Vec<Listed>,
    /// Found when the table is first scanned, which a join that runs on the files never does.
    files: OnceCell<Option<Files>>,
    /// For files that differ in their columns, or that DataFusion would read otherwise than runjoin.
    fallback: SourceTable,
}

/// The files as DataFusion knows them.
#[derive(Debug)]
struct Files {
    schema: TableSchema,
    each: Vec<PartitionedFile>,
    statistics: Statistics,
}

/// The files at `path`, if they are Parquet. Pipes are not.
pub fn files_at(path: &Path) -> Option<Vec<Listed>> {
    let is_parquet = |Listed { path, .. }: &Listed| {
        let mut magic = [0; 4];
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && &magic == b"PAR1"
    };
    let alone = || vec![Listed { path: path.into(), partition: Vec::new() }];
    let listed = Listing::of(path).ok()?.map_or_else(alone, |listing| listing.files);
    (path != Path::new("-") && listed.first().is_some_and(is_parquet)).then_some(listed)
}

/// The table of the `listed` files, which `fallback` reads unless DataFusion gives the same values.
pub fn table(listed: Vec<Listed>, fallback: SourceTable, state: &SessionState) -> Arc<dyn TableProvider> {
    let mut schema = Schema::new(fallback.schema().fields().clone());
    if format(state).force_view_types() {
        schema = transform_schema_to_view(&schema);
    }
    Arc::new(ParquetTable { schema: Arc::new(schema), listed, files: OnceCell::new(), fallback })
}

impl Files {
    /// `None` unless DataFusion reads every file as Parquet, with the columns `declared`.
    async fn of(listed: &[Listed], declared: &Schema, state: &dyn Session) -> Option<Self> {
        let store = &state.runtime_env().object_store(ObjectStoreUrl::local_filesystem()).ok()?;
        let format = &format(state);
        let footer = async |path: &Path| {
            let place =
                object_store::path::Path::from_filesystem_path(path).ok().filter(|_| path.is_file())?;
            let object = store.head(&place).await.ok()?;
            let stored = stored_columns(path, format.force_view_types())?;
            let found = format.infer_schema(state, store, std::slice::from_ref(&object)).await.ok()?;
            columns(found.fields()).eq(columns(stored.fields())).then_some((found, object))
        };
        declared
            .fields()
            .iter()
            .all(|field| runjoin_arrays::meaning::refusal(field).is_none())
            .then_some(())?;
        let (first, _) = footer(&listed.first()?.path).await?;
        let (own, partitions) = declared.fields().split_at(first.fields().len().min(declared.fields().len()));
        let own = Arc::new(Schema::new(own.to_vec()));
        let schema = TableSchemaBuilder::from(&own).with_table_partition_cols(partitions.to_vec()).build();

        let describe = async |Listed { path, partition }: &Listed| {
            let (found, object) = footer(path).await?;
            columns(found.fields()).eq(columns(own.fields())).then_some(())?;
            let values = partitions.iter().map(|field| {
                let (_, value) = partition.iter().rfind(|(name, _)| name == field.name())?;
                ScalarValue::Utf8(value.clone()).cast_to(field.data_type()).ok()
            });
            let values = values.collect::<Option<_>>()?;
            let statistics = Arc::new(format.infer_stats(state, store, own.clone(), &object).await.ok()?);
            Some(
                PartitionedFile::new_from_meta(object)
                    .with_partition_values(values)
                    .with_statistics(statistics),
            )
        };
        let mut each = Vec::new();
        for some in listed.chunks(OPEN_AT_ONCE) {
            let described: Vec<_> = some.iter().map(|file| describe(file).boxed()).collect();
            each.extend(join_all(described).await.into_iter().collect::<Option<Vec<_>>>()?);
        }
        let statistics = each.iter().filter_map(|file| file.statistics.as_deref());
        let statistics = Statistics::try_merge_iter(statistics, schema.table_schema()).ok()?;
        Some(Self { schema, each, statistics })
    }
}

/// `plan` with its columns in the layouts of `schema`.
fn conformed(plan: Arc<dyn ExecutionPlan>, schema: &Schema) -> Result<Arc<dyn ExecutionPlan>> {
    let given = plan.schema();
    let columns = schema.fields().iter().enumerate().map(|(at, field)| {
        let column = Arc::new(Column::new(field.name(), at));
        Ok((cast(column, &given, field.data_type().clone())?, field.name().clone()))
    });
    Ok(Arc::new(ProjectionExec::try_new(columns.collect::<Result<Vec<_>>>()?, plan)?))
}

/// The columns of the file at `path` as runjoin reads them, unless that takes more than decoding.
fn stored_columns(path: &Path, as_views: bool) -> Option<Schema> {
    let file = ParquetSource::open(String::new(), File::open(path).ok()?)
        .ok()
        .filter(ParquetSource::is_as_stored)?;
    Some(if as_views { transform_schema_to_view(&file.schema()) } else { Schema::clone(&file.schema()) })
}

fn columns(fields: &Fields) -> impl Iterator<Item = (&String, &DataType)> {
    fields.iter().map(|field| (field.name(), field.data_type()))
}

fn format(state: &dyn Session) -> ParquetFormat {
    ParquetFormat::new().with_options(state.default_table_options().parquet)
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters reach the scan later, when the physical plan is optimised.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(files) = self.files.get_or_init(|| Files::of(&self.listed, &self.schema, state)).await
        else {
            let plan = self.fallback.scan(state, projection, filters, limit).await?;
            return conformed(plan, &*project_schema(&self.schema, projection)?);
        };
        let format = format(state);
        let groups = FileGroup::new(files.each.clone()).split_files(state.config().target_partitions());
        let scan = FileScanConfigBuilder::new(
            ObjectStoreUrl::local_filesystem(),
            format.file_source(files.schema.clone()),
        )
        .with_file_groups(groups)
        .with_statistics(files.statistics.clone())
        .with_projection_indices(projection.cloned())?
        .with_limit(limit);
        format.create_physical_plan(state, scan.build()).await
    }
}
