//! Finding runs of identical values. Floats go by their bits, so -0.0 and 0.0 stay apart.

use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, ScalarBuffer};
use arrow_schema::DataType;
use runjoin_runtime::Result;

use crate::gather::{Column, bits};
use crate::{bytes, check};

/// The position of the last value of each run of `array`. A dictionary's runs are those of its codes.
pub fn run_lasts(array: &ArrayRef) -> Result<Vec<u32>> {
    Ok(if array.is_empty() { Vec::new() } else { bits::set_positions(&last_bits(array)?, 0) })
}

/// A bit for each value that differs from the next, and for the last.
fn last_bits(array: &ArrayRef) -> Result<BooleanBuffer> {
    fn by_words<T: ArrowNativeType>(array: &dyn Array) -> BooleanBuffer {
        let data = array.to_data();
        bits::last_bits(&ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len()))
    }
    let len = array.len();
    let by = |differs: &dyn Fn(usize) -> bool| {
        BooleanBuffer::collect_bool(len, |row| row + 1 == len || differs(row))
    };
    let values = match array.data_type() {
        DataType::Null => return Ok(by(&|_| false)),
        DataType::Dictionary(..) => {
            return last_bits(&make_array(array.as_any_dictionary().keys().to_data()));
        }
        DataType::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .try_fold(by(&|_| false), |any, child| last_bits(child).map(|own| &any | &own))?,
        DataType::Utf8 => {
            check::references(array)?;
            let texts = array.as_string::<i32>();
            BooleanBuffer::collect_bool(len, |row| {
                row + 1 == len || !bytes::same(texts.value(row).as_bytes(), texts.value(row + 1).as_bytes())
            })
        }
        nested if nested.is_nested() || matches!(nested, DataType::RunEndEncoded(..)) => {
            let plain = super::convert(
                array.clone(),
                &super::plain_type(nested),
                &mut crate::gather::Allowance::unlimited(),
            )?;
            let (column, mut bits) = (Column::new(plain), BooleanBufferBuilder::new(len));
            for row in 0..len {
                bits.append(row + 1 == len || !column.same(row, row + 1)?);
            }
            bits.finish()
        }
        flat => match flat.primitive_width().filter(|_| !matches!(flat, DataType::Interval(_))) {
            Some(1) => by_words::<u8>(array),
            Some(2) => by_words::<u16>(array),
            Some(4) => by_words::<u32>(array),
            Some(8) => by_words::<u64>(array),
            Some(16) => by_words::<i128>(array),
            _ => {
                let column = Column::new(array.clone());
                let identity = column.identities()?;
                by(&|row| identity(row) != identity(row + 1))
            }
        },
    };
    Ok(bits::last_bits_with_nulls(values, array.nulls()))
}
