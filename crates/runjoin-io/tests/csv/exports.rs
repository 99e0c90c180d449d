//! What databases, loggers and other programs export: read rightly, or refused with the option that reads it.

use runjoin_io::csv::Setting::{Given, Off};

use super::*;

fn options(change: impl FnOnce(&mut CsvOptions)) -> CsvOptions {
    let mut options = CsvOptions::default();
    change(&mut options);
    options
}

/// The table on one line and the notes, or the error.
fn read_files(texts: &[&str], options: &CsvOptions) -> Result<(String, String), String> {
    let files = texts.iter().enumerate().map(|(index, text)| file(&format!("p{index}.csv"), text)).collect();
    let part_bytes = 7 + texts[0].len() as u64 / 5;
    let source = CsvSource::open_in_parts_of(part_bytes, files, options, false, &Workers::default());
    let source =
        source.and_then(|source| rows(&source).map(|_| source)).map_err(|error| error.to_string())?;
    Ok((shown(&source), source.notes().join("\n")))
}

#[track_caller]
fn assert_reads(texts: &[&str], options: &CsvOptions, expected: &str, note: &str) {
    let (table, notes) = read_files(texts, options).unwrap_or_else(|error| panic!("{texts:?}: {error}"));
    assert_eq!(table, expected, "{texts:?}");
    assert!(if note.is_empty() { notes.is_empty() } else { notes.contains(note) }, "{texts:?}: {notes}");
}

#[track_caller]
fn assert_all_read(cases: &[(&str, &str, &str)]) {
    for (text, expected, note) in cases {
        assert_reads(&[text], &CsvOptions::default(), expected, note);
    }
}

#[test]
fn backslashes_escape_only_where_the_file_shows_it() {
    assert_all_read(&[
        ("k,v\n1,\"a \\\"b\\\" c\"\n2,C:\\dir\\\n", "k|v / 1|a \"b\" c / 2|C:\\dir\\", "as an escape"),
        (
            "k,v\n1,\"5\\\"\"\n2,\"x\\\\, y\"\n3,\\\\host\\d\n",
            "k|v / 1|5\" / 2|x\\, y / 3|\\\\host\\d",
            "escape",
        ),
        ("k,v\n1,\"\\\"x,\ny\\\"\"\n2,\"\"\n", "k|v / 1|\"x,\ny\" / 2|", "as an escape"),
        ("k,v\n1,say \\\"hi\\\"\n2,a\\\\b\n", "k|v / 1|say \"hi\" / 2|a\\b", "as an escape"),
        ("k,v\n1,a\\,b\n2,\\N\n3,c\\\n\n", "k|v / 1|a,b / 2|\\N / 3|c\n", "as an escape"),
        ("k,v\n\"C:\\\",\"a\\\\b\"\n", "k|v / C:\\|a\\\\b", ""),
        ("k,v\n1,\"[\"\"a\\\"\"b\"\"]\"\n", "k|v / 1|[\"a\\\"b\"]", ""),
        ("k\tv\n1\t{\"a\":\"\\\"\"}\n", "k|v / 1|{\"a\":\"\\\"\"}", ""),
    ]);
}

#[test]
fn quotes_that_do_not_pair_up_are_text_between_tabs() {
    assert_all_read(&[
        ("k\tv\n1\t\"Stop\n2\tgo\n", "k|v / 1|\"Stop / 2|go", "plain text"),
        ("k|v|w\n1|\"a|5\" b\n2|\"c\"|d\n", "k|v|w / 1|\"a|5\" b / 2|\"c\"|d", "plain text"),
        ("k\tv\n1\t\"a\nb\"\n2\t\"c\nd\te\"\n", "k|v / 1|a\nb / 2|c\nd\te", ""),
        ("k\tv\n1\t\"a\"\n2\t5\" b\n", "k|v / 1|a / 2|5\" b", "--quote none"),
        ("k,v\n1,\"Main St\nLeeds, UK\"\n", "k|v / 1|Main St\nLeeds, UK", ""),
        ("'k','v'\n1,'a'\n", "'k'|'v' / 1|'a'", "--quote \"'\""),
    ]);
}

