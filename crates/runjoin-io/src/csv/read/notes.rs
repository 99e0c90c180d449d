//! What the report says of how a table was read.

use std::collections::BTreeMap;

use super::file::FileTable;
use super::layout::LineCounts;
use super::scan::TableReader;
use crate::csv::types::Spelling;

/// Columns beyond these are counted rather than named.
const MOST_NAMED: usize = 3;

pub fn notes(reader: &TableReader) -> Vec<String> {
    let files = &reader.table.files;
    let name = naming(&files.iter().collect::<Vec<_>>());
    let of_table = lines(files).into_iter().chain(columns(reader)).map(|note| format!("{name}: {note}"));
    let mut of_files: BTreeMap<&str, Vec<&FileTable>> = BTreeMap::new();
    for file in files {
        file.notes.iter().for_each(|note| of_files.entry(note).or_default().push(file));
    }
    // Each file's footer may read differently.
    let of_files = of_files.iter().take(10).map(|(note, files)| format!("{}: {note}", naming(files)));
    of_table.chain(of_files).collect()
}

fn naming(files: &[&FileTable]) -> String {
    match files {
        [only] => only.name().into(),
        _ => format!("{} and {}", files[0].name(), counted(files.len() as u64 - 1, "other file")),
    }
}

fn lines(files: &[FileTable]) -> Vec<String> {
    let in_rows = |count: fn(LineCounts) -> u32| {
        let tallies =
            files.iter().flat_map(|file| (0..file.body.parts()).filter_map(|part| file.body.tally(part)));
        tallies.map(|tally| u64::from(count(tally))).sum::<u64>()
    };
    let above = files.iter().map(|file| file.lines_above).sum();
    let blank = in_rows(|tally| tally.blank) + files.iter().map(|file| file.blank_lines_below).sum::<u64>();
    let counts = [
        ("skipped", above, "line", " above the table"),
        ("skipped", blank, "blank or separator-only line", ""),
        ("skipped", in_rows(|tally| tally.comments), "comment line", ""),
        ("kept", in_rows(|tally| tally.hash_rows), "row", " with # in front; --comment '#' skips such lines"),
    ];
    let found = counts.into_iter().filter(|&(_, count, ..)| count > 0);
    found.map(|(verb, count, noun, rest)| format!("{verb} {}{rest}", counted(count, noun))).collect()
}

fn columns(TableReader { table, declared, unresolved, .. }: &TableReader) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some((old, _)) = table.renamed.first() {
        let new = listed(&table.renamed.iter().map(|(_, new)| new).collect::<Vec<_>>());
        notes.push(format!("column names such as {old:?} are repeated, so the later ones became {new}"));
    }
    let mut kept_as_text: BTreeMap<&[&str], Vec<&String>> = BTreeMap::new();
    for ((column, reading), unresolved) in table.names.iter().zip(declared).zip(unresolved) {
        if !reading.null_words.is_empty() {
            kept_as_text.entry(&reading.null_words).or_default().push(column);
        }
        let doubt = match unresolved.get().or(reading.ambiguous.as_ref()) {
            Some(Spelling::DayFirst | Spelling::MonthFirst) => {
                "its dates could have the day or the month first; write them as YYYY-MM-DD"
            }
            Some(_) => {
                "its numbers could have a decimal mark or one between thousands; drop any between thousands"
            }
            None => continue,
        };
        let outcome = if unresolved.get().is_some() { "has keys that match nothing" } else { "stays text" };
        notes.push(format!("column {column:?} {outcome}, as {doubt}"));
    }
    for (words, columns) in kept_as_text {
        let (noun, verb) = if columns.len() == 1 { ("column", "stays") } else { ("columns", "stay") };
        let options: Vec<_> =
            words.iter().map(|word| format!("--null {}", runjoin_arrays::text::shell_word(word))).collect();
        notes.push(format!(
            "{noun} {} {verb} text only because of {}; if that means no value, use {}",
            listed(&columns),
            words.join(" and "),
            options.join(" ")
        ));
    }
    notes
}

fn listed(names: &[&String]) -> String {
    let named: Vec<_> = names.iter().take(MOST_NAMED).map(|name| format!("{name:?}")).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
