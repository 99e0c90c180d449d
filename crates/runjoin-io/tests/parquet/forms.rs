//! Any type, stored in any physical form, comes out of a join with the same values, whichever way it is written.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_ipc::CompressionType;
use arrow_ipc::reader::FileReader;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::{Compression as Codec, Encoding, Type as Physical};
use parquet::data_type::{self as stored, Int96};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use runjoin::{Build, Cancel, Error, Join, JoinKind, JoinOptions, TableSource};
use runjoin_testkit::generate::Gen;
use runjoin_testkit::read::rows;
use runjoin_testkit::updated;
use runjoin_testkit::{Value, ensure, seeds};

use crate::files::{read_by_crate, snappy, table};

/// Enough for a row group to be copied.
const MANY_ROWS: usize = 9000;

/// Any way to store the columns of `schema`.
pub fn random_properties(random: &mut Gen, schema: &SchemaDescriptor) -> WriterProperties {
    use Encoding::*;
    let zstd = Codec::ZSTD(Default::default());
    let mut properties = snappy()
        .set_compression(random.pick(&[Codec::SNAPPY, Codec::SNAPPY, Codec::UNCOMPRESSED, zstd]))
        .set_writer_version(random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_statistics_enabled(random.pick(&[EnabledStatistics::Page, EnabledStatistics::None]))
        .set_dictionary_page_size_limit(random.pick(&[60, 1 << 20]))
        .set_write_batch_size(50)
        .set_data_page_row_count_limit(random.pick(&[50, 20_000]));
    for column in schema.columns() {
        let encodings: &[Encoding] = match column.physical_type() {
            Physical::BOOLEAN => &[PLAIN, RLE],
            Physical::INT32 | Physical::INT64 => &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
            Physical::INT96 => &[PLAIN],
            Physical::FLOAT | Physical::DOUBLE => &[PLAIN, BYTE_STREAM_SPLIT],
            Physical::BYTE_ARRAY => &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
            Physical::FIXED_LEN_BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
        };
        properties = properties
            .set_column_encoding(column.path().clone(), random.pick(encodings))
            .set_column_dictionary_enabled(column.path().clone(), random.one_in(2));
    }
    properties.build()
}

/// Saves `batch` with Arrow's own writers. Gives the rows that the file then has, unless they cannot.
fn save(random: &mut Gen, batch: &RecordBatch, path: &Path) -> Option<Vec<Vec<Value>>> {
    let (schema, file) = (batch.schema(), File::create(path).unwrap());
    if random.one_in(4) {
        let codec = random.pick(&[None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)]);
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let written = match random.one_in(2) {
            true => FileWriter::try_new_with_options(file, &schema, options)
                .and_then(|mut writer| writer.write(batch).and_then(|()| writer.finish())),
            false => StreamWriter::try_new_with_options(file, &schema, options)
                .and_then(|mut writer| writer.write(batch).and_then(|()| writer.finish())),
        };
        return written.ok().map(|()| rows(std::slice::from_ref(batch)));
    }
    // Without its Arrow type, the crate reads an interval without its months.
    let is_bare = random.one_in(3) && !schema.to_string().contains("Interval");
    let saved = seeds::caught(|| {
        let stored = ArrowSchemaConverter::new().convert(&schema).map_err(|cause| cause.to_string())?;
        let options = ArrowWriterOptions::new()
            .with_properties(random_properties(random, &stored))
            .with_skip_arrow_metadata(is_bare);
        ArrowWriter::try_new_with_options(file, schema.clone(), options)
            .and_then(|mut writer| writer.write(batch).and_then(|()| writer.close()))
            .map_err(|cause| cause.to_string())?;
        Ok(rows(&if is_bare {
            read_by_crate(&fs::read(path).unwrap().into()).0
        } else {
            vec![batch.clone()]
        }))
    });
    saved.ok()
}

