//! The dates of Spark 2, and of later versions in `LEGACY` mode, which count days in the Julian calendar before 1582.
//!
//! Arrow and Parquet have the Gregorian calendar throughout, so the stored 0001-01-01 would be read as 0000-12-30.

use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, TimeUnit};
use chrono::NaiveDate;
use parquet::basic::Type as Physical;
use parquet::file::statistics::Statistics;
use runjoin_arrays::encoding::cast;

use crate::parquet::format::{Fault, FormatResult};
use crate::parquet::read::ParquetFile;

/// 1582-10-15, in days from 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1900-01-01. Before it, Spark 2 and Spark 3 also disagree on the offsets of time zones.
const FIRST_DAY_OF_ZONES: i64 = -25_567;

/// How the Spark that wrote a file counted days.
pub struct Calendar {
    is_legacy: bool,
    is_int96_legacy: bool,
    is_utc: bool,
}

impl Calendar {
    /// `None` unless Spark wrote the file, whose metadata `entry` gives by key.
    pub fn of<'a>(entry: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let mut numbers =
            entry("org.apache.spark.version")?.split('.').map(|number| number.parse::<u32>().ok());
        let version = (numbers.next()??, numbers.next()??);
        let zone = entry("org.apache.spark.timeZone").unwrap_or_default();
        Some(Self {
            is_legacy: version < (3, 0) || entry("org.apache.spark.legacyDateTime").is_some(),
            is_int96_legacy: version < (3, 1) || entry("org.apache.spark.legacyINT96").is_some(),
            is_utc: ["UTC", "GMT", "Z", "+00:00"].contains(&zone.trim_start_matches("Etc/")),
        })
    }

    /// What the column `leaf`, which is read as `data_type`, needs. Nothing, where its statistics show no old value.
    pub fn rebase(&self, file: &ParquetFile, leaf: usize, data_type: &DataType) -> Option<Rebase> {
        let rebase = match data_type {
            DataType::Date32 => Rebase { ticks_a_day: 1, is_possible: true },
            DataType::Timestamp(unit @ (TimeUnit::Millisecond | TimeUnit::Microsecond), Some(_)) => {
                let a_second = if *unit == TimeUnit::Millisecond { 1000 } else { 1_000_000 };
                Rebase { ticks_a_day: 86_400 * a_second, is_possible: self.is_utc }
            }
            _ => return None,
        };
        let may_be_old = |group: usize| {
            let chunk = file.chunk(group, leaf);
            let least = match chunk.statistics() {
                _ if chunk.column_type() == Physical::INT96 => return self.is_int96_legacy,
                Some(Statistics::Int32(days)) => days.min_opt().map(|&day| day.into()),
                Some(Statistics::Int64(ticks)) => ticks.min_opt().copied(),
                _ => None,
            };
            self.is_legacy && least.is_none_or(|least| least < rebase.first_unchanged())
        };
        file.groups().any(may_be_old).then_some(rebase)
    }
}

/// The change of one column's values to the Gregorian calendar.
#[derive(Clone, Copy)]
pub struct Rebase {
    ticks_a_day: i64,
    /// Whether the days are UTC's, or dates.
    is_possible: bool,
}

impl Rebase {
    fn first_unchanged(self) -> i64 {
        self.ticks_a_day * if self.is_possible { FIRST_GREGORIAN_DAY } else { FIRST_DAY_OF_ZONES }
    }

    /// `values` are of the column called `name`. Those that `nulls` marks are left as they are.
    pub fn apply(self, values: &dyn Array, nulls: Option<&NullBuffer>, name: &str) -> FormatResult<ArrayRef> {
        let rebased = |ticks: i64| match () {
            () if ticks >= self.first_unchanged() => Some(ticks),
            () if !self.is_possible => None,
            () => {
                let day = same_date_in_gregorian(ticks.div_euclid(self.ticks_a_day))?;
                day.checked_mul(self.ticks_a_day)?.checked_add(ticks.rem_euclid(self.ticks_a_day))
            }
        };
        let refusal = || {
            Fault::Beyond(format!(
                "column {name:?} has a time before 1900 in the calendar of Spark 2, whose meaning depends on the \
                 time zone; write it again with Spark's rebase modes set to CORRECTED, or leave it out with --select"
            ))
        };
        let stored = cast(values, &DataType::Int64)?;
        let ticks = stored.as_primitive::<Int64Type>().values().iter().enumerate().map(|(row, &ticks)| {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) { Some(ticks) } else { rebased(ticks) }
        });
        let ticks =
            Int64Array::new(ticks.collect::<Option<_>>().ok_or_else(refusal)?, values.nulls().cloned());
        Ok(cast(&ticks, values.data_type())?)
    }
}

/// The day from 1970 that has, in the Gregorian calendar, the date that `day` has in the Julian one. A leap day
/// that it lacks becomes the first of March, as in Spark.
fn same_date_in_gregorian(day: i64) -> Option<i64> {
    // Years that begin in March end with their leap day, so a day of the year is the same date in both.
    const MARCH_OF_YEAR_0: i64 = -719_470;
    let days = day - MARCH_OF_YEAR_0;
    let year = (4 * days + 3).div_euclid(1461);
    let day_of_year = days - (1461 * year).div_euclid(4);
    let first_of_march = NaiveDate::from_ymd_opt(year.try_into().ok()?, 3, 1)?;
    Some(i64::from(first_of_march.to_epoch_days()) + day_of_year)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_date() {
        let date =
            |day: i64| NaiveDate::from_epoch_days(same_date_in_gregorian(day).unwrap() as i32).unwrap();
        // The calendars are ten days apart at the change, and agree in the third century.
        assert_eq!(date(FIRST_GREGORIAN_DAY - 1).to_string(), "1582-10-04");
        assert_eq!(same_date_in_gregorian(-630_000), Some(-630_000));
        assert_eq!(date(-719_164).to_string(), "0001-01-01");
    }
}
