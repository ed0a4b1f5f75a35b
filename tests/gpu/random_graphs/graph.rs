//! A growing graph. Each node is evaluated by itself as it is added, so no step needs to infer a shape.

use std::fmt;

use fastrand::Rng;
use gridloom::ir::eval::Evaluator;
use gridloom::ir::{Elements, ScalarType};
use gridloom::{DType, Model, Options, Phase, Target, Tensor};
use prost::Message;

use super::rounding::{Rule, Spread};
use super::size::{RUNS, Size, random_size, volume};
use crate::onnx::proto::{TensorProto, ValueInfoProto};
use crate::onnx::{model, type_code};

pub const MOST_ELEMENTS: usize = 20_000;
const HIGHEST_RANK: usize = 5;

/// A tensor in the graph. It displays as its name.
#[derive(Clone, Copy)]
pub struct Node {
    pub id: usize,
    pub dtype: DType,
    pub spread: Spread,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.id)
    }
}

pub enum Origin {
    Input,
    Constant,
    /// An output of an operator that reads these nodes. Its first output has the line of text.
    Operator {
        line: Option<String>,
        operands: Vec<usize>,
    },
}

pub struct Entry {
    pub node: Node,
    pub origin: Origin,
    pub values: [Tensor; RUNS],
}

pub struct Graph {
    pub rng: Rng,
    pub entries: Vec<Entry>,
    /// The sizes that differ between the runs.
    symbols: Vec<Size>,
}

pub fn tensor_proto(name: String, tensor: &Tensor) -> TensorProto {
    TensorProto {
        name: Some(name),
        dims: tensor.shape().iter().map(|&size| size as i64).collect(),
        data_type: Some(type_code(&tensor.dtype().to_string())),
        raw_data: Some(tensor.bytes().clone()),
        ..TensorProto::default()
    }
}

/// A list as the models' text writes it.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" "))
}

impl Graph {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let count = rng.choice([0, 0, 1, 2, 2]).unwrap();
        let symbol = |_| {
            let other = rng.choice([0, 1, 1, 1, 2, 2, 3, 8, 21]).unwrap();
            let mut sizes = [if rng.u8(..5) == 0 { rng.usize(20..80) } else { rng.usize(2..20) }, other];
            rng.shuffle(&mut sizes);
            Size(sizes)
        };
        Self { symbols: (0..count).map(symbol).collect(), rng, entries: Vec::new() }
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    pub fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    /// A symbol, or else `fixed`.
    pub fn symbol_or(&mut self, fixed: usize) -> Size {
        self.rng.choice(&self.symbols).copied().filter(|_| self.rng.u8(..3) > 0).unwrap_or(fixed.into())
    }

    pub fn any_size(&mut self) -> Size {
        let fixed = random_size(&mut self.rng);
        if self.rng.bool() { self.symbol_or(fixed) } else { fixed.into() }
    }

    pub fn shape(&self, node: Node) -> Vec<Size> {
        let values = &self.entries[node.id].values;
        (0..values[0].shape().len()).map(|axis| Size(values.each_ref().map(|value| value.shape()[axis]))).collect()
    }

    pub fn rank(&self, node: Node) -> usize {
        self.shape(node).len()
    }

    /// An axis of `node`, with its size.
    pub fn axis(&mut self, node: Node) -> Option<(usize, Size)> {
        self.rng.choice(self.shape(node).into_iter().enumerate())
    }

    /// Any of the nodes of this type whose shapes pass `test`, so that some get several users.
    pub fn find(&mut self, dtype: DType, test: impl Fn(&[Size]) -> bool) -> Option<Node> {
        let nodes = self.entries.iter().map(|entry| entry.node);
        let passes = |node: &Node| node.dtype == dtype && !node.spread.is_wild && test(&self.shape(*node));
        self.rng.choice(nodes.filter(passes).collect::<Vec<_>>())
    }

    fn push(&mut self, origin: Origin, values: [Tensor; RUNS], spread: Spread) -> Option<Node> {
        let node = Node { id: self.entries.len(), dtype: values[0].dtype(), spread };
        let has_one_rank = values.iter().all(|value| value.shape().len() == values[0].shape().len());
        self.entries.push(Entry { node, origin, values });
        (has_one_rank && self.rank(node) <= HIGHEST_RANK && volume(&self.shape(node)) <= MOST_ELEMENTS).then_some(node)
    }

    /// A new input, or a constant if `is_constant` and the shape is fixed. `element` gets the run and a position.
    pub fn leaf(
        &mut self,
        dtype: DType,
        shape: &[Size],
        is_constant: bool,
        mut element: impl FnMut(&mut Rng, usize, usize) -> f64,
    ) -> Option<Node> {
        if volume(shape) > MOST_ELEMENTS {
            return None;
        }
        let (ty, is_constant) = (ScalarType::from(dtype), is_constant && shape.iter().all(|s| s.fixed().is_some()));
        let mut values: [Tensor; RUNS] = std::array::from_fn(|run| {
            let shape: Vec<_> = shape.iter().map(|size| size.0[run]).collect();
            let bits = (0..shape.iter().product()).map(|at| ty.encode(element(&mut self.rng, run, at)));
            Elements::from_bits(ty, shape, bits).to_tensor(dtype.is_unsigned()).unwrap()
        });
        if is_constant {
            values = std::array::from_fn(|_| values[0].clone());
        }
        let spread = Spread::of(&values);
        self.push(if is_constant { Origin::Constant } else { Origin::Input }, values, spread)
    }

