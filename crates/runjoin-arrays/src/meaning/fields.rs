//! Walking nested fields, and pairing the fields of several tables by name.

use arrow_schema::{DataType, Field, FieldRef, Fields};
use foldhash::{HashMap, HashSet};

/// The fields directly inside a struct, list or map type.
pub fn children(data_type: &DataType) -> Vec<FieldRef> {
    let mut children = Vec::new();
    map_children(data_type, |child| children.push_mut(child.clone()).clone());
    children
}

/// A struct, list or map type with each child changed. `None` for any other type.
pub fn map_children(data_type: &DataType, mut change: impl FnMut(&FieldRef) -> FieldRef) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Struct(fields) => Struct(fields.iter().map(change).collect()),
        List(item) => List(change(item)),
        LargeList(item) => LargeList(change(item)),
        ListView(item) => ListView(change(item)),
        LargeListView(item) => LargeListView(change(item)),
        FixedSizeList(item, size) => FixedSizeList(change(item), *size),
        Map(entries, is_sorted) => Map(change(entries), *is_sorted),
        _ => return None,
    })
}

/// `field` with `change` applied to every field inside it, and then to itself.
pub fn map_fields(field: &Field, change: &mut dyn FnMut(Field) -> Field) -> Field {
    let inner = map_children(field.data_type(), |child| map_fields(child, change).into());
    change(inner.map_or_else(|| field.clone(), |inner| field.clone().with_data_type(inner)))
}

/// The fields of several tables as the columns of one.
pub struct Matched {
    /// How many columns there are. They come in the order first seen.
    pub columns: usize,
    /// For each table, where it has each column.
    pub places: Vec<Vec<Option<usize>>>,
}

/// Pairs fields whose names are the same but for letter case. Names that one table has in several spellings must
/// be just the same, and one that it repeats goes by its occurrence.
pub fn match_names(tables: &[&Fields]) -> Matched {
    let mut ambiguous = HashSet::default();
    for fields in tables {
        let mut spellings = HashMap::default();
        for name in fields.iter().map(|field| field.name()) {
            if *spellings.entry(name.to_lowercase()).or_insert(name) != name {
                ambiguous.insert(name.to_lowercase());
            }
        }
    }
    let mut known: HashMap<(String, usize), usize> = HashMap::default();
    let mut places = Vec::new();
    for fields in tables {
        let mut occurrences: HashMap<&str, usize> = HashMap::default();
        let mut own = vec![None; known.len() + fields.len()];
        for (place, name) in fields.iter().map(|field| field.name()).enumerate() {
            let occurrence = *occurrences.entry(name).and_modify(|seen| *seen += 1).or_default();
            let key = Some(name.to_lowercase()).filter(|folded| !ambiguous.contains(folded));
            let next = known.len();
            own[*known.entry((key.unwrap_or_else(|| name.clone()), occurrence)).or_insert(next)] =
                Some(place);
        }
        places.push(own);
    }
    places.iter_mut().for_each(|own| own.resize(known.len(), None));
    Matched { columns: known.len(), places }
}
