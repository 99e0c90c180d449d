//! Layouts without children: fixed width, bits, bytes with offsets, and views.

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, cast::AsArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, ScalarBuffer, i256};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::DataType;
use foldhash::HashMap;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

use super::kernels::{self, fill_parts};
use super::strings::{Located, copy_stretches, span_of};
use super::{Allowance, Gathered, NO_ROW, Refusal, Selection, Values, bits, concat_bits};

pub(super) fn store(data_type: &DataType, chunks: &[ArrayRef], workers: &Workers) -> Result<Box<dyn Values>> {
    use DataType::*;
    if data_type == &Boolean {
        let bits = chunks.iter().map(|chunk| (chunk.len(), Some(chunk.as_boolean().values())));
        return Ok(Box::new(Bits(concat_bits(bits.collect()))));
    }
    let data: Vec<ArrayData> = chunks.iter().map(|chunk| chunk.to_data()).collect();
    let large = matches!(data_type, LargeUtf8 | LargeBinary);
    Ok(match data_type {
        Null => Box::new(Bits(BooleanBuffer::new_unset(0))),
        Utf8 | Binary
            if data.iter().map(|d| byte_span::<i32>(d).len()).sum::<usize>() <= i32::MAX as usize =>
        {
            Box::new(Bytes::<i32>::new::<i32>(&data, large, workers)?)
        }
        Utf8 | Binary => Box::new(Bytes::<i64>::new::<i32>(&data, large, workers)?),
        LargeUtf8 | LargeBinary => Box::new(Bytes::<i64>::new::<i64>(&data, large, workers)?),
        Utf8View | BinaryView => Box::new(Views::new(&data, workers)?),
        FixedSizeBinary(width) => {
            let width = *width as usize;
            let parts =
                data.iter().map(|d| d.buffers()[0].slice_with_length(d.offset() * width, d.len() * width));
            Box::new(Records { width, bytes: concat(parts.map(Into::into).collect(), workers)? })
        }
        primitive => match primitive.primitive_width() {
            Some(1) => Box::new(Fixed::<u8>::new(&data, workers)?),
            Some(2) => Box::new(Fixed::<u16>::new(&data, workers)?),
            Some(4) => Box::new(Fixed::<u32>::new(&data, workers)?),
            // These two are pairs of narrower fields, and only aligned as such.
            _ if matches!(primitive, Interval(arrow_schema::IntervalUnit::DayTime)) => {
                Box::new(Fixed::<arrow_buffer::IntervalDayTime>::new(&data, workers)?)
            }
            _ if matches!(primitive, Interval(_)) => {
                Box::new(Fixed::<arrow_buffer::IntervalMonthDayNano>::new(&data, workers)?)
            }
            Some(8) => Box::new(Fixed::<u64>::new(&data, workers)?),
            Some(16) => Box::new(Fixed::<i128>::new(&data, workers)?),
            _ => Box::new(Fixed::<i256>::new(&data, workers)?),
        },
    })
}

fn scalars<T: ArrowNativeType>(data: &ArrayData, len: usize) -> ScalarBuffer<T> {
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), len)
}

pub(super) fn concat<T: ArrowNativeType>(
    mut parts: Vec<ScalarBuffer<T>>,
    workers: &Workers,
) -> Result<ScalarBuffer<T>> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let lens: Vec<usize> = parts.iter().map(|part| part.len()).collect();
    Ok(fill_parts(&lens, workers, |part, out| out.extend_from_slice(&parts[part]))?.into())
}

/// `rows`, if a slice of `len` values will do for them. A short one would keep all the rest in memory.
fn shared_rows(rows: &Selection, len: usize, allowance: &Allowance) -> Option<std::ops::Range<usize>> {
    allowance.may_share(rows).filter(|range| 2 * range.len() >= len)
}

fn select<T: ArrowNativeType>(
    values: &ScalarBuffer<T>,
    rows: &Selection,
    allowance: &mut Allowance,
) -> Gathered<Buffer> {
    if let Some(range) = shared_rows(rows, values.len(), allowance) {
        return Ok(values.slice(range.start, range.len()).into_inner());
    }
    allowance.spend(rows.len() * size_of::<T>())?;
    Ok(Buffer::from_vec(kernels::select(values, rows)))
}

#[derive(Debug)]
struct Fixed<T: ArrowNativeType>(ScalarBuffer<T>);

