//! Leaving out of a footer what other readers pass over and the crate refuses: metadata that is not text, and a
//! writer's private fields under numbers that the format has since given to others.

use arrow_ipc::convert::fb_to_schema;
use arrow_schema::Schema;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataBuilder};

use crate::ipc::metadata::{self, Root};
use crate::parquet::format::thrift::{ThriftReader, code, write_integer, write_list_head};

/// The structs on the way to a chunk's metadata.
#[derive(Clone, Copy, PartialEq)]
enum Struct {
    File,
    RowGroup,
    Chunk,
    ChunkMetadata,
}

impl Struct {
    /// The type code of each field, from number 1 on.
    fn codes(self) -> &'static [u8] {
        use code::*;
        match self {
            Self::File => &[I32, LIST, I64, LIST, LIST, BINARY, LIST],
            Self::RowGroup => &[LIST, I64, I64, LIST, I64, I64, I16],
            Self::Chunk => &[BINARY, I64, STRUCT, I64, I32, I64, I32],
            Self::ChunkMetadata => &[
                I32, LIST, LIST, I32, I64, I64, I64, LIST, I64, I64, I64, STRUCT, LIST, I64, I32, STRUCT,
                STRUCT,
            ],
        }
    }
}

/// The footer without those parts. `None` if it is not Thrift at all.
pub fn footer(footer: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(footer.len() + footer.len() / 2);
    copy_struct(Struct::File, &mut ThriftReader(footer), &mut out).map(|()| out)
}

fn copy_struct(kind: Struct, reader: &mut ThriftReader, out: &mut Vec<u8>) -> Option<()> {
    reader.fields(|reader, id, code| {
        if kind.codes().get((id as usize).wrapping_sub(1)) != Some(&code) {
            return reader.skip(code);
        }
        // The long form, in which a field's number does not depend on the one before.
        out.push(code);
        write_integer(id.into(), out);
        match (kind, id) {
            (Struct::File, 4) => copy_structs(Struct::RowGroup, reader, out),
            (Struct::File, 5) => copy_text_pairs(reader, out),
            (Struct::RowGroup, 1) => copy_structs(Struct::Chunk, reader, out),
            (Struct::Chunk, 3) => copy_struct(Struct::ChunkMetadata, reader, out),
            _ => passed(reader, |reader| reader.skip(code)).map(|bytes| out.extend(bytes)),
        }
    })?;
    out.push(0);
    Some(())
}

fn copy_structs(kind: Struct, reader: &mut ThriftReader, out: &mut Vec<u8>) -> Option<()> {
    let (len, code) = reader.list_head()?;
    write_list_head(code, len as usize, out);
    (0..len).try_for_each(|_| copy_struct(kind, reader, out))
}

fn copy_text_pairs(reader: &mut ThriftReader, out: &mut Vec<u8>) -> Option<()> {
    let (mut kept, mut count) = (Vec::new(), 0);
    reader.list(|reader| {
        let mut is_text = true;
        let pair = passed(reader, |reader| {
            reader.fields(|reader, _, code| match code {
                code::BINARY => reader.binary().map(|bytes| is_text &= str::from_utf8(bytes).is_ok()),
                _ => reader.skip(code),
            })
        })?;
        if is_text {
            kept.extend_from_slice(pair);
            count += 1;
        }
        Some(())
    })?;
    write_list_head(code::STRUCT, count, out);
    out.extend(kept);
    Some(())
}

/// The bytes that `read` passes over.
fn passed<'a>(
    reader: &mut ThriftReader<'a>,
    read: impl FnOnce(&mut ThriftReader<'a>) -> Option<()>,
) -> Option<&'a [u8]> {
    let before = reader.0;
    read(reader).map(|()| &before[..before.len() - reader.0.len()])
}

/// Mends the Arrow schema among the metadata.
pub fn arrow_schema(parsed: ParquetMetaData) -> ParquetMetaData {
    let file = parsed.file_metadata();
    let pairs = file.key_value_metadata().map_or(&[][..], Vec::as_slice);
    let mended = pairs.iter().rposition(|pair| pair.key == ARROW_SCHEMA_META_KEY).and_then(|place| {
        let mut message = schema_message(pairs[place].value.as_ref()?)?;
        let mended = Some(metadata::mend(&mut message, Root::Message)).filter(|mended| mended.is_changed)?;
        Some((place, mended.mark(schema_of(&message)?)))
    });
    let Some((place, schema)) = mended else { return parsed };
    let mut pairs = pairs.to_vec();
    pairs[place].value = Some(encode_arrow_schema(&schema));
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(Into::into),
        Some(pairs),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaDataBuilder::new(file).set_row_groups(parsed.into_builder().take_row_groups()).build()
}

/// The schema in the `entry` called `ARROW:schema`, as its writer had it.
pub fn arrow_schema_in(entry: &str) -> Option<Schema> {
    schema_of(&schema_message(entry)?)
}

fn schema_message(entry: &str) -> Option<Vec<u8>> {
    let mut bytes = BASE64_STANDARD.decode(entry).ok()?;
    // Most writers put a marker and a length first.
    if bytes.len() > 8 && bytes.starts_with(&[0xff; 4]) {
        bytes.drain(..8);
    }
    Some(bytes)
}

fn schema_of(message: &[u8]) -> Option<Schema> {
    Some(fb_to_schema(arrow_ipc::root_as_message(message).ok()?.header_as_schema()?))
}