    /// A new input or constant of small numbers.
    pub fn random(&mut self, dtype: DType, shape: &[Size], is_constant: bool) -> Option<Node> {
        let grain = if dtype.is_float() && self.one_in(3) { 0.5 } else { 1.0 };
        let range = match dtype {
            DType::Bool => 0..=1,
            DType::U8 => 0..=6,
            _ => -3..=3,
        };
        self.leaf(dtype, shape, is_constant, |rng, _, _| grain * f64::from(rng.i8(range.clone())))
    }

    /// Mostly a constant, as a layer's parameters are.
    pub fn weights(&mut self, dtype: DType, shape: &[Size]) -> Option<Node> {
        let is_constant = !self.one_in(6);
        self.random(dtype, shape, is_constant)
    }

    pub fn number(&mut self, dtype: DType, number: f64) -> Option<Node> {
        self.leaf(dtype, &[], true, |_, _, _| number)
    }

    /// A node of this type and shape: an old one, an input or a constant.
    pub fn operand(&mut self, dtype: DType, shape: &[Size]) -> Option<Node> {
        let (found, is_constant) = (self.find(dtype, |other| other == shape), self.one_in(3));
        found.filter(|_| self.rng.bool()).or_else(|| self.random(dtype, shape, is_constant))
    }

    /// Adds a node such as `Pad(v3, [0 1], mode=edge)`, unless its result does not suit the test.
    pub fn add(&mut self, rule: Rule, call: String) -> Option<Node> {
        Some(self.add_all(rule, 1, call)?[0])
    }

    /// The same for an operator with `count` outputs.
    pub fn add_all(&mut self, rule: Rule, count: usize, call: String) -> Option<Vec<Node>> {
        let names: Vec<_> = (0..count).map(|output| format!("v{}", self.entries.len() + output)).collect();
        let line = format!("{} = {call}", names.join(", "));
        let operands: Vec<usize> =
            call.split(['(', ',', ' ', ')']).filter_map(|word| word.strip_prefix('v')?.parse().ok()).collect();
        let results: [_; RUNS] = std::array::from_fn(|run| {
            self.evaluate(&line, &names, &operands, run).unwrap_or_else(|error| panic!("{line}: {error}\n{self}"))
        });
        let spreads: Vec<_> = operands.iter().map(|&id| self.entries[id].node.spread).collect();
        let mut line = Some(line);
        let push = |output: usize| {
            let values = results.each_ref().map(|outputs| outputs[output].clone());
            let spread = Spread::computed(&values, rule, &spreads)?;
            self.push(Origin::Operator { line: line.take(), operands: operands.clone() }, values, spread)
        };
        (0..count).map(push).collect()
    }

    /// The outputs of one node, as a model whose operands are constants.
    fn evaluate(
        &self,
        line: &str,
        outputs: &[String],
        operands: &[usize],
        run: usize,
    ) -> gridloom::Result<Vec<Tensor>> {
        let mut model = model("->", line);
        let graph = model.graph.as_mut().unwrap();
        let constant = |&id: &usize| tensor_proto(format!("v{id}"), &self.entries[id].values[run]);
        graph.initializer.extend(operands.iter().map(constant));
        let untyped = |name: &String| ValueInfoProto { name: Some(name.clone()), ..ValueInfoProto::default() };
        graph.output = outputs.iter().map(untyped).collect();
        let model = Model::from_bytes(model.encode_to_vec())?;
        Evaluator::new(&model.compile(&Target::baseline(), Phase::Import, &Options::default())?).run([])
    }

    /// The list of some sizes, which reads those that are symbolic from a node that has them, as exporters do.
    pub fn sizes(&mut self, sizes: &[Size]) -> Option<String> {
        if let Some(fixed) = sizes.iter().map(|size| size.fixed()).collect::<Option<Vec<_>>>() {
            return Some(list(fixed));
        }
        let part = |size: &Size| {
            if let Some(fixed) = size.fixed() {
                return Some(list([fixed]));
            }
            let place = |entry: &Entry| Some((entry.node, self.shape(entry.node).iter().position(|s| s == size)?));
            let (node, axis) = self.rng.choice(self.entries.iter().filter_map(place).collect::<Vec<_>>())?;
            let shape = self.add(Rule::Moves, format!("Shape({node})"))?;
            Some(self.add(Rule::Moves, format!("Gather({shape}, [{axis}])"))?.to_string())
        };
        let parts = sizes.iter().map(part).collect::<Option<Vec<_>>>()?;
        Some(self.add(Rule::Moves, format!("Concat({}, axis=0)", parts.join(", ")))?.to_string())
    }

    pub fn reshape(&mut self, x: Node, shape: &[Size]) -> Option<Node> {
        let sizes = self.sizes(shape)?;
        self.add(Rule::Moves, format!("Reshape({x}, {sizes}, allowzero=1)"))
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Entry { node, origin, .. } in &self.entries {
            let ty = format!("{}{}", node.dtype, list(self.shape(*node)));
            match origin {
                Origin::Input => writeln!(f, "  input {node}: {ty}")?,
                Origin::Constant => writeln!(f, "  constant {node}: {ty}")?,
                Origin::Operator { line: Some(line), .. } => writeln!(f, "  {line}: {ty}")?,
                Origin::Operator { line: None, .. } => {}
            }
        }
        Ok(())
    }
}
