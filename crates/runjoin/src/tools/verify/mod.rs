//! Whether two tables have the same logical content. Values are compared, never just their hashes.

mod ordered;
mod reading;
mod unordered;

use std::fmt;
use std::sync::Arc;

use runjoin_runtime::Result;
use runjoin_runtime::figures::format_count;
use runjoin_runtime::workers::Cancel;
use runjoin_table::source::Source;

use reading::TableReading;

use super::content::ContentHash;
use super::pass::{self, Resources};
use crate::spec::{Side, Sides};

/// How to compare.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Whether the same rows, each as often, in another order are the same content. Both tables are then sorted.
    pub ignore_order: bool,
    /// Memory, disk and threads.
    pub resources: Resources,
}

/// What a comparison found. The first table is the left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The rows of each.
    pub rows: Sides<u64>,
    /// The hash of each. If order is ignored, it plays no part in these either.
    pub hashes: Sides<ContentHash>,
    /// `None` if the contents are the same.
    pub difference: Option<Difference>,
}

/// The first way in which two tables differ. Values are given as text, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Difference {
    /// They have different columns.
    Column {
        /// Counted from 0.
        position: usize,
        /// `None` for a table that has no more columns.
        names: Sides<Option<String>>,
    },
    /// The first row that differs, in its first column that does.
    Value {
        /// Counted from 0.
        row: u64,
        /// The column's name.
        column: String,
        /// What each table has there.
        values: Sides<String>,
    },
    /// One table is the beginning of the other.
    Length {
        /// The rows of each.
        rows: Sides<u64>,
    },
    /// With order ignored: a row that one table has more often.
    Count {
        /// The row's columns and values.
        values: String,
        /// How often each table has it.
        counts: Sides<u64>,
        /// The first column that by itself has different values, if any does.
        column: Option<String>,
    },
}

/// Compares two tables: their column names, and their values whatever the types' widths and layouts.
///
/// A source of text, such as CSV, is read in the types of the other table.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::record_batch;
/// use runjoin::tools::{VerifyOptions, verify};
/// use runjoin::{Cancel, TableSource};
///
/// let first = Arc::new(TableSource::from(record_batch!(("n", Int32, [Some(1), None]))?));
/// let second = Arc::new(TableSource::from(record_batch!(("n", Int64, [1, 0]))?));
/// let verdict = verify(first, second, &VerifyOptions::default(), &Cancel::default())?;
/// let difference = verdict.difference.unwrap().to_string();
/// assert_eq!(difference, r#"row 2, column "n": null in the first, 0 in the second"#);
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn verify(
    first: Arc<dyn Source>,
    second: Arc<dyn Source>,
    options: &VerifyOptions,
    cancel: &Cancel,
) -> Result<Verdict> {
    let (sources, job_options) = (Sides { left: first, right: second }, options.resources.options()?);
    let schemas = Sides::from_fn(|side| sources[side].schema());
    let readings = Sides::try_from_fn(|side| TableReading::new(&sources[side], &*sources[side.other()]))?;
    let sizes = pass::sizes(&options.resources, &readings.left.input, Some(&readings.right.input), 0..=0, 0)?;
    let compare = if options.ignore_order { unordered::compare } else { ordered::compare };
    let (digests, difference) = compare(readings, &job_options, sizes, cancel)?;

    let name =
        |side: Side, position: usize| schemas[side].fields().get(position).map(|field| field.name().clone());
    let widest = schemas.left.fields().len().max(schemas.right.fields().len());
    let columns = (0..widest).map(|position| (position, Sides::from_fn(|side| name(side, position))));
    let mut renamed = columns.filter(|(_, names)| names.left != names.right);
    Ok(Verdict {
        rows: Sides::from_fn(|side| digests[side].rows),
        hashes: Sides::from_fn(|side| digests[side].finish(&schemas[side])),
        difference: renamed
            .next()
            .map(|(position, names)| Difference::Column { position, names })
            .or(difference),
    })
}

/// Rows and columns are counted from 1 here.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = |of: &dyn Fn(Side) -> String| {
            format!("{} in the first, {} in the second", of(Side::Left), of(Side::Right))
        };
        match self {
            Self::Column { position, names } => {
                let name =
                    |side: Side| names[side].as_ref().map_or("missing".into(), |name| format!("{name:?}"));
                write!(f, "column {} is {}", position + 1, each(&name))
            }
            Self::Value { row, column, values } => {
                write!(f, "row {}, column {column:?}: {}", row + 1, each(&|side| values[side].clone()))
            }
            Self::Length { rows } => {
                let counts = each(&|side| format!("{} rows", format_count(rows[side])));
                write!(f, "row {} is in only one table: {counts}", rows.left.min(rows.right) + 1)
            }
            Self::Count { values, counts, column } => {
                write!(f, "rows with {values}: {}", each(&|side| format_count(counts[side])))?;
                column.iter().try_for_each(|column| write!(f, "; column {column:?} has different values"))
            }
        }
    }
}
