//! Which of a join's output columns are still ordered dictionaries, and by what categories.

use std::sync::Arc;

use foldhash::HashMap;
use runjoin_arrays::meaning::{Categories, common_categories};
use runjoin_runtime::Result;
use runjoin_runtime::limits::RowLimit;
use runjoin_table::sink::{Origin, OutputColumns};
use runjoin_table::source::{Source, categories_of};

use super::Binding;
use crate::spec::{Side, Sides};

impl Binding {
    /// Gives the output, and the sinks of unmatched rows, the categories of the `sources`.
    pub fn find_categories(&mut self, sources: &mut Sides<Arc<dyn Source>>, limit: RowLimit) -> Result<()> {
        let mut known: HashMap<(Side, usize), Option<Categories>> = HashMap::default();
        let mut of_column = |side: Side, position: usize| {
            let index = self.wanted[side][position].index;
            if let Some(found) = known.get(&(side, index)) {
                return Ok(found.clone());
            }
            let found = categories_of(&mut sources[side], index, limit)?;
            known.insert((side, index), found.clone());
            Ok(found)
        };
        let Sides { left, right } = &mut self.unmatched_layouts;
        for layout in [&mut self.layout].into_iter().chain(left).chain(right) {
            *layout = Arc::new(layout.with_categories(categories(layout, &mut of_column)?));
        }
        Ok(())
    }
}

fn categories(
    layout: &OutputColumns,
    of_column: &mut impl FnMut(Side, usize) -> Result<Option<Categories>>,
) -> Result<Vec<Option<Categories>>> {
    let columns = layout.schema.fields().iter().zip(&layout.origins);
    columns
        .map(|(field, origin)| match origin {
            _ if field.dict_is_ordered() != Some(true) => Ok(None),
            Origin::Column(from) => of_column(Side::of(*from), from.column),
            Origin::Key { columns, .. } => {
                let each = Sides::try_from_fn(|side| of_column(side, columns[side.input()].column))?;
                let values = Sides::from_fn(|side| each[side].as_ref().and_then(Categories::values));
                let Some((left, right)) = values.left.zip(values.right) else { return Ok(None) };
                Ok(common_categories(left.clone(), right)?.map(Categories::of))
            }
            Origin::Indicator { .. } | Origin::Mark(_) => Ok(None),
        })
        .collect()
}
