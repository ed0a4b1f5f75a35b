//! A node, as the function that imports its operator sees it.

use std::cell::Cell;

use super::emit::{Array, Emitter, Item};
use super::graph::{Attribute, Body, Literal, Step};
use super::import::{Scope, run};
use super::operators::Operator;
use super::{ImportError, Result, decode};
use crate::ir::Expr;
use crate::{DType, Error, UnsupportedNode};

/// The inputs and attributes of one node.
///
/// It notes what is read. A node with an input or an attribute that its operator never looked at is refused, since
/// the result might be wrong.
#[derive(Clone, Copy)]
pub(super) struct Node<'e> {
    /// What builds its ops.
    pub emitter: &'e Emitter,
    operator: &'static Operator,
    step: &'e Step,
    inputs: &'e [Option<Item<'e>>],
    scope: &'e Scope<'e>,
    inputs_read: &'e [Cell<bool>],
    attributes_read: &'e [Cell<bool>],
}

/// Imports one node.
pub(super) fn apply<'e>(
    operator: &'static Operator,
    emitter: &'e Emitter,
    step: &Step,
    inputs: &[Option<Item>],
    scope: &Scope,
) -> Result<Vec<Item<'e>>> {
    let inputs_read: Vec<_> = inputs.iter().map(|input| Cell::new(input.is_none())).collect();
    let attributes_read = vec![Cell::new(false); step.attributes.len()];
    let node =
        Node { emitter, operator, step, inputs, scope, inputs_read: &inputs_read, attributes_read: &attributes_read };
    let outputs = operator.import(node)?;
    let unread = |marks: &[Cell<bool>]| marks.iter().position(|read| !read.get());
    if let Some(position) = unread(&attributes_read) {
        let name = &step.attributes[position].0;
        return Err(node.unsupported(format!("attribute {name:?} has the wrong type, or no meaning here")));
    }
    if let Some(position) = unread(&inputs_read) {
        return Err(node.unsupported(format!("its input {position} ({:?}) is not supported", step.inputs[position])));
    }
    if let Some(position) = (outputs.len()..step.outputs.len()).find(|&position| node.wants(position)) {
        return Err(node.unsupported(format!("its output {position} ({:?}) is not supported", step.outputs[position])));
    }
    let simplified = |output: Item<'e>| output.as_tensor().map_or(output, |tensor| tensor.simplified().into());
    Ok(outputs.iter().map(|output| simplified(output.held_by(emitter))).collect())
}

impl<'e> Node<'e> {
    /// The version of the operator's domain.
    pub fn opset(self) -> i64 {
        self.step.opset
    }

