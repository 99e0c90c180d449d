//! Parquet files under DataFusion's scan.
//!
//! DataFusion's own listing table takes a footer's `sorting_columns` as the order of the rows, and then drops
//! sorts. A footer may lie, so this table declares no order.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ScalarValue, Statistics};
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
use datafusion::physical_plan::ExecutionPlan;
use runjoin::Source;
use runjoin_io::{Listed, Listing};

#[derive(Debug)]
pub struct ParquetTable {
    schema: TableSchema,
    files: Vec<PartitionedFile>,
    statistics: Statistics,
}

impl ParquetTable {
    /// `None` unless DataFusion reads every file at `path` as Parquet, with the columns that `source` has.
    /// Files that differ in their columns, and pipes, are left to runjoin's reader.
    pub async fn of(path: &Path, source: &dyn Source, state: &SessionState) -> Option<Self> {
        if source.is_text() || path == Path::new("-") {
            return None;
        }
        let store = state.runtime_env().object_store(ObjectStoreUrl::local_filesystem()).ok()?;
        let format = format(state);
        let mut declared = Schema::new(source.schema().fields().clone());
        if format.force_view_types() {
            declared = transform_schema_to_view(&declared);
        }
        let (mut schema, mut files) = (None, Vec::new());
        for Listed { path, partition } in files_at(path)? {
            if !path.is_file() {
                return None;
            }
            let object =
                store.head(&object_store::path::Path::from_filesystem_path(path).ok()?).await.ok()?;
            let found = format.infer_schema(state, &store, std::slice::from_ref(&object)).await.ok()?;
            let schema: &TableSchema = schema.get_or_insert_with(|| {
                let (own, partitions) =
                    declared.fields().split_at(found.fields().len().min(declared.fields().len()));
                let own = Arc::new(Schema::new(own.to_vec()));
                TableSchemaBuilder::from(&own).with_table_partition_cols(partitions.to_vec()).build()
            });
            if !columns(found.fields()).eq(columns(schema.file_schema().fields())) {
                return None;
            }
            let values = schema.table_partition_cols().iter().map(|field| {
                let (_, value) = partition.iter().rfind(|(name, _)| name == field.name())?;
                ScalarValue::Utf8(value.clone()).cast_to(field.data_type()).ok()
            });
            let file =
                PartitionedFile::new_from_meta(object).with_partition_values(values.collect::<Option<_>>()?);
            let statistics =
                format.infer_stats(state, &store, schema.file_schema().clone(), &file.object_meta);
            let statistics = Arc::new(statistics.await.ok()?);
            files.push(file.with_statistics(statistics));
        }
        let schema = schema?;
        let each = files.iter().filter_map(|file| file.statistics.as_deref());
        let statistics = Statistics::try_merge_iter(each, schema.table_schema()).ok()?;
        Some(Self { schema, files, statistics })
    }
}

fn files_at(path: &Path) -> Option<Vec<Listed>> {
    let alone = || vec![Listed { path: path.into(), partition: Vec::new() }];
    Some(Listing::of(path).ok()?.map_or_else(alone, |listing| listing.files))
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
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters reach the scan later, when the physical plan is optimised.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let format = format(state);
        let groups = FileGroup::new(self.files.clone()).split_files(state.config().target_partitions());
        let scan = FileScanConfigBuilder::new(
            ObjectStoreUrl::local_filesystem(),
            format.file_source(self.schema.clone()),
        )
        .with_file_groups(groups)
        .with_statistics(self.statistics.clone())
        .with_projection_indices(projection.cloned())?
        .with_limit(limit);
        format.create_physical_plan(state, scan.build()).await
    }
}