impl<T: ArrowNativeType> Fixed<T> {
    fn new(chunks: &[ArrayData], workers: &Workers) -> Result<Self> {
        concat(chunks.iter().map(|chunk| scalars(chunk, chunk.len())).collect(), workers).map(Self)
    }
}

impl<T: ArrowNativeType> Values for Fixed<T> {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        Ok(out.add_buffer(select(&self.0, rows, allowance)?))
    }

    fn identity(&self, row: usize) -> Option<&[u8]> {
        Some(&self.0.inner()[row * size_of::<T>()..][..size_of::<T>()])
    }

    fn same(&self, row: usize, other: usize) -> Result<bool> {
        // Floats are held as their bits.
        Ok(self.0[row] == self.0[other])
    }
}

/// Fixed-size binary, of any width.
#[derive(Debug)]
struct Records {
    width: usize,
    bytes: ScalarBuffer<u8>,
}

impl Values for Records {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        let total = rows.len() * self.width;
        allowance.spend(total)?;
        let mut bytes = Vec::with_capacity(total);
        for &row in rows.indices() {
            match row {
                NO_ROW => bytes.resize(bytes.len() + self.width, 0),
                _ => bytes.extend_from_slice(&self.bytes[row as usize * self.width..][..self.width]),
            }
        }
        Ok(out.add_buffer(Buffer::from_vec(bytes)))
    }

    fn identity(&self, row: usize) -> Option<&[u8]> {
        Some(&self.bytes[row * self.width..][..self.width])
    }
}

#[derive(Debug)]
struct Bits(BooleanBuffer);

impl Values for Bits {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        allowance.spend(rows.len() / 8)?;
        let bits = bits::select_bits(&self.0, rows);
        Ok(out.add_buffer(rows.present().map_or(bits.clone(), |present| &bits & present.inner()).sliced()))
    }

    fn identity(&self, row: usize) -> Option<&[u8]> {
        Some(if self.0.value(row) { &[1] } else { &[0] })
    }
}

/// Text or binary. `O` may be wider than the type's own offsets, so that chunks can total over 2 GiB.
#[derive(Debug)]
struct Bytes<O: OffsetSizeTrait> {
    offsets: ScalarBuffer<O>,
    data: ScalarBuffer<u8>,
    large: bool,
}

fn byte_span<O: OffsetSizeTrait>(chunk: &ArrayData) -> std::ops::Range<usize> {
    let offsets = chunk.buffer::<O>(0);
    offsets[0].as_usize()..offsets[chunk.len()].as_usize()
}

impl<O: OffsetSizeTrait> Bytes<O> {
    fn new<In: OffsetSizeTrait>(chunks: &[ArrayData], large: bool, workers: &Workers) -> Result<Self> {
        if let ([lone], true) = (chunks, In::IS_LARGE == O::IS_LARGE) {
            return Ok(Self {
                offsets: scalars(lone, lone.len() + 1),
                data: lone.buffers()[1].clone().into(),
                large,
            });
        }
        let spans: Vec<_> = chunks.iter().map(byte_span::<In>).collect();
        let bases: Vec<usize> =
            spans.iter().scan(0, |end, span| Some(std::mem::replace(end, *end + span.len()))).collect();
        let lens: Vec<usize> =
            chunks.iter().enumerate().map(|(i, chunk)| chunk.len() + usize::from(i == 0)).collect();
        let offsets = fill_parts(&lens, workers, |i, out| {
            let offsets = &chunks[i].buffer::<In>(0)[usize::from(i > 0)..=chunks[i].len()];
            let shift = bases[i].wrapping_sub(spans[i].start);
            out.extend(offsets.iter().map(|offset| O::usize_as(offset.as_usize().wrapping_add(shift))));
        })?;
        let parts = chunks
            .iter()
            .zip(&spans)
            .map(|(c, span)| c.buffers()[1].slice_with_length(span.start, span.len()));
        Ok(Self { offsets: offsets.into(), data: concat(parts.map(Into::into).collect(), workers)?, large })
    }

