//! Reading one of the tables to compare, as canonical values.

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use runjoin_arrays::gather::{Allowance, Gathered};
use runjoin_arrays::meaning::{self, Meaning};
use runjoin_arrays::runs::{physical_len, value_type};
use runjoin_arrays::size::physical_bytes;
use runjoin_arrays::text;
use runjoin_runtime::Result;
use runjoin_table::sink::{Outbox, OutputColumns};
use runjoin_table::source::{Pick, ReadAs, ScanColumn, Source};

use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::tools::content::{Canonical, CanonicalCells};
use crate::tools::pass;

/// About what a cell takes beyond the value that it is made from.
const CELL_BYTES: usize = 24;

/// Consecutive rows of a table.
pub struct RowWindow {
    pub len: usize,
    pub columns: Vec<CanonicalCells>,
}

pub struct TableReading {
    pub input: Input,
    pub schema: SchemaRef,
    /// For each column that is text read as a type, where a block has the text itself.
    texts: Vec<Option<usize>>,
    /// For each column that means something else than the other table's, its field. It is compared by its text.
    spelled: Vec<Option<FieldRef>>,
}

impl TableReading {
    pub fn new(source: &Arc<dyn Source>, other: &dyn Source) -> Result<Self> {
        let (schema, theirs) = (source.schema(), other.schema());
        let form = |index: usize| match theirs.fields().get(index) {
            Some(field) if source.is_text() && is_spelled(field, schema.field(index)) => ReadAs::Text,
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
        let spelled = schema.fields().iter().enumerate().map(|(index, own)| {
            let is_spelled = theirs.fields().get(index).is_some_and(|other| is_spelled(own, other));
            is_spelled.then(|| meaning::check_spelling(own).map(|()| own.clone())).transpose()
        });
        let spelled = spelled.collect::<Result<_>>()?;
        Ok(Self { input: pass::open(source, &wanted, true)?, schema, texts, spelled })
    }

    /// Calls `each` on all rows, in parallel. What it sends runs in their order.
    pub fn read(
        self,
        job: &Job,
        each: impl Fn(RowWindow, &mut dyn Outbox) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let Self { input, texts, spelled, .. } = self;
        let no_columns = OutputColumns::of_block(Arc::new(Schema::empty()));
        pass::visit(job, input, no_columns, move |recipe, out| {
            recipe.in_pieces(false, |piece, allowance| {
                Ok(each(rows_of(pass::pick_of(piece), &texts, &spelled, allowance)?, out)?)
            })
        })
    }
}

/// Whether the values of `own` are compared with those of `other` by their text, since their storage would mislead.
fn is_spelled(own: &Field, other: &Field) -> bool {
    fn mean_alike(a: &Field, b: &Field) -> bool {
        let [own, theirs] = [a, b].map(|field| meaning::children(value_type(field.data_type())));
        (Meaning::of(a) == Meaning::of(b) || meaning::compare_as_stored(a, b))
            && own.iter().zip(&theirs).all(|(a, b)| mean_alike(a, b))
    }
    meaning::needs_spelling(own) && !mean_alike(own, other)
}

/// How to read text whose own reading is `own`, to compare it with values of the type `theirs`.
fn text_form(own: &DataType, theirs: &DataType, they_are_text: bool) -> ReadAs {
    match () {
        () if own == theirs || (they_are_text && own.is_numeric() && theirs.is_numeric()) => ReadAs::Declared,
        () if they_are_text || theirs.is_string() || !text::is_readable(theirs) => ReadAs::Text,
        () => ReadAs::Type(theirs.clone()),
    }
}

fn rows_of(
    pick: &Pick,
    texts: &[Option<usize>],
    spelled: &[Option<FieldRef>],
    allowance: &mut Allowance,
) -> Gathered<RowWindow> {
    let mut arrays = Vec::new();
    for index in 0..pick.block.width() {
        let array = pick.block.column(index)?.take(&pick.rows, allowance)?;
        allowance.spend(physical_bytes(&array) + CELL_BYTES * physical_len(&array))?;
        arrays.push(match spelled.get(index) {
            Some(Some(field)) => meaning::spell(field, &array)?,
            _ => array,
        });
    }
    let columns =
        arrays.iter().zip(texts).map(|(array, text)| match text.map(|position| &arrays[position]) {
            // Text that is no value of the type must not pass for a null.
            Some(text) if text.logical_null_count() < array.logical_null_count() => {
                let (typed, text) = (Canonical::of(array)?, Canonical::of(text)?);
                let either =
                    |row: usize| if typed.get(row).is_empty() { text.get(row) } else { typed.get(row) };
                Ok(CanonicalCells::of_rows(Canonical::from_fn(array.len(), |row, out| {
                    out.extend_from_slice(either(row))
                })))
            }
            _ => CanonicalCells::of(array),
        });
    Ok(RowWindow { len: pick.rows.len(), columns: columns.collect::<Result<_>>()? })
}
