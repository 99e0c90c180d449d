//! The Arrow C stream interface and its Python capsules.
//!
//! arrow-rs's own stream reader builds typed arrays before anything has checked them, so this one stops at
//! [`ArrayData`].

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use runjoin::{Error, Result};
use runjoin_arrays::meaning;
use runjoin_runtime::error::contain_panic;

use crate::error::to_python;
use crate::exit;

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";

/// A stream that another library produces. Its calls may block, so make them without the GIL.
pub struct ForeignStream {
    stream: FFI_ArrowArrayStream,
    /// Once it has been asked for.
    schema: Option<SchemaRef>,
}

impl ForeignStream {
    /// Moves the stream out of its capsule.
    pub fn take(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(STREAM))?;
        // SAFETY: a capsule of this name holds a stream, and the GIL keeps others from it meanwhile.
        Ok(Self { stream: unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) }, schema: None })
    }

    /// Its columns, with what their producer says of them [lifted](meaning::lift) onto their fields.
    pub fn schema(&mut self) -> Result<SchemaRef> {
        if let Some(schema) = &self.schema {
            return Ok(schema.clone());
        }
        let mut schema = FFI_ArrowSchema::empty();
        self.call(self.stream.get_schema, &mut schema)?;
        let not_a_table = |cause| Error::Usage(format!("an input is not a table of Arrow columns: {cause}"));
        let schema = contain_panic("an input's schema", || Schema::try_from(&schema).map_err(not_a_table))?;
        Ok(self.schema.insert(Arc::new(meaning::lift(schema))).clone())
    }

    pub fn next(&mut self) -> Result<Option<ForeignBatch>> {
        let (schema, mut array) = (self.schema()?, FFI_ArrowArray::empty());
        self.call(self.stream.get_next, &mut array)?;
        Ok((!array.is_released()).then(|| ForeignBatch { array: released_with_care(array), schema }))
    }

    fn call<T>(
        &mut self,
        callback: Option<unsafe extern "C" fn(*mut FFI_ArrowArrayStream, *mut T) -> c_int>,
        out: &mut T,
    ) -> Result<()> {
        let released = || Error::Usage("an input is a stream that has already been read".into());
        let callback = self.stream.release.and(callback).ok_or_else(released)?;
        // SAFETY: the stream is not released, and `&mut self` makes this its only call.
        let code = unsafe { callback(&mut self.stream, out) };
        if code == 0 {
            return Ok(());
        }
        // SAFETY: after a failure, the message is null or a C string that lasts until the next call.
        let message = self.stream.get_last_error.and_then(|last_error| unsafe {
            last_error(&mut self.stream)
                .as_ref()
                .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
        });
        Err(Error::Data(format!("an input failed: {}", message.unwrap_or_else(|| format!("code {code}")))))
    }
}

impl Drop for ForeignStream {
    fn drop(&mut self) {
        exit::release(std::mem::replace(&mut self.stream, FFI_ArrowArrayStream::empty()));
    }
}

/// The same array, released through [`exit::release`]. Any thread may be the last to hold it, and its buffers may be
/// Python's objects.
fn released_with_care(array: FFI_ArrowArray) -> FFI_ArrowArray {
    unsafe extern "C" fn release(wrapper: *mut FFI_ArrowArray) {
        // SAFETY: this is called once, with the wrapper made below, whose private data is the boxed original.
        let original = unsafe {
            (*wrapper).release = None;
            Box::from_raw((*wrapper).private_data.cast::<FFI_ArrowArray>())
        };
        exit::release(original);
    }
    let mut wrapper = FFI_ArrowArray { release: None, ..array };
    wrapper.private_data = Box::into_raw(Box::new(array)).cast();
    wrapper.release = Some(release);
    wrapper
}

/// A batch as a [`ForeignStream`] gave it.
pub struct ForeignBatch {
    array: FFI_ArrowArray,
    /// Its stream's. Nothing in an array tells its type, and reading it as any other would overrun its buffers.
    schema: SchemaRef,
}

impl ForeignBatch {
    /// An unchecked struct of the columns, and their schema.
    pub fn into_data(self) -> Result<(ArrayData, SchemaRef)> {
        let Self { mut array, schema } = self;
        let (found, declared) = (array.num_children(), schema.fields().len());
        if found != declared {
            return Err(Error::Data(format!(
                "an input gave a batch of {found} columns for a schema of {declared}"
            )));
        }
        let data_type = DataType::Struct(schema.fields().clone());
        drop_null_buffers(&mut array, &data_type);
        // SAFETY: the interface obliges a producer to give arrays of its schema, with buffers to fit.
        Ok((unsafe { from_ffi_and_data_type(array, data_type) }?, schema))
    }
}

/// Polars gives an array of the null type one buffer where the format has none, and arrow-rs refuses that.
fn drop_null_buffers(array: &mut FFI_ArrowArray, data_type: &DataType) {
    let children: Vec<&DataType> = match data_type {
        DataType::Null => return array.n_buffers = 0,
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => vec![item.data_type()],
        _ => return,
    };
    for (index, child_type) in children.into_iter().enumerate().take(array.num_children()) {
        // SAFETY: the index is below `n_children`, and the consumer of an array owns its children.
        drop_null_buffers(unsafe { &mut **array.children.add(index) }, child_type);
    }
}

/// The capsule for `__arrow_c_stream__`.
pub fn stream_capsule(
    py: Python<'_>,
    reader: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    let schema = meaning::lower(&reader.schema());
    let reader = arrow_array::RecordBatchIterator::new(reader, schema.into());
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
}

/// The schema in a capsule from `__arrow_c_schema__`.
pub fn schema_in(capsule: &Bound<'_, PyCapsule>) -> PyResult<SchemaRef> {
    let pointer = capsule.pointer_checked(Some(SCHEMA))?;
    // SAFETY: a capsule of this name holds a schema, and outlives the borrow.
    let schema = unsafe { pointer.cast::<FFI_ArrowSchema>().as_ref() };
    let read = || match schema.release {
        Some(_) => Schema::try_from(schema).map_err(|cause| Error::Usage(cause.to_string())),
        None => Err(Error::Usage("a schema's capsule has already been used".into())),
    };
    contain_panic("a schema", read).map(Arc::new).map_err(to_python)
}

/// Whether Python knows the calling thread. Any other cannot be holding the GIL, and gets no signals.
pub fn on_python_thread() -> bool {
    // SAFETY: this only reads a thread-local, and is documented to need no GIL.
    !unsafe { pyo3::ffi::PyGILState_GetThisThreadState() }.is_null()
}