#[test]
fn comments_are_told_from_values_that_start_with_a_hash() {
    assert_all_read(&[
        ("# log\n# in m, s\n#\nk,v\n1,a\n", "k|v / 1|a", "3 lines above"),
        ("# by Ann, \"today\n\nk,v\nx,a\n", "k|v / x|a", "2 lines above"),
        ("#made:a,b,c\nk,v\nx,a\n", "k|v / x|a", "1 line above"),
        ("# list of ids\nk\n1\n# gap\n2\n", "k / 1 / 2", "1 comment line"),
        ("k,v\n1,a\n# stop\n#go\n# 2,b\n3,c\n# end", "k|v / 1|a / 3|c", "4 comment lines"),
        ("##format\n##a,b\n#k,v\n1,a\n", "#k|v / 1|a", "2 lines above"),
        ("# k,v\n1,2\n3,4\n", "# k|v / 1|2 / 3|4", ""),
        ("#,v\n1,a\n", "#|v / 1|a", ""),
        ("# palette\nk,v\n#f00,red\n#0f0,green\n", "k|v / #f00|red / #0f0|green", "1 line above"),
        ("k,v\n1,a\n# x, y\n2,b\n", "k|v / 1|a / # x| y / 2|b", "--comment '#'"),
        ("k,v\n1,\"a\n# b\"\n", "k|v / 1|a\n# b", ""),
    ]);
}

#[test]
fn a_footer_is_skipped_unless_it_could_be_a_row() {
    for footer in [
        "(2 rows)",
        "\n(2 rows affected)\n\nCompletion time: 2024-03-31",
        "\n2 rows selected.",
        "Total: 11",
        "\nTotal,11",
        ",\n\"Source: a survey, 2024\",",
        "\nAll figures are provisional",
    ] {
        let text = format!("k,v\n1,5\n2,6\n{footer}\n").replace('\n', "\r\n");
        assert_reads(&[&text], &CsvOptions::default(), "k|v / 1|5 / 2|6", "skipped a footer");
    }
    assert_all_read(&[
        ("k\n1\n2\n(2 rows)\n", "k / 1 / 2", "skipped a footer of 1 line, from \"(2 rows)\""),
        ("k,v\n(0 rows)\n", "k|v", "skipped a footer"),
        ("k,v\n1,5\nTotal,5\n", "k|v / 1|5 / Total|5", "--skip-footer 1"),
        ("k,v\n1,5\n\nAnn Lee,\n", "k|v / 1|5 / Ann Lee|-", "1 blank"),
        ("k,v\n1,\"a\n\nSource: b\"\n", "k|v / 1|a\n\nSource: b", ""),
    ]);
}

#[test]
fn spaces_and_separators_that_every_row_has_are_dropped() {
    assert_all_read(&[
        ("k, v, w\n1, \"a, b\",  c\n2, , \n", "k|v|w / 1|a, b|c / 2|-|-", "dropped the spaces"),
        ("k,v\n1, \"a, b\"\n", "k|v / 1|a, b", "dropped the spaces"),
        ("k, v\n1, a\n2,b\n", "k| v / 1| a / 2|b", ""),
        ("k,v\n1, a\n", "k|v / 1| a", ""),
        ("k;v\n1;a;\n2;;\n", "k|v / 1|a / 2|-", "dropped the separator"),
        ("Stock list\nk,v\n1,a,\n2,b,\n", "k|v / 1|a / 2|b", "dropped the separator"),
        ("k,v,\n1,a\n", "k|v / 1|a", ""),
        ("k,v,,\r\n1,a,,\r\n2,,,\r\n", "k|v / 1|a / 2|-", "dropped the separator"),
        ("k,v,,\n1,a,,\n2,b,c,\n", "k|v|column_3 / 1|a|- / 2|b|c", "dropped the separator"),
        ("k,v,\n1,a,\n2,b,c", "k|v|column_3 / 1|a|- / 2|b|c", ""),
        ("k, v\n1, a\n2,\"b, c\"\n", "k|v / 1|a / 2|b, c", "dropped the spaces"),
        ("k\n1\n2\nx;y\n", "k / 1 / 2 / x;y", ""),
        ("full name\nAnn\nBob\nx|y\nz|w\n", "full name / Ann / Bob / x|y / z|w", ""),
        ("a,a,a_2,a\n1,2,3,4\n", "a|a_3|a_2|a_4 / 1|2|3|4", "became \"a_3\", \"a_4\""),
    ]);
    let exact = options(|options| options.delimiter = Some(b','));
    assert_reads(&["k, v\n1, a\n"], &exact, "k| v / 1| a", "was kept");
}

