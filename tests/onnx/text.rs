//! Builds models from a few lines of text.
//!
//! A signature is `x: f32[batch 3 ?], k: i64[] -> y: f32`. A node is a line such as `y = Pad(x, [0 1], mode=edge)`.
//! An argument that is a number or a list of them is a constant, of f32 if it has a point and else of i64.
//! An input that is left out is `_`, and a comma in an attribute is `;`.

use proto::attribute_proto::AttributeType;
use proto::tensor_proto::DataType;
use proto::tensor_shape_proto::{Dimension, dimension};
use proto::*;

#[allow(dead_code, clippy::all, reason = "generated from onnx.proto")]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/onnx.rs"));
}

pub fn model(signature: &str, nodes: &str) -> ModelProto {
    let opset_import = [("", 23), ("com.microsoft", 1)]
        .map(|(domain, version)| OperatorSetIdProto { domain: Some(domain.into()), version: Some(version) });
    ModelProto { graph: Some(graph(signature, nodes)), opset_import: opset_import.into(), ..Default::default() }
}

pub fn graph(signature: &str, nodes: &str) -> GraphProto {
    let (inputs, outputs) = signature.split_once("->").unwrap();
    let mut graph = GraphProto { input: list(inputs).map(port).collect(), ..Default::default() };
    graph.output = list(outputs).map(port).collect();
    for line in nodes.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (outputs, call) = line.split_once(" = ").unwrap();
        let (operator, arguments) = call.strip_suffix(')').unwrap().split_once('(').unwrap();
        let (domain, name) = operator.rsplit_once('.').unwrap_or(("", operator));
        let mut node = NodeProto { op_type: Some(name.into()), domain: Some(domain.into()), ..Default::default() };
        node.output = list(outputs).map(str::to_owned).collect();
        for argument in list(arguments) {
            match argument.split_once('=') {
                Some((name, value)) => node.attribute.push(attribute(name, value)),
                None => node.input.push(if argument == "_" { "" } else { argument }.into()),
            }
            let is_new = graph.initializer.iter().all(|tensor| tensor.name() != argument);
            graph.initializer.extend(constant(argument).filter(|_| is_new));
        }
        graph.node.push(node);
    }
    graph
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.trim_matches(['[', ']']).split_whitespace()
}

/// ONNX's number for an element type.
pub fn type_code(element: &str) -> i32 {
    let ty = match element {
        "f16" => DataType::Float16,
        "f32" => DataType::Float,
        "i8" => DataType::Int8,
        "u8" => DataType::Uint8,
        "i32" => DataType::Int32,
        "i64" => DataType::Int64,
        other => DataType::from_str_name(&other.to_uppercase()).unwrap(),
    };
    ty.into()
}

fn port(text: &str) -> ValueInfoProto {
    let (name, ty) = text.split_once(": ").unwrap();
    let (element, shape) = ty.split_once('[').map_or((ty, None), |(element, shape)| (element, Some(shape)));
    let dim = |word: &str| {
        let value = word.parse().map_or(dimension::Value::DimParam(word.into()), dimension::Value::DimValue);
        Dimension { value: Some(value), denotation: None }
    };
    let shape = shape.map(|shape| TensorShapeProto { dim: words(shape).map(dim).collect() });
    let value = type_proto::Value::TensorType(type_proto::Tensor { elem_type: Some(type_code(element)), shape });
    let ty = TypeProto { value: Some(value), denotation: None };
    ValueInfoProto { name: Some(name.into()), r#type: Some(ty), ..Default::default() }
}

pub fn constant(text: &str) -> Option<TensorProto> {
    let mut tensor = TensorProto { name: Some(text.into()), ..Default::default() };
    tensor.dims.extend(text.starts_with('[').then(|| words(text).count() as i64));
    if text.contains('.') {
        tensor.data_type = Some(DataType::Float.into());
        tensor.float_data = words(text).map(|word| word.parse().ok()).collect::<Option<_>>()?;
    } else {
        tensor.data_type = Some(DataType::Int64.into());
        tensor.int64_data = words(text).map(|word| word.parse().ok()).collect::<Option<_>>()?;
    }
    Some(tensor)
}

pub fn attribute(name: &str, value: &str) -> AttributeProto {
    let TensorProto { int64_data: ints, float_data: floats, dims, .. } = constant(value).unwrap_or_default();
    let empty = AttributeProto { name: Some(name.into()), ..Default::default() };
    let (ty, mut attribute) = match (ints.first().copied(), floats.first().copied(), dims.is_empty()) {
        (i @ Some(_), _, true) => (AttributeType::Int, AttributeProto { i, ..empty }),
        (Some(_), _, false) => (AttributeType::Ints, AttributeProto { ints, ..empty }),
        (_, f @ Some(_), true) => (AttributeType::Float, AttributeProto { f, ..empty }),
        (_, Some(_), false) => (AttributeType::Floats, AttributeProto { floats, ..empty }),
        _ if value.starts_with('[') => {
            let strings = words(value).map(|word| word.to_owned().into()).collect();
            (AttributeType::Strings, AttributeProto { strings, ..empty })
        }
        _ => (AttributeType::String, AttributeProto { s: Some(value.replace(';', ",").into()), ..empty }),
    };
    attribute.set_type(ty);
    attribute
}