    /// An input that may be left out. One that is no tensor stays unread.
    pub fn optional(self, position: usize) -> Option<Array<'e>> {
        self.inputs.get(position)?.as_ref()?.as_tensor().inspect(|_| self.inputs_read[position].set(true))
    }

    pub fn input(self, position: usize) -> Result<Array<'e>> {
        self.emitter.tensor(&self.item(position)?)
    }

    /// An input of any kind, which may be left out.
    pub fn optional_item(self, position: usize) -> Option<Item<'e>> {
        self.inputs_read.get(position)?.set(true);
        self.inputs[position].clone()
    }

    pub fn item(self, position: usize) -> Result<Item<'e>> {
        self.optional_item(position).ok_or_else(|| self.invalid(format!("its input {position} is missing")))
    }

    /// The inputs from `first` on, of any kinds.
    pub fn items_from(self, first: usize) -> Result<Vec<Item<'e>>> {
        (first..self.inputs.len()).map(|position| self.item(position)).collect()
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>(self) -> Result<[Array<'e>; N]> {
        let mut inputs = [self.input(0)?; N];
        for (position, input) in inputs.iter_mut().enumerate() {
            *input = self.input(position)?;
        }
        Ok(inputs)
    }

    /// All the inputs, of which there is at least one.
    pub fn all_inputs(self) -> Result<Vec<Array<'e>>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    pub fn output_count(self) -> usize {
        self.step.outputs.len()
    }

    /// Whether the graph names this output.
    pub fn wants(self, position: usize) -> bool {
        self.step.outputs.get(position).is_some_and(|name| !name.is_empty())
    }

    /// An attribute that may be left out.
    pub fn get<T: FromAttribute<'e>>(self, name: &str) -> Option<T> {
        let position = self.step.attributes.iter().position(|(key, _)| key == name)?;
        T::from_attribute(&self.step.attributes[position].1).inspect(|_| self.attributes_read[position].set(true))
    }

    pub fn get_or<T: FromAttribute<'e>>(self, name: &str, default: T) -> T {
        self.get(name).unwrap_or(default)
    }

    /// An attribute that must be there.
    pub fn need<T: FromAttribute<'e>>(self, name: &str) -> Result<T> {
        self.get(name).ok_or_else(|| self.invalid(format!("its attribute {name:?} is missing or has the wrong type")))
    }

    /// Accepts attributes that cannot change the result.
    pub fn ignore(self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.get::<&Attribute>(name));
    }

    /// A list that older opsets give as an attribute, and newer ones as an input.
    pub fn sizes(self, name: &str, position: usize) -> Result<Option<Vec<Expr>>> {
        match self.get::<Vec<i64>>(name) {
            Some(list) => Ok(Some(list.into_iter().map(Expr::from).collect())),
            None => self.optional(position).map(Array::sizes).transpose(),
        }
    }

    /// The same for a list that cannot be symbolic, such as axes.
    pub fn integers(self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        self.get(name).map(Ok).or_else(|| self.optional(position).map(Array::integers)).transpose()
    }

    /// Imports a subgraph in place, and returns its outputs.
    pub fn inline(self, body: &Body, inputs: Vec<Item>) -> Result<Vec<Item<'e>>> {
        let (taken, given) = (body.inputs.len(), inputs.len());
        self.ensure(taken == given, format!("its subgraph takes {taken} inputs, not {given}"))?;
        run(self.emitter, body, &inputs.into_iter().map(Some).collect::<Vec<_>>(), Some(self.scope))
    }

    /// The error for a rule of ONNX that the node breaks.
    pub fn invalid(self, reason: impl Into<String>) -> ImportError {
        self.emitter.invalid(reason)
    }

    /// Fails unless a rule of ONNX `holds`.
    pub fn ensure(self, holds: bool, reason: impl Into<String>) -> Result<()> {
        if holds { Ok(()) } else { Err(self.invalid(reason)) }
    }

    /// The error for what is valid ONNX, but not supported.
    pub fn unsupported(self, reason: impl Into<String>) -> ImportError {
        let (name, operator) = (self.step.name.to_string(), self.operator.name.to_owned());
        Error::Unsupported(vec![UnsupportedNode { name, operator, opset: self.opset(), reason: reason.into() }]).into()
    }
}

/// A type that an attribute can be read as.
pub(super) trait FromAttribute<'e>: Sized {
    fn from_attribute(attribute: &'e Attribute) -> Option<Self>;
}

macro_rules! from_attribute {
    ($($ty:ty: $pattern:pat => $value:expr;)*) => {
        $(impl<'e> FromAttribute<'e> for $ty {
            fn from_attribute(attribute: &'e Attribute) -> Option<Self> {
                match Some(attribute) {
                    Some($pattern) => Some($value),
                    _ => None,
                }
            }
        })*
    };
}

from_attribute! {
    i64: Attribute::Int(number) => *number;
    bool: Attribute::Int(number) => *number != 0;
    DType: Attribute::Int(code) => decode::dtype(*code).ok()?;
    f64: Attribute::Float(number) => (*number).into();
    &'e str: Attribute::Text(text) => text;
    Vec<i64>: Attribute::Ints(list) => list.clone();
    Vec<f64>: Attribute::Floats(list) => list.iter().map(|&number| number.into()).collect();
    Vec<&'e str>: Attribute::Texts(list) => list.iter().map(String::as_str).collect();
    &'e Literal: Attribute::Tensor(literal) => literal;
    &'e Body: Attribute::Graph(body) => body;
    &'e Attribute: attribute => attribute;
}
