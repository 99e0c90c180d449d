//! Which bytes of a file are read: the footer to plan, and each chunk once to join.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::file::properties::EnabledStatistics;
use runjoin::{Cancel, Join, JoinKind, JoinOptions, Source, Strategy, TableSource};
use runjoin_io::Compression;
use runjoin_io::parquet::ParquetSource;
use runjoin_io::ranged::RangedRead;
use runjoin_testkit::updated;

use crate::files::*;

const ROWS: i64 = 60_000;

/// A file that notes each read.
#[derive(Debug)]
struct Noting {
    file: Bytes,
    reads: Mutex<Vec<Range<u64>>>,
}

impl RangedRead for Noting {
    fn len(&self) -> u64 {
        self.file.len() as u64
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.reads.lock().unwrap().push(offset..offset + buffer.len() as u64);
        self.file.fill(offset, buffer)
    }
}

impl Noting {
    /// For each column chunk, where it is and the reads that touched it since this was last asked.
    fn reads_of_chunks(&self) -> Vec<(Range<u64>, Vec<Range<u64>>)> {
        let (reads, metadata) =
            (std::mem::take(&mut *self.reads.lock().unwrap()), read_by_crate(&self.file).1);
        let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
        let with_reads = |(start, len): (u64, u64)| {
            let touches = |read: &&Range<u64>| read.start < start + len && read.end > start;
            (start..start + len, reads.iter().filter(touches).cloned().collect())
        };
        chunks.map(|chunk| with_reads(chunk.byte_range())).collect()
    }
}

/// Three row groups of many pages, with text in a dictionary and without.
fn input(has_indexes: bool) -> (Arc<Noting>, Arc<ParquetSource>) {
    let texts =
        |text: fn(i64) -> String| Arc::new(StringArray::from_iter_values((0..ROWS).map(text))) as ArrayRef;
    let batch = table([
        ("k", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        ("kind", texts(|row| format!("kind {}", row % 7))),
        ("text", texts(|row| format!("{row:0200}"))),
    ]);
    let statistics = if has_indexes { EnabledStatistics::Page } else { EnabledStatistics::Chunk };
    let properties = snappy()
        .set_statistics_enabled(statistics)
        .set_offset_index_disabled(!has_indexes)
        .set_write_batch_size(1000)
        .set_data_page_row_count_limit(1000)
        .set_max_row_group_row_count(Some(20_000));
    let file = Arc::new(Noting { file: written_by_crate(&batch, properties), reads: Mutex::default() });
    (file.clone(), Arc::new(ParquetSource::of_contents("input".into(), file, 1).unwrap()))
}

#[test]
fn planning_reads_no_chunk() {
    for has_indexes in [false, true] {
        let (file, source) = input(has_indexes);
        let facts = source.facts(&request(&source, 1, 1).columns).unwrap();
        assert!((210..240).contains(&(facts.bytes.unwrap() / ROWS as u64)), "{facts:?}");
        assert!(file.reads_of_chunks().iter().all(|(_, reads)| reads.is_empty()));
    }
}

#[test]
fn each_chunk_is_read_once_whether_it_is_copied_or_decoded() {
    let odd: RecordBatch = table([("k", Arc::new(Int64Array::from_iter_values((-1..=ROWS + 1).step_by(2))))]);
    for (has_indexes, kind) in [(false, JoinKind::Left), (true, JoinKind::Left), (false, JoinKind::Inner)] {
        let ((file, source), output) = (input(has_indexes), Output::new(Compression::Snappy));
        let options =
            updated! { kind, strategy: Strategy::Hash, memory: Some(1 << 30), ..JoinOptions::on(["k"]) };
        let join = Join::new(source, Arc::new(TableSource::from(odd.clone())), options).unwrap();
        let report = join.run(&output.sink, &Cancel::default()).unwrap();
        assert_eq!(report.left.matched_rows, ROWS as u64 / 2);
        for (chunk, reads) in file.reads_of_chunks() {
            assert_eq!(reads, [chunk], "in a {kind} join");
        }
    }
}
