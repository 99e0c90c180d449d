//! INT96 timestamps, which have nanoseconds and reach over millions of years. No Arrow type does both.
//!
//! Statistics do not tell what a column needs, so it is looked through when the file is opened.

use arrow_schema::{DataType, TimeUnit};

use crate::parquet::format::FormatResult;
use crate::parquet::format::page::{encoding, kind};
use crate::parquet::read::{OpenPage, ParquetFile};

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

/// An INT96 is an instant, and mostly has no nanoseconds. Spark's never have.
pub fn usual_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// The type nearest to `preferred` that holds the values of the column `leaf`, if any does.
pub fn fitting_type(file: &ParquetFile, leaf: usize, preferred: &DataType) -> FormatResult<Option<DataType>> {
    let DataType::Timestamp(unit, zone) = preferred else { return Ok(Some(preferred.clone())) };
    let (mut is_wide, mut is_fine) = (false, false);
    for_each_value(file, leaf, |value| {
        let nanoseconds = i64::from_le_bytes(*value.first_chunk().expect("8 of 12 bytes"));
        let day = i32::from_le_bytes(*value.last_chunk().expect("4 of 12 bytes"));
        let instant = (i128::from(day) - JULIAN_DAY_OF_1970) * NANOSECONDS_A_DAY + i128::from(nanoseconds);
        is_wide |= i64::try_from(instant).is_err();
        is_fine |= nanoseconds % 1000 != 0;
    })?;
    let unit = match (is_wide, is_fine) {
        (true, true) => return Ok(None),
        (true, false) => TimeUnit::Microsecond.min(*unit),
        (false, true) => TimeUnit::Nanosecond,
        (false, false) => *unit,
    };
    Ok(Some(DataType::Timestamp(unit, zone.clone())))
}

/// Gives `each` every value that the column stores, at least once.
fn for_each_value(file: &ParquetFile, leaf: usize, mut each: impl FnMut(&[u8; 12])) -> FormatResult<()> {
    for group in file.groups() {
        let chunk = file.chunk(group, leaf);
        let pages = file.pages(group, leaf)?;
        for info in pages.all() {
            let values = match info.encoding {
                _ if info.kind == kind::DICTIONARY => pages.page(chunk, info)?.buffer().clone(),
                _ if info.is_coded() => continue,
                encoding::PLAIN => OpenPage::new(pages.page(chunk, info)?, chunk.column_descr())?.values,
                _ => return Err("an INT96 column has an encoding that is not supported".into()),
            };
            values.as_chunks().0.iter().for_each(&mut each);
        }
    }
    Ok(())
}
