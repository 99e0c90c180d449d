//! UUID and JSON columns keep their annotations.

use std::sync::Arc;

use parquet::basic::LogicalType;
use parquet::data_type::{ByteArrayType, FixedLenByteArrayType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use runjoin::Source;
use runjoin_io::Compression;

use crate::files::*;

const SCHEMA: &str = "message m {
    required fixed_len_byte_array(16) id (UUID);
    required binary text (STRING);
    required group inner { required fixed_len_byte_array(16) bytes; required binary document (JSON); }
}";

#[test]
fn they_pass_through_at_any_depth() {
    let schema = Arc::new(parse_message_type(SCHEMA).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for is_fixed in [true, false, true, false] {
        let mut column = group.next_column().unwrap().unwrap();
        let written = match is_fixed {
            true => column.typed::<FixedLenByteArrayType>().write_batch(&[vec![7; 16].into()], None, None),
            false => column.typed::<ByteArrayType>().write_batch(&["{}".into()], None, None),
        };
        written.and_then(|_| column.close()).unwrap();
    }
    group.close().unwrap();

    let source = open(&writer.into_inner().unwrap()).unwrap();
    assert_eq!(source.schema().field(0).extension_type_name(), Some("arrow.uuid"));
    let (batches, metadata) = read_by_crate(&converted(&source, Compression::Snappy).unwrap());
    assert_eq!(batches[0].schema().fields(), source.schema().fields());
    let leaves = metadata.file_metadata().schema_descr().columns().iter();
    assert_eq!(
        leaves.map(|leaf| leaf.logical_type_ref().cloned()).collect::<Vec<_>>(),
        [Some(LogicalType::Uuid), Some(LogicalType::String), None, Some(LogicalType::Json)]
    );
}
