//! Between DataFusion's errors and runjoin's, whose kinds decide the exit status.

use std::panic::AssertUnwindSafe;

use ballista_core::error::BallistaError;
use datafusion::error::DataFusionError;
use futures::FutureExt;
use runjoin::Error;

pub fn from_datafusion(error: DataFusionError) -> Error {
    classify(&error)
}

fn classify(error: &DataFusionError) -> Error {
    // Messages are shown as one line.
    let line = |error: &DataFusionError| error.strip_backtrace().lines().collect::<Vec<_>>().join(" ");
    match error.find_root() {
        root @ DataFusionError::External(cause) => {
            if let Some(BallistaError::DataFusionError(inner)) = cause.downcast_ref() {
                return classify(inner);
            }
            cause.downcast_ref::<Error>().cloned().unwrap_or_else(|| Error::Data(line(root)))
        }
        DataFusionError::SQL(cause, _) => Error::Usage(cause.to_string()),
        root @ (DataFusionError::Plan(_)
        | DataFusionError::SchemaError(..)
        | DataFusionError::NotImplemented(_)
        | DataFusionError::Configuration(_)) => Error::Usage(line(root)),
        root @ DataFusionError::ResourcesExhausted(_) => {
            Error::Memory(format!("the query needs a larger --memory: {}", line(root)))
        }
        root => Error::Data(line(root)),
    }
}

pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Runs `work`, and reports a panic as an error: Parquet's decoder panics on some corrupt files.
pub async fn without_panic<T>(work: impl Future<Output = runjoin::Result<T>>) -> runjoin::Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let detail = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no detail");
        Err(Error::Data(format!("DataFusion failed, as it can on a corrupt file: {detail}")))
    })
}
