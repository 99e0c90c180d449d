//! Maps keyword arguments onto the engine's options. `None` leaves the engine's default.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyString};
use runjoin::KeyTypes;
use runjoin::tools::Resources;
use runjoin::{AsOf, Error, Guards, JoinKind, JoinOptions, KeyNames, Side, Sides};
use runjoin_io::WriteOptions;
use runjoin_io::csv::{CsvOptions, parse_character, parse_comment, parse_delimiter};
use runjoin_runtime::figures::parse_size;

use crate::error::{ArgumentTypeError, UsageError, to_python};

type Keywords<'py> = Bound<'py, PyDict>;

/// The options of `runjoin.join`, or with `asof` those of `runjoin.join_asof`.
pub fn join_options(given: &Keywords<'_>) -> PyResult<JoinOptions> {
    let key_types = key_types(given)?;
    let (on, asof) = match flag(given, "asof")? {
        Some(true) => (key_names(given, "by")?.unwrap_or_default(), Some(asof(given)?)),
        _ => (keys(given)?, None),
    };
    let mut options = JoinOptions::default();
    options.on = on;
    options.kind = if asof.is_some() { JoinKind::Left } else { word(given, "how")?.unwrap_or(options.kind) };
    options.asof = asof;
    options.guards.validate = word(given, "validate")?.unwrap_or_default();
    options.guards.min_match = share(given, "min_match")?;
    options.guards.max_rows = count(given, "max_rows", 0)?.map(|rows| rows as u64);
    options.strategy = word(given, "strategy")?.unwrap_or(options.strategy);
    options.build = word(given, "build")?.unwrap_or(options.build);
    options.order = word(given, "order")?.unwrap_or(options.order);
    options.encoding = word(given, "encoding")?.unwrap_or(options.encoding);
    options.key_type = key_types.others;
    options.key_types = key_types.named;
    options.nulls_equal = flag(given, "nulls_equal")?.unwrap_or(options.nulls_equal);
    options.trim = flag(given, "trim")?.unwrap_or(options.trim);
    options.ignore_case = flag(given, "ignore_case")?.unwrap_or(options.ignore_case);
    options.normalize = flag(given, "normalize")?.unwrap_or(options.normalize);
    options.indicator = flag(given, "indicator")?.unwrap_or(options.indicator);
    options.select = texts(given, "select")?;
    options.suffix = text(given, "suffix")?.unwrap_or(options.suffix);
    options.threads = count(given, "threads", 1)?;
    options.memory = size(given, "memory")?;
    options.spill_dir = value::<PathBuf>(given, "spill_dir", "a path")?;
    options.sorted_hint = Sides {
        left: flag(given, "left_sorted")?.unwrap_or(options.sorted_hint.left),
        right: flag(given, "right_sorted")?.unwrap_or(options.sorted_hint.right),
    };
    Ok(options)
}

/// The limits for work other than a join.
pub fn resources(given: &Keywords<'_>) -> PyResult<Resources> {
    let mut options = Resources::default();
    options.threads = count(given, "threads", 1)?;
    options.memory = size(given, "memory")?;
    Ok(options)
}

/// How one side's CSV is read: by its own options, or else by those for both sides.
pub fn csv_options(given: &Keywords<'_>, side: Side) -> PyResult<CsvOptions> {
    let name = |option: &str| {
        let own = format!("{side}_{option}");
        PyResult::Ok(if lookup(given, &own)?.is_some() { own } else { option.to_owned() })
    };
    let mut options = CsvOptions::default();
    options.delimiter = parsed(given, &name("delimiter")?, parse_delimiter)?;
    options.quote = parsed(given, &name("quote")?, parse_character)?.unwrap_or_default();
    options.escape = parsed(given, &name("escape")?, parse_character)?.unwrap_or_default();
    options.comment = parsed(given, &name("comment")?, parse_comment)?.unwrap_or_default();
    options.nulls = texts(given, &name("null")?)?.unwrap_or_default();
    options.text_encoding = text(given, &name("text_encoding")?)?;
    options.skip_rows = count(given, &name("skip_rows")?, 0)?;
    options.skip_footer = count(given, &name("skip_footer")?, 0)?;
    options.pad_rows = flag(given, &name("pad_rows")?)?.unwrap_or_default();
    options.no_header = flag(given, &name("no_header")?)?.unwrap_or_default();
    Ok(options)
}

/// The arguments of `Result.write`.
pub fn write_options(given: &Keywords<'_>) -> PyResult<(PathBuf, WriteOptions)> {
    let path =
        value(given, "path", "a path")?.ok_or_else(|| ArgumentTypeError::new_err("path must be a path"))?;
    let mut options = WriteOptions::default();
    options.format = word(given, "format")?;
    options.compression = word(given, "compression")?;
    options.overwrite = flag(given, "overwrite")?.unwrap_or_default();
    options.outlast_reader = false;
    Ok((path, options))
}

/// What a join does besides giving its rows.
pub struct Extras {
    pub unmatched: Sides<Option<PathBuf>>,
    pub overwrite: bool,
    pub progress: bool,
}

pub fn extras(given: &Keywords<'_>) -> PyResult<Extras> {
    // The working folder may change before the result is read.
    let path = |name| {
        PyResult::Ok(
            value::<PathBuf>(given, name, "a path")?.map(|path| std::path::absolute(&path).unwrap_or(path)),
        )
    };
    Ok(Extras {
        unmatched: Sides { left: path("unmatched_left")?, right: path("unmatched_right")? },
        overwrite: flag(given, "overwrite")?.unwrap_or_default(),
        progress: flag(given, "progress")?.unwrap_or_default(),
    })
}

