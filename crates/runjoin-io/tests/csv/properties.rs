//! Seeded random files, cut into parts anywhere.

use arrow_array::StringArray;
use rand::prelude::*;

use super::*;

fn random_text(random: &mut StdRng, pieces: &[&str], most: usize) -> String {
    (0..random.random_range(0..=most)).map(|_| *pieces.choose(random).unwrap()).collect()
}

fn with_commas() -> CsvOptions {
    CsvOptions { delimiter: Some(b','), skip_rows: Some(0), ..CsvOptions::default() }
}

/// The documented grammar, a character at a time, for two columns. A fault gives its line.
fn naive(text: &str) -> Result<Rows, usize> {
    let line_at = |at: usize| text[..at].replace("\r\n", "\n").matches(['\r', '\n']).count() + 1;
    let (mut rows, mut at) = (Rows::new(), 0);
    while at < text.len() {
        let (row_start, mut raw, mut row) = (at, Vec::new(), Vec::new());
        loop {
            let (start, mut quoted, mut may_open) = (at, false, true);
            while let Some(&byte) = text.as_bytes().get(at).filter(|byte| quoted || !b",\r\n".contains(byte))
            {
                may_open = byte == b'"' && (quoted || may_open);
                quoted ^= may_open;
                at += 1;
            }
            let field = &text[start..at];
            let inner = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            row.push(match inner.filter(|inner| !inner.replace("\"\"", "").contains('"')) {
                Some(inner) => Some(inner.replace("\"\"", "\"")),
                None if quoted || field.contains([',', '\r', '\n']) => return Err(line_at(start)),
                None => (!field.is_empty()).then(|| field.into()),
            });
            raw.push(field);
            at += 1;
            if text.as_bytes().get(at - 1) != Some(&b',') {
                break;
            }
        }
        at += usize::from(text.get(at - 1..).is_some_and(|rest| rest.starts_with("\r\n")));
        match row.len() {
            2 if row.iter().any(Option::is_some) => rows.push(row),
            _ if raw.iter().all(|field| ["", "\"\""].contains(field)) => {}
            _ => return Err(line_at(row_start)),
        }
    }
    Ok(rows)
}

#[test]
fn any_text_reads_as_a_naive_parser_reads_it() {
    let mut accepted = 0;
    for seed in 0..1500 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut text = "a,b\n".to_owned();
        for _ in 0..random.random_range(0..12) {
            for after in [&[","][..], &["\n", "\r", "\r\n", "\n\n"]] {
                text += &match random.random_range(0..40) {
                    0 => random_text(random, &["\"", ",", "\n", "\r", "x"], 4),
                    1..20 => format!(
                        "\"{}\"",
                        random_text(random, &["\"\"", ",", "\r\n", "\n", "é", "0123456789"], 9)
                    ),
                    20..25 => format!("x{}", random_text(random, &["\"", "y"], 3)),
                    _ => random_text(random, &["é", "0123456789"], 9),
                };
                text += after.choose(random).unwrap();
            }
        }
        let read = open_with(&text, &with_commas(), false, random.random_range(1..200))
            .and_then(|source| rows(&source));
        match (naive(&text), read) {
            (Ok(expected), Ok(read)) => {
                assert_eq!(read, expected, "seed {seed}: {text:?}");
                accepted += 1;
            }
            (Err(line), Err(error)) => {
                assert!(error.to_string().contains(&format!("line {line}:")), "{text:?}: {error}, not {line}")
            }
            (expected, read) => panic!("seed {seed}: {text:?} gave {read:?}, not {expected:?}"),
        }
    }
    assert!((500..1400).contains(&accepted), "{accepted} valid files");
}

#[test]
fn what_is_written_reads_back_and_copies_unchanged() {
    for seed in 0..300 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (width, len) = (random.random_range(1..5), random.random_range(1..40));
        let pieces = ["\"", ",", "\t", "\n", "\r", " ", "é", "NA", "0123456789"];
        let pieces = &pieces[*[0, 5].choose(random).unwrap()..];
        let mut value = || random.random_bool(0.8).then(|| random_text(random, pieces, 6));
        let mut table: Rows = (0..len).map(|_| (0..width).map(|_| value()).collect()).collect();
        // Rows of only nulls are blank lines, which are kept only above a value in a lone column.
        table.retain(|row| width == 1 || row.iter().any(Option::is_some));
        table.push(vec![Some("last".into()); width]);
        let array = |column: usize| {
            Arc::new(table.iter().map(|row| row[column].as_deref()).collect::<StringArray>()) as _
        };
        let arrays: Vec<ArrayRef> = (0..width).map(array).collect();

        let text = write_arrays(arrays.clone(), b',');
        let source = open_with(&text, &with_commas(), false, random.random_range(1..300)).unwrap();
        assert_eq!(rows(&source).unwrap()[1..], table, "seed {seed}");
        for delimiter in [b',', b'\t'] {
            let copied = write(
                &source.schema(),
                blocks(&source, (0..width).map(ScanColumn::declared).collect()).unwrap(),
                delimiter,
            );
            assert_eq!(copied, write_arrays(arrays.clone(), delimiter), "seed {seed}");
        }
    }
}
