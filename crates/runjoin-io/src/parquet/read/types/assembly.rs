//! How the crate's reader puts one column together from its pages, and what is then left to do.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{Field, FieldRef};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Repetition};
use parquet::column::page::PageReader;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use runjoin_arrays::meaning;

use super::calendar::Rebase;
use crate::parquet::format::annotations::{Nodes, annotated, map_nodes};
use crate::parquet::format::{FormatResult, interval};
use crate::parquet::read::general::GeneralCursor;

/// A change to the values of one primitive column, after the crate has decoded them.
#[derive(Clone, Copy)]
pub enum LeafConversion {
    Interval,
    Rebase(Rebase),
}

/// The way from the pages of one field of the schema to its Arrow values.
pub struct Assembly {
    /// Its primitive columns.
    pub leaves: Range<usize>,
    /// The Parquet type that the crate is shown, and the field that it is asked for.
    root: TypePtr,
    decoded: FieldRef,
    finish: Option<Arc<Finish>>,
    levels: OnceLock<FieldLevels>,
    entry_levels: OnceLock<FieldLevels>,
}

/// From what the crate decodes to the values of `field`.
pub struct Finish {
    field: FieldRef,
    /// For some of its primitive columns, counted from its first.
    conversions: Vec<(usize, LeafConversion)>,
}

impl Assembly {
    /// The assembly of `field` from the Parquet field `root`, for which the crate would by itself give `inferred`.
    pub fn new(
        mut root: TypePtr,
        leaves: Range<usize>,
        inferred: &FieldRef,
        field: &FieldRef,
        conversions: Vec<(usize, LeafConversion)>,
    ) -> FormatResult<Self> {
        let is_interval = |leaf: usize| {
            conversions.iter().any(|own| matches!(own, &(own, LeafConversion::Interval) if own == leaf))
        };
        let mut decoded = field.clone();
        if !conversions.is_empty() {
            let as_bytes = |field: Field, node: &TypePtr, leaf| match node.is_primitive() && is_interval(leaf)
            {
                true => field.with_data_type(interval::BYTES),
                false => field,
            };
            decoded = Nodes::of(&root).map_fields(field, as_bytes).into();
            root = map_nodes(&root, &mut 0, &mut |node, leaves| match node.is_primitive()
                && is_interval(leaves.start)
            {
                true => annotated(&node, None, ConvertedType::NONE),
                false => Ok(node),
            })?;
        }
        // The crate cannot give some legacy layouts of lists in any type but the one that it infers.
        if decoded.data_type() != inferred.data_type() && levels_of(root.clone(), &decoded).is_err() {
            decoded = parquet_to_arrow_schema(&schema_of(root.clone())?, None)?.fields()[0].clone();
        }
        let needs_finish = !conversions.is_empty() || decoded.data_type() != field.data_type();
        let finish = needs_finish.then(|| Arc::new(Finish { field: field.clone(), conversions }));
        let (levels, entry_levels) = Default::default();
        Ok(Self { leaves, root, decoded, finish, levels, entry_levels })
    }

    /// Whether its pages and statistics mean what any reader would take them to.
    pub fn is_as_stored(&self) -> bool {
        self.finish.is_none()
    }

    /// A cursor over `rows` of the chunks that `leaves` read, `step` rows at a time.
    pub fn cursor(
        &self,
        metadata: &ParquetMetaData,
        leaves: Vec<Box<dyn PageReader>>,
        rows: Range<usize>,
        step: usize,
    ) -> FormatResult<GeneralCursor> {
        let levels = once(&self.levels, || levels_of(self.root.clone(), &self.decoded))?;
        GeneralCursor::new(metadata, levels, self.finish.clone(), leaves, rows, step)
    }

    /// The `count` entries of a flat column's dictionary, which `page` shows as a page of values.
    pub fn entries(
        &self,
        metadata: &ParquetMetaData,
        page: Box<dyn PageReader>,
        count: usize,
    ) -> FormatResult<ArrayRef> {
        let levels = once(&self.entry_levels, || self.entry_levels())?;
        GeneralCursor::new(metadata, levels, self.finish.clone(), vec![page], 0..count, count)?.next()
    }

    fn entry_levels(&self) -> FormatResult<FieldLevels> {
        let column = schema_of(self.root.clone())?.column(0);
        let required = Type::primitive_type_builder("entry", column.physical_type())
            .with_repetition(Repetition::REQUIRED)
            .with_logical_type(column.logical_type_ref().cloned())
            .with_converted_type(column.converted_type())
            .with_length(column.type_length())
            .with_precision(column.type_precision())
            .with_scale(column.type_scale())
            .build()?;
        levels_of(required.into(), &Field::new("entry", self.decoded.data_type().clone(), false).into())
    }
}

impl Finish {
    pub fn apply(&self, decoded: &ArrayRef) -> FormatResult<ArrayRef> {
        self.convert(decoded, &self.field, None, &mut 0)
    }

    /// `outer` has the nulls of the structs around `array`, under which its values are any bits.
    fn convert(
        &self,
        array: &ArrayRef,
        to: &Field,
        outer: Option<&NullBuffer>,
        next_leaf: &mut usize,
    ) -> FormatResult<ArrayRef> {
        let nulls = NullBuffer::union(outer, array.nulls());
        let fields = meaning::children(to.data_type());
        if fields.is_empty() {
            let leaf = std::mem::replace(next_leaf, *next_leaf + 1);
            let typed = || runjoin_arrays::encoding::cast(array, to.data_type());
            return match self.conversions.iter().find(|(own, _)| *own == leaf) {
                Some((_, LeafConversion::Interval)) => Ok(interval::decode(array)),
                Some((_, LeafConversion::Rebase(rebase))) => {
                    rebase.apply(&typed()?, nulls.as_ref(), self.field.name())
                }
                None => Ok(typed()?),
            };
        }
        let (data, outer) = (array.to_data(), nulls.filter(|_| array.as_struct_opt().is_some()));
        let children = (data.child_data().iter().zip(&fields))
            .map(|(child, field)| {
                Ok(self.convert(&make_array(child.clone()), field, outer.as_ref(), next_leaf)?.into_data())
            })
            .collect::<FormatResult<_>>()?;
        Ok(make_array(data.into_builder().data_type(to.data_type().clone()).child_data(children).build()?))
    }
}

fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> FormatResult<T>) -> FormatResult<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

fn schema_of(root: TypePtr) -> FormatResult<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(Type::group_type_builder("").with_fields(vec![root]).build()?.into()))
}

/// How to assemble the Parquet field `root` as the Arrow field `field`.
fn levels_of(root: TypePtr, field: &FieldRef) -> FormatResult<FieldLevels> {
    let schema = schema_of(root)?;
    // The crate does not take back as a hint every type that it infers from a legacy layout.
    let is_inferred = parquet_to_arrow_schema(&schema, None)?.field(0).data_type() == field.data_type();
    let hint = (!is_inferred).then(|| vec![field.clone()].into());
    Ok(parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), hint.as_ref())?)
}
