//! Dictionaries: only the codes are gathered.

use arrow_array::{Array, ArrayRef, cast::AsArray, downcast_dictionary_array};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::DataType;
use foldhash::HashMap;
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

use super::kernels::{self, fill_parts};
use super::{Allowance, Column, Gathered, NO_ROW, Refusal, Selection, Values, bits, flat};

/// The codes of a dictionary array, with [`NO_ROW`] for nulls.
pub(super) fn codes(array: &dyn Array) -> Vec<u32> {
    let mut codes: Vec<u32> = downcast_dictionary_array! {
        array => array.keys().values().iter().map(|code| code.as_usize() as u32).collect(),
        _ => Vec::new(),
    };
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| codes[row] = NO_ROW);
    }
    codes
}

pub(super) fn store(
    code_type: &DataType,
    value_type: &DataType,
    chunks: &[ArrayRef],
    workers: &Workers,
) -> Result<Box<dyn Values>> {
    let mut dictionaries: Vec<ArrayRef> = Vec::new();
    let mut bases = Vec::with_capacity(chunks.len());
    let (mut base, mut entry_count) = (0, 0);
    for chunk in chunks {
        let values = chunk.as_any_dictionary().values();
        if !dictionaries.last().is_some_and(|last| last.to_data().ptr_eq(&values.to_data())) {
            (base, entry_count) = (entry_count, entry_count + values.len());
            dictionaries.push(values.clone());
        }
        bases.push(base);
    }
    if let [shared] = &dictionaries[..] {
        let codes =
            chunks.iter().map(|chunk| arrow_array::make_array(chunk.as_any_dictionary().keys().to_data()));
        let codes = Codes::Native(flat::store(code_type, &codes.collect::<Vec<_>>(), workers)?);
        let whole = Some(shared.to_data());
        return Ok(Box::new(Dictionary {
            code_type: code_type.clone(),
            codes,
            entries: Column::new(shared.clone()),
            whole,
        }));
    }

    let (entries, renumbered) = distinct(Column::concat(value_type, dictionaries, workers))?;
    let lens: Vec<usize> = chunks.iter().map(|chunk| chunk.len()).collect();
    let codes = fill_parts(&lens, workers, |i, out| {
        let renumbered = &renumbered[bases[i]..];
        out.extend(
            codes(&chunks[i]).into_iter().map(|code| renumbered.get(code as usize).copied().unwrap_or(0)),
        );
    })?;
    let fits = entries.len() <= capacity(code_type);
    let whole = fits.then(|| entries.array().ok()).flatten().map(|array| array.to_data());
    Ok(Box::new(Dictionary { code_type: code_type.clone(), codes: Codes::Renumbered(codes), entries, whole }))
}

/// The distinct entries in the order first seen, and the new number of each old one.
/// Consumers such as pandas refuse a dictionary that holds a value twice.
fn distinct(entries: Column) -> Result<(Column, Vec<u32>)> {
    let unchanged = |entries: Column| {
        let numbers = (0..entries.len() as u32).collect();
        Ok((entries, numbers))
    };
    if entries.is_empty()
        || entries.data_type() == &DataType::Null
        || entries.store()?.values.identity(0).is_none()
    {
        return unchanged(entries);
    }
    let store = entries.store()?;
    let (mut firsts, mut known) = (Vec::new(), HashMap::default());
    let renumbered = (0..entries.len()).map(|entry| {
        let is_null = store.nulls.as_ref().is_some_and(|nulls| nulls.is_null(entry));
        *known.entry(store.values.identity(entry).filter(|_| !is_null)).or_insert_with(|| {
            firsts.push(entry as u32);
            firsts.len() as u32 - 1
        })
    });
    let renumbered = renumbered.collect();
    match entries.take(&Selection::of_rows(firsts), &mut Allowance::unlimited()) {
        Ok(distinct) => Ok((Column::new(distinct), renumbered)),
        Err(Refusal::TooLarge) => unchanged(entries),
        Err(Refusal::Failed(error)) => Err(error),
    }
}

/// How many entries codes of this type can number.
pub fn capacity(code_type: &DataType) -> usize {
    let bits = 8 * code_type.primitive_width().unwrap_or(4) - usize::from(code_type.is_signed_integer());
    1 << bits.min(32)
}