#[test]
fn the_option_that_an_error_names_reads_the_row() {
    type Change = fn(&mut CsvOptions);
    let escape: Change = |options| options.escape = Given(b'\\');
    let no_quotes: Change = |options| options.quote = Off;
    let pad: Change = |options| options.pad_rows = true;
    let cases: [(&str, &str, &str, Change, &str); 12] = [
        (",", "1,\"a \\\"b\\\"\"\n", "--escape '\\'", escape, "1|a \"b\""),
        (",", "1,\"a \\\"b, c\\\"\"\n", "--escape '\\'", escape, "1|a \"b, c\""),
        (",", "1,\"5\\\"\"\n", "--escape '\\'", escape, "1|5\""),
        (
            ",",
            "1,a\\,b\n",
            "--escape '\\' --quote none",
            |o| (o.escape, o.quote) = (Given(b'\\'), Off),
            "1|a,b",
        ),
        ("\t", "1\t\"a\n2\tb\"\n", "--quote none", no_quotes, "1|\"a / 2|b\""),
        ("\t", "1\t\"a\n2\tb\"\n", "--quote '\"'", |options| options.quote = Given(b'"'), "1|a\n2\tb"),
        (",", "1,\"a\n2,b\n", "--quote none", no_quotes, "1|\"a / 2|b"),
        (",", "1,'a,b'\n", "--quote \"'\"", |options| options.quote = Given(b'\''), "1|a,b"),
        (",", "// \"x\n1,a\n", "--comment='//'", |options| options.comment = Given("//".into()), "1|a"),
        (",", "1\n2,b\n", "--pad-rows", pad, "1|- / 2|b"),
        (",", "1,a,\n", "--pad-rows", pad, "1|a"),
        (",", "1,a\nbye\n\nnow\n", "--skip-footer 3", |options| options.skip_footer = Some(3), "1|a"),
    ];
    for (delimiter, end, option, change, expected) in cases {
        // The odd row comes after the lines from which the dialect is told.
        let text =
            format!("k{delimiter}v\n{}{end}", format!("0{delimiter}{}\n", "x".repeat(700)).repeat(100));
        let error = read_files(&[&text], &CsvOptions::default()).unwrap_err();
        assert!(error.contains(option) && error.contains("p0.csv, line 10"), "{end:?}: {error}");
        let (table, _) = read_files(&[&text], &options(change)).unwrap();
        assert_eq!(table.rsplit_once("xx / ").unwrap().1, expected);
    }
}

#[test]
fn a_damaged_row_is_not_explained_away() {
    for (text, expected) in [
        ("k,v,w\n1,a,b\n2,Lee, Ann,\n", "line 3: the row has 4 fields"),
        ("k,v\n1,a\n\n2\n", "line 4: the row has 1 field"),
        ("k,v\n#1,a\n#2,b\n#3\n", "line 4: the row has 1 field"),
        ("k\tv\n1\t\"a\"\n2\t\"b\"\n3\t\"c\n", "line 4: a quote is"),
        ("k, v\n1, \"a\nb\"\n2, c, d\n", "line 4: the row has 3 fields"),
    ] {
        let error = read_files(&[text], &CsvOptions::default()).unwrap_err();
        assert!(error.contains(expected), "{text:?}: {error}");
    }
    let error = read_files(&["k,v\n1,a,b\n"], &options(|options| options.pad_rows = true)).unwrap_err();
    assert!(error.contains("line 2: the row has 3 fields"), "{error}");
}

