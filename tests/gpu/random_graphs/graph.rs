//! A growing graph, with bounds on each tensor's magnitude and rounding error.
//!
//! The bounds give each result its own tolerance, which is zero where all that it depends on is small whole numbers.

use fastrand::Rng;
use gridloom::Result;
use gridloom::ir::ScalarType::{self, F16, F32, I8, I32, I64};
use gridloom::ir::expr::Symbol;
use gridloom::ir::{Builder, Expr, ScalarOp, Type, Value};

use super::steps::STEPS;
use crate::harness::{Program, TensorBuilder, Tolerance, random_elements};

const SYMBOLS: u32 = 2;
/// The largest size that a run gives a symbol.
const LARGEST_SYMBOL: usize = 19;
const MOST_ELEMENTS: usize = 12_000;
/// The largest magnitude of an input's or a constant's element.
const INPUT_BOUND: f64 = 3.0;

/// A tensor in the graph.
#[derive(Clone, Copy)]
pub struct Node {
    pub value: Value,
    /// No element's magnitude is larger.
    pub bound: f64,
    /// No element differs more between the device and the reference. If this is zero, all are whole numbers.
    pub error: f64,
}

pub struct Graph<'b, 'm> {
    pub b: &'b mut Builder<'m>,
    pub rng: Rng,
    nodes: Vec<Node>,
}

/// A size, at the largest that the symbols get.
pub fn largest(size: &Expr) -> usize {
    size.evaluate(&[], &|_| Some(LARGEST_SYMBOL as i64)).unwrap() as usize
}

/// Mostly small and odd, now and then a multiple of a tile, and rarely empty.
pub fn random_size(rng: &mut Rng) -> usize {
    match rng.u8(..60) {
        0 => 0,
        1..12 => 1,
        12..38 => rng.usize(2..8),
        38..50 => 4 << rng.u8(..5),
        _ => rng.usize(8..70),
    }
}

fn is_small(shape: &[Expr]) -> bool {
    shape.len() <= 5 && shape.iter().map(|size| largest(size).max(1)).product::<usize>() <= MOST_ELEMENTS
}

/// The relative error of one rounding on each side.
pub fn epsilon(ty: ScalarType) -> f64 {
    if ty == F16 { 1e-3 } else { f32::EPSILON.into() }
}

impl Graph<'_, '_> {
    pub fn shape(&self, node: Node) -> Vec<Expr> {
        self.b.shape(node.value)
    }

    pub fn element(&self, node: Node) -> ScalarType {
        self.b.ty(node.value).element()
    }

    /// Any of the nodes that pass `test`, so that some get several users.
    pub fn find(&mut self, test: impl Fn(&Type) -> bool) -> Option<Node> {
        let passing: Vec<_> = self.nodes.iter().copied().filter(|node| test(self.b.ty(node.value))).collect();
        self.rng.choice(passing)
    }

    pub fn constant(&mut self, element: ScalarType, shape: &[usize]) -> Node {
        Node { value: self.b.elements(random_elements(&mut self.rng, element, shape)), bound: INPUT_BOUND, error: 0.0 }
    }

    /// The result of arithmetic whose operands' errors alone make it off by `error`, and that rounds `roundings` times.
    pub fn computed(&self, value: Value, bound: f64, error: f64, roundings: f64) -> Node {
        let ty = self.b.ty(value).element();
        let is_exact = !ty.is_float() || (error == 0.0 && bound * epsilon(ty) <= 1.0);
        Node { value, bound, error: if is_exact { 0.0 } else { error + roundings * epsilon(ty) * bound } }
    }

    /// Clamps a node whose bound has grown, so that tolerances stay tight and nothing overflows.
    fn tamed(&mut self, node: Node) -> Result<Node> {
        if node.bound <= 40.0 {
            return Ok(node);
        }
        let (min, max) = match self.element(node).is_float() {
            true => (ScalarOp::MinimumF, ScalarOp::MaximumF),
            false => (ScalarOp::MinSI, ScalarOp::MaxSI),
        };
        let below = self.b.with_number(min, node.value, 12.0)?;
        Ok(Node { value: self.b.with_number(max, below, -12.0)?, bound: 12.0, ..node })
    }

    /// Applies a random step, mostly to the newest node. A step that does not suit its operand adds nothing.
    fn grow(&mut self) -> Result<()> {
        let last = self.nodes.len() - 1;
        let operand = self.nodes[if self.rng.u8(..4) == 0 { self.rng.usize(..=last) } else { last }];
        let step = STEPS[self.rng.usize(..STEPS.len())];
        if let Some(node) = step(self, operand).transpose()?
            && is_small(&self.shape(node))
            && node.error < 0.25
        {
            let node = self.tamed(node)?;
            self.nodes.push(node);
        }
        Ok(())
    }
}

fn random_inputs(rng: &mut Rng, can_be_zero: bool) -> Vec<Type> {
    let element = rng.choice([F32, F32, F32, F32, F32, F16, F16, I8, I32, I64]).unwrap();
    let is_symbolic = rng.bool();
    let mut shape: Vec<Expr> = loop {
        let rank = rng.choice([1, 2, 2, 3, 3, 4, 4]).unwrap();
        let size = |_| match rng.u32(..2 * SYMBOLS) {
            id @ ..SYMBOLS if is_symbolic => Symbol { id, can_be_zero }.into(),
            _ => (random_size(rng) as i64).into(),
        };
        let shape: Vec<_> = (0..rank).map(size).collect();
        if is_small(&shape) {
            break shape;
        }
    };
    let mut inputs = vec![Type::tensor(shape.clone(), element); rng.choice([1, 1, 2, 2, 9]).unwrap()];
    rng.shuffle(&mut shape);
    inputs.push(Type::tensor(&shape[rng.usize(..shape.len())..], element));
    inputs.reverse();
    inputs
}

/// A program with its runs, and the tolerance of each result.
pub fn random_program(seed: u64) -> (Program, Vec<Tolerance>) {
    let (mut rng, mut tolerances) = (Rng::with_seed(seed), Vec::new());
    let can_be_zero = rng.u8(..3) == 0;
    let program = Program::new(&random_inputs(&mut rng, can_be_zero), |b, inputs| {
        let nodes = inputs.iter().map(|&value| Node { value, bound: INPUT_BOUND, error: 0.0 }).collect();
        let mut graph = Graph { b, rng: rng.fork(), nodes };
        let count = inputs.len() + if rng.u8(..10) == 0 { rng.usize(10..30) } else { rng.usize(2..10) };
        while graph.nodes.len() < count {
            graph.grow()?;
        }
        let is_result = |node: &&Node| graph.b.module.uses(node.value).is_empty() || rng.u8(..8) == 0;
        let results: Vec<Node> = graph.nodes[inputs.len()..count - 1].iter().filter(is_result).copied().collect();
        let results = [&results[..], &graph.nodes[count - 1..]].concat();
        tolerances = results.iter().map(|node| Tolerance::Absolute(node.error)).collect();
        Ok(results.iter().map(|node| node.value).collect())
    });
    let mut sizes = |least: usize, most: usize| [(); SYMBOLS as usize].map(|()| rng.usize(least..=most));
    (program.at(&sizes(1, LARGEST_SYMBOL)).at(&sizes(usize::from(!can_be_zero), 2)), tolerances)
}