#[derive(Debug)]
enum Codes {
    /// The chunks' own codes, into the one dictionary that they share.
    Native(Box<dyn Values>),
    /// Codes into the union of the chunks' dictionaries.
    Renumbered(Vec<u32>),
}

#[derive(Debug)]
struct Dictionary {
    code_type: DataType,
    codes: Codes,
    entries: Column,
    /// All entries as one array, unless they are more than the type can hold.
    whole: Option<ArrayData>,
}

impl Dictionary {
    fn encode(&self, codes: &[u32]) -> Buffer {
        fn narrowed<C: ArrowNativeType>(codes: &[u32]) -> Buffer {
            Buffer::from_vec(codes.iter().map(|&code| C::usize_as(code as usize)).collect())
        }
        match self.code_type.primitive_width() {
            Some(1) => narrowed::<u8>(codes),
            Some(2) => narrowed::<u16>(codes),
            Some(4) => narrowed::<u32>(codes),
            _ => narrowed::<u64>(codes),
        }
    }

    /// The selected codes. Those under nulls are arbitrary, but name an entry if there is any.
    fn wide_codes(&self, rows: &Selection, allowance: &mut Allowance) -> Gathered<Vec<u32>> {
        fn widened<C: ArrowNativeType>(codes: &ArrayData, last: usize) -> Vec<u32> {
            codes.buffer::<C>(0).iter().map(|code| code.as_usize().min(last) as u32).collect()
        }
        match &self.codes {
            Codes::Renumbered(codes) => {
                allowance.spend(4 * rows.len())?;
                Ok(kernels::select(codes, rows))
            }
            Codes::Native(codes) => {
                let out = ArrayData::builder(self.code_type.clone()).len(rows.len());
                let codes = codes.take(rows, allowance, out)?.build().map_err(Error::from)?;
                let last = self.entries.len().saturating_sub(1);
                Ok(match self.code_type.primitive_width() {
                    Some(1) => widened::<u8>(&codes, last),
                    Some(2) => widened::<u16>(&codes, last),
                    Some(4) => widened::<u32>(&codes, last),
                    _ => widened::<u64>(&codes, last),
                })
            }
        }
    }
}

impl Values for Dictionary {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        let whole = match &self.whole {
            Some(whole) if !allowance.compact => Some(whole.clone()),
            // A small dictionary stays whole, which keeps the order of its entries.
            Some(_) if self.entries.bytes() <= rows.len().max(4096) => {
                Some(self.entries.take(&Selection::range(0..self.entries.len()), allowance)?.into_data())
            }
            _ => None,
        };
        if let Some(whole) = whole {
            let out = match &self.codes {
                Codes::Native(codes) => codes.take(rows, allowance, out)?,
                Codes::Renumbered(_) => out.add_buffer(self.encode(&self.wide_codes(rows, allowance)?)),
            };
            return Ok(out.add_child_data(whole));
        }

        let mut codes = self.wide_codes(rows, allowance)?;
        let used = renumber(&mut codes, self.entries.len());
        if used.len() > capacity(&self.code_type) {
            return Err(Refusal::TooLarge);
        }
        let entries = self.entries.take(&Selection::of_rows(used), allowance)?;
        Ok(out.add_buffer(self.encode(&codes)).add_child_data(entries.into_data()))
    }
}

/// Gives the distinct `codes`, which are below `entries`, in ascending order, and replaces each by its place there.
fn renumber(codes: &mut [u32], entries: usize) -> Vec<u32> {
    if !(1..=16 * codes.len()).contains(&entries) {
        let mut used = codes.to_vec();
        used.sort_unstable();
        used.dedup();
        codes.iter_mut().for_each(|code| *code = used.partition_point(|entry| entry < code) as u32);
        return used;
    }
    let mut places = vec![NO_ROW; entries];
    codes.iter().for_each(|&code| places[code as usize] = 0);
    let used = bits::set_positions(&bits::present_bits(&places), 0);
    used.iter().zip(0..).for_each(|(&entry, place)| places[entry as usize] = place);
    codes.iter_mut().for_each(|code| *code = places[*code as usize]);
    used
}
