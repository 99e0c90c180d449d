//! Several Parquet or Arrow files as one table, few of them open at once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow_array::new_null_array;
use arrow_schema::{Fields, Schema, SchemaRef};
use foldhash::HashMap;
use parking_lot::Mutex;
use runjoin::{Error, Result, Source};
use runjoin_arrays::meaning;
use runjoin_runtime::workers::Workers;
use runjoin_table::source::{Access, Block, Content, Facts, Part, Scan, ScanColumn, ScanRequest, Skipped};

use super::MAX_HELD_OPEN;
use super::columns::unify;
use super::folder::FileSet;
use super::input::InputFile;
use super::range_index::with_range_index;
use super::rearrange::{Rearrangement, Supply};

/// The memory for the footers of files that no part is reading.
const IDLE_BYTES: usize = 1 << 20;

pub struct Files(Arc<MemberFiles>);

struct MemberFiles {
    schema: SchemaRef,
    members: Vec<Member>,
    shapes: Vec<FileShape>,
    /// The files opened last, kept for their other parts.
    recent: Mutex<VecDeque<Arc<dyn Source>>>,
    most_recent: usize,
}

struct Member {
    input: InputFile,
    shape: usize,
    /// The numbers of its parts in the table.
    parts: Range<usize>,
    source: Mutex<Option<Weak<dyn Source>>>,
}

/// What is known of all the files that have the same columns.
struct FileShape {
    schema: SchemaRef,
    /// For each column of the table, its place in these files.
    places: Vec<Option<usize>>,
    whole: Facts,
    columns: Vec<Facts>,
}

/// Adds the facts of more rows to `sum`.
fn add(sum: &mut Facts, more: &Facts) {
    sum.rows = sum.rows.zip(more.rows).map(|(a, b)| a.saturating_add(b));
    sum.bytes = sum.bytes.zip(more.bytes).map(|(a, b)| a.saturating_add(b));
    sum.part_bytes = sum.part_bytes.max(more.part_bytes);
    let needed = sum.needed_extra_bytes().max(more.needed_extra_bytes());
    sum.extra_part_bytes = sum.extra_part_bytes.max(more.extra_part_bytes);
    sum.optional_part_bytes = sum.extra_part_bytes - needed;
    sum.held_bytes = sum.held_bytes.max(more.held_bytes);
    sum.sorted_by.truncate(sum.sorted_by.iter().zip(&more.sorted_by).take_while(|(a, b)| a == b).count());
}

/// The shapes found so far, and the place of each by its columns.
#[derive(Default)]
struct Shapes {
    all: Vec<FileShape>,
    places: HashMap<Fields, usize>,
}

/// Adds a file to `shapes`, and gives the place of its shape and the number of its parts.
fn survey(source: &dyn Source, shapes: &Mutex<Shapes>) -> Result<(usize, usize)> {
    let schema = source.schema();
    let all: Vec<_> = (0..schema.fields().len()).map(ScanColumn::declared).collect();
    let whole = source.facts(&all)?;
    let columns = all.chunks(1).map(|column| source.facts(column)).collect::<Result<Vec<_>>>()?;
    let (scan, mut parts) = (source.scan(&ScanRequest::of_keys(Vec::new()))?, 0);
    while scan.part(parts)?.is_some() {
        parts += 1;
    }

    let Shapes { all, places } = &mut *shapes.lock();
    let place = *places.entry(schema.fields().clone()).or_insert(all.len());
    match all.get_mut(place) {
        Some(known) => {
            add(&mut known.whole, &whole);
            known.columns.iter_mut().zip(&columns).for_each(|(sum, more)| add(sum, more));
        }
        None => all.push(FileShape { schema, places: Vec::new(), whole, columns }),
    }
    Ok((place, parts))
}

/// What the column at `place` holds in all of `files`.
fn content_of(files: &[&Member], place: usize, workers: &Workers) -> Result<Content> {
    let mut content = Content::Nulls;
    for member in files {
        workers.check()?;
        content = content.max(Content::of(&*open_file(&member.input)?, place)?);
        if content == Content::Declared {
            break;
        }
    }
    Ok(content)
}

/// One Parquet or Arrow file, with all the columns that its writer sees in it.
pub fn open_file(input: &InputFile) -> Result<Arc<dyn Source>> {
    input.open_typed().map(with_range_index)
}

impl Files {
    pub fn open(inputs: Vec<InputFile>, workers: &Workers) -> Result<Self> {
        let shapes = Mutex::default();
        let surveys = workers.map(&inputs, |input| survey(&*open_file(input)?, &shapes))?;
        let mut shapes = shapes.into_inner().all;
        let (mut members, mut end) = (Vec::new(), 0);
        for (input, (shape, parts)) in inputs.into_iter().zip(surveys) {
            members.push(Member { input, shape, parts: end..end + parts, source: Mutex::default() });
            end += parts;
        }

        // The files of each shape. Threads found the shapes in any order, so they go by their first files.
        let mut alike = vec![Vec::new(); shapes.len()];
        members.iter().enumerate().for_each(|(file, member)| alike[member.shape].push((file, member)));
        alike.sort_unstable_by_key(|files| files[0].0);
        let alike: Vec<Vec<&Member>> =
            alike.into_iter().map(|files| files.into_iter().map(|(_, member)| member).collect()).collect();
        let named = alike.iter().map(|files| (&*files[0].input.name, shapes[files[0].shape].schema.fields()));
        let (fields, places) =
            unify(&named.collect::<Vec<_>>(), |shape, place| content_of(&alike[shape], place, workers))?;
        alike.iter().zip(places).for_each(|(files, places)| shapes[files[0].shape].places = places);

        let largest = shapes.iter().map(|shape| shape.whole.held_bytes).fold(1, usize::max);
        let most_recent = (IDLE_BYTES / largest).clamp(1, MAX_HELD_OPEN);
        let schema = Arc::new(Schema::new(fields));
        Ok(Self(Arc::new(MemberFiles { schema, members, shapes, recent: Mutex::default(), most_recent })))
    }
}

