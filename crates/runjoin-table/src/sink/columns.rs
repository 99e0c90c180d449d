//! The output's columns, and where each comes from.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use runjoin_arrays::encoding;
use runjoin_arrays::meaning::{self, Categories};
use runjoin_arrays::size::physical_bytes;

/// A column of one of a recipe's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputColumn {
    /// The number of the input.
    pub input: usize,
    /// Its position in that input's blocks.
    pub column: usize,
}

/// Where an output column's values come from. Each pair has the left and the right of one join.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A column of one input, and null where that has no row.
    Column(InputColumn),
    /// A key, from the left wherever it has the row and else from the right.
    Key {
        /// The key of each side.
        columns: [InputColumn; 2],
        /// Whether keys that match are identical in type and value, so that either side can give them.
        interchangeable: bool,
        /// For a side whose values are given as their text, its field.
        spelled: [Option<FieldRef>; 2],
    },
    /// Which of two inputs have the row, in words.
    Indicator {
        /// The number of each.
        inputs: [usize; 2],
        /// Whether a left row by itself is one that matched, as in a semi join.
        left_rows_match: bool,
    },
    /// Whether both of these inputs have the row, as a Boolean.
    Mark([usize; 2]),
}

/// The output's columns.
#[derive(Debug)]
pub struct OutputColumns {
    /// Their names, and the layouts in which they are given.
    pub schema: SchemaRef,
    /// For each column.
    pub origins: Vec<Origin>,
    /// Each column's type before it is given another layout.
    pub kept_types: Vec<DataType>,
    /// For each column that is an ordered dictionary.
    pub categories: Vec<Option<Categories>>,
}

impl OutputColumns {
    /// Columns that keep their layouts.
    pub fn new(schema: SchemaRef, origins: Vec<Origin>) -> Self {
        Self {
            kept_types: schema.fields().iter().map(|field| field.data_type().clone()).collect(),
            categories: vec![None; origins.len()],
            schema,
            origins,
        }
    }

    /// The same columns, ordered just where they have `categories`. Nothing keeps the order of a nested dictionary.
    pub fn with_categories(&self, categories: Vec<Option<Categories>>) -> Self {
        let fields = self.schema.fields().iter().zip(&categories).map(|(field, categories)| {
            let unordered = meaning::map_fields(field, &mut |field| field.with_dict_is_ordered(false));
            unordered.with_dict_is_ordered(categories.is_some())
        });
        let fields = fields.collect();
        Self { categories, ..self.with_fields(fields) }
    }

    /// The memory that the categories of all ordered columns take.
    pub fn category_bytes(&self) -> usize {
        self.categories
            .iter()
            .flatten()
            .filter_map(Categories::values)
            .map(|values| physical_bytes(values))
            .sum()
    }

    /// The first columns of the first input.
    pub fn of_block(schema: SchemaRef) -> Self {
        let origins = (0..schema.fields().len())
            .map(|column| Origin::Column(InputColumn { input: 0, column }))
            .collect();
        Self::new(schema, origins)
    }

    /// Whether the order of pairs decides how long some column's runs are: those that are made, and those that are
    /// gathered from the input `build`.
    pub fn has_runs_of_pairs(&self, build: usize) -> bool {
        let has_runs = |data_type: &DataType| matches!(data_type, DataType::RunEndEncoded(..));
        let mut columns = self.schema.fields().iter().zip(&self.kept_types).zip(&self.origins);
        columns.any(|((field, kept), origin)| {
            let is_built = matches!(origin, Origin::Column(column) if column.input == build);
            has_runs(field.data_type()) && (is_built || !has_runs(kept))
        })
    }

    /// The same columns in other layouts.
    pub fn with_types(&self, types: impl IntoIterator<Item = DataType>) -> Self {
        let fields = self.schema.fields().iter().zip(types);
        self.with_fields(fields.map(|(field, data_type)| encoding::retyped(field, data_type)).collect())
    }

    /// The same columns under other names.
    pub fn with_names(&self, name: impl Fn(usize) -> String) -> Self {
        let fields = self.schema.fields().iter().enumerate();
        self.with_fields(fields.map(|(column, field)| Field::clone(field).with_name(name(column))).collect())
    }

    fn with_fields(&self, fields: Fields) -> Self {
        Self {
            schema: Arc::new(Schema::new(fields)),
            origins: self.origins.clone(),
            kept_types: self.kept_types.clone(),
            categories: self.categories.clone(),
        }
    }
}
