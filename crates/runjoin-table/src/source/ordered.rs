//! Finding the categories of a source's ordered columns.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::{ArrayRef, cast::AsArray};
use arrow_schema::SchemaRef;
use runjoin_arrays::meaning::{Categories, common_categories, declared_categories};
use runjoin_runtime::Result;
use runjoin_runtime::limits::{MIN_LIMIT, RowLimit, too_large};

use super::{Access, Block, Facts, Part, Scan, ScanColumn, ScanRequest, Source, survey};

/// The categories of the column at `index`, if it is ordered and its batches agree on the order.
///
/// A stream cannot be looked through, so `source` is then replaced by one that notes them as it is read.
pub fn categories_of(
    source: &mut Arc<dyn Source>,
    index: usize,
    limit: RowLimit,
) -> Result<Option<Categories>> {
    let (schema, column) = (source.schema(), ScanColumn::declared(index));
    if schema.field(index).dict_is_ordered() != Some(true) {
        return Ok(None);
    }
    if let Some(values) = declared_categories(schema.field(index)) {
        return Ok(Some(Categories::of(values)));
    }
    let categories = Categories::default();
    let facts = source.facts(std::slice::from_ref(&column))?;
    if facts.access == Access::Once {
        *source = Arc::new(Noting { inner: source.clone(), index, categories: categories.clone() });
        return Ok(Some(categories));
    }
    if !limit.has_room_for(facts.part_bytes + facts.held_bytes) {
        let what = format!("the list of categories of the ordered column {:?}", schema.field(index).name());
        // A join has about eight copies, of which a source holds one, or a part's reader two.
        return Err(too_large(what, MIN_LIMIT * 2 / 3 + 8 * facts.held_bytes + 5 * facts.part_bytes));
    }
    let mut known: Option<ArrayRef> = None;
    let conflict = survey(&**source, column, |array| {
        let Some(entries) = entries_of(array) else { return Ok(ControlFlow::Continue(())) };
        known = known
            .take()
            .map_or_else(|| Ok(Some(entries.clone())), |known| common_categories(known, entries))?;
        Ok(if known.is_some() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(conflict.is_none().then(|| known.map_or(categories, Categories::of)))
}

/// Rows that are all null may come with a made-up dictionary.
fn entries_of(array: &ArrayRef) -> Option<&ArrayRef> {
    let entries = array.as_any_dictionary_opt()?.values();
    (entries.logical_null_count() < entries.len()).then_some(entries)
}

/// A stream whose column at `index` gives its first entries to `categories`.
struct Noting {
    inner: Arc<dyn Source>,
    index: usize,
    categories: Categories,
}

impl Source for Noting {
    fn schema(&self) -> SchemaRef {
        self.inner.schema()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        self.inner.facts(columns)
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let scan = self.inner.scan(request)?;
        Ok(match request.columns.iter().position(|column| column.index == self.index) {
            Some(position) => Box::new(Noted { inner: scan, position, categories: self.categories.clone() }),
            None => scan,
        })
    }

    fn notes(&self) -> Vec<String> {
        self.inner.notes()
    }
}

/// A scan or a part of a [`Noting`] source, whose blocks have the column at `position`.
struct Noted<T> {
    inner: T,
    position: usize,
    categories: Categories,
}

impl Scan for Noted<Box<dyn Scan>> {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let noted = |inner| Noted { inner, position: self.position, categories: self.categories.clone() };
        Ok(self.inner.part(index)?.map(|part| Box::new(noted(part)) as _))
    }
}

impl Part for Noted<Box<dyn Part>> {
    fn next(&mut self) -> Result<Option<Block>> {
        let block = self.inner.next()?;
        if let Some(block) = block.as_ref().filter(|_| self.categories.values().is_none())
            && let Some(entries) = entries_of(&block.column(self.position)?.array()?)
        {
            self.categories.learn(entries);
        }
        Ok(block)
    }
}
