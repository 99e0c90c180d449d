//! Sends a scan of runjoin's readers to another machine.

use std::fmt;
use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use prost::Message;
use runjoin::Error;

use super::source::{Opener, ScanSpec, SourceScanExec};
use super::{Reopener, TableLocation};

/// No Protocol Buffers message, and so none of Ballista's, begins with a zero byte.
const MARK: &[u8] = b"\0scan";

#[derive(Message)]
struct EncodedScan {
    #[prost(message, required, tag = "1")]
    reading: ScanSpec,
    #[prost(message, required, tag = "2")]
    schema: protobuf::Schema,
}

/// Encodes [`SourceScanExec`], and leaves the rest to Ballista.
pub struct ScanCodec {
    ballista: BallistaPhysicalExtensionCodec,
    /// Only an executor opens tables.
    tables: Option<Arc<Reopener>>,
}

impl ScanCodec {
    pub fn new(tables: Option<Arc<Reopener>>) -> Self {
        Self { ballista: BallistaPhysicalExtensionCodec::default(), tables }
    }

    fn opener(&self) -> Opener {
        let tables = self.tables.clone();
        Arc::new(move |location: &TableLocation| {
            tables
                .as_ref()
                .ok_or_else(|| Error::Usage("only an executor reads tables".into()))?
                .open(location)
        })
    }
}

impl fmt::Debug for ScanCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ScanCodec")
    }
}

impl PhysicalExtensionCodec for ScanCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(bytes) = bytes.strip_prefix(MARK) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        let [shares] = inputs else { return internal_err!("a scan has {} inputs", inputs.len()) };
        let scan = EncodedScan::decode(bytes).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        let schema = Arc::new(Schema::try_from(&scan.schema)?);
        Ok(Arc::new(SourceScanExec::new(scan.reading, schema, shares.clone(), self.opener())))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(scan) = node.downcast_ref::<SourceScanExec>() else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        let scan = EncodedScan { reading: scan.reading.clone(), schema: (&*scan.schema()).try_into()? };
        bytes.extend(MARK.iter().chain(&scan.encode_to_vec()));
        Ok(())
    }
}
