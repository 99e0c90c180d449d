//! Arrow IPC in and out, against Arrow's own reader and writer.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::{DictionaryHandling, IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Schema};
use runjoin_arrays::size::physical_bytes;
use runjoin_io::{Compression, WriteOptions};
use runjoin_table::source::ScanColumn;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::read::rows;
use runjoin_testkit::updated;
use runjoin_testkit::{ensure, seeds};

use crate::drive::{batch, blocks, fill, open, read, write, write_with};

fn read_with_arrow(path: &Path) -> Result<Vec<RecordBatch>, arrow_schema::ArrowError> {
    let file = File::open(path)?;
    match path.extension().unwrap().to_str().unwrap() {
        "arrow" | "arrow_file" => FileReader::try_new(file, None)?.collect(),
        _ => StreamReader::try_new(file, None)?.collect(),
    }
}

fn words<K: types::ArrowDictionaryKeyType>(words: impl IntoIterator<Item = impl AsRef<str>>) -> RecordBatch {
    let words: Vec<_> = words.into_iter().collect();
    batch([("word", Arc::new(words.iter().map(AsRef::as_ref).collect::<DictionaryArray<K>>()))])
}

#[test]
fn every_type_survives_in_any_slices() {
    seeds::check_each(seeds::chosen(0..600), |seed| {
        let random = &mut Gen::new(seed);
        let types = [random.data_type(3), random.data_type(1)];
        let fields = types.map(|data_type| random.field("column", data_type));
        let schema = Arc::new(Schema::new(fields.to_vec()));
        let count = random.below(60);
        let [first, second] = [0, 1].map(|column| random.values(&fields[column], count));
        let expected: Vec<_> = first.into_iter().zip(second).map(|(a, b)| vec![a, b]).collect();
        let chunks = random.chunks(&fields, &expected).into_iter();
        let batches: Vec<_> =
            chunks.map(|chunk| RecordBatch::try_new(schema.clone(), chunk).unwrap()).collect();

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(random.pick(&["t.arrow", "t.arrows"]));
        let compression = random.pick(&[None, None, Some(Compression::Lz4), Some(Compression::Zstd)]);
        let sink = runjoin_io::create(&path, &updated! { compression, ..WriteOptions::default() }).unwrap();
        match fill(&*sink, &schema, &batches, 1 << 20).and_then(|()| sink.finish()) {
            Err(error) if error.to_string().contains("a dictionary of dictionaries") => return Ok(()),
            Err(error) if error.to_string().contains("more values than its codes") => return Ok(()),
            outcome => outcome.map_err(|error| format!("{schema}: {error}"))?,
        }
        let by_arrow = read_with_arrow(&path).map_err(|error| format!("{schema}: {error}"))?;
        ensure!(rows(&by_arrow) == expected, "Arrow reads other values of {schema}");
        let source = open(&path).unwrap();
        ensure!(source.schema().fields() == schema.fields(), "{schema} became {}", source.schema());
        let sliced = blocks(&*source, random.pick(&[1, 3, 11, 100]), random.pick(&[40, 1 << 20]));
        ensure!(rows(&sliced.map_err(|error| format!("{schema}: {error}"))?) == expected, "{schema} differs");
        Ok(())
    });
}

#[test]
fn public_files_read_as_arrow_reads_them() {
    let Some(folder) = std::env::var_os("RUNJOIN_PUBLIC_DATA") else {
        return eprintln!("RUNJOIN_PUBLIC_DATA is not set");
    };
    let paths: Vec<_> =
        Path::new(&folder).join("arrow-testing").read_dir().unwrap().map(|e| e.unwrap().path()).collect();
    let paths: Vec<_> = paths
        .iter()
        .filter(|path| path.extension().is_some_and(|e| e == "arrow_file" || e == "stream"))
        .collect();
    assert!(!paths.is_empty());
    for path in paths {
        let expected = rows(&read_with_arrow(path).unwrap());
        for block_rows in [1, 3, 1000] {
            assert_eq!(
                rows(&blocks(&*open(path).unwrap(), block_rows, 1 << 20).unwrap()),
                expected,
                "{path:?}"
            );
        }
    }
}

