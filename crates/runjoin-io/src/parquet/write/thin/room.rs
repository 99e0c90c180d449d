//! Keeping a row group within its memory while its columns are thinned, when it cannot end.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use runjoin::Result;

use crate::parquet::format::scratch::Scratch;
use crate::parquet::write::compress::Compressor;
use crate::parquet::write::leaf::LeafEncoder;

/// The memory of a row group, which threads that thin its columns share.
pub struct GroupRoom<'a> {
    pub limit: usize,
    pub leaves: usize,
    pub used: AtomicUsize,
    pub scratch: Mutex<&'a mut Scratch>,
}

impl GroupRoom<'_> {
    /// Has `encoder` give up memory if there is too little. `counted` is what it took when it was last counted.
    pub fn admit(
        &self,
        encoder: &mut LeafEncoder,
        counted: &mut usize,
        compressor: &mut Compressor,
    ) -> Result<()> {
        if self.is_exceeded(encoder, counted) {
            encoder.set_pages_aside(&mut self.scratch.lock())?;
            if self.is_exceeded(encoder, counted)
                && encoder.dictionary_memory() > self.limit / (4 * self.leaves)
            {
                encoder.give_up_dictionary(compressor)?;
            }
        }
        Ok(())
    }

    /// Like [`Self::admit`] after the last row. The open pages of thousands of columns add up too.
    pub fn leave(
        &self,
        encoder: &mut LeafEncoder,
        counted: &mut usize,
        compressor: &mut Compressor,
    ) -> Result<()> {
        self.admit(encoder, counted, compressor)?;
        if self.is_exceeded(encoder, counted) {
            encoder.release_page(compressor)?;
            encoder.set_pages_aside(&mut self.scratch.lock())?;
            self.is_exceeded(encoder, counted);
        }
        Ok(())
    }

    /// Counts `encoder` anew.
    fn is_exceeded(&self, encoder: &LeafEncoder, counted: &mut usize) -> bool {
        let memory = encoder.memory();
        let growth = memory.wrapping_sub(std::mem::replace(counted, memory));
        self.used.fetch_add(growth, Relaxed).wrapping_add(growth) > self.limit
    }
}
