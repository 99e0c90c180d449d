//! Tables at the stated limits are read, and those beyond them are refused by name.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema};
use runjoin_io::csv::MAX_ROW_BYTES;
use runjoin_io::{MAX_COLUMNS, MAX_NESTING};

use crate::drive::{batch, open, read, write};

#[track_caller]
fn assert_refused(path: &Path, limit: impl std::fmt::Display) {
    let message = read(path).err().unwrap().to_string();
    let is_named = message.contains(path.to_str().unwrap()) && message.contains(&format!("limit of {limit}"));
    assert!(is_named, "{message}");
}

fn nested(levels: usize, in_lists: bool) -> RecordBatch {
    let wrap = |inner: ArrayRef, _| -> ArrayRef {
        let field = Arc::new(Field::new("item", inner.data_type().clone(), true));
        match in_lists {
            true => Arc::new(ListArray::new(field, OffsetBuffer::from_lengths([1]), inner, None)),
            false => Arc::new(StructArray::from(vec![(field, inner)])),
        }
    };
    batch([("deep", (0..levels).fold(Arc::new(Int64Array::from(vec![7])) as _, wrap))])
}

fn write_schema(path: &Path, schema: &Schema) {
    StreamWriter::try_new(File::create(path).unwrap(), schema).unwrap().finish().unwrap();
}

/// A Parquet file of no rows whose schema's nodes have so many children each, depth first.
fn write_tree(path: &Path, children: impl Iterator<Item = u64>) {
    fn varint(value: u64) -> Vec<u8> {
        if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
    }
    let node = |children| match children {
        0 => b"\x15\x02\x25\x02\x18\x01c\x00".to_vec(),
        _ => [b"\x35\x02\x18\x01c\x15", &varint(2 * children)[..], b"\x00"].concat(),
    };
    let nodes: Vec<_> = children.map(node).collect();
    let footer =
        [b"\x15\x02\x19\xfc", &varint(nodes.len() as u64)[..], &nodes.concat(), b"\x16\x00\x19\x0c\x00"]
            .concat();
    fs::write(path, [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()).unwrap();
}

#[test]
fn nesting() {
    let folder = tempfile::tempdir().unwrap();
    let (parquet, arrow) = (folder.path().join("t.parquet"), folder.path().join("t.arrows"));
    for (path, in_lists) in [(&parquet, true), (&parquet, false), (&arrow, true), (&arrow, false)] {
        let deepest = [nested(MAX_NESTING, in_lists)];
        write(path, &deepest);
        assert!(read(path).unwrap() == deepest);
        fs::remove_file(path).unwrap();
    }
    for levels in [MAX_NESTING + 1, 100] {
        write_schema(&arrow, &nested(levels, true).schema());
        assert_refused(&arrow, MAX_NESTING);
    }
    for levels in [MAX_NESTING + 1, 200_000] {
        write_tree(&parquet, std::iter::repeat_n(1, 1 + levels).chain([0]));
        assert_refused(&parquet, MAX_NESTING);
    }
}

#[test]
fn columns() {
    let folder = tempfile::tempdir().unwrap();
    let write_each = |columns: usize| {
        let paths = ["t.csv", "t.arrows", "t.parquet"].map(|name| folder.path().join(name));
        fs::write(&paths[0], vec!["c"; columns].join(",")).unwrap();
        write_schema(&paths[1], &Schema::new(vec![Field::new("c", DataType::Null, true); columns]));
        write_tree(&paths[2], std::iter::once(columns as u64).chain(std::iter::repeat_n(0, columns)));
        paths
    };
    for path in write_each(MAX_COLUMNS) {
        assert_eq!(open(&path).unwrap().schema().fields().len(), MAX_COLUMNS);
    }
    write_each(MAX_COLUMNS + 1).iter().for_each(|path| assert_refused(path, MAX_COLUMNS));
}

#[test]
fn a_parquet_group_cannot_claim_children_that_are_not_there() {
    let file = tempfile::Builder::new().suffix(".parquet").tempfile().unwrap();
    write_tree(file.path(), [1, i32::MAX as u64, 0].into_iter());
    assert!(read(file.path()).unwrap_err().to_string().contains("its footer is corrupt"));
}

#[test]
fn a_row_of_csv() {
    let mut file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    file.write_all(b"k,v\n1,a\n2,").unwrap();
    // A hole, which takes no room. Only a reader that stops at the limit gets through it.
    file.as_file().set_len(1 << 34).unwrap();
    assert_refused(file.path(), runjoin_runtime::figures::format_size(MAX_ROW_BYTES));
}
