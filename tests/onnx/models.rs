//! Builds models from a few lines of text, and runs them.
//!
//! A signature is `x: f32[batch 3 ?], k: i64[] -> y: f32`. A node is a line such as `y = Pad(x, [0 1], mode=edge)`.
//! An argument that is a number or a list of them is a constant, of f32 if it has a point and else of i64.
//! An input that is left out is `_`, and a comma in an attribute is `;`.

use std::sync::LazyLock;

use gridloom::ir::Elements;
use gridloom::{Dim, Element, Gpu, Model, Outputs, Result, Session, Tensor};
use prost::Message;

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

fn port(text: &str) -> ValueInfoProto {
    let (name, ty) = text.split_once(": ").unwrap();
    let (element, shape) = ty.split_once('[').map_or((ty, None), |(element, shape)| (element, Some(shape)));
    let code = match element {
        "f16" => DataType::Float16,
        "f32" => DataType::Float,
        "i8" => DataType::Int8,
        "u8" => DataType::Uint8,
        "i32" => DataType::Int32,
        "i64" => DataType::Int64,
        other => DataType::from_str_name(&other.to_uppercase()).unwrap(),
    };
    let dim = |word: &str| {
        let value = word.parse().map_or(dimension::Value::DimParam(word.into()), dimension::Value::DimValue);
        Dimension { value: Some(value), denotation: None }
    };
    let shape = shape.map(|shape| TensorShapeProto { dim: words(shape).map(dim).collect() });
    let value = type_proto::Value::TensorType(type_proto::Tensor { elem_type: Some(code.into()), shape });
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
    let mut attribute = AttributeProto { name: Some(name.into()), ..Default::default() };
    let TensorProto { int64_data, float_data, dims, .. } = constant(value).unwrap_or_default();
    (attribute.i, attribute.f) = (int64_data.first().copied(), float_data.first().copied());
    (attribute.ints, attribute.floats, attribute.s) = (int64_data, float_data, Some(value.replace(';', ",").into()));
    attribute.strings = words(value).map(|word| word.to_owned().into()).collect();
    attribute.set_type(match (attribute.i, attribute.f, dims.is_empty()) {
        (Some(_), _, true) => AttributeType::Int,
        (Some(_), _, false) => AttributeType::Ints,
        (_, Some(_), true) => AttributeType::Float,
        (_, Some(_), false) => AttributeType::Floats,
        _ if value.starts_with('[') => AttributeType::Strings,
        _ => AttributeType::String,
    });
    attribute
}

pub fn load(model: &ModelProto) -> Result<Model> {
    Model::from_bytes(model.encode_to_vec())
}

pub static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap_or_else(|error| panic!("{error}")));

pub fn session(model: &Model) -> Result<Session> {
    model.session(&GPU)
}

pub fn run_in(session: &mut Session, inputs: &[Tensor]) -> Result<Outputs> {
    let names: Vec<_> = session.inputs().iter().map(|input| input.name.clone()).collect();
    session.run(names.iter().map(String::as_str).zip(inputs))
}

pub fn run(model: &Model, inputs: &[Tensor]) -> Result<Outputs> {
    run_in(&mut session(model)?, inputs)
}

pub fn tensor<T: Element>(shape: &[usize], elements: impl Into<Vec<T>>) -> Tensor {
    Tensor::new(shape, elements).unwrap()
}

/// An f32 tensor.
pub fn floats<T: Into<f64>>(shape: &[usize], elements: impl IntoIterator<Item = T>) -> Tensor {
    tensor(shape, elements.into_iter().map(|element| element.into() as f32).collect::<Vec<_>>())
}

/// An f32 tensor of 1, 2, 3 and so on.
pub fn counting(shape: &[usize]) -> Tensor {
    floats(shape, 1..=shape.iter().product::<usize>() as u32)
}

#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &Tensor, context: &str) {
    assert_eq!((actual.dtype(), actual.shape()), (expected.dtype(), expected.shape()), "{context}");
    let numbers = |tensor: &Tensor| {
        let elements = Elements::from(tensor);
        elements.iter().map(|bits| elements.element().decode(bits)).collect::<Vec<_>>()
    };
    let (a, b) = (numbers(actual), numbers(expected));
    let tolerance = if expected.dtype().bits() == 16 { 1e-3 } else { 2e-5 };
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    let matches = actual == expected || (expected.dtype().is_float() && a.iter().zip(&b).all(is_close));
    assert!(matches, "{context}\n  gives {a:?}\n  not   {b:?}");
}

/// Checks that `nodes` make `expected` (named y, z, w) of `inputs` (named a, b, c..), with sizes fixed and symbolic.
#[track_caller]
pub fn check(nodes: &str, inputs: &[Tensor], expected: &[Tensor]) {
    for is_symbolic in [false, true] {
        let input = |(name, tensor): (char, &Tensor)| {
            let dim = |&size: &usize| if is_symbolic && size > 1 { Dim::Any } else { Dim::Fixed(size) }.to_string();
            format!("{name}: {}[{}],", tensor.dtype(), tensor.shape().iter().map(dim).collect::<Vec<_>>().join(" "))
        };
        let outputs = "yzw".chars().zip(expected).map(|(name, tensor)| format!("{name}: {},", tensor.dtype()));
        let signature: String = ('a'..).zip(inputs).map(input).chain(["->".into()]).chain(outputs).collect();
        let context = format!("{signature} {nodes}");
        let outputs = load(&model(&signature, nodes)).and_then(|model| run(&model, inputs));
        let outputs = outputs.unwrap_or_else(|error| panic!("{context}: {error}"));
        outputs.iter().zip(expected).for_each(|((_, actual), expected)| assert_close(actual, expected, &context));
    }
}

/// Checks that `result` is an error whose message has all of `parts`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().unwrap_or_else(|| panic!("there is no error about {parts:?}")).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
