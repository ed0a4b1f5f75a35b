//! Encodes ONNX models of one node. The numbers are those of the fields in ONNX's schema.

use gridloom::Model;
use prost::encoding::{bytes, int64};

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;

/// A name, an element type, and sizes that are each a number or a name.
pub type Port<'a> = (&'a str, i64, &'a [&'a str]);

fn field(tag: u32, contents: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(tag, &contents.into(), &mut encoded);
    encoded
}

fn number(tag: u32, value: i64) -> Vec<u8> {
    let mut encoded = Vec::new();
    int64::encode(tag, &value, &mut encoded);
    encoded
}

fn value_info(name: &str, element: i64, sizes: Option<&[&str]>) -> Vec<u8> {
    let dim = |size: &&str| field(1, size.parse().map_or_else(|_| field(2, *size), |size| number(1, size)));
    let shape = sizes.map(|sizes| field(2, sizes.iter().flat_map(dim).collect::<Vec<_>>()));
    [field(1, name), field(2, field(1, [number(1, element), shape.unwrap_or_default()].concat()))].concat()
}

/// A model whose one node is called "the_node", and whose output is a float tensor called "y".
pub fn one_node(operator: &str, inputs: &[Port<'_>]) -> Model {
    let mut node: Vec<u8> = inputs.iter().flat_map(|(name, ..)| field(1, *name)).collect();
    node.extend([field(2, "y"), field(3, "the_node"), field(4, operator)].concat());
    let mut graph = [field(1, node), field(12, value_info("y", FLOAT, None))].concat();
    graph.extend(inputs.iter().flat_map(|&(name, element, sizes)| field(11, value_info(name, element, Some(sizes)))));
    Model::from_bytes([number(1, 9), field(7, graph), field(8, number(2, 18))].concat()).unwrap()
}
