//! Laying given values out as a valid array, as untidily as Arrow allows: sliced at every depth, with
//! leftovers under nulls, unused and repeated dictionary entries, and runs that could have been merged.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::{Array, ArrayRef, NullArray, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, UnionFields, UnionMode};
use num_bigint::Sign;

use super::Gen;
use super::values::Half;
use crate::value::{Grid, Value};

impl Gen {
    /// An array of `values`, or `None` if they are too many for the codes or run ends of `field`.
    pub fn array(&mut self, field: &Field, values: &[Value]) -> Option<ArrayRef> {
        let [before, after] = [(); 2].map(|()| {
            let len = self.pick(&[0, 0, 0, 1, 3]);
            self.values(field, len)
        });
        let padded = [&before, values, &after].concat();
        Some(self.unsliced(field, &padded)?.slice(before.len(), values.len()))
    }

    /// `rows` as columns in chunks of random lengths, which are either arrays of their own or slices of one.
    pub fn chunks(&mut self, fields: &[Arc<Field>], rows: &[Vec<Value>]) -> Vec<Vec<ArrayRef>> {
        let columns_of = |random: &mut Self, part: Range<usize>| -> Option<Vec<ArrayRef>> {
            let values =
                |column: usize| rows[part.clone()].iter().map(|row| row[column].clone()).collect::<Vec<_>>();
            fields.iter().enumerate().map(|(column, field)| random.array(field, &values(column))).collect()
        };
        let whole = if self.one_in(3) { columns_of(self, 0..rows.len()) } else { None };
        let (mut pending, mut chunks) = (self.cuts(rows.len()), Vec::new());
        while let Some(part) = pending.pop() {
            let sliced =
                whole.as_ref().map(|whole| whole.iter().map(|a| a.slice(part.start, part.len())).collect());
            match sliced.or_else(|| columns_of(self, part.clone())) {
                Some(columns) => chunks.push(columns),
                None => {
                    let middle = part.start + part.len() / 2;
                    pending.extend([part.start..middle, middle..part.end]);
                }
            }
        }
        chunks.reverse();
        chunks
    }

    fn unsliced(&mut self, field: &Field, values: &[Value]) -> Option<ArrayRef> {
        let out = ArrayData::builder(field.data_type().clone()).len(values.len());
        let out = match field.data_type() {
            Null => return Some(Arc::new(NullArray::new(values.len()))),
            Dictionary(codes, entries) => self.dictionary(
                out,
                codes,
                &Field::new("", DataType::clone(entries), field.is_nullable()),
                values,
            )?,
            RunEndEncoded(ends, runs) => self.runs(
                out,
                ends.data_type(),
                &Field::clone(runs).with_nullable(field.is_nullable()),
                values,
            )?,
            Union(members, mode) => self.union(out, members, *mode, values)?,
            other => {
                let nulls: NullBuffer = values.iter().map(|value| *value != Value::Null).collect();
                let fill =
                    |value: &Value| if *value == Value::Null { self.present(other) } else { value.clone() };
                let filled: Vec<Value> = values.iter().map(fill).collect();
                self.content(out.nulls(Some(nulls)), other, &filled)?
            }
        };
        Some(make_array(out.align_buffers(true).build().expect("generated arrays are valid")))
    }

    fn child(&mut self, field: &Field, values: &[Value]) -> Option<ArrayData> {
        Some(self.array(field, values)?.to_data())
    }

    fn content(
        &mut self,
        out: ArrayDataBuilder,
        data_type: &DataType,
        values: &[Value],
    ) -> Option<ArrayDataBuilder> {
        let large = matches!(data_type, LargeUtf8 | LargeBinary | LargeList(_) | LargeListView(_));
        let offset_width = if large { 8 } else { 4 };
        let offsets = |lens: Vec<usize>| {
            let ends = lens.into_iter().scan(0, |end, len| {
                *end += len;
                Some(*end)
            });
            integers([0].into_iter().chain(ends), offset_width)
        };
        let all_items = || values.iter().flat_map(items).cloned().collect::<Vec<_>>();
        let all_bytes = || values.iter().flat_map(|value| encode(value, data_type)).collect::<Buffer>();
        Some(match data_type {
            Boolean => out.add_buffer(
                BooleanBuffer::from_iter(values.iter().map(|v| *v == Value::Bool(true))).into_inner(),
            ),
            Utf8 | Binary | LargeUtf8 | LargeBinary => out
                .add_buffer(offsets(values.iter().map(|v| encode(v, data_type).len()).collect()))
                .add_buffer(all_bytes()),
            Utf8View | BinaryView => {
                let mut views = BinaryViewBuilder::new().with_fixed_block_size(self.pick(&[32, 4096]));
                values.iter().for_each(|value| views.append_value(encode(value, data_type)));
                out.buffers(views.finish().to_data().buffers().to_vec())
            }
            List(item) | LargeList(item) | Map(item, _) => out
                .add_buffer(offsets(values.iter().map(|value| items(value).len()).collect()))
                .add_child_data(self.child(item, &all_items())?),
            FixedSizeList(item, _) => out.add_child_data(self.child(item, &all_items())?),
            ListView(item) | LargeListView(item) => {
                let (mut shuffled, mut starts, mut stored) = (values.to_vec(), HashMap::new(), Vec::new());
                self.shuffle(&mut shuffled);
                for list in &shuffled {
                    starts.entry(list).or_insert_with(|| {
                        stored.extend_from_slice(items(list));
                        stored.len() - items(list).len()
                    });
                }
                out.add_buffer(integers(values.iter().map(|list| starts[list]), offset_width))
                    .add_buffer(integers(values.iter().map(|list| items(list).len()), offset_width))
                    .add_child_data(self.child(item, &stored)?)
            }
            Struct(fields) => {
                let column =
                    |i: usize| values.iter().map(|value| items(value)[i].clone()).collect::<Vec<_>>();
                let children = fields.iter().enumerate().map(|(i, field)| self.child(field, &column(i)));
                out.child_data(children.collect::<Option<_>>()?)
            }
            _ => out.add_buffer(all_bytes()),
        })
    }

