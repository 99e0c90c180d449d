//! The encoder of one column of a row group: runjoin's own where it can be, and otherwise the crate's.

use runjoin::Result;

use super::chunk::FinishedChunk;
use super::compress::Compressors;
use super::flat::{ColumnRows, FlatEncoder};
use super::general::GeneralEncoder;

pub enum Encoder {
    Flat(Box<FlatEncoder>),
    General(Box<GeneralEncoder>),
}

impl Encoder {
    pub fn push(&mut self, input: ColumnRows, compressors: &Compressors) -> Result<()> {
        match (self, input) {
            (Self::Flat(encoder), input) => {
                compressors.with_one(|compressor| encoder.push(input, compressor))
            }
            (Self::General(encoder), ColumnRows::Values(array)) => encoder.push(array),
            (Self::General(_), _) => unreachable!("the general encoder is given only values"),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Flat(encoder) => encoder.memory(),
            Self::General(encoder) => encoder.memory(),
        }
    }

    pub fn finish(self, compressors: &Compressors) -> Result<Vec<FinishedChunk>> {
        match self {
            Self::Flat(encoder) => Ok(vec![compressors.with_one(|compressor| encoder.finish(compressor))?]),
            Self::General(encoder) => encoder.finish(),
        }
    }
}
