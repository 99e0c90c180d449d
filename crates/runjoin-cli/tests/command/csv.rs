//! CSV as people have it, end to end.

use arrow_schema::DataType;

use crate::scratch::{Scratch, keys};

#[test]
fn keys_are_text() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "k,v\n0042,1.50\n42,2\nNA,3\n").write("b.csv", "k\n0042\nNA\n");
    assert_eq!(scratch.lines("a.csv b.csv --on k"), "k,v 0042,1.50 NA,3");
    assert_eq!(scratch.lines("a.csv b.csv --on k --null NA"), "k,v 0042,1.50");
}

#[test]
fn a_late_value_of_another_type_is_neither_rounded_nor_refused() {
    let scratch = Scratch::new();
    for (late, is_text) in [("1.6", false), ("A17", true)] {
        scratch.write("a.csv", keys(200_001) + late + "\n").write("b.csv", format!("k\n{late}\n"));
        scratch.join("a.csv b.csv --on k -o o.parquet --overwrite");
        let table = scratch.table("o.parquet");
        assert_eq!((table.num_rows(), table.column(0).data_type().is_string()), (1, is_text));
        assert_eq!(arrow_cast::display::array_value_to_string(table.column(0), 0).unwrap(), late);
    }
}

#[test]
fn what_spreadsheets_save_reads_as_the_clean_file() {
    let scratch = Scratch::new();
    let clean = "k,price,name\n2,1.50,é\n3,20.25,b\n4,0.75,c\n";
    let typed = |bytes: &[u8]| {
        scratch.write("in.csv", bytes).join("in.csv r.csv --on k --order left -o o.arrow --overwrite");
        scratch.table("o.arrow")
    };
    let expected = typed(clean.as_bytes());
    assert!(expected.num_rows() == 2 && expected.column(1).data_type().is_numeric());
    assert_eq!(expected.column(0).data_type(), &DataType::Int64);
    assert_eq!(typed(clean.replace(',', ";").replace('.', ",").replace('\n', "\r\n").as_bytes()), expected);
    assert_eq!(typed(format!("Price list,,\nMarch,,\n,,\n{clean}").as_bytes()), expected);
    assert_eq!(typed(format!("sep=;\n{}", clean.replace(',', ";")).as_bytes()), expected);
    assert_eq!(typed(clean.replacen(",1.", ", 1.", 1).as_bytes()), expected);
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(typed(&utf16), expected);
}

#[test]
fn a_mistyped_key_gets_the_nearest_name() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "customer_id,v\n1,a\n");
    assert!(scratch.refusal(2, "a.csv a.csv --on custmer_id").contains("customer_id"));
}

#[test]
fn options_apply_to_both_sides_or_one() {
    let scratch = Scratch::new();
    scratch.write("odd.csv", b"a:b\nc:d\n2:\xe9\n3:-\n");
    let options = |side: &str| {
        ["delimiter :", "skip-rows 2", "no-header", "text-encoding windows-1252", "null -"]
            .map(|option| format!("--{side}{option}"))
            .join(" ")
    };
    assert_eq!(
        scratch.lines(&format!("odd.csv r.csv --on column_1=k {}", options("left-"))),
        "column_1,column_2,v 2,é,x 3,,y"
    );
    assert_eq!(
        scratch.lines(&format!("r.csv odd.csv --on k=column_1 {}", options("right-"))),
        "k,v,column_2 2,x,é 3,y,"
    );
    assert_eq!(
        scratch.lines(&format!("odd.csv odd.csv --on column_2 --how semi {}", options(""))),
        "column_1,column_2 2,é"
    );
}
