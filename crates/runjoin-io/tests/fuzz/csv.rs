//! Damaged CSV, cut into parts anywhere.

use std::io::Write;

use runjoin::{Cancel, Error, Result};
use runjoin_io::csv::{CsvFile, CsvOptions, CsvSource, Setting};
use runjoin_io::ranged::LocalFile;
use runjoin_runtime::workers::Workers;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::updated;
use runjoin_testkit::{Value, ensure, read};

use crate::mutate::mutate;
use crate::scan::batches;

const SYNTAX: &[&[u8]] = &[
    b"\"",
    b"\"\"",
    b",",
    b";",
    b"\t",
    b"\n",
    b"\r",
    b"\r\n",
    b"\n\n",
    b" ",
    b"\0",
    b"\\",
    b"\n#",
    b", ",
    b"\xe9",
    b"\xef\xbb\xbf",
];

/// The values of columns that get a type, or nearly.
const SPELLINGS: &[&[&str]] = &[
    &["1", "-20", "9223372036854775807", " 7", "\"\"", "007"],
    &["1.5", "1e-3", "NaN", "0.12345678901234567890123", "1e308", "12345678901234567890.5"],
    &["\"1,5\"", "\"1.234,5\"", "1.234", "\u{2212}2"],
    &["2024-02-29", "5 Mar 2024", "2024/3/1"],
    &["13/02/2024", "01/02/2024", "1.2.2024"],
    &["2024-01-02 03:04:05.123456789", "1/13/2024 5:30 PM", "9999-12-31T23:59"],
    &["true", "FALSE "],
];

fn rows_of_text(random: &mut Gen, width: usize, delimiter: &str) -> Vec<u8> {
    let pieces = |random: &mut Gen, pieces: &[&str]| -> String {
        (0..random.below(9)).map(|_| random.pick(pieces)).collect()
    };
    let spellings: Vec<_> = (0..width).map(|_| random.one_in(2).then(|| random.pick(SPELLINGS))).collect();
    let mut text = String::new();
    for _ in 0..random.below(12) {
        let fields = spellings.iter().map(|spelling| match (spelling, random.below(4)) {
            (Some(values), _) => random.pick(values).into(),
            (None, 0 | 1) => {
                format!("\"{}\"", pieces(random, &["\"\"", delimiter, "\r\n", "\n", "é", "0123456789"]))
            }
            (None, 2) => format!("x{}", pieces(random, &["\"", "y"])),
            (None, _) => pieces(random, &["é", "0123456789"]),
        });
        text += &fields.collect::<Vec<String>>().join(delimiter);
        text += random.pick(&["\n", "\n", "\r", "\r\n", "\n\n"]);
    }
    text.into()
}

fn open(random: &mut Gen, bytes: &[u8], options: &CsvOptions, typed: bool) -> Result<CsvSource> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let file = LocalFile::contents(file).unwrap();
    let file = CsvFile { name: "t.csv".into(), file, spill_dir: None, row_limit: Default::default() };
    let (part_bytes, workers) = (1 + random.below(200) as u64, Workers::new(1, &Cancel::default()));
    CsvSource::open_in_parts_of(part_bytes, vec![file], options, typed, &workers)
}

/// The documented grammar, a byte at a time, for the rows below a header. A fault gives its position.
fn reference(text: &[u8], mut at: usize, width: usize) -> Result<Vec<Vec<Option<Vec<u8>>>>, usize> {
    let is_end = |byte: &u8| b",\r\n".contains(byte);
    let end = text.iter().rposition(|byte| !b"\r\n".contains(byte)).unwrap() + 1;
    let (text, mut rows) = (&text[..end], Vec::new());
    while at < text.len() {
        let (row_start, mut is_blank, mut row) = (at, true, Vec::new());
        loop {
            let (start, mut quoted, mut may_open) = (at, false, true);
            while let Some(&byte) = text.get(at).filter(|byte| quoted || !is_end(byte)) {
                may_open = byte == b'"' && (quoted || may_open);
                quoted ^= may_open;
                at += 1;
            }
            let field = &text[start..at];
            let inner = field.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
            row.push(match inner.and_then(with_single_quotes) {
                Some(value) => Some(value),
                None if quoted || field.iter().any(is_end) => return Err(start),
                None => (!field.is_empty()).then(|| field.into()),
            });
            is_blank &= matches!(field.trim_ascii(), b"" | b"\"\"");
            at += 1;
            if text.get(at - 1) != Some(&b',') {
                break;
            }
        }
        at += usize::from(text[at - 1..].starts_with(b"\r\n"));
        if row.len() == width && (width == 1 || row.iter().any(Option::is_some)) {
            rows.push(row);
        } else if !is_blank {
            return Err(row_start);
        }
    }
    Ok(rows)
}

