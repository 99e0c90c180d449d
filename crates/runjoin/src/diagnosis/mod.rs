//! Why keys fail to match. The join samples them as they go by, and the samples are then read again as each
//! option would have them read, by the very code that the option runs.

mod sampler;
mod spelling;

pub use sampler::{Sampler, Samples};
pub use spelling::{KeyOrigins, diagnose};
