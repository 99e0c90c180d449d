//! A source under another description of the same columns.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use runjoin::{Result, Source};
use runjoin_arrays::meaning::with_declared_categories;
use runjoin_runtime::limits::RowLimit;
use runjoin_table::source::{Facts, Scan, ScanColumn, ScanRequest, categories_of};

/// A table as SQL sees it: CSV has only its types, not its spelling.
pub struct Relabelled {
    source: Arc<dyn Source>,
    schema: SchemaRef,
}

impl Relabelled {
    /// `source` with each column named by its position.
    pub fn numbered(source: &Arc<dyn Source>) -> Arc<dyn Source> {
        let schema = source.schema();
        let fields = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(at, field)| Field::clone(field).with_name(at.to_string()));
        Self::with(source.clone(), fields.collect())
    }

    /// `source` with the categories of its ordered columns on their fields, since DataFusion's operators rebuild
    /// dictionaries in any order.
    pub fn with_categories(mut source: Arc<dyn Source>) -> Result<Arc<dyn Source>> {
        let schema = source.schema();
        if schema.fields().iter().all(|field| field.dict_is_ordered() != Some(true)) {
            return Ok(source);
        }
        let mut fields = Vec::new();
        for (index, field) in schema.fields().iter().map(|field| Field::clone(field)).enumerate() {
            let can_read = runjoin_arrays::meaning::refusal(&field).is_none();
            fields.push(
                match can_read
                    .then(|| categories_of(&mut source, index, RowLimit::default()))
                    .transpose()?
                    .flatten()
                {
                    Some(categories) => with_declared_categories(field, &categories),
                    None => field,
                },
            );
        }
        Ok(Self::with(source, fields))
    }

    fn with(source: Arc<dyn Source>, fields: Vec<Field>) -> Arc<dyn Source> {
        Arc::new(Self { source, schema: Arc::new(Schema::new(fields)) })
    }
}

impl Source for Relabelled {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        self.source.facts(columns)
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        self.source.scan(request)
    }

    fn notes(&self) -> Vec<String> {
        self.source.notes()
    }
}
