//! The operator on the wire.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use prost::Message;
use runjoin::Side;
use runjoin::embedding::Nulls;

use crate::exec::{Mode, RunjoinExec, Settings};

/// No protobuf message starts with a zero, so this is no other codec's.
const MARKER: &[u8] = b"\0runjoin";
/// By their numbers on the wire. Any other number is [`Mode::Shared`].
const MODES: [Mode; 6] = [
    Mode::Partitioned,
    Mode::Single,
    Mode::Sorted(Nulls::First),
    Mode::Sorted(Nulls::Last),
    Mode::Broadcast(Side::Left),
    Mode::Broadcast(Side::Right),
];

#[derive(Message)]
struct Encoded {
    /// Over empty inputs: DataFusion sends the real ones.
    #[prost(message, required, tag = "1")]
    join: PhysicalPlanNode,
    #[prost(uint64, tag = "2")]
    mode: u64,
    #[prost(uint64, tag = "3")]
    partitions: u64,
    #[prost(string, tag = "4")]
    strategy: String,
    #[prost(uint64, tag = "5")]
    joins: u64,
}

/// Encodes a [`RunjoinExec`], and leaves everything else to another codec, such as Ballista's.
#[derive(Debug)]
pub struct RunjoinCodec(Arc<dyn PhysicalExtensionCodec>);

impl RunjoinCodec {
    /// A codec that also does what `inner` does.
    pub fn new(inner: Arc<dyn PhysicalExtensionCodec>) -> Self {
        Self(inner)
    }
}

impl PhysicalExtensionCodec for RunjoinCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(bytes) = bytes.strip_prefix(MARKER) else {
            return self.0.try_decode(bytes, inputs, context, converter);
        };
        let damaged =
            |cause: &dyn std::error::Error| internal_datafusion_err!("cannot decode a RunjoinExec: {cause}");
        let encoded = Encoded::decode(bytes).map_err(|cause| damaged(&cause))?;
        let shared = Mode::Shared { partitions: encoded.partitions as usize };
        let settings = Settings {
            mode: MODES.get(encoded.mode as usize).copied().unwrap_or(shared),
            strategy: encoded.strategy.parse().map_err(|cause| damaged(&cause))?,
            joins: encoded.joins as usize,
        };
        let join = converter
            .proto_to_execution_plan(&encoded.join, &PhysicalPlanDecodeContext::new(context, self))?;
        RunjoinExec::like(&join, settings)?
            .replace_children(inputs.to_vec(), ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(exec) = node.downcast_ref::<RunjoinExec>() else {
            return self.0.try_encode(node, bytes, converter);
        };
        let empty = node.children().into_iter().map(|input| Arc::new(EmptyExec::new(input.schema())) as _);
        let join =
            exec.join.builder().recompute_properties().with_new_children(empty.collect())?.build_exec()?;
        let encoded = Encoded {
            join: converter.execution_plan_to_proto(&join, self)?,
            mode: MODES.iter().position(|&mode| mode == exec.settings.mode).unwrap_or(MODES.len()) as u64,
            partitions: node.properties().partitioning.partition_count() as u64,
            strategy: exec.settings.strategy.to_string(),
            joins: exec.settings.joins as u64,
        };
        bytes.extend([MARKER, &encoded.encode_to_vec()].concat());
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.0.try_decode_udf(name, bytes)
    }

    fn try_encode_udf(&self, node: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.try_encode_udf(node, bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.0.try_decode_udaf(name, bytes)
    }

    fn try_encode_udaf(&self, node: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.try_encode_udaf(node, bytes)
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        self.0.try_decode_udwf(name, bytes)
    }

    fn try_encode_udwf(&self, node: &WindowUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.try_encode_udwf(node, bytes)
    }

    fn try_decode_higher_order_function(&self, name: &str, bytes: &[u8]) -> Result<Arc<HigherOrderUDF>> {
        self.0.try_decode_higher_order_function(name, bytes)
    }

    fn try_encode_higher_order_function(&self, node: &HigherOrderUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.try_encode_higher_order_function(node, bytes)
    }

    fn try_decode_expr(
        &self,
        bytes: &[u8],
        inputs: &[PhysicalExprRef],
        context: &PhysicalExprDecodeCtx<'_>,
    ) -> Result<PhysicalExprRef> {
        self.0.try_decode_expr(bytes, inputs, context)
    }

    fn try_encode_expr(
        &self,
        node: &PhysicalExprRef,
        bytes: &mut Vec<u8>,
        context: &PhysicalExprEncodeCtx<'_>,
    ) -> Result<()> {
        self.0.try_encode_expr(node, bytes, context)
    }
}
