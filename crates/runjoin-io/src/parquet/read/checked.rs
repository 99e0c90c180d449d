//! Pages on their way to the crate's decoders, which allocate as many lengths as a delta encoding claims to have, and
//! which keep nothing of an error but its text.

use std::sync::Arc;

use parking_lot::Mutex;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::levels::OpenPage;
use super::measure::Lengths;
use crate::parquet::format::{Fault, FormatResult};

/// Takes a page reader's fault around the crate's decoders. Clones share it.
#[derive(Clone, Default)]
pub struct Handover(Arc<Mutex<Option<Fault>>>);

impl Handover {
    /// Runs what the crate has called for.
    pub fn give<T>(&self, read: impl FnOnce() -> FormatResult<T>) -> Result<T> {
        read().map_err(|fault| {
            *self.0.lock() = Some(fault);
            ParquetError::General("a page could not be read".into())
        })
    }

    /// Runs the crate's decoders.
    pub fn take<T>(&self, decode: impl FnOnce() -> FormatResult<T>) -> FormatResult<T> {
        decode().map_err(|fault| self.0.lock().take().unwrap_or(fault))
    }
}

/// Refuses a page that claims more lengths than it has values.
pub struct CheckedPages<R> {
    pub pages: R,
    pub column: ColumnDescPtr,
    pub handover: Handover,
}

impl<R> CheckedPages<R> {
    fn ask<T>(&mut self, question: impl FnOnce(&mut R) -> Result<T>) -> Result<T> {
        self.handover.give(|| Ok(question(&mut self.pages)?))
    }
}

impl<R: PageReader> PageReader for CheckedPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.ask(R::get_next_page)? else { return Ok(None) };
        if matches!(page.encoding(), Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY) {
            self.handover.give(|| Lengths::of(&OpenPage::new(page.clone(), &self.column)?))?;
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.ask(R::peek_next_page)
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.ask(R::skip_next_page)
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.ask(R::at_record_boundary)
    }
}

impl<R: PageReader> Iterator for CheckedPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