/// Joins the file at `input`, whose rows are `saved`, with their ids, and compares. False if they are
/// rightly refused.
fn check_join(random: &mut Gen, input: &Path, saved: &[Vec<Value>]) -> Result<bool, String> {
    let failure = |error: Error| error.to_string();
    let source = runjoin_io::open(input, &Default::default(), &Default::default()).map_err(failure)?;
    let (field, count) = (source.schema().field(1).clone(), saved.len());
    let kind = random.pick(&[JoinKind::Left, JoinKind::Inner, JoinKind::Full]);
    let mut ids: Vec<usize> = (random.pick(&[0, count / 3])..count + 2).collect();
    let mut expected = saved[if kind == JoinKind::Inner { ids[0] } else { 0 }..].to_vec();
    if kind == JoinKind::Full {
        expected.extend((count..count + 2).map(|id| vec![Value::int(id), Value::Null]));
    }
    random.shuffle(&mut ids);
    let ids = table([("id", Arc::new(Int64Array::from_iter_values(ids.iter().map(|&id| id as i64))))]);
    let build = random.pick(&[Build::Left, Build::Right]);
    let options = updated! { kind, build, ..JoinOptions::on(["id"]) };
    let join = match Join::new(source, Arc::new(TableSource::from(ids)), options).map_err(failure) {
        Err(message) if message.contains("a dictionary of fixed-size binary") => return Ok(false),
        outcome => outcome?,
    };

    let output = input.with_file_name(random.pick(&["out.parquet", "out.parquet", "out.arrow"]));
    let sink = runjoin_io::create(&output, &Default::default()).map_err(failure)?;
    match join.run(&*sink, &Cancel::default()).map_err(failure) {
        Err(message) if message.starts_with("cannot write column \"v\"") => return Ok(false),
        Err(message) if message.contains("a dictionary of dictionaries") => return Ok(false),
        outcome => outcome.map_err(|message| format!("{field}: {message}"))?,
    };
    let mut actual = rows(&if output.ends_with("out.arrow") {
        FileReader::try_new(File::open(&output).unwrap(), None).unwrap().map(Result::unwrap).collect()
    } else {
        read_by_crate(&fs::read(&output).unwrap().into()).0
    });
    actual.sort_unstable_by(|a, b| a[0].cmp(&b[0]));
    let difference = actual.iter().zip(&expected).find(|(actual, expected)| actual != expected);
    ensure!(actual == expected, "{field}, {kind:?} with {build:?} built, to {output:?}: {difference:?}");
    Ok(true)
}

/// Rows of an id and a value of `field`.
fn random_rows(random: &mut Gen, field: &FieldRef) -> Vec<Vec<Value>> {
    let (pool, count) = (random.values(field, 40), random.pick(&[120, 120, MANY_ROWS]));
    (0..count).map(|id| vec![Value::int(id), random.pick(&pool)]).collect()
}

fn with_ids(field: FieldRef) -> Schema {
    Schema::new([Field::new("id", DataType::Int64, false).into(), field])
}

/// Checks each seed, and that few of them come to nothing.
fn check_most(count: u64, check: impl Fn(&mut Gen, &Path) -> Result<bool, String>) {
    let (seeds, compared) = (seeds::chosen(0..count), Cell::new(0));
    seeds::check_each(seeds.clone(), |seed| {
        let folder = tempfile::tempdir().unwrap();
        let was_compared = check(&mut Gen::new(seed), &folder.path().join("input"))?;
        compared.set(compared.get() + u64::from(was_compared));
        Ok(())
    });
    assert!(compared.get() >= (seeds.end - seeds.start) / 2, "only {} were compared", compared.get());
}

#[test]
fn any_type_in_any_encoding() {
    check_most(400, |random, input| {
        let depth = random.below(3);
        let data_type = random.data_type(depth);
        let field = random.field("v", data_type);
        let values: Vec<Value> =
            random_rows(random, &field).into_iter().map(|mut row| row.remove(1)).collect();
        let Some(array) = random.array(&field, &values) else { return Ok(false) };
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..values.len() as i64));
        let batch = RecordBatch::try_new(with_ids(field).into(), vec![ids, array]).unwrap();
        save(random, &batch, input).map_or(Ok(false), |saved| check_join(random, input, &saved))
    });
}

