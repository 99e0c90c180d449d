//! Why a job failed. Ballista carries only text, which it wraps and escapes on the way.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use runjoin::Error;

const LOST: &str = "runjoin-lost:";
const FINAL: &str = "runjoin-final:";

#[derive(Debug)]
pub enum Failure {
    /// An executor or its files are out of reach. The query may well succeed on the others.
    Lost(String),
    /// Running the query again would end the same way.
    Final(Error),
}

impl Failure {
    /// Text that survives any wrapping and escaping.
    pub fn encode(&self) -> String {
        let (mark, message) = match self {
            Self::Lost(message) => (LOST, message.clone()),
            Self::Final(error) => (FINAL, error.to_string()),
        };
        format!("{mark}{};", utf8_percent_encode(&message, NON_ALPHANUMERIC))
    }

    /// The failure that was encoded somewhere in `text`.
    pub fn find(text: &str) -> Option<Self> {
        let after = |mark| {
            let (message, _) = text.split_once(mark)?.1.split_once(';')?;
            Some(percent_decode_str(message).decode_utf8_lossy().into_owned())
        };
        after(LOST).map(Self::Lost).or_else(|| Some(Self::Final(Error::Data(after(FINAL)?))))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}
