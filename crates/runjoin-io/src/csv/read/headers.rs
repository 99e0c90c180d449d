//! The names of a table's columns, from the first rows of its files.

use foldhash::{HashMap, HashSet};
use runjoin::{Error, Result};

use super::file::FileTable;
use super::sniff::FirstRow;
use crate::csv::CsvOptions;

/// A name apart from case and outer spaces.
fn loosely(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Gives each file whose first row holds values, as the later pieces of a cut file do, the others' header.
pub fn share_header(mut files: Vec<FileTable>, options: &CsvOptions) -> Result<Vec<FileTable>> {
    let names_of = |file: &FileTable| file.names.iter().map(|name| loosely(name)).collect::<Vec<_>>();
    if options.no_header {
        return Ok(files);
    }
    if options.skip_rows == Some(0) || files.iter().all(|file| file.names == files[0].names) {
        for file in files.iter_mut().filter(|file| file.first_row == FirstRow::Values) {
            file.notes.push(
                "the first row was read as the header, but looks like values; --no-header keeps it".into(),
            );
        }
        return Ok(files);
    }
    let known: HashSet<String> =
        files.iter().filter(|file| file.first_row != FirstRow::Values).flat_map(names_of).collect();
    let lacks_header = |file: &FileTable| {
        file.first_row == FirstRow::Values
            && 2 * names_of(file).iter().filter(|&name| known.contains(name)).count() <= file.names.len()
    };
    let headerless: Vec<bool> = files.iter().map(lacks_header).collect();
    let headed = || files.iter().zip(&headerless).filter(|(_, lacks)| !**lacks).map(|(file, _)| file);
    let Some(model) = headed().next() else {
        return Err(Error::Data(format!(
            "{} and the other files seem to have no header, as their first rows differ and look like values; \
             give --no-header, or --skip-rows 0 if those rows are headers",
            files[0].name()
        )));
    };
    let model_names: HashSet<String> = names_of(model).into_iter().collect();
    let is_stranger = |file: &&FileTable| {
        file.first_row == FirstRow::Unclear
            && file.names.len() == model.names.len()
            && !names_of(file).iter().any(|name| model_names.contains(name))
    };
    if let Some(file) = headed().find(is_stranger) {
        return Err(Error::Data(format!(
            "{} has none of the column names of {}, so its first row may be no header; \
             add the header, or give --no-header if no file has one, or --skip-rows 0 if each has its own",
            file.name(),
            model.name()
        )));
    }
    let is_unanimous = headed().all(|file| names_of(file) == names_of(model));
    let (names, fields, model) = (model.names.clone(), model.body.layout.fields(), model.name().to_owned());
    let with_header = |(file, lacks_header): (FileTable, bool)| {
        if !lacks_header {
            return Ok(file);
        }
        let mut file = file.without_header(options)?;
        let layout = &mut file.body.layout;
        if !is_unanimous || !options.pad_rows && ![names.len(), fields].contains(&layout.width) {
            return Err(Error::Data(format!(
                "{} seems to have no header, and that of {model} may not be its own; \
                 add its header, or give --skip-rows 0 if its first row is one",
                file.name()
            )));
        }
        (layout.trailing, layout.width) = (layout.width.saturating_sub(names.len()), names.len());
        file.names.clone_from(&names);
        file.notes.push(format!("found no header, and used that of {model}"));
        Ok(file)
    };
    files.into_iter().zip(headerless).map(with_header).collect()
}

/// Numbers the names that an earlier column has: `tag`, `tag_2`. Gives each old name and the new one.
pub fn number_repeats(names: &mut [String]) -> Vec<(String, String)> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let (mut counts, mut renamed) = (HashMap::<String, usize>::default(), Vec::new());
    for name in names {
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            while !taken.insert(format!("{name}_{count}")) {
                *count += 1;
            }
            let new = format!("{name}_{count}");
            renamed.push((std::mem::replace(name, new.clone()), new));
        }
    }
    renamed
}

/// Adds a file's new columns to `table`, and gives its position for each column of the table so far.
/// Names match exactly, repeats in their order, or else apart from case and outer spaces if only one does.
pub fn match_columns(table: &mut Vec<String>, file: &[String]) -> Vec<Option<usize>> {
    let mut positions = vec![None; table.len()];
    let mut unplaced: Vec<usize> = (0..file.len()).collect();
    for exactly in [true, false] {
        let key = |name: &String| if exactly { name.clone() } else { loosely(name) };
        let mut free: HashMap<String, Vec<usize>> = HashMap::default();
        for column in (0..table.len()).rev().filter(|&column| positions[column].is_none()) {
            free.entry(key(&table[column])).or_default().push(column);
        }
        unplaced.retain(|&own| {
            let column =
                free.get_mut(&key(&file[own])).filter(|free| exactly || free.len() == 1).and_then(Vec::pop);
            column.inspect(|&column| positions[column] = Some(own)).is_none()
        });
    }
    table.extend(unplaced.iter().map(|&own| file[own].clone()));
    positions.extend(unplaced.into_iter().map(Some));
    positions
}