    fn gather<Out: OffsetSizeTrait>(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
    ) -> Gathered<Vec<Buffer>> {
        if let Some(range) =
            shared_rows(rows, self.offsets.len() - 1, allowance).filter(|_| Out::IS_LARGE == O::IS_LARGE)
        {
            return Ok(vec![
                self.offsets.slice(range.start, range.len() + 1).into_inner(),
                self.data.inner().clone(),
            ]);
        }
        allowance.spend(rows.len() * size_of::<Out>())?;
        let mut spend =
            |total| if total > Out::MAX_OFFSET { Err(Refusal::TooLarge) } else { allowance.spend(total) };
        let (offsets, data): (Vec<Out>, _) = match rows.long_stretches() {
            Some(stretches) => {
                let total = stretches.iter().map(|rows| span_of(&self.offsets, rows).len()).sum();
                spend(total)?;
                copy_stretches((&self.offsets, &self.data), stretches, (rows.len(), total))
            }
            None => {
                let located = Located::new(&self.offsets, rows.indices());
                spend(located.total)?;
                located.copy(&self.data)
            }
        };
        Ok(vec![Buffer::from_vec(offsets), Buffer::from_vec(data)])
    }
}

impl<O: OffsetSizeTrait> Values for Bytes<O> {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        Ok(out.buffers(if self.large {
            self.gather::<i64>(rows, allowance)
        } else {
            self.gather::<i32>(rows, allowance)
        }?))
    }

    fn identity(&self, row: usize) -> Option<&[u8]> {
        Some(&self.data[self.offsets[row].as_usize()..self.offsets[row + 1].as_usize()])
    }
}

/// A view is a length, then up to [`Views::INLINE`] bytes or else a prefix, a buffer's number and an offset.
#[derive(Debug)]
struct Views {
    views: ScalarBuffer<u128>,
    buffers: Vec<Buffer>,
}

impl Views {
    const INLINE: u32 = 12;

    fn new(chunks: &[ArrayData], workers: &Workers) -> Result<Self> {
        if let [lone] = chunks {
            return Ok(Self { views: scalars(lone, lone.len()), buffers: lone.buffers()[1..].to_vec() });
        }
        // Slices of one array share its buffers.
        let (mut buffers, mut known) = (Vec::new(), HashMap::default());
        let mut number = |buffer: &Buffer| {
            *known.entry((buffer.as_ptr() as usize, buffer.len())).or_insert_with(|| {
                buffers.push(buffer.clone());
                buffers.len() as u32 - 1
            })
        };
        let numbers: Vec<Vec<u32>> =
            chunks.iter().map(|c| c.buffers()[1..].iter().map(&mut number).collect()).collect();
        let lens: Vec<usize> = chunks.iter().map(ArrayData::len).collect();
        let views = fill_parts(&lens, workers, |i, out| {
            let numbers = if numbers[i].is_empty() { &[0][..] } else { &numbers[i] };
            out.extend(chunks[i].buffer::<u128>(0)[..lens[i]].iter().map(|&view| {
                let number = numbers[((view >> 64) as u32 as usize).min(numbers.len() - 1)];
                let moved = Self::relocated(view, number, (view >> 96) as u32);
                std::hint::select_unpredictable(view as u32 > Self::INLINE, moved, view)
            }));
        })?;
        Ok(Self { views: views.into(), buffers })
    }

    fn relocated(view: u128, buffer: u32, offset: u32) -> u128 {
        u128::from(view as u64) | u128::from(buffer) << 64 | u128::from(offset) << 96
    }

    fn outside(&self, view: u128) -> &[u8] {
        &self.buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..][..view as u32 as usize]
    }
}

impl Values for Views {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        if !allowance.compact {
            return Ok(out
                .add_buffer(select(&self.views, rows, allowance)?)
                .add_buffers(self.buffers.iter().cloned()));
        }

        allowance.spend(rows.len() * size_of::<u128>())?;
        let mut views = kernels::select(&self.views, rows);
        let total: usize = views
            .iter()
            .map(|&view| view as u32)
            .filter(|&len| len > Self::INLINE)
            .map(|len| len as usize)
            .sum();
        if total > i32::MAX as usize {
            return Err(Refusal::TooLarge);
        }
        allowance.spend(total)?;
        let mut data = Vec::with_capacity(total);
        for view in views.iter_mut().filter(|view| **view as u32 > Self::INLINE) {
            let offset = data.len() as u32;
            data.extend_from_slice(self.outside(*view));
            *view = Self::relocated(*view, 0, offset);
        }
        Ok(out.add_buffer(Buffer::from_vec(views)).add_buffers((total > 0).then(|| Buffer::from_vec(data))))
    }

    fn identity(&self, row: usize) -> Option<&[u8]> {
        Some(match self.views[row] as u32 {
            len @ 0..=Self::INLINE => &self.views.inner()[row * 16 + 4..][..len as usize],
            _ => self.outside(self.views[row]),
        })
    }
}
