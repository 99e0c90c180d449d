//! Seeded random files, cut into parts anywhere.

use arrow_array::StringArray;
use rand::prelude::*;
use runjoin_io::csv::Setting;
use runjoin_testkit::updated;

use super::*;

fn random_text(random: &mut StdRng, pieces: &[&str], most: usize) -> String {
    (0..random.random_range(0..=most)).map(|_| *pieces.choose(random).unwrap()).collect()
}

fn with_commas() -> CsvOptions {
    updated! { delimiter: Some(b','), skip_rows: Some(0), ..CsvOptions::default() }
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

/// `value` as a field under `options`.
fn field(random: &mut StdRng, value: &str, options: &CsvOptions) -> String {
    let escaped = |special: &dyn Fn(char) -> bool, escape: u8| -> String {
        value
            .chars()
            .flat_map(|own| special(own).then_some(char::from(escape)).into_iter().chain([own]))
            .collect()
    };
    match (options.quote, options.escape) {
        (Setting::Given(quote), escape) => {
            let escape = if let Setting::Given(escape) = escape { escape } else { quote };
            let is_special = |own: char| own == char::from(quote) || own == char::from(escape);
            let must_quote =
                value.is_empty() || value.contains(|own| is_special(own) || ",\r\n#/".contains(own));
            match must_quote || random.random_bool(0.2) {
                true => format!("{0}{1}{0}", char::from(quote), escaped(&is_special, escape)),
                false => value.into(),
            }
        }
        (_, Setting::Given(escape)) => {
            escaped(&|own| own == char::from(escape) || ",\r\n".contains(own), escape)
        }
        _ => value.into(),
    }
}

#[test]
fn every_dialect_reads_back_and_is_copied_as_standard_csv() {
    for seed in 0..400 {
        let random = &mut StdRng::seed_from_u64(seed);
        let comment = *["", "#", "//"].choose(random).unwrap();
        let options = updated! {
            quote: *[Setting::Given(b'"'), Setting::Given(b'\''), Setting::Off].choose(random).unwrap(),
            escape: *[Setting::Given(b'\\'), Setting::Given(b'^'), Setting::Off].choose(random).unwrap(),
            comment: runjoin_io::csv::parse_comment(comment).unwrap(),
            pad_rows: random.random(),
            ..with_commas()
        };
        let all = [",", "\n", "\r", "\"", "'", "\\", "^", "#", "/", " ", "t", "é", "0123456789"];
        let is_bare = options.quote == Setting::Off;
        let pieces = &all[if is_bare && options.escape == Setting::Off { 3 } else { 0 }..];
        let width = random.random_range(2..5);
        let (mut text, mut table) = (["a", "b", "c", "d"][..width].join(",") + "\n", Rows::new());
        for _ in 0..random.random_range(1..60) {
            let mut row: Vec<_> =
                (0..width).map(|_| random.random_bool(0.7).then(|| random_text(random, pieces, 5))).collect();
            row.iter_mut().for_each(|value| _ = value.take_if(|value| is_bare && value.is_empty()));
            row[0] = Some(format!(
                "{}x{}",
                if random.random() { "/" } else { "" },
                random_text(random, pieces, 2)
            ));
            if !comment.is_empty() && random.random_bool(0.2) {
                text += &format!("{comment}{}\n", random_text(random, &["\"", ",", "'", "\\", "x"], 5));
            }
            let written =
                if options.pad_rows { 1 + row.iter().rposition(Option::is_some).unwrap() } else { width };
            let fields = row[..written]
                .iter()
                .map(|value| value.as_ref().map_or(String::new(), |value| field(random, value, &options)));
            text += &fields.collect::<Vec<_>>().join(",");
            text += if is_bare { "\n" } else { ["\n", "\r\n", "\r"].choose(random).unwrap() };
            table.push(row);
        }

        let source = open_with(&text, &options, false, random.random_range(1..300)).unwrap();
        assert_eq!(rows(&source).unwrap()[1..], table, "seed {seed}: {text:?}");
        let array = |column: usize| {
            Arc::new(table.iter().map(|row| row[column].as_deref()).collect::<StringArray>()) as ArrayRef
        };
        let columns: Vec<usize> = (random.random_range(0..2)..width).collect();
        let schema = Arc::new(source.schema().project(&columns).unwrap());
        for delimiter in [b',', b'\t'] {
            let copied =
                blocks(&source, columns.iter().copied().map(ScanColumn::declared).collect()).unwrap();
            let formatted = Block::new(table.len(), columns.iter().copied().map(array));
            assert_eq!(
                write(&schema, copied, delimiter),
                write(&schema, vec![formatted], delimiter),
                "seed {seed}"
            );
        }
    }
}
