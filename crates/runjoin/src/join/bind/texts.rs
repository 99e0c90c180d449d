//! Looking at a text source's time column that has no type, to use it if possible and else to say why not.

use std::ops::ControlFlow;

use arrow_array::{Array, cast::AsArray};
use arrow_schema::{DataType, TimeUnit};
use runjoin_arrays::text;
use runjoin_runtime::Result;
use runjoin_table::source::{self, ReadAs, ScanColumn, Source};

use crate::key::Texts;

/// Reads the column at `index` as far as its first value that is of no use.
pub fn survey(source: &dyn Source, index: usize) -> Result<Texts> {
    let (mut first, mut are_times_of_day) = (None, true);
    let word = source::survey(source, ScanColumn { index, read_as: ReadAs::Text }, |texts| {
        let texts = arrow_cast::cast(texts, &DataType::Utf8)?;
        let times = text::read_as(&texts, &DataType::Time64(TimeUnit::Nanosecond))?;
        for (row, text) in
            texts.as_string::<i32>().iter().enumerate().filter_map(|(row, text)| Some((row, text?)))
        {
            first.get_or_insert_with(|| text.to_owned());
            are_times_of_day &= times.is_valid(row);
            if !text.contains(|character: char| character.is_ascii_digit()) {
                return Ok(ControlFlow::Break(text.to_owned()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(match word.or(first) {
        None => Texts::Nulls,
        Some(_) if are_times_of_day => Texts::TimesOfDay,
        Some(text) => Texts::Other(text.chars().take(100).collect()),
    })
}