#[test]
fn a_large_batch_is_read_in_bounded_blocks_and_several_parts() {
    let count = 300_000;
    let text = |row: usize| format!("{row:0width$}", width = if row == 77 { 50_000 } else { 20 });
    // Views out of order, as after a sort.
    let views: StringViewArray = (0..count).map(|row| Some(text(row))).collect();
    let scattered = views.views().iter().cycle().step_by(7919).take(count).copied().collect();
    let views = StringViewArray::new(scattered, views.data_buffers().to_vec(), None);
    let table = batch([
        ("text", Arc::new(StringArray::from_iter_values((0..count).map(text)))),
        ("view", Arc::new(views)),
    ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = StreamWriter::try_new(&file, &table.schema()).unwrap();
    writer.write(&table).and_then(|()| writer.finish()).unwrap();

    let source = open(file.path()).unwrap();
    assert_eq!(source.facts(&[ScanColumn::declared(0), ScanColumn::declared(1)]).unwrap().part_bytes, 0);
    let mut start = 0;
    for block in blocks(&*source, 5000, 128 << 10).unwrap() {
        let held: usize = block.columns().iter().map(|column| column.get_buffer_memory_size()).sum();
        assert!(block.num_rows() <= 5000 && held < 256 << 10, "{} rows hold {held} bytes", block.num_rows());
        assert_eq!(block, table.slice(start, block.num_rows()));
        start += block.num_rows();
    }
    assert_eq!(start, count);
}

#[test]
fn facts_give_decoded_sizes_and_the_memory_for_buffers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("zeros.arrow");
    let zeros = batch([("zero", Arc::new(Int64Array::from(vec![0; 1 << 20])))]);
    let options = updated! { compression: Some(Compression::Zstd), ..WriteOptions::default() };
    write_with(&path, &[zeros.clone(), zeros], &options).unwrap();
    assert!(path.metadata().unwrap().len() < 100_000);
    let facts = open(&path).unwrap().facts(&[ScanColumn::declared(0)]).unwrap();
    assert_eq!((facts.rows, facts.bytes), (Some(2 << 20), Some(16 << 20)));
    assert!((8 << 20..12 << 20).contains(&(facts.part_bytes + facts.extra_part_bytes)));
}

#[test]
fn a_billion_rows_of_runs_stay_runs() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.arrow");
    let runs =
        RunArray::try_new(&Int32Array::from(vec![5, 1_000_000_000]), &StringArray::from(vec!["a", "b"]));
    write(&path, &[batch([("state", Arc::new(runs.unwrap()))])]);
    let [block] = &read(&path).unwrap()[..] else { panic!("one block holds two runs") };
    assert_eq!(block.num_rows(), 1_000_000_000);
    assert!(physical_bytes(block.column(0)) < 100);
}

#[test]
fn a_file_gets_one_dictionary_with_each_value_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("words.arrow");
    let batches = [["elm", "oak"], ["oak", "elm"], ["ash", "oak"]].map(words::<Int8Type>);
    write(&path, &batches);
    let written = read_with_arrow(&path).unwrap();
    assert_eq!(rows(&written), rows(&batches));
    let entries = cast::AsArray::as_any_dictionary(written[0].column(0)).values();
    assert_eq!(entries.to_data(), StringArray::from(vec!["elm", "oak", "ash"]).into_data());
}

#[test]
fn a_dictionary_that_outgrows_its_memory_is_written_as_deltas() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("words.arrow");
    let batches: Vec<_> =
        (0..8).map(|at| words::<Int32Type>((0..5000).map(|n| format!("w{}", at * 4000 + n)))).collect();
    let sink = runjoin_io::create(&path, &WriteOptions::default()).unwrap();
    fill(&*sink, &batches[0].schema(), &batches, 0).and_then(|()| sink.finish()).unwrap();

    let bytes = std::fs::read(&path).unwrap();
    let (rest, tail) = bytes.split_last_chunk().unwrap();
    let footer = &rest[rest.len() - arrow_ipc::reader::read_footer_length(*tail).unwrap()..];
    assert!(arrow_ipc::root_as_footer(footer).unwrap().dictionaries().unwrap().len() > 1);
    assert_eq!(rows(&read_with_arrow(&path).unwrap()), rows(&batches));
    assert_eq!(rows(&read(&path).unwrap()), rows(&batches));
}

#[test]
fn codes_too_narrow_for_a_file_are_refused_and_fit_a_stream() {
    let folder = tempfile::tempdir().unwrap();
    let batches = [0..100, 100..200].map(|numbers| words::<Int8Type>(numbers.map(|n| n.to_string())));
    let refusal = write_with(&folder.path().join("w.arrow"), &batches, &WriteOptions::default()).unwrap_err();
    assert!(refusal.to_string().contains(".arrows"), "{refusal}");
    let path = folder.path().join("w.arrows");
    write(&path, &batches);
    assert_eq!(rows(&read(&path).unwrap()), rows(&batches));
    assert!(matches!(open(&path).unwrap().schema().field(0).data_type(), DataType::Dictionary(..)));
}

#[test]
fn a_stream_may_extend_and_replace_a_dictionary() {
    let batches = [&["a"][..], &["a", "b"], &["z"], &["z", "a"]].map(words::<Int32Type>);
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = IpcWriteOptions::default().with_dictionary_handling(DictionaryHandling::Delta);
    let mut writer = StreamWriter::try_new_with_options(&file, &batches[0].schema(), options).unwrap();
    batches.iter().try_for_each(|batch| writer.write(batch)).and_then(|()| writer.finish()).unwrap();
    assert_eq!(rows(&read(file.path()).unwrap()), rows(&batches));
}