fn asof(given: &Keywords<'_>) -> PyResult<AsOf> {
    let Ok([on]) = <[KeyNames; 1]>::try_from(keys(given)?) else {
        return Err(UsageError::new_err(
            "an as-of join is on one time column; name the groups' columns with by",
        ));
    };
    let mut options = AsOf::on(&on.left);
    options.on = on;
    options.direction = word(given, "direction")?.unwrap_or_default();
    options.tolerance = word(given, "tolerance")?;
    Ok(options)
}

fn keys(given: &Keywords<'_>) -> PyResult<Vec<KeyNames>> {
    key_names(given, "on")?.ok_or_else(|| either_way("on"))
}

/// The columns that `option` names for both sides, or that it does with `left_` and `right_` in front.
fn key_names(given: &Keywords<'_>, option: &str) -> PyResult<Option<Vec<KeyNames>>> {
    let own = |side: Side| texts(given, &format!("{side}_{option}"));
    match (texts(given, option)?, own(Side::Left)?, own(Side::Right)?) {
        (None, None, None) => Ok(None),
        (Some(names), None, None) => {
            names.iter().map(|name| name.parse().map(Some).map_err(to_python)).collect()
        }
        (None, Some(left), Some(right)) if left.len() == right.len() => {
            Ok(Some(left.into_iter().zip(right).map(|(left, right)| KeyNames { left, right }).collect()))
        }
        (None, Some(_), Some(_)) => {
            Err(UsageError::new_err(format!("left_{option} and right_{option} must name as many columns")))
        }
        _ => Err(either_way(option)),
    }
}

/// The command's words, or a dict from names to types.
fn key_types(given: &Keywords<'_>) -> PyResult<KeyTypes> {
    if !lookup(given, "key_type")?.is_some_and(|types| types.is_instance_of::<PyDict>()) {
        return Ok(word(given, "key_type")?.unwrap_or_default());
    }
    let words: Option<BTreeMap<String, String>> = value(given, "key_type", "a dict from names to types")?;
    let named = words.into_iter().flatten().map(|(name, word)| Ok((name, word.parse().map_err(to_python)?)));
    Ok(KeyTypes { named: named.collect::<PyResult<_>>()?, ..KeyTypes::default() })
}

fn either_way(option: &str) -> PyErr {
    UsageError::new_err(format!(
        "name the keys either with {option}, or with both left_{option} and right_{option}"
    ))
}

fn share(given: &Keywords<'_>, name: &str) -> PyResult<Option<f64>> {
    match lookup(given, name)? {
        Some(text) if text.is_instance_of::<PyString>() => {
            Guards::parse_share(&text.extract::<String>()?).map(Some).map_err(to_python)
        }
        _ => value(given, name, "a share such as 0.95 or '95%'"),
    }
}

fn lookup<'py>(given: &Keywords<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(given.get_item(name)?.filter(|value| !value.is_none()))
}

fn value<'py, T: FromPyObjectOwned<'py>>(
    given: &Keywords<'py>,
    name: &str,
    wanted: &str,
) -> PyResult<Option<T>> {
    let Some(value) = lookup(given, name)? else { return Ok(None) };
    value
        .extract()
        .map(Some)
        .map_err(|_| ArgumentTypeError::new_err(format!("{name} must be {wanted}, not {value:?}")))
}

fn flag(given: &Keywords<'_>, name: &str) -> PyResult<Option<bool>> {
    value(given, name, "True or False")
}

fn text(given: &Keywords<'_>, name: &str) -> PyResult<Option<String>> {
    value(given, name, "a string")
}

fn word<T: FromStr<Err = Error>>(given: &Keywords<'_>, name: &str) -> PyResult<Option<T>> {
    parsed(given, name, str::parse)
}

fn parsed<T>(given: &Keywords<'_>, name: &str, parse: fn(&str) -> runjoin::Result<T>) -> PyResult<Option<T>> {
    text(given, name)?.map(|text| parse(&text).map_err(to_python)).transpose()
}

fn texts(given: &Keywords<'_>, name: &str) -> PyResult<Option<Vec<String>>> {
    match lookup(given, name)? {
        Some(one) if one.is_instance_of::<PyString>() => Ok(Some(vec![one.extract()?])),
        _ => value(given, name, "a string or a list of strings"),
    }
}

fn count(given: &Keywords<'_>, name: &str, least: usize) -> PyResult<Option<usize>> {
    let checked = |count: i64| {
        let valid = usize::try_from(count).ok().filter(|&count| count >= least);
        valid.ok_or_else(|| UsageError::new_err(format!("{name} must be at least {least}, not {count}")))
    };
    value(given, name, "a whole number")?.map(checked).transpose()
}

fn size(given: &Keywords<'_>, name: &str) -> PyResult<Option<usize>> {
    if lookup(given, name)?.is_some_and(|size| size.is_instance_of::<PyInt>()) {
        return count(given, name, 1);
    }
    let text: Option<String> = value(given, name, "a size such as '2GiB', or a number of bytes")?;
    text.as_deref().map(parse_size).transpose().map_err(to_python)
}
