//! Reading the keys of blocks.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field};
use runjoin_arrays::check;
use runjoin_arrays::gather::{self, Allowance, Column, Selection, Shape};
use runjoin_arrays::meaning::map_fields;
use runjoin_arrays::runs::{Runs, run_values};
use runjoin_runtime::Result;
use runjoin_table::source::Block;

use super::bind::{KeyColumn, KeyPair};
use super::{KeyPart, Keys, NullRule};
use crate::report::Key;
use crate::spec::{JoinOptions, Sides};

/// Reads the keys of one side's blocks.
#[derive(Clone, Debug)]
pub struct KeyReader {
    pub columns: Vec<KeyColumn>,
    pub nulls: NullRule,
}

impl KeyReader {
    /// A reader that orders blocks by their own columns at `positions`, of the given fields.
    pub fn for_sorting<'a>(columns: impl IntoIterator<Item = (usize, &'a Field)>) -> Result<Self> {
        let columns = columns.into_iter().map(|(position, field)| {
            // A column orders with itself by what it stores.
            let stored = map_fields(field, &mut |field| field.with_metadata(Default::default()));
            let pair = KeyPair::new(Sides::from_fn(|_| &stored), Sides::default(), &JoinOptions::default())?;
            let mut column = pair.0.left;
            column.position = position;
            Ok(column)
        });
        Ok(Self { columns: columns.collect::<Result<_>>()?, nulls: NullRule::default() })
    }

    pub fn part_count(&self) -> usize {
        self.columns.iter().map(KeyColumn::part_count).sum()
    }

    /// Each key column that is stored as the integer it compares by: its position, and its part's.
    pub fn stored_integers(&self) -> impl Iterator<Item = (usize, usize)> {
        self.with_parts()
            .filter(|(column, _)| column.is_stored_integer)
            .map(|(column, part)| (column.position, part))
    }

    /// The block's key, if it is one dictionary column whose entries [`Self::read_arrays`] can read.
    pub fn dictionary(&self, block: &Block) -> Result<Option<ArrayRef>> {
        let [column @ KeyColumn { unreadable_mark: None, .. }] = &self.columns[..] else { return Ok(None) };
        let column = block.column(column.position)?;
        matches!(column.data_type(), DataType::Dictionary(..)).then(|| column.array()).transpose()
    }

    /// The block's keys: as runs where every key column has them.
    pub fn read(&self, block: &Block) -> Result<Keys> {
        let array = |position: usize| block.column(position)?.array();
        let arrays = self.columns.iter().map(|column| array(column.position)).collect::<Result<Vec<_>>>()?;
        let texts = self
            .columns
            .iter()
            .map(|column| column.text_position.map(array).transpose())
            .collect::<Result<Vec<_>>>()?;
        let runs: Option<Vec<Runs>> = arrays.iter().map(|array| Runs::of(array)).collect();
        match runs.filter(|_| texts.iter().all(Option::is_none)) {
            Some(runs) => {
                let (ends, values) = common_runs(runs)?;
                self.assemble(&values, &texts, Some(ends))
            }
            None => self.assemble(&arrays, &texts, None),
        }
    }

    /// How many of the block's rows have a null key, and how many an unreadable one.
    pub fn count_missing(&self, block: &Block) -> Result<(usize, usize)> {
        let mut nulls = Vec::new();
        for column in self.columns.iter().filter(|column| column.unreadable_mark.is_none()) {
            nulls.push(null_rows(&block.column(column.position)?.array()?)?);
        }
        nulls.retain(|&count| count > 0);
        if nulls.len() <= 1 && self.columns.iter().all(|column| column.unreadable_mark.is_none()) {
            return Ok((nulls.iter().sum(), 0));
        }
        let keys = self.read(block)?;
        let unreadable = self.readable(&keys).map_or(0, |readable| {
            (!readable.inner()).set_indices().map(|entry| keys.rows_of(entry..entry + 1).len()).sum()
        });
        Ok((keys.null_rows(), unreadable))
    }

    /// The keys in `arrays`, one for each key column.
    pub fn read_arrays(&self, arrays: &[ArrayRef]) -> Result<Keys> {
        self.assemble(arrays, &vec![None; arrays.len()], None)
    }

    fn assemble(
        &self,
        arrays: &[ArrayRef],
        texts: &[Option<ArrayRef>],
        ends: Option<Vec<u32>>,
    ) -> Result<Keys> {
        let mut parts = Vec::new();
        for ((column, array), text) in self.columns.iter().zip(arrays).zip(texts) {
            parts.extend(column.parts(array, text.as_ref())?);
        }
        Ok(Keys { parts, ends, nulls: self.nulls })
    }

    /// Each column, with the position of its first part.
    fn with_parts(&self) -> impl Iterator<Item = (&KeyColumn, usize)> {
        self.columns
            .iter()
            .scan(0, |next, column| Some((column, std::mem::replace(next, *next + column.part_count()))))
    }

    /// Which entries have no text that is unreadable as its type; `None` if none can.
    fn readable(&self, keys: &Keys) -> Option<NullBuffer> {
        let marks = self
            .with_parts()
            .filter(|(column, _)| column.unreadable_mark.is_some() && !column.keeps_unreadable);
        let marks: Vec<&KeyPart> = marks.map(|(_, part)| &keys.parts[part]).collect();
        let is_read =
            |entry: usize| marks.iter().all(|mark| mark.is_null(entry) || mark.word(entry) == Some(0));
        (!marks.is_empty()).then(|| BooleanBuffer::collect_bool(keys.len(), is_read).into())
    }

    /// Which entries could match something, being neither unreadable nor a null that matches nothing.
    /// `None` if all.
    pub fn usable(&self, keys: &Keys) -> Option<NullBuffer> {
        NullBuffer::union(keys.matchable().as_ref(), self.readable(keys).as_ref())
    }

    /// The key of `row` as people read it.
    pub fn show(&self, block: &Block, row: u32) -> Result<Key> {
        let values = self.columns.iter().map(|column| {
            Ok(block.column(column.given_position())?.pick(&[row], &mut Allowance::unlimited())?)
        });
        show(&values.collect::<Result<Vec<_>>>()?, 0)
    }
}

