//! runjoin's own decoders of Parquet's pieces, given damaged bytes directly.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::data_type::Int32Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use runjoin_testkit::{ensure, generate::Gen};

use crate::format::page::Pages;
use crate::format::{delta, hybrid, page_index, thrift};
use crate::mutate::{NUMBERS, mutate};
use crate::ranged::Contents;

/// These decoders are quick, so each sample is damaged in this many ways.
const ROUNDS: usize = 20;

/// Says whether the last round's delta-encoded values could be read.
pub fn pieces(random: &mut Gen) -> Result<bool, String> {
    let (width, run) = (random.below(33) as u8, random.pick(&[1, 1, 40]));
    let values: Vec<u32> =
        (0..=random.below(300 / run)).flat_map(|_| vec![random.below(1 << width) as u32; run]).collect();
    let mut codes = Vec::new();
    hybrid::encode(&values, width, &mut codes);
    let (file, chunk, deltas) = delta_file(&values);
    ensure!(
        delta::read_lengths(&mut &deltas[..], values.len()).as_ref() == Some(&values),
        "the deltas differ"
    );

    let mut is_read = false;
    for _ in 0..ROUNDS {
        let (mut decoded, width) =
            (Vec::new(), if random.one_in(8) { random.below(256) as u8 } else { width });
        let outcome = hybrid::Decoder::new(damaged(random, &codes, true), width)
            .and_then(|mut decoder| decoder.read_into(values.len(), &mut decoded));
        ensure!(outcome.is_err() || decoded.len() == values.len(), "{} codes", decoded.len());

        let lengths = delta::read_lengths(&mut &damaged(random, &deltas, true)[..], values.len());
        ensure!(lengths.as_ref().is_none_or(|lengths| lengths.len() <= values.len()), "too many lengths");
        is_read = lengths.is_some();

        thrift::ThriftReader(&damaged(random, &file[4..], true)).skip(thrift::code::STRUCT);
        let contents: Contents = std::sync::Arc::new(damaged(random, &file, false));
        if let Ok(pages) = Pages::read(&contents, &chunk, values.len()) {
            let rows: usize = (0..pages.data.len()).map(|page| pages.rows_of(page).len()).sum();
            ensure!(rows == values.len(), "the pages have {rows} rows");
            let index = page_index::read_column_index(&contents, &chunk, &pages).ok().flatten();
            ensure!(index.is_none_or(|(_, each)| each.len() == pages.data.len()), "an index of other pages");
        }
    }
    Ok(is_read)
}

/// Headers come first, and indexes last.
fn damaged(random: &mut Gen, bytes: &[u8], may_move: bool) -> Bytes {
    let (mut bytes, len) = (bytes.to_vec(), bytes.len());
    let places = random.pick(&[0..8, 0..30, 0..len, len.saturating_sub(50)..len]);
    mutate(random, &mut bytes, places, NUMBERS, may_move);
    bytes.into()
}

/// A file of one page as the crate writes it, up to its footer; its chunk; and the page's bytes.
fn delta_file(values: &[u32]) -> (Bytes, ColumnChunkMetaData, Bytes) {
    let schema = parse_message_type("message m { required int32 n; }").unwrap();
    let properties =
        WriterProperties::builder().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BINARY_PACKED);
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int32Type>().write_batch(bytemuck::cast_slice(values), None, None).unwrap();
    column.close().and_then(|()| group.close()).unwrap();
    let file = Bytes::from(writer.into_inner().unwrap());

    let reader = SerializedFileReader::new(file.clone()).unwrap();
    let chunk = reader.metadata().row_group(0).column(0).clone();
    let mut pages = reader.get_row_group(0).and_then(|group| group.get_column_page_reader(0)).unwrap();
    let end = chunk.offset_index_offset().unwrap() as usize + chunk.offset_index_length().unwrap() as usize;
    (file.slice(..end), chunk, pages.get_next_page().unwrap().unwrap().buffer().clone())
}
