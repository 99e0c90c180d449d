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
