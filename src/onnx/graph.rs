//! A decoded model.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::decode;
use super::operators::Operator;
use crate::ir::Elements;
use crate::{DType, Result, TensorInfo};

/// An ONNX model whose operators and attributes are all supported.
pub struct Graph {
    pub(super) inputs: Vec<TensorInfo>,
    pub(super) outputs: Vec<TensorInfo>,
    pub(super) body: Body,
}

impl Graph {
    /// Decodes a model file. Its weights are mapped, not read, so it must not change while they are in use.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        decode::model(decode::map_file(path)?, Some(path))
    }

    /// Decodes a model that has no external data.
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        decode::model(bytes, None)
    }

    /// What a run must provide. An input that has an initializer is a constant, and is not listed.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.inputs
    }

    /// What a run gives.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.outputs
    }
}

/// The main graph, a subgraph, or one call's copy of a function.
#[derive(Default)]
pub(super) struct Body {
    pub inputs: Vec<String>,
    pub initializers: Vec<(String, Literal)>,
    /// Each comes after those whose outputs it reads.
    pub steps: Vec<Step>,
    pub outputs: Vec<String>,
    /// The names that it reads from the graphs around it.
    pub captures: Vec<String>,
}

/// A node of a [`Body`]. An empty name stands for an input or an output that is left out.
pub(super) struct Step {
    pub name: Arc<str>,
    pub action: Action,
    pub opset: i64,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
}

pub(super) enum Action {
    Apply(&'static Operator),
    /// Runs a function of the model's own.
    Call(Body),
}

pub(super) enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    /// A type, which no operator needs to know.
    Type,
    Tensor(Literal),
    Graph(Body),
}

/// A constant tensor.
#[derive(Clone)]
pub struct Literal {
    pub dtype: DType,
    pub elements: Elements,
}
