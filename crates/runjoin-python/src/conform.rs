//! Gives batches the types that a consumer asks for, or can read.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_cast::can_cast_types;
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use runjoin::{Error, Result};
use runjoin_arrays::check;
use runjoin_arrays::encoding::{self, retyped, rewrite, type_without_runs};
use runjoin_arrays::gather::{self, Allowance, Gathered, PieceSize};
use runjoin_arrays::runs::value_type;

/// The most that one batch grows to when its runs are expanded.
const EXPANDED_BYTES: usize = 32 << 20;
const EXPANDED_ROWS: usize = 1 << 20;

runjoin_runtime::word_option! {
    /// A library of data frames.
    Frames, "library" {
        /// It has no runs or list views.
        Polars = "polars",
        /// It cannot take nested views of text either.
        Pandas = "pandas",
    }
}

impl Frames {
    /// `schema` without the layouts that this library lacks, at any depth.
    pub fn schema(self, schema: &Schema) -> SchemaRef {
        let change = |field: &FieldRef| {
            retyped(field, rewrite(&type_without_runs(field.data_type()), &|own| self.readable(own)))
        };
        let fields: Vec<_> = schema.fields().iter().map(change).collect();
        Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
    }

    fn readable(self, data_type: &DataType) -> DataType {
        use DataType::*;
        match data_type {
            Utf8View if self == Self::Pandas => LargeUtf8,
            BinaryView if self == Self::Pandas => LargeBinary,
            ListView(item) | LargeListView(item) => LargeList(item.clone()),
            other => other.clone(),
        }
    }
}

/// Refuses a requested schema that is not another representation of the same columns.
pub fn check_request(own: &Schema, requested: &Schema) -> Result<()> {
    let names =
        |schema: &Schema| schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
    let (has, wants) = (names(own), names(requested));
    if has != wants {
        return Err(Error::Usage(format!(
            "the requested schema has the columns {wants:?}, the result {has:?}"
        )));
    }
    own.fields().iter().zip(requested.fields()).try_for_each(|(field, wanted)| {
        let (from, to) = (field.data_type(), wanted.data_type());
        if from == to || can_cast_types(value_type(from), to) {
            return Ok(());
        }
        Err(Error::Usage(format!("column {:?} is {from}, which cannot be given as {to}", field.name())))
    })
}

/// All of `batch` with the types of `schema`.
pub fn all_rows(batch: RecordBatch, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let (mut pieces, mut rest) = (Vec::new(), Some(batch));
    while let Some(batch) = rest {
        let leading;
        (leading, rest) = split_leading_rows(&batch, schema)?;
        pieces.push(leading);
    }
    Ok(pieces)
}

/// The first rows of `batch` with the types of `schema`, and any that are left since its runs expand to too much.
pub fn split_leading_rows(
    batch: &RecordBatch,
    schema: &SchemaRef,
) -> Result<(RecordBatch, Option<RecordBatch>)> {
    if batch.schema_ref() == schema {
        return Ok((batch.clone(), None));
    }
    let mut size = PieceSize::new(EXPANDED_ROWS, Allowance { bytes: EXPANDED_BYTES, compact: false });
    let (rows, columns) = size.fit(batch.num_rows(), |rows, allowance| {
        let pairs = batch.columns().iter().zip(schema.fields());
        pairs.map(|(column, field)| cast(column.slice(0, rows), field, allowance)).collect()
    })?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let leading = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
    let left = batch.num_rows() - rows;
    Ok((leading, (left > 0).then(|| batch.slice(rows, left))))
}

fn cast(column: ArrayRef, field: &FieldRef, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    let to = field.data_type();
    if column.data_type() == to {
        return Ok(column);
    }
    let plain = gather::expand(&column, allowance)?;
    let from = plain.data_type();
    if from == to {
        return Ok(plain);
    }
    // The column may have passed through unscanned.
    check::everything(&plain)?;
    let refuse =
        |why: &dyn Display| Error::Data(format!("column {:?} cannot be given as {to}: {why}", field.name()));
    let strictly =
        |array: &dyn Array, to: &DataType| encoding::cast(array, to).map_err(|cause| refuse(&cause));
    let cast = strictly(&plain, to)?;
    // Arrow's casts drop fractions and finer units without a word.
    let may_round = from.is_primitive() && value_type(to).is_primitive() && !value_type(to).is_floating();
    if may_round && can_cast_types(to, from) && strictly(&cast, from)?.as_ref() != plain.as_ref() {
        return Err(refuse(&"some values would change").into());
    }
    Ok(cast)
}