    fn dictionary(
        &mut self,
        out: ArrayDataBuilder,
        code_type: &DataType,
        entry: &Field,
        values: &[Value],
    ) -> Option<ArrayDataBuilder> {
        let has_null_entry = self.one_in(2);
        let valid: Vec<bool> =
            values.iter().map(|v| *v != Value::Null || (has_null_entry && !self.one_in(4))).collect();
        let mut entries: Vec<Value> =
            values.iter().zip(&valid).filter(|(_, valid)| **valid).map(|(v, _)| v.clone()).collect();
        entries.sort();
        entries.dedup();
        for _ in 0..self.pick(&[0, 0, 2, 6]) {
            let repeated = !entries.is_empty() && self.one_in(2);
            entries.push(if repeated { self.pick(&entries) } else { self.value(entry) });
        }
        let width = code_type.primitive_width()?;
        if entries.len() > 1 << (8 * width.min(4) - usize::from(code_type.is_signed_integer())) {
            return None;
        }
        self.shuffle(&mut entries);
        let mut codes_of: HashMap<&Value, Vec<usize>> = HashMap::new();
        entries.iter().enumerate().for_each(|(code, value)| codes_of.entry(value).or_default().push(code));
        let code = |(value, &valid)| {
            if valid { self.pick(&codes_of[value]) } else { self.pick(&[0, 100, usize::MAX]) }
        };
        let codes = integers(values.iter().zip(&valid).map(code), width);
        Some(out.nulls(Some(valid.into())).add_buffer(codes).add_child_data(self.child(entry, &entries)?))
    }

    fn runs(
        &mut self,
        out: ArrayDataBuilder,
        end_type: &DataType,
        run: &Field,
        values: &[Value],
    ) -> Option<ArrayDataBuilder> {
        if *end_type == Int16 && values.len() > i16::MAX as usize {
            return None;
        }
        let is_end = |&end: &usize| values.get(end) != Some(&values[end - 1]) || self.one_in(8);
        let ends: Vec<usize> = (1..=values.len()).filter(is_end).collect();
        let runs: Vec<Value> = ends.iter().map(|end| values[end - 1].clone()).collect();
        let buffer = integers(ends.into_iter(), end_type.primitive_width()?);
        let ends = ArrayData::builder(end_type.clone()).len(runs.len()).add_buffer(buffer).build().ok()?;
        Some(out.child_data(vec![ends, self.child(run, &runs)?]))
    }

    fn union(
        &mut self,
        out: ArrayDataBuilder,
        members: &UnionFields,
        mode: UnionMode,
        values: &[Value],
    ) -> Option<ArrayDataBuilder> {
        let ids: Vec<i8> = members.iter().map(|(id, _)| id).collect();
        let tag = |value: &Value| match value {
            Value::Member(id, value) => (*id, Value::clone(value)),
            _ => (self.pick(&ids), Value::Null),
        };
        let tagged: Vec<(i8, Value)> = values.iter().map(tag).collect();
        let (mut offsets, mut children) = (vec![0; values.len()], Vec::new());
        for (id, member) in members.iter() {
            let mut own = Vec::new();
            for (row, (tag, value)) in tagged.iter().enumerate() {
                if *tag == id {
                    offsets[row] = own.len();
                    own.push(value.clone());
                } else if mode == UnionMode::Sparse || self.one_in(8) {
                    own.push(self.value(member));
                }
            }
            children.push(self.child(member, &own)?);
        }
        let offsets = (mode == UnionMode::Dense).then(|| integers(offsets.into_iter(), 4));
        Some(
            out.add_buffer(tagged.iter().map(|(id, _)| *id).collect())
                .add_buffers(offsets)
                .child_data(children),
        )
    }
}

fn items(value: &Value) -> &[Value] {
    match value {
        Value::List(items) => items,
        other => panic!("{other:?} is not a list"),
    }
}

fn integers(numbers: impl Iterator<Item = usize>, width: usize) -> Buffer {
    let bytes: Vec<u8> =
        numbers.flat_map(|number| (number as u64).to_le_bytes().into_iter().take(width)).collect();
    Buffer::from_slice_ref(bytes)
}

fn encode(value: &Value, data_type: &DataType) -> Vec<u8> {
    match (value, data_type, Grid::of(data_type)) {
        (Value::Bytes(bytes), ..) => bytes.clone(),
        (Value::Float(bits), Float16, _) => Half::from_f64(f64::from_bits(*bits)).to_le_bytes().into(),
        (Value::Float(bits), Float32, _) => (f64::from_bits(*bits) as f32).to_le_bytes().into(),
        (Value::Float(bits), Float64, _) => bits.to_le_bytes().into(),
        (Value::Exact(exact), _, Some(grid)) => {
            let stored = grid.store(exact);
            let mut bytes = stored.to_signed_bytes_le();
            bytes.resize(
                data_type.primitive_width().unwrap_or(0),
                if stored.sign() == Sign::Minus { 0xff } else { 0 },
            );
            bytes
        }
        _ => panic!("{value:?} is no {data_type}"),
    }
}