#[test]
fn a_database_dump_has_escapes_for_tabs_and_line_ends() {
    let dump = options(|options| (options.escape, options.nulls) = (Given(b'\\'), vec!["\\N".into()]));
    assert_reads(&["k\tv\n1\ta\\tb\\n\n2\t\\N\n3\t\\\\N\n"], &dump, "k|v / 1|a\tb\n / 2|- / 3|\\N", "");
}

#[test]
fn one_character_has_one_job() {
    for (options, expected) in [
        (options(|options| options.quote = Given(b',')), "--quote ',' cannot also separate"),
        (options(|options| options.escape = Given(b'\n')), "--escape '\\n' must be"),
        (options(|options| options.comment = Given("\"".into())), "cannot also be in --comment"),
        (options(|options| options.comment = Given("123456789".into())), "up to 8 bytes"),
    ] {
        let error = read_files(&["k,v\n1,a\n"], &options).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_part_without_a_header_keeps_its_first_row() {
    let default = CsvOptions::default();
    for (parts, expected, note) in [
        (["k,v\n1,a\n", "2,v\n3,c\n"], "k|v / 1|a / 2|v / 3|c", "p1.csv: found no header"),
        (["1,a\n", "k,v\n2,b\n"], "k|v / 1|a / 2|b", "p0.csv: found no header"),
        (["k,v\nA-1,a,\n", "A-2,b,\nA-3,c,\n"], "k|v / A-1|a / A-2|b / A-3|c", "p1.csv: found no header"),
        (["k,2020\nx,5\n", "k,2021\ny,6\n"], "k|2020|2021 / x|5|- / y|-|6", ""),
        (["k,v\n1,\"\\\"\"\n", "k,v\n2,\"a\\\\,b\"\n"], "k|v / 1|\" / 2|a\\,b", "and 1 other file"),
    ] {
        assert_reads(&parts, &default, expected, note);
    }
    for (parts, expected) in [
        (["1,x\n2,x\n", "3,x\n4,y\n"], "give --no-header"),
        (["k,v\na,b\n", "c,d\ne,f\n"], "p1.csv has none of the column names of p0.csv"),
        (["k,v\n1,a\n", "2,b,c\n"], "p1.csv seems to have no header"),
    ] {
        let error = read_files(&parts, &default).unwrap_err();
        assert!(error.contains(expected), "{parts:?}: {error}");
    }
    let own_headers = options(|options| options.skip_rows = Some(0));
    assert_reads(&["k,v\na,b\n", "c,d\ne,f\n"], &own_headers, "k|v|c|d / a|b|-|- / -|-|e|f", "");
}

#[test]
fn a_word_for_null_that_keeps_numbers_as_text_is_named() {
    let text = "n,day,name,none\n1.5,2024-03-31,Ann,NA\n\"NA\",-,NA,NA\nn/a,2024-04-01,Bob,NA\n";
    let expected = [
        "t.csv: column \"day\" stays text only because of -; if that means no value, use --null '-'",
        "t.csv: column \"n\" stays text only because of NA and n/a; if that means no value, \
         use --null NA --null 'n/a'",
    ];
    assert_eq!(open(text, true).unwrap().notes(), expected);
    let nulls = options(|options| options.nulls = ["-", "NA", "n/a"].map(String::from).into());
    let source = open_with(text, &nulls, true, 16).unwrap();
    assert!(
        source.notes().is_empty()
            && source.schema().fields()[..2].iter().all(|field| field.data_type().is_primitive())
    );
}
