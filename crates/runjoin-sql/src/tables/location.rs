//! Where a table is, in a form that another machine can open.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use runjoin::{Error, Result, Source};
use runjoin_io::ReadOptions;
use runjoin_io::csv::{CsvOptions, Setting, parse_character, parse_comment};
use runjoin_runtime::workers::Workers;

/// How many tables an executor keeps open.
const OPEN_TABLES: usize = 32;

/// A path and how its CSV is read.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TableLocation {
    /// New for each command, so that no query sees what an earlier one found at the path.
    #[prost(string, tag = "1")]
    id: String,
    #[prost(bytes, tag = "2")]
    path: Vec<u8>,
    #[prost(uint32, optional, tag = "3")]
    delimiter: Option<u32>,
    #[prost(string, repeated, tag = "4")]
    nulls: Vec<String>,
    #[prost(string, optional, tag = "5")]
    text_encoding: Option<String>,
    #[prost(uint64, optional, tag = "6")]
    skip_rows: Option<u64>,
    #[prost(bool, tag = "7")]
    no_header: bool,
    #[prost(string, optional, tag = "8")]
    quote: Option<String>,
    #[prost(string, optional, tag = "9")]
    escape: Option<String>,
    #[prost(string, optional, tag = "10")]
    comment: Option<String>,
    #[prost(uint64, optional, tag = "11")]
    skip_footer: Option<u64>,
    #[prost(bool, tag = "12")]
    pad_rows: bool,
}

/// A setting as the option that gives it is written.
fn spelled<T>(setting: Setting<T>, text: fn(T) -> String) -> Option<String> {
    match setting {
        Setting::Detect => None,
        Setting::Off => Some("none".into()),
        Setting::Given(value) => Some(text(value)),
    }
}

impl TableLocation {
    /// With `is_shared`, executors are to open it too.
    pub fn new(path: &Path, reading: &ReadOptions, is_shared: bool) -> Result<Self> {
        runjoin_io::check_local(path)?;
        let mut path = path.to_owned();
        if is_shared {
            let is_stream = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
            if is_stream || path == Path::new("-") || path == Path::new("/dev/stdin") {
                let path = path.display();
                return Err(Error::Usage(format!(
                    "a cluster cannot read {path}; give a file that executors see"
                )));
            }
            path = std::path::absolute(&path)
                .map_err(|cause| Error::io(format_args!("cannot read {}", path.display()), &cause))?;
        }
        let CsvOptions {
            delimiter,
            quote,
            escape,
            comment,
            nulls,
            text_encoding,
            skip_rows,
            skip_footer,
            no_header,
            pad_rows,
            ..
        } = reading.csv.clone();
        Ok(Self {
            id: ballista_core::ids::new_instance_id(),
            path: path.as_os_str().as_bytes().into(),
            delimiter: delimiter.map(u32::from),
            nulls,
            text_encoding,
            skip_rows: skip_rows.map(|rows| rows as u64),
            no_header,
            quote: spelled(quote, |byte| char::from(byte).to_string()),
            escape: spelled(escape, |byte| char::from(byte).to_string()),
            comment: spelled(comment, |text| text),
            skip_footer: skip_footer.map(|lines| lines as u64),
            pad_rows,
        })
    }

    pub fn path(&self) -> PathBuf {
        OsStr::from_bytes(&self.path).into()
    }

    /// Only the limits of `reading` count.
    pub fn open(&self, reading: &ReadOptions, workers: &Workers) -> Result<Arc<dyn Source>> {
        let mut csv = CsvOptions::default();
        csv.delimiter = self.delimiter.map(|byte| byte as u8);
        csv.nulls = self.nulls.clone();
        csv.text_encoding = self.text_encoding.clone();
        csv.skip_rows = self.skip_rows.map(|rows| rows as usize);
        csv.no_header = self.no_header;
        csv.quote = self.quote.as_deref().map(parse_character).transpose()?.unwrap_or_default();
        csv.escape = self.escape.as_deref().map(parse_character).transpose()?.unwrap_or_default();
        csv.comment = self.comment.as_deref().map(parse_comment).transpose()?.unwrap_or_default();
        csv.skip_footer = self.skip_footer.map(|lines| lines as usize);
        csv.pad_rows = self.pad_rows;
        let mut reading = reading.clone().with_csv(csv);
        reading.typed = true;
        let source = runjoin_io::open(&self.path(), &reading, workers)?;
        super::Relabelled::with_categories(source)
    }
}

type Opening = Arc<OnceLock<Result<Arc<dyn Source>>>>;

/// Opens tables on an executor, once for all of a query's tasks: CSV is read whole to find its types.
pub struct Reopener {
    reading: ReadOptions,
    workers: Workers,
    recent: Mutex<VecDeque<(TableLocation, Opening)>>,
}

impl Reopener {
    pub fn new(reading: ReadOptions, workers: Workers) -> Arc<Self> {
        Arc::new(Self { reading, workers, recent: Mutex::default() })
    }

    pub fn open(&self, location: &TableLocation) -> Result<Arc<dyn Source>> {
        let opening = {
            let mut recent = self.recent.lock();
            let known =
                recent.iter().position(|(known, _)| known == location).and_then(|at| recent.remove(at));
            let opening = known.map(|(_, opening)| opening).unwrap_or_default();
            recent.push_front((location.clone(), opening.clone()));
            recent.truncate(OPEN_TABLES);
            opening
        };
        opening.get_or_init(|| location.open(&self.reading, &self.workers)).clone()
    }

    /// Closes the tables, and with them the expanded copies of compressed ones.
    pub fn clear(&self) {
        self.recent.lock().clear();
    }
}
