//! From the bytes of a model to a [`Graph`].

mod file;
mod nodes;
mod order;
mod survey;
mod tensors;

#[allow(dead_code, clippy::all, reason = "generated from onnx.proto")]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/onnx.rs"));
}

use std::path::Path;

use bytes::Bytes;
use rustc_hash::FxHashSet;

pub(super) use file::map_file;
pub use survey::survey;
pub(super) use tensors::dtype;
pub use tensors::read_tensor;

use super::Graph;
use super::import::output_types;
use crate::ir::Location;
use crate::tensor::MOST_AXES;
use crate::{Dim, Error, Result, TensorInfo};
use proto::tensor_shape_proto::dimension;
use proto::{GraphProto, ModelProto, ValueInfoProto, type_proto};

/// Names that exporters give to every axis whose size they do not know, equal or not.
const PLACEHOLDERS: [&str; 5] = ["", "?", "*", "-1", "None"];

/// Decodes a model. Its external data, if any, is beside `path`.
pub(super) fn model(bytes: Bytes, path: Option<&Path>) -> Result<Graph> {
    let (model, graph) = parse_model(bytes, path)?;
    let body = nodes::main_body(&model, &graph, file::ExternalData::beside(path))?;
    if let Some(name) = body.captures.first() {
        let reader = body.steps.iter().find(|step| order::reads(step).any(|read| read == name));
        let place = reader.map_or(Location::Unknown, |step| Location::Node(step.name.clone()));
        return Err(place.invalid(format!("{name:?} is not an input, an initializer or the output of a node")));
    }
    let open: FxHashSet<_> = body.inputs.iter().map(String::as_str).collect();
    let inputs = graph.input.iter().filter(|input| open.contains(input.name()));
    let inputs = inputs.map(|input| describe("input", input)).collect::<Result<_>>()?;
    let mut decoded = Graph { inputs, outputs: Vec::new(), body };
    // An output that was added to look into a model often has nothing but a name.
    let is_untyped = |output: &ValueInfoProto| output.r#type.is_none();
    let inferred = if graph.output.iter().any(is_untyped) { output_types(&decoded)? } else { Vec::new() };
    let output = |(position, output): (usize, &ValueInfoProto)| match inferred.get(position) {
        Some(&dtype) if is_untyped(output) => Ok(TensorInfo { name: output.name().to_owned(), dtype, shape: None }),
        _ => describe("output", output),
    };
    decoded.outputs = graph.output.iter().enumerate().map(output).collect::<Result<_>>()?;
    Ok(decoded)
}

/// A model, with its main graph taken out.
fn parse_model(bytes: Bytes, path: Option<&Path>) -> Result<(ModelProto, GraphProto)> {
    let is_complete = |model: &ModelProto| model.graph.is_some() && !model.opset_import.is_empty();
    let mut model = file::parse(bytes, path, "an ONNX model", is_complete)?;
    let graph = model.graph.take().unwrap_or_default();
    Ok((model, graph))
}

fn describe(role: &str, value: &ValueInfoProto) -> Result<TensorInfo> {
    let refuse = |reason: String| Error::Limit { place: format!("{role} {:?}", value.name()), reason };
    let tensor = match value.r#type.as_ref().and_then(|ty| ty.value.as_ref()) {
        Some(type_proto::Value::TensorType(tensor)) => tensor,
        Some(_) => return Err(refuse(format!("only tensors are supported as {role}s"))),
        None => return Err(refuse("it has no type; add one with ONNX's shape inference".into())),
    };
    if let Some(rank) = tensor.shape.as_ref().map(|shape| shape.dim.len()).filter(|&rank| rank > MOST_AXES) {
        return Err(refuse(format!("a tensor may have {MOST_AXES} axes, not {rank}")));
    }
    let dim = |dim: &proto::tensor_shape_proto::Dimension| match &dim.value {
        Some(dimension::Value::DimValue(size)) => usize::try_from(*size).map_or(Dim::Any, Dim::Fixed),
        Some(dimension::Value::DimParam(name)) if !PLACEHOLDERS.contains(&name.as_str()) => Dim::Named(name.clone()),
        _ => Dim::Any,
    };
    Ok(TensorInfo {
        name: value.name().to_owned(),
        dtype: dtype(tensor.elem_type().into()).map_err(refuse)?,
        shape: tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dim).collect()),
    })
}
