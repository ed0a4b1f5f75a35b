//! Counts what a model file holds, whether or not that is supported.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::proto::{GraphProto, NodeProto, TensorProto, ValueInfoProto};
use super::{describe, dtype, map_file, nodes, parse_model};
use crate::onnx::operators::qualified_name;
use crate::{Dim, Result, Summary, TensorInfo};

/// Summarizes the file itself. Its only problems are the inputs and outputs that cannot be described.
pub fn survey(path: &Path) -> Result<Summary> {
    let (model, graph) = parse_model(map_file(path)?, Some(path))?;
    let producer = format!("{} {}", model.producer_name(), model.producer_version()).trim().to_owned();
    let mut summary = Summary { producer: (!producer.is_empty()).then_some(producer), ..Summary::default() };
    for opset in &model.opset_import {
        let domain = Some(opset.domain()).filter(|domain| !domain.is_empty()).unwrap_or("ai.onnx");
        summary.opsets.insert(domain.to_owned(), opset.version());
    }
    count_graph(&mut summary, &graph);
    model.functions.iter().for_each(|function| count_nodes(&mut summary, &function.node));

    let constants: FxHashSet<_> = graph.initializer.iter().map(TensorProto::name).collect();
    let inputs = graph.input.iter().filter(|input| !constants.contains(input.name()));
    let mut described =
        |role, port: &ValueInfoProto| describe(role, port).map_err(|error| summary.problems.push(error)).ok();
    summary.inputs = inputs.filter_map(|input| described("input", input)).collect();
    summary.outputs = graph.output.iter().filter_map(|output| described("output", output)).collect();
    Ok(summary)
}

/// The decoder of protocol buffers bounds the depth of this recursion.
fn count_graph(summary: &mut Summary, graph: &GraphProto) {
    let sparse = graph.sparse_initializer.iter().filter_map(|tensor| tensor.values.as_ref());
    summary.weights.extend(graph.initializer.iter().chain(sparse).filter_map(|tensor| weight(tensor.name(), tensor)));
    count_nodes(summary, &graph.node);
}

fn count_nodes(summary: &mut Summary, nodes: &[NodeProto]) {
    for node in nodes {
        *summary.operators.entry(qualified_name(nodes::canonical(node.domain()), node.op_type())).or_default() += 1;
        for attribute in &node.attribute {
            let tensor = attribute.t.as_ref().zip(node.output.first()).filter(|_| node.op_type() == "Constant");
            summary.weights.extend(tensor.and_then(|(tensor, name)| weight(name, tensor)));
            attribute.g.iter().chain(&attribute.graphs).for_each(|graph| count_graph(summary, graph));
        }
    }
}

fn weight(name: &str, tensor: &TensorProto) -> Option<TensorInfo> {
    let shape = tensor.dims.iter().map(|&size| usize::try_from(size).map_or(Dim::Any, Dim::Fixed)).collect();
    Some(TensorInfo { name: name.to_owned(), dtype: dtype(tensor.data_type().into()).ok()?, shape: Some(shape) })
}