/// One row of key columns as people read it.
pub fn show(arrays: &[ArrayRef], row: usize) -> Result<Key> {
    let value = |array: &ArrayRef| {
        let value = gather::expand(&array.slice(row, 1), &mut Allowance::unlimited())?;
        check::everything(&value)?;
        let text = || Ok(ArrayFormatter::try_new(&value, &FormatOptions::new())?.value(0).to_string());
        (value.logical_null_count() == 0).then(text).transpose()
    };
    Ok(Key::new(arrays.iter().map(value).collect::<Result<Vec<_>>>()?))
}

fn null_rows(array: &ArrayRef) -> Result<usize> {
    if !run_values(array).as_ref().unwrap_or(array).is_nullable() {
        return Ok(0);
    }
    let Some(runs) = Runs::of(array) else {
        check::references(array)?;
        return Ok(array.logical_null_count());
    };
    check::references(&runs.values)?;
    let null_runs = runs.values.logical_nulls().map(|nulls| !nulls.inner());
    let lengths = null_runs
        .iter()
        .flat_map(|bits| bits.set_indices())
        .map(|run| runs.ends[run] - run.checked_sub(1).map_or(0, |run| runs.ends[run]));
    Ok(lengths.sum())
}

/// The runs over which no column changes, and each column's value in them.
fn common_runs(columns: Vec<Runs>) -> Result<(Vec<u32>, Vec<ArrayRef>)> {
    let mut ends: Vec<u32> = columns.iter().flat_map(|runs| &runs.ends).map(|&end| end as u32).collect();
    if columns.len() > 1 {
        ends.sort();
        ends.dedup();
    }
    let values = columns.into_iter().map(|runs| {
        if runs.ends.len() == ends.len() {
            return Ok(runs.values);
        }
        let positions =
            runs.ends.iter().map(|&end| ends.partition_point(|&common| common <= end as u32) as u32);
        let repeats =
            Shape::Repeats { rows: (0..runs.ends.len() as u32).collect(), ends: positions.collect() };
        Column::new(runs.values).take_all(&Selection::new(repeats))
    });
    let values = values.collect::<Result<_>>()?;
    Ok((ends, values))
}
