//! The operators, one file for each family. Each file has a table, and a short function for each line of it.
//!
//! A function reads its [`Node`]'s inputs and attributes, and returns what it computes of them. Its line in the table
//! declares the attributes, so that a model can be refused when it is loaded, before any shape is known.

mod activation;
mod attention;
mod cast;
mod constant;
mod control;
mod convolution;
mod cumulative;
mod elementwise;
mod gather;
mod linear_attention;
mod loss;
#[cfg(test)]
mod manual;
mod matrix;
mod microsoft;
mod normalization;
mod packing;
mod pad;
mod pool;
mod quantization;
mod random;
mod recurrent;
mod reduction;
mod resize;
mod sampling;
mod scatter;
mod selection;
mod sequence;
mod shape;
mod signal;
mod slice;
mod suppression;
mod window;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::emit::{Array, Item};
use super::graph::Attribute;
use super::node::Node;
use super::{Result, decode};

const FAMILIES: &[(&str, &[Operator])] = &[
    ("Elementwise", elementwise::OPERATORS),
    ("Casts", cast::OPERATORS),
    ("Activations", activation::OPERATORS),
    ("Constants", constant::OPERATORS),
    ("Shapes", shape::OPERATORS),
    ("Slicing and joining", slice::OPERATORS),
    ("Padding", pad::OPERATORS),
    ("Gathering", gather::OPERATORS),
    ("Scattering", scatter::OPERATORS),
    ("Sorting and selecting", selection::OPERATORS),
    ("Reductions", reduction::OPERATORS),
    ("Running totals", cumulative::OPERATORS),
    ("Normalization", normalization::OPERATORS),
    ("Matrix products", matrix::OPERATORS),
    ("Convolution", convolution::OPERATORS),
    ("Pooling", pool::OPERATORS),
    ("Resizing", resize::OPERATORS),
    ("Sampling", sampling::OPERATORS),
    ("Attention", attention::OPERATORS),
    ("Linear attention", linear_attention::OPERATORS),
    ("Quantization", quantization::OPERATORS),
    ("Packed codes", packing::OPERATORS),
    ("Signals", signal::OPERATORS),
    ("Losses", loss::OPERATORS),
    ("Control flow", control::OPERATORS),
    ("Sequences and optionals", sequence::OPERATORS),
    ("Recurrent layers", recurrent::OPERATORS),
    ("Random", random::OPERATORS),
    ("ONNX Runtime's fused operators", microsoft::fused::OPERATORS),
    ("ONNX Runtime's attention", microsoft::attention::OPERATORS),
    ("ONNX Runtime's quantized weights", microsoft::quantized::OPERATORS),
    ("ONNX Runtime's static quantization", microsoft::qlinear::OPERATORS),
];

/// A line of a family's table.
pub(super) struct Operator {
    /// Its name, after its domain unless that is the default one.
    pub name: &'static str,
    /// The attributes that it takes, in groups that are separated by spaces. Each is `name`, or `name=a|b` if it has
    /// only those values, or `name:type` if it is an element type.
    attributes: &'static [&'static str],
    first_opset: i64,
    function: Function,
}

#[derive(Clone, Copy)]
enum Function {
    Unary(fn(Array) -> Array),
    Binary(for<'e> fn(Array<'e>, Array<'e>) -> Array<'e>),
    OneOutput(fn(Node) -> Result<Array>),
    Outputs(fn(Node) -> Result<Vec<Array>>),
    Items(fn(Node) -> Result<Vec<Item>>),
}

const fn unary(name: &'static str, function: fn(Array) -> Array) -> Operator {
    Operator::new(name, Function::Unary(function))
}

const fn binary(name: &'static str, function: for<'e> fn(Array<'e>, Array<'e>) -> Array<'e>) -> Operator {
    Operator::new(name, Function::Binary(function))
}

const fn op(name: &'static str, function: fn(Node) -> Result<Array>) -> Operator {
    Operator::new(name, Function::OneOutput(function))
}

/// An operator that has several outputs.
const fn multi(name: &'static str, function: fn(Node) -> Result<Vec<Array>>) -> Operator {
    Operator::new(name, Function::Outputs(function))
}

/// An operator whose outputs may be sequences or optionals.
const fn items(name: &'static str, function: fn(Node) -> Result<Vec<Item>>) -> Operator {
    Operator::new(name, Function::Items(function))
}

impl Operator {
    const fn new(name: &'static str, function: Function) -> Self {
        Self { name, attributes: &[], first_opset: 1, function }
    }

    const fn with(self, attributes: &'static [&'static str]) -> Self {
        Self { attributes, ..self }
    }

    /// Refuses older opsets, in which the operator meant something else.
    const fn since(self, first_opset: i64) -> Self {
        Self { first_opset, ..self }
    }

    pub fn import<'e>(&self, node: Node<'e>) -> Result<Vec<Item<'e>>> {
        let tensors = match self.function {
            Function::Unary(function) => vec![function(node.input(0)?)],
            Function::Binary(function) => vec![function(node.input(0)?, node.input(1)?)],
            Function::OneOutput(function) => vec![function(node)?],
            Function::Outputs(function) => function(node)?,
            Function::Items(function) => return function(node),
        };
        Ok(tensors.into_iter().map(Item::from).collect())
    }

    fn declared(&self) -> impl Iterator<Item = &'static str> {
        self.attributes.iter().flat_map(|group| group.split_whitespace())
    }

    /// Says why an attribute is not supported, if it is not.
    pub fn check(&self, name: &str, value: &Attribute) -> Result<(), String> {
        let mut rules = self.declared().filter_map(|declared| declared.strip_prefix(name));
        let rule = rules.find(|rule| rule.is_empty() || rule.starts_with(['=', ':']));
        let (rule, text) = match (rule.ok_or_else(|| format!("attribute {name:?} is not supported"))?, value) {
            ("", _) | (":type", Attribute::Int(0)) => return Ok(()),
            (":type", Attribute::Int(code)) => return decode::dtype(*code).map(drop),
            (rule, Attribute::Int(number)) => (rule, number.to_string()),
            (rule, Attribute::Text(text)) => (rule, text.clone()),
            _ => return Err(format!("attribute {name:?} has the wrong type")),
        };
        if rule[1..].split('|').any(|allowed| allowed == text) {
            return Ok(());
        }
        Err(format!("attribute {name:?} is {text:?}, and only {} is supported", rule[1..].replace('|', " or ")))
    }
}

pub(super) fn qualified_name(domain: &str, name: &str) -> String {
    if domain.is_empty() { name.to_owned() } else { format!("{domain}.{name}") }
}

pub(super) fn find(domain: &str, name: &str, opset: i64) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Operator>> = LazyLock::new(|| {
        FAMILIES.iter().flat_map(|(_, family)| *family).map(|operator| (operator.name, operator)).collect()
    });
    BY_NAME.get(qualified_name(domain, name).as_str()).copied().filter(|operator| opset >= operator.first_opset)
}
