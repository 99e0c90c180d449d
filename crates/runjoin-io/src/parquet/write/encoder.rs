//! The encoder of one column of a row group: runjoin's own where it can be, and otherwise the crate's.

use runjoin::Result;

use super::chunk::FinishedChunk;
use super::compress::Compressors;
use super::general::GeneralEncoder;
use super::leaf::{ColumnRows, LeafEncoder};

pub enum Encoder {
    /// Takes rows from Arrow and in stored form alike.
    Flat(Box<LeafEncoder>),
    /// For any other column in stored form.
    Leaves(Vec<LeafEncoder>),
    /// For any other column from Arrow.
    General(Box<GeneralEncoder>),
}

impl Encoder {
    /// The encoders that are runjoin's own.
    pub fn leaves(&mut self) -> &mut [LeafEncoder] {
        match self {
            Self::Flat(encoder) => std::slice::from_mut(encoder),
            Self::Leaves(encoders) => encoders,
            Self::General(_) => &mut [],
        }
    }

    pub fn push(&mut self, input: ColumnRows, compressors: &Compressors) -> Result<()> {
        match (self, input) {
            (Self::Flat(encoder), input) => {
                compressors.with_one(|compressor| encoder.push(input, compressor))
            }
            (Self::General(encoder), ColumnRows::Values(array)) => encoder.push(array),
            _ => unreachable!("only a flat column is given runs or codes, and leaves are never gathered"),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Flat(encoder) => encoder.memory(),
            Self::Leaves(encoders) => encoders.iter().map(LeafEncoder::memory).sum(),
            Self::General(encoder) => encoder.memory(),
        }
    }

    pub fn finish(self, compressors: &Compressors) -> Result<Vec<FinishedChunk>> {
        let finish = |leaf: LeafEncoder| compressors.with_one(|compressor| leaf.finish(compressor));
        match self {
            Self::Flat(encoder) => Ok(vec![finish(*encoder)?]),
            Self::Leaves(encoders) => encoders.into_iter().map(finish).collect(),
            Self::General(encoder) => encoder.finish(),
        }
    }
}
