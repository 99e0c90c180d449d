//! Damaged Parquet and Arrow IPC, in small blocks, through a join and through a conversion.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use runjoin::tools::{Conversion, ConvertOptions, Resources, Target};
use runjoin::{Build, Cancel, Error, Join, JoinOptions, Result, TableSource};
use runjoin_arrays::check;
use runjoin_io::parquet::ParquetSink;
use runjoin_io::{Compression, ReadOptions};
use runjoin_runtime::workers::Workers;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::updated;

use crate::MEMORY;
use crate::mutate::{NUMBERS, mutate};
use crate::scan::batches;

/// Enough for a Parquet row group's chunks to be copied.
const COPIED_ROWS: usize = 17_000;

/// A key `c0`, and columns of `payloads`.
fn table(random: &mut Gen, payloads: &[DataType], rows: usize) -> Option<RecordBatch> {
    let key = random.pick(&[DataType::Int64, DataType::Int32, DataType::Utf8]);
    let types = std::iter::once(&key).chain(payloads).enumerate();
    let fields: Vec<_> = types.map(|(n, of)| random.field(&format!("c{n}"), of.clone())).collect();
    let columns = fields.iter().map(|field| {
        let (pool, run) = (random.values(field, 20), random.pick(&[1, 1, 30]));
        let values = (0..rows.div_ceil(run)).flat_map(|_| vec![random.pick(&pool); run]).take(rows);
        let values: Vec<_> = values.collect();
        random.array(field, &values)
    });
    let columns = columns.collect::<Option<_>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).ok()
}

