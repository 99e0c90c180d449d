//! Reading one of the tables to compare, as canonical values.

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{DataType, Schema, SchemaRef};

use crate::error::Result;
use crate::gather::{Allowance, Gathered};
use crate::input::Input;
use crate::job::Job;
use crate::output::{Outbox, OutputColumns, Pick};
use crate::runs::{physical_len, value_type};
use crate::size::physical_bytes;
use crate::source::{ReadAs, ScanColumn, Source};
use crate::text;
use crate::tools::content::{Canonical, Cells};
use crate::tools::pass;

/// About what a cell takes beyond the value that it is made from.
const CELL_BYTES: usize = 24;

/// Consecutive rows of a table.
pub struct Rows {
    pub len: usize,
    pub columns: Vec<Cells>,
}

pub struct Reading {
    pub input: Input,
    pub schema: SchemaRef,
    /// For each column that is text read as a type, where a block has the text itself.
    texts: Vec<Option<usize>>,
}

impl Reading {
    pub fn new(source: &Arc<dyn Source>, other: &dyn Source) -> Result<Self> {
        let (schema, theirs) = (source.schema(), other.schema());
        let form = |index: usize| match theirs.fields().get(index) {
            Some(field) if source.is_text() => {
                text_form(schema.field(index).data_type(), value_type(field.data_type()), other.is_text())
            }
            _ => ReadAs::Declared,
        };
        let mut wanted: Vec<_> =
            (0..schema.fields().len()).map(|index| ScanColumn { index, read_as: form(index) }).collect();
        let mut texts = vec![None; wanted.len()];
        for (index, text) in texts.iter_mut().enumerate() {
            if matches!(wanted[index].read_as, ReadAs::Type(_)) {
                *text = Some(wanted.len());
                wanted.push(ScanColumn { index, read_as: ReadAs::Text });
            }
        }
        Ok(Self { input: pass::open(source, &wanted, true)?, schema, texts })
    }

    /// Calls `each` on all rows, in parallel. What it sends runs in their order.
    pub fn read(
        self,
        job: &Job,
        each: impl Fn(Rows, &mut dyn Outbox) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let Self { input, texts, .. } = self;
        let no_columns = OutputColumns::of_block(Arc::new(Schema::empty()));
        pass::visit(job, input, no_columns, move |recipe, out| {
            recipe.in_pieces(false, |piece, allowance| {
                Ok(each(rows_of(pass::pick_of(piece), &texts, allowance)?, out)?)
            })
        })
    }
}

/// How to read text whose own reading is `own`, to compare it with values of the type `theirs`.
fn text_form(own: &DataType, theirs: &DataType, they_are_text: bool) -> ReadAs {
    match () {
        () if own == theirs || (they_are_text && own.is_numeric() && theirs.is_numeric()) => ReadAs::Declared,
        () if they_are_text || theirs.is_string() || !text::is_readable(theirs) => ReadAs::Text,
        () => ReadAs::Type(theirs.clone()),
    }
}

fn rows_of(pick: &Pick, texts: &[Option<usize>], allowance: &mut Allowance) -> Gathered<Rows> {
    let mut arrays = Vec::new();
    for index in 0..pick.block.width() {
        let array = pick.block.column(index)?.take(&pick.rows, allowance)?;
        allowance.spend(physical_bytes(&array) + CELL_BYTES * physical_len(&array))?;
        arrays.push(array);
    }
    let columns =
        arrays.iter().zip(texts).map(|(array, text)| match text.map(|position| &arrays[position]) {
            // Text that is no value of the type must not pass for a null.
            Some(text) if text.logical_null_count() < array.logical_null_count() => {
                let (typed, text) = (Canonical::of(array)?, Canonical::of(text)?);
                let either =
                    |row: usize| if typed.get(row).is_empty() { text.get(row) } else { typed.get(row) };
                Ok(Cells::of_rows(Canonical::from_fn(array.len(), |row, out| {
                    out.extend_from_slice(either(row))
                })))
            }
            _ => Cells::of(array),
        });
    Ok(Rows { len: pick.rows.len(), columns: columns.collect::<Result<_>>()? })
}
