//! Finding columns by name.

use arrow_schema::Schema;
use runjoin_runtime::{Error, Result};

use crate::spec::Side;

/// A message lists this many of a table's columns at most.
const LISTED: usize = 12;

fn relaxed(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The one column called `name`. If `lenient` and there is none, the one that differs only in case or outer spaces.
pub fn position(schema: &Schema, name: &str, lenient: bool) -> Result<Option<usize>> {
    let called = |is_it: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..schema.fields().len()).filter(|&index| is_it(schema.field(index).name())).collect()
    };
    let mut found = called(&|own| own == name);
    if found.is_empty() && lenient {
        found = called(&|own| relaxed(own) == relaxed(name));
    }
    if let [first, second, ..] = found[..] {
        let (first, second) = (schema.field(first).name(), schema.field(second).name());
        return Err(Error::Usage(format!(
            "the column name {name:?} is ambiguous: there are both {first:?} and {second:?}"
        )));
    }
    Ok(found.pop())
}

pub fn find_column(schema: &Schema, name: &str, side: Side, lenient: bool) -> Result<usize> {
    position(schema, name, lenient)?.ok_or_else(|| unknown_column(&format!("the {side} input"), schema, name))
}

/// The error for a name that `owner` does not have, with the nearest that it has.
pub fn unknown_column(owner: &str, schema: &Schema, name: &str) -> Error {
    let names = || schema.fields().iter().map(|field| field.name());
    let distance = |own: &&String| strsim::damerau_levenshtein(&relaxed(own), &relaxed(name));
    let nearest = names().min_by_key(distance).filter(|own| 2 * distance(own) <= name.len().max(own.len()));
    let mut listed: Vec<String> = names().take(LISTED).map(|name| format!("{name:?}")).collect();
    listed.extend((names().len() > LISTED).then(|| format!("and {} more", names().len() - LISTED)));
    let guess = nearest.map_or(String::new(), |nearest| format!("did you mean {nearest:?}? "));
    Error::Usage(format!(
        "{owner} has no column {name:?}; {guess}{} columns are {}",
        if guess.is_empty() { "its" } else { "Its" },
        listed.join(", ")
    ))
}