impl FileSet for Files {
    fn file_of_part(&self, part: usize) -> Option<usize> {
        self.0.file_of_part(part)
    }

    fn has_column(&self, file: usize, column: usize) -> bool {
        self.0.shapes[self.0.members[file].shape].places[column].is_some()
    }
}

impl MemberFiles {
    fn file_of_part(&self, part: usize) -> Option<usize> {
        Some(self.members.partition_point(|member| member.parts.end <= part))
            .filter(|&at| at < self.members.len())
    }

    fn source(&self, member: &Member) -> Result<Arc<dyn Source>> {
        let mut slot = member.source.lock();
        if let Some(source) = slot.as_ref().and_then(Weak::upgrade) {
            return Ok(source);
        }
        let source = open_file(&member.input)?;
        if source.schema().fields() != self.shapes[member.shape].schema.fields() {
            return Err(changed(member));
        }
        *slot = Some(Arc::downgrade(&source));
        let mut recent = self.recent.lock();
        recent.push_front(source.clone());
        recent.truncate(self.most_recent);
        Ok(source)
    }
}

fn changed(member: &Member) -> Error {
    Error::Data(format!("{} changed while it was being read", member.input.name))
}

impl Source for Files {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        let of_shape = |shape: &FileShape| {
            let own =
                || columns.iter().filter_map(|column| Some(&shape.columns[shape.places[column.index]?]));
            let in_table = |&place: &usize| shape.places.iter().position(|&own| own == Some(place));
            let (part_bytes, held_bytes) = (shape.whole.part_bytes, shape.whole.held_bytes);
            let held_bytes = held_bytes.min(own().map(|facts| facts.held_bytes).sum());
            Facts {
                access: Access::Seekable,
                rows: shape.whole.rows,
                bytes: own().map(|facts| facts.bytes).sum(),
                sorted_by: shape.whole.sorted_by.iter().filter_map(in_table).collect(),
                // Each part may have a file of its own open.
                part_bytes: part_bytes.min(own().map(|facts| facts.part_bytes).sum()) + held_bytes,
                extra_part_bytes: shape.whole.extra_part_bytes,
                optional_part_bytes: shape.whole.optional_part_bytes,
                held_bytes: held_bytes * self.0.most_recent,
            }
        };
        let mut sum = of_shape(&self.0.shapes[0]);
        self.0.shapes[1..].iter().for_each(|shape| add(&mut sum, &of_shape(shape)));
        Ok(sum)
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        request
            .columns
            .iter()
            .try_for_each(|column| meaning::check_readable(self.0.schema.field(column.index)))?;
        let pass = Pass { table: self.0.clone(), request: request.clone(), skipped: Mutex::default() };
        Ok(Box::new(FilesScan(Arc::new(pass))))
    }
}

/// What the parts of one scan share.
struct Pass {
    table: Arc<MemberFiles>,
    request: ScanRequest,
    skipped: Mutex<Skipped>,
}

struct FilesScan(Arc<Pass>);

impl Scan for FilesScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let part = |file| Box::new(FilePart { pass: self.0.clone(), file, index, open: None }) as _;
        Ok(self.0.table.file_of_part(index).map(part))
    }

    fn skipped(&self) -> Skipped {
        *self.0.skipped.lock()
    }
}

struct FilePart {
    pass: Arc<Pass>,
    file: usize,
    index: usize,
    open: Option<OpenPart>,
}

struct OpenPart {
    /// Held so that the file's other parts find it open.
    _source: Arc<dyn Source>,
    /// A scan of this part alone, until its skipped rows are counted.
    scan: Option<Box<dyn Scan>>,
    part: Box<dyn Part>,
}

impl FilePart {
    fn open(&self) -> Result<OpenPart> {
        let Pass { table, request, .. } = &*self.pass;
        let member = &table.members[self.file];
        let shape = &table.shapes[member.shape];
        let supply = |column: &ScanColumn| {
            let wanted = &table.schema.fields()[column.index];
            let Some(place) = shape.places[column.index] else {
                return Supply::Constant(new_null_array(wanted.data_type(), 1));
            };
            let differs = shape.schema.field(place).data_type() != wanted.data_type();
            Supply::Read(ScanColumn::declared(place), differs.then(|| wanted.clone()))
        };
        let how =
            Rearrangement::new(&member.input.name, request, request.columns.iter().map(supply).collect());
        let source = table.source(member)?;
        let scan = source.scan(&how.request)?;
        let part = scan.part(self.index - member.parts.start)?.ok_or_else(|| changed(member))?;
        Ok(OpenPart { _source: source, scan: Some(scan), part: how.apply(part) })
    }
}

impl Part for FilePart {
    fn next(&mut self) -> Result<Option<Block>> {
        let open = self.open.take().map_or_else(|| self.open(), Ok)?;
        let open = self.open.insert(open);
        let block = open.part.next()?;
        if let Some(scan) = open.scan.take_if(|_| block.is_none()) {
            let (more, mut sum) = (scan.skipped(), self.pass.skipped.lock());
            sum.rows += more.rows;
            sum.null_keys += more.null_keys;
        }
        Ok(block)
    }
}