/// Saves `rows` with `v` declared as `declaration`. `write` is given its values that are not null, and its levels.
fn save_by_hand(
    random: &mut Gen,
    path: &Path,
    declaration: &str,
    field: Option<FieldRef>,
    rows: &[Vec<Value>],
    write: impl FnOnce(&mut SerializedColumnWriter, Vec<&Value>, &[i16]),
) {
    let schema = format!("message m {{ required int64 id; optional {declaration}; }}");
    let schema = Arc::new(parse_message_type(&schema).unwrap());
    let mut properties = random_properties(random, &SchemaDescriptor::new(schema.clone()));
    if let Some(field) = field {
        add_encoded_arrow_schema_to_metadata(&with_ids(field), &mut properties);
    }
    let mut writer =
        SerializedFileWriter::new(File::create(path).unwrap(), schema, properties.into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut ids = group.next_column().unwrap().unwrap();
    ids.typed::<stored::Int64Type>().write_batch(&Vec::from_iter(0..rows.len() as i64), None, None).unwrap();
    ids.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let levels: Vec<i16> = rows.iter().map(|row| (row[1] != Value::Null).into()).collect();
    write(
        &mut column,
        rows.iter().map(|row| &row[1]).filter(|&value| *value != Value::Null).collect(),
        &levels,
    );
    column.close().and_then(|()| group.close()).and_then(|_| writer.close()).unwrap();
}

fn write_as<T: stored::DataType>(
    column: &mut SerializedColumnWriter,
    values: impl Iterator<Item = T::T>,
    levels: &[i16],
) {
    column.typed::<T>().write_batch(&values.collect::<Vec<_>>(), Some(levels), None).unwrap();
}

/// The digits of a number at `scale`, in `width` bytes of two's complement, or else in the fewest.
fn big_endian(value: &Value, scale: i8, width: Option<usize>) -> Vec<u8> {
    let Value::Exact(exact) = value else { panic!("{value:?} is no exact number") };
    let bytes = exact.digits_at(scale.into()).to_signed_bytes_be();
    let sign = if bytes[0] < 0x80 { 0 } else { 0xff };
    [vec![sign; width.map_or(0, |width| width - bytes.len())], bytes].concat()
}

#[test]
fn decimals_in_each_physical_type_and_width() {
    check_most(200, |random, input| {
        let precision = random.pick(&[2u8, 5, 9, 10, 18, 19, 30, 38, 39, 60]);
        let scale = random.pick(&[0, 2]);
        let least_width = (f64::from(precision) * 10f64.log2() + 1.0) as usize / 8 + 1;
        let forms =
            [("int32", 4), ("int64", 8), ("fixed", least_width), ("fixed", 16), ("fixed", 32), ("", 32)];
        let (form, width) =
            random.pick(&Vec::from_iter(forms.into_iter().filter(|form| form.1 >= least_width)));
        let physical = match form {
            "fixed" => &format!("fixed_len_byte_array({width})"),
            "" => "binary",
            integer => integer,
        };
        let types = [DataType::Decimal32, DataType::Decimal64, DataType::Decimal128, DataType::Decimal256];
        let narrowest = [9, 18, 38].partition_point(|&most| most < precision);
        // Writers never store a decimal in more bytes than its Arrow type has.
        let narrowest = narrowest.max([4, 8, 16].partition_point(|&most| form == "fixed" && most < width));
        let field = Arc::new(Field::new("v", random.pick(&types[narrowest..])(precision, scale), true));
        let rows = random_rows(random, &field);
        let (declaration, hint) = (format!("{physical} v (DECIMAL({precision},{scale}))"), !random.one_in(3));
        save_by_hand(random, input, &declaration, hint.then_some(field), &rows, |column, values, levels| {
            let each =
                values.iter().map(|value| big_endian(value, scale, Some(width).filter(|_| !form.is_empty())));
            match form {
                "int32" => write_as::<stored::Int32Type>(
                    column,
                    each.map(|bytes| i32::from_be_bytes(bytes.try_into().unwrap())),
                    levels,
                ),
                "int64" => write_as::<stored::Int64Type>(
                    column,
                    each.map(|bytes| i64::from_be_bytes(bytes.try_into().unwrap())),
                    levels,
                ),
                "fixed" => write_as::<stored::FixedLenByteArrayType>(column, each.map(Into::into), levels),
                _ => write_as::<stored::ByteArrayType>(column, each.map(Into::into), levels),
            }
        });
        check_join(random, input, &rows)
    });
}

#[test]
fn timestamps_as_int96() {
    const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;
    const JULIAN_DAY_OF_1970: i128 = 2_440_588;
    check_most(40, |random, input| {
        let (unit, zone) = (random.pick(&[TimeUnit::Microsecond, TimeUnit::Nanosecond]), Some("UTC".into()));
        let field = Arc::new(Field::new("v", DataType::Timestamp(unit, zone), true));
        let (rows, hint) = (random_rows(random, &field), random.one_in(2));
        save_by_hand(random, input, "int96 v", hint.then_some(field), &rows, |column, values, levels| {
            let each = values.iter().map(|value| {
                let instant = i128::from_be_bytes(big_endian(value, 9, Some(16)).try_into().unwrap());
                let (day, time) =
                    (instant.div_euclid(NANOSECONDS_A_DAY), instant.rem_euclid(NANOSECONDS_A_DAY));
                Int96::from(vec![time as u32, (time >> 32) as u32, (day + JULIAN_DAY_OF_1970) as u32])
            });
            write_as::<stored::Int96Type>(column, each, levels);
        });
        check_join(random, input, &rows)
    });
}