/// `None` if a quote is not doubled.
fn with_single_quotes(inner: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut value) = (inner.iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        (byte != b'"' || bytes.next() == Some(&b'"')).then(|| value.push(byte))?;
    }
    Some(value)
}

/// With the dialect given, the values and the line of a fault are those of [`reference`].
pub fn against_reference(random: &mut Gen) -> Result<bool, String> {
    let width = 1 + random.below(3);
    let header = ["a", "b", "c"][..width].join(",") + "\n";
    // One sound row shows that the others have no spare separator, and no space after each.
    let first_row = ["x", "y", "z"][..width].join(",") + "\n";
    let mut text = [header.as_bytes(), first_row.as_bytes(), &rows_of_text(random, width, ",")].concat();
    if !random.one_in(3) {
        let body = header.len() + first_row.len()..text.len();
        mutate(random, &mut text, body, SYNTAX, true);
    }
    let not_utf8 = str::from_utf8(&text).err().map(|fault| fault.valid_up_to());
    // Of a fault in the grammar and one in the encoding, either may be named.
    let expected = match (reference(&text, header.len(), width), not_utf8) {
        (Ok(_), Some(at)) => Err(vec![at]),
        (outcome, _) => outcome.map_err(|at| [at].into_iter().chain(not_utf8).collect()),
    };
    let options = updated! {
        delimiter: Some(b','),
        escape: Setting::Off,
        comment: Setting::Off,
        skip_rows: Some(0),
        skip_footer: Some(0),
        ..CsvOptions::default()
    };
    let outcome = open(random, &text, &options, false).and_then(|source| batches(random, &source));
    let shown = text.escape_ascii();
    match (expected, outcome) {
        (Ok(expected), Ok(batches)) => {
            let value = |field: Option<Vec<u8>>| field.map_or(Value::Null, Value::Bytes);
            let expected = expected.into_iter().map(|row| row.into_iter().map(value).collect::<Vec<_>>());
            ensure!(read::rows(&batches).into_iter().eq(expected), "{shown} gave {batches:?}");
            Ok(true)
        }
        (Err(places), Err(error)) => {
            let line_of = |&at: &usize| {
                String::from_utf8_lossy(&text[..at]).replace("\r\n", "\n").matches(['\r', '\n']).count() + 1
            };
            let lines: Vec<usize> = places.iter().map(line_of).collect();
            let is_named = |line| error.to_string().contains(&format!("line {line}:"));
            ensure!(lines.iter().any(is_named), "{shown}: {error}, not a line of {lines:?}");
            Ok(false)
        }
        (expected, outcome) => Err(format!("{shown} gave {outcome:?}, not {expected:?}")),
    }
}

/// With the dialect left to be found, giving a column a type loses no value.
pub fn undeclared(random: &mut Gen) -> Result<bool, String> {
    let (width, delimiter) = (1 + random.below(4), random.pick(&[",", ",", ";", "\t", "|"]));
    let title =
        random.pick(&["", "", "\u{feff}", "Sales report\n", "sep=;\r\n", "Made,today,\n,,\n", "\n \n"]);
    let header = format!("{title}{}\n", ["a", "\"b\"", "", "d"][..width].join(delimiter));
    let mut text = [header.as_bytes(), &rows_of_text(random, width, delimiter)].concat();
    let all = 0..text.len();
    mutate(random, &mut text, all, SYNTAX, true);
    let options = updated! {
        no_header: random.one_in(8),
        pad_rows: random.one_in(4),
        quote: random.pick(&[Setting::Detect, Setting::Detect, Setting::Off]),
        escape: random.pick(&[Setting::Detect, Setting::Detect, Setting::Given(b'\\')]),
        comment: if random.one_in(4) { Setting::Given("#".into()) } else { Setting::Detect },
        skip_footer: random.one_in(8).then_some(2),
        ..CsvOptions::default()
    };
    let mut read = |typed| open(random, &text, &options, typed).and_then(|source| batches(random, &source));
    let shown = text.escape_ascii();
    match (read(false), read(true)) {
        (Ok(as_text), Ok(typed)) => {
            let (as_text, typed) = (read::rows(&as_text), read::rows(&typed));
            ensure!(as_text.len() == typed.len(), "{shown} has two numbers of rows");
            for (text, value) in as_text.iter().flatten().zip(typed.iter().flatten()) {
                let has_text = matches!(text, Value::Bytes(text) if !text.trim_ascii().is_empty());
                ensure!(
                    text == value || has_text == (*value != Value::Null),
                    "{shown}: {text:?} is {value:?}"
                );
            }
            Ok(true)
        }
        (Err(Error::Data(one)), Err(Error::Data(other))) if place(&one) == place(&other) => Ok(false),
        outcomes => Err(format!("{shown} gave {outcomes:?}")),
    }
}

/// The file and the line in a message.
fn place(message: &str) -> &str {
    message.split_once(':').map_or(message, |(place, _)| place)
}
