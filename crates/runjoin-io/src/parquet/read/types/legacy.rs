//! The two 12-byte types, some of whose values the crate's reader would silently change.
//!
//! INT96 timestamps wrap outside the years 1677 to 2262 when read as nanoseconds, and intervals lose their
//! months. Statistics tell neither, so such columns are looked through when the file is opened.

use std::ops::Range;

use arrow_schema::{DataType, FieldRef, IntervalUnit, TimeUnit};
use parquet::basic::{ConvertedType, Type as Physical};

use crate::parquet::format::page::{encoding, kind};
use crate::parquet::format::{Decoded, map_leaves};
use crate::parquet::read::{OpenPage, ParquetFile};

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

/// Changes `field` to a type that holds the values of its `leaves`, or says why there is none.
pub fn fit_types(
    file: &ParquetFile,
    leaves: Range<usize>,
    field: &mut FieldRef,
) -> Decoded<Option<&'static str>> {
    let descriptor = file.metadata.file_metadata().schema_descr();
    let (mut leaves, mut outcome) = (leaves, Ok(None));
    *field = map_leaves(field, &mut |declared| {
        let Some(leaf) = leaves.next() else { return declared.clone() };
        let (column, data_type) = (descriptor.column(leaf), declared.data_type());
        let mut fitted = data_type.clone();
        let problem = match data_type {
            DataType::Timestamp(TimeUnit::Nanosecond, zone) if column.physical_type() == Physical::INT96 => {
                let (mut is_wide, mut is_fine) = (false, false);
                let read = for_each_value(file, leaf, |value| {
                    let nanoseconds = i64::from_le_bytes(*value.first_chunk().expect("8 of 12 bytes"));
                    let day = i32::from_le_bytes(*value.last_chunk().expect("4 of 12 bytes"));
                    let instant =
                        (i128::from(day) - JULIAN_DAY_OF_1970) * NANOSECONDS_A_DAY + i128::from(nanoseconds);
                    is_wide |= i64::try_from(instant).is_err();
                    is_fine |= nanoseconds % 1000 != 0;
                });
                if is_wide {
                    fitted = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
                }
                let reason = "its timestamps have nanoseconds and also reach beyond the years 1677 to 2262";
                read.map(|()| (is_wide && is_fine).then_some(reason))
            }
            DataType::Interval(IntervalUnit::DayTime)
                if column.converted_type() == ConvertedType::INTERVAL =>
            {
                let mut has_months = false;
                let read = for_each_value(file, leaf, |value| has_months |= value[..4] != [0; 4]);
                read.map(|()| has_months.then_some("intervals with months are not supported"))
            }
            DataType::Dictionary(_, values)
                if matches!(**values, DataType::Utf8View | DataType::BinaryView) =>
            {
                // The crate's reader has no dictionaries of views.
                fitted = values.as_ref().clone();
                Ok(None)
            }
            _ => Ok(None),
        };
        if matches!(outcome, Ok(None)) {
            outcome = problem;
        }
        declared.clone().with_data_type(fitted)
    });
    outcome
}

/// Gives `each` every value that the column stores, at least once.
fn for_each_value(file: &ParquetFile, leaf: usize, mut each: impl FnMut(&[u8; 12])) -> Decoded<()> {
    for group in file.groups() {
        let chunk = file.chunk(group, leaf);
        for info in file.pages(group, leaf)?.all() {
            let values = match info.encoding {
                _ if info.kind == kind::DICTIONARY => file.page(chunk, info)?.buffer().clone(),
                _ if info.is_coded() => continue,
                encoding::PLAIN => OpenPage::new(file.page(chunk, info)?, chunk.column_descr())?.values,
                _ => return Err("a 12-byte column has an encoding that is not supported".into()),
            };
            values.as_chunks().0.iter().for_each(&mut each);
        }
    }
    Ok(())
}
