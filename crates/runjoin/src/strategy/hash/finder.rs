//! One thread's lookups in a table, a block at a time.

use arrow_array::{Array, ArrayRef, cast::AsArray, new_null_array};
use arrow_buffer::BooleanBuffer;
use runjoin_arrays::gather;
use runjoin_arrays::gather::kernels::take;
use runjoin_runtime::Result;
use runjoin_table::source::Block;

use super::partition::Scatter;
use super::table::HashTable;
use crate::execution::job::Job;
use crate::key::matches::Matches;
use crate::key::{KeyReader, Keys};

pub struct Finder<'a> {
    job: &'a Job<'a>,
    table: &'a HashTable,
    reader: &'a KeyReader,
    /// Whether under a quarter of the last block's entries matched.
    mostly_misses: bool,
    dictionary: Option<KnownDictionary>,
    /// Those of the last block, which its matches borrow.
    keys: Option<Keys>,
}

/// The dictionary of the latest blocks.
struct KnownDictionary {
    values: ArrayRef,
    rows_seen: usize,
    /// The id of each entry and then of null, once enough rows have come for that to pay.
    ids: Option<Vec<u32>>,
}

impl<'a> Finder<'a> {
    pub fn new(job: &'a Job<'a>, table: &'a HashTable, reader: &'a KeyReader) -> Self {
        Self { job, table, reader, mostly_misses: false, dictionary: None, keys: None }
    }

    /// The id that each entry of `block` matches.
    pub fn find(&mut self, block: &Block) -> Result<Matches<'_>> {
        Ok(self.find_or_divert(block, None)?.0)
    }

    /// Like [`Self::find`], with a bit for each entry that `elsewhere` has not taken.
    pub(super) fn find_or_divert(
        &mut self,
        block: &Block,
        elsewhere: Option<&Scatter>,
    ) -> Result<(Matches<'_>, Option<BooleanBuffer>)> {
        let by_dictionary = match self.reader.dictionary(block)? {
            Some(array) if elsewhere.is_none() => self.look_up_dictionary(&array)?,
            _ => None,
        };
        let mut here = None;
        let matches = match by_dictionary {
            Some(ids) => Matches::of_rows(0..block.rows() as u32, None, ids),
            None => {
                let keys = self.keys.insert(self.reader.read(block)?.with_long_runs()?);
                here = elsewhere.map(|scatter| scatter.divert_probe(block, keys)).transpose()?;
                Matches::new(keys, 0..keys.len(), self.table.look_up(keys, self.mostly_misses))
            }
        };
        self.mostly_misses = matches.are_few();
        Ok((matches, here))
    }

    /// Each row's id by way of its dictionary's entries, unless those far outnumber the rows seen.
    fn look_up_dictionary(&mut self, array: &ArrayRef) -> Result<Option<Vec<u32>>> {
        let values = array.as_any_dictionary().values();
        let known = self.dictionary.take().filter(|known| known.values.to_data().ptr_eq(&values.to_data()));
        let known = self.dictionary.insert(known.unwrap_or(KnownDictionary {
            values: values.clone(),
            rows_seen: 0,
            ids: None,
        }));
        known.rows_seen += array.len();
        let affordable = || {
            let bytes = 16 * values.len() * self.job.sizes.threads;
            bytes <= self.job.sizes.block_bytes || self.job.budget.has_room(bytes)
        };
        if known.ids.is_none() && 4 * known.rows_seen >= values.len() && affordable() {
            let look_up = |values: ArrayRef| {
                Ok::<_, runjoin_runtime::Error>(
                    self.table.look_up(&self.reader.read_arrays(&[values])?, false),
                )
            };
            let mut ids = look_up(values.clone())?;
            ids.extend(look_up(new_null_array(values.data_type(), 1))?);
            known.ids = Some(ids);
        }
        known.ids.as_ref().map(|ids| Ok(take(ids, gather::entries(array)?.1.indices()))).transpose()
    }
}
