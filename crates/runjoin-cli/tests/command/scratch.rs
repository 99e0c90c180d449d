//! A folder to run the binary in.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::FileWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tempfile::TempDir;

pub const RUNJOIN: &str = env!("CARGO_BIN_EXE_runjoin");

pub struct Scratch(TempDir);

impl Scratch {
    /// A folder with `l.csv` and `r.csv`, whose keys `k` have 2 in common.
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        scratch.write("l.csv", "k,v\n1,a\n2,b\n").write("r.csv", "k,v\n2,x\n3,y\n");
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn write_arrow(&self, name: &str, batch: &RecordBatch) -> &Self {
        let mut writer = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        writer.write(batch).unwrap();
        self.write(name, writer.into_inner().unwrap())
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// A Parquet or Arrow file, read by Arrow's own readers.
    pub fn table(&self, name: &str) -> RecordBatch {
        let file = File::open(self.path(name)).unwrap();
        let reader: Box<dyn RecordBatchReader> = match name.rsplit('.').next().unwrap() {
            "parquet" => Box::new(ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap()),
            "arrow" => Box::new(FileReader::try_new(file, None).unwrap()),
            _ => Box::new(StreamReader::try_new(file, None).unwrap()),
        };
        let schema = reader.schema();
        arrow_select::concat::concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>().unwrap())
            .unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `runjoin join`, with `args` split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(RUNJOIN);
        command.current_dir(&self.0).stdin(Stdio::null()).arg("join").args(args.split(' '));
        command
    }

    /// What a join that succeeds prints.
    pub fn join(&self, args: &str) -> String {
        printed(self.command(args).output().unwrap())
    }

    /// The header that a join prints, and its rows in sorted order, with spaces between.
    pub fn lines(&self, args: &str) -> String {
        sorted(&self.join(args))
    }

    /// What a Bash script that succeeds prints. `$0` is the binary.
    pub fn shell(&self, script: &str) -> String {
        printed(Command::new("bash").current_dir(&self.0).args(["-ec", script, RUNJOIN]).output().unwrap())
    }

    /// The one line with which a join fails, having left the folder as it was.
    pub fn refusal(&self, status: i32, args: &str) -> String {
        let before = self.names();
        let output = self.command(args).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{args}: {message}");
        assert!(message.starts_with("error: ") && message.lines().count() == 1, "{args}: {message}");
        assert_eq!(self.names(), before, "{args}");
        message
    }
}

pub fn sorted(csv: &str) -> String {
    let mut lines: Vec<&str> = csv.lines().collect();
    lines[1..].sort_unstable();
    lines.join(" ")
}

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// CSV with the header `k` and the keys `0..count`.
pub fn keys(count: usize) -> String {
    (0..count).fold("k\n".to_owned(), |text, key| text + &key.to_string() + "\n")
}