pub fn parquet(random: &mut Gen) -> Result<bool, String> {
    use DataType::*;
    let list = |of| List(Arc::new(Field::new("item", of, true)));
    let flat = [Int8, Float64, Utf8, Utf8View, LargeBinary, Boolean, Decimal128(30, 2), FixedSizeBinary(3)];
    let nested = [list(Utf8), list(list(Int32)), Dictionary(Int32.into(), Utf8.into())];
    let (payloads, rows) = match random.one_in(100) {
        true => (vec![Int8], COPIED_ROWS),
        false => {
            (vec![random.pick(&flat), random.pick(&nested)][random.range(2)].to_vec(), 1 + random.below(120))
        }
    };
    let table = table(random, &payloads, rows).ok_or("no table of these types")?;
    let is_indexed = !random.one_in(3);
    let properties = WriterProperties::builder()
        .set_compression(random.pick(&[Codec::UNCOMPRESSED, Codec::UNCOMPRESSED, Codec::SNAPPY]))
        .set_writer_version(random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_dictionary_enabled(!random.one_in(3))
        .set_dictionary_page_size_limit(random.pick(&[60, 1 << 20, 1 << 20]))
        .set_write_batch_size(rows / 8 + 1)
        .set_data_page_row_count_limit(random.pick(&[rows / 3 + 1, rows]))
        .set_max_row_group_row_count(Some(random.pick(&[rows / 2 + 1, rows, rows])))
        .set_statistics_enabled(if is_indexed { EnabledStatistics::Page } else { EnabledStatistics::None })
        .set_offset_index_disabled(!is_indexed);
    let mut bytes = Vec::new();
    let mut writer = ArrowWriter::try_new(&mut bytes, table.schema(), Some(properties.build())).unwrap();
    writer.write(&table).unwrap();
    let metadata = writer.close().unwrap();

    let end = bytes.len() - 8;
    let start = end - u32::from_le_bytes(*bytes[end..].first_chunk().unwrap()) as usize;
    if random.one_in(4) {
        // Nothing points into the footer, so a number there can grow longer.
        bytes.truncate(end);
        mutate(random, &mut bytes, start..end, NUMBERS, true);
        bytes.extend(((bytes.len() - start) as u32).to_le_bytes().iter().chain(b"PAR1"));
    } else {
        let places = part_of_a_chunk(random, &metadata);
        mutate(random, &mut bytes, places, NUMBERS, false);
    }
    read(random, &bytes, ".parquet", &table)
}

/// A chunk's first headers and levels, all of its pages, or one of its indexes.
fn part_of_a_chunk(random: &mut Gen, metadata: &ParquetMetaData) -> Range<usize> {
    let group = metadata.row_group(random.below(metadata.num_row_groups()));
    let chunk = group.column(random.below(group.num_columns()));
    let (start, len) = chunk.byte_range();
    let places = [
        Some((start as i64, 24)),
        Some((chunk.data_page_offset(), 48)),
        Some((start as i64, len as i32)),
        Some((start as i64, len as i32)),
        chunk.offset_index_offset().zip(chunk.offset_index_length()),
        chunk.column_index_offset().zip(chunk.column_index_length()),
    ];
    let (start, len) = random.pick(&places.into_iter().flatten().collect::<Vec<_>>());
    start as usize..start as usize + len as usize
}

pub fn ipc(random: &mut Gen) -> Result<bool, String> {
    let (table, mut bytes) = std::iter::repeat_with(|| ipc_file(random)).flatten().next().unwrap();
    let all = 0..bytes.len();
    mutate(random, &mut bytes, all, NUMBERS, false);
    read(random, &bytes, ".arrow", &table)
}

/// `None` for a type that Arrow's writer does not take.
fn ipc_file(random: &mut Gen) -> Option<(RecordBatch, Vec<u8>)> {
    let (payloads, rows) = ([random.data_type(2)], 1 + random.below(40));
    let table = table(random, &payloads, rows)?;
    let codec = random.pick(&[None, None, Some(CompressionType::ZSTD), Some(CompressionType::LZ4_FRAME)]);
    // Less padding leaves fewer bytes that mean nothing.
    let options = IpcWriteOptions::try_new(8, false, arrow_ipc::MetadataVersion::V5).ok()?;
    let options = options.try_with_compression(codec).ok()?;
    let is_stream = random.one_in(2);
    let write = || {
        if is_stream {
            let mut writer = StreamWriter::try_new_with_options(Vec::new(), table.schema_ref(), options)?;
            writer.write(&table).and_then(|()| writer.into_inner())
        } else {
            let mut writer = FileWriter::try_new_with_options(Vec::new(), table.schema_ref(), options)?;
            writer.write(&table).and_then(|()| writer.into_inner())
        }
    };
    let bytes = runjoin_runtime::error::contain_panic("the sample", || Ok(write()?)).ok()?;
    Some((table, bytes))
}

fn read(random: &mut Gen, bytes: &[u8], extension: &str, original: &RecordBatch) -> Result<bool, String> {
    let file = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let cancel = Cancel::default();
    let source = match runjoin_io::open(file.path(), &ReadOptions::default(), &Workers::new(1, &cancel)) {
        Ok(source) => source,
        Err(Error::Data(message)) if message.contains(extension) => return Ok(false),
        Err(other) => return Err(format!("{other:?}")),
    };
    let outcome = if random.one_in(2) {
        batches(random, &*source)
    } else if random.one_in(2) {
        // A few keys, so that statistics and page indexes are consulted.
        let keys = original.project(&[0]).unwrap().slice(0, original.num_rows().min(2));
        let build = random.pick(&[Build::Right, Build::Right, Build::Left]);
        let options = updated! { memory: Some(MEMORY), threads: Some(1), build, ..JoinOptions::on(["c0"]) };
        let joined = Join::new(source, Arc::new(TableSource::from(keys)), options);
        joined.and_then(|join| join.collect(&cancel)).map(|(batches, _)| batches)
    } else {
        let resources = updated! { memory: Some(MEMORY), threads: Some(1), ..Resources::default() };
        let options = updated! { encoding: Target::Keep, resources, ..ConvertOptions::default() };
        let codec = random.pick(&[Compression::None, Compression::Snappy]);
        let sink = ParquetSink::new(Box::new(std::io::sink()), codec);
        Conversion::new(source, &options).and_then(|all| all.run(&sink, &cancel)).map(|_| Vec::new())
    };
    match outcome {
        Ok(batches) => {
            let mut columns = batches.iter().flat_map(RecordBatch::columns);
            columns.try_for_each(|column| check::everything(column)).map_err(|fault| fault.to_string())?;
            Ok(true)
        }
        // Damage may also change a name or a type, or make a page claim more than the memory limit.
        Err(Error::Data(_) | Error::Usage(_) | Error::Memory(_)) => Ok(false),
        Err(other) => Err(format!("{other:?}")),
    }
}
