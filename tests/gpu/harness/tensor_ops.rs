//! The compound ops that tests make programs of.

use gridloom::Result;
use gridloom::ir::{Builder, Contraction, Expr, ScalarOp, Value, View};

use super::random_elements;

/// Short ways to add tensor ops.
pub trait TensorBuilder {
    /// A random constant of the same type as `like`, whose shape must be static.
    fn weights(&mut self, like: Value, shape: &[usize]) -> Value;
    /// An elementwise op, with `y` broadcast to the shape of `x`.
    fn combine(&mut self, op: ScalarOp, x: Value, y: Value) -> Result<Value>;
    /// An elementwise op with a constant on the right.
    fn with_number(&mut self, op: ScalarOp, x: Value, number: f64) -> Result<Value>;
    fn transpose(&mut self, x: Value, permutation: &[usize]) -> Result<Value>;
    /// Adds zeros before and after each of the last axes. A negative amount crops.
    fn pad(&mut self, x: Value, amounts: &[(i64, i64)]) -> Result<Value>;
    fn sum(&mut self, x: Value, axes: &[usize]) -> Result<Value>;
    fn max(&mut self, x: Value, axes: &[usize]) -> Result<Value>;
    fn softmax(&mut self, x: Value, axis: usize) -> Result<Value>;
    /// A contraction in Einstein's notation, such as `mk,kn->mn`.
    fn einsum(&mut self, equation: &str, lhs: Value, rhs: Value) -> Result<Value>;
}

impl TensorBuilder for Builder<'_> {
    fn weights(&mut self, like: Value, shape: &[usize]) -> Value {
        let mut rng = fastrand::Rng::with_seed(100 + shape.iter().sum::<usize>() as u64);
        self.elements(random_elements(&mut rng, self.ty(like).element(), shape))
    }

    fn combine(&mut self, op: ScalarOp, x: Value, y: Value) -> Result<Value> {
        let y = self.view(y, View::broadcast(&self.shape(y), self.shape(x)))?;
        self.scalar(op, &[x, y])
    }

    fn with_number(&mut self, op: ScalarOp, x: Value, number: f64) -> Result<Value> {
        let ty = self.ty(x).clone();
        let constant = self.splat(&ty, ty.element().encode(number))?;
        self.scalar(op, &[x, constant])
    }

    fn transpose(&mut self, x: Value, permutation: &[usize]) -> Result<Value> {
        self.view(x, View::transpose(&self.shape(x), permutation))
    }

    fn pad(&mut self, x: Value, amounts: &[(i64, i64)]) -> Result<Value> {
        let source = self.shape(x);
        let amounts = [&vec![(0, 0); source.len() - amounts.len()], amounts].concat();
        let shape: Vec<Expr> =
            source.iter().zip(&amounts).map(|(size, (before, after))| size + (before + after)).collect();
        let view = View::new(shape, |index| index.iter().zip(&amounts).map(|(at, &(before, _))| at - before).collect());
        self.view(x, view.padded(&source))
    }

    fn sum(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let add = if self.ty(x).element().is_float() { ScalarOp::AddF } else { ScalarOp::AddI };
        self.reduce_with(x, axes.to_vec(), add, 0)
    }

    fn max(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        match self.ty(x).element() {
            ty if ty.is_float() => self.reduce_with(x, axes.to_vec(), ScalarOp::MaximumF, ty.encode(f64::NEG_INFINITY)),
            ty => self.reduce_with(x, axes.to_vec(), ScalarOp::MaxSI, 1 << (ty.bits() - 1)),
        }
    }

    fn softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        let largest = self.max(x, &[axis])?;
        let shifted = self.combine(ScalarOp::SubF, x, largest)?;
        let powers = self.scalar(ScalarOp::Exp, &[shifted])?;
        let total = self.sum(powers, &[axis])?;
        self.combine(ScalarOp::DivF, powers, total)
    }

    fn einsum(&mut self, equation: &str, lhs: Value, rhs: Value) -> Result<Value> {
        let (operands, result) = equation.split_once("->").unwrap();
        let mut letters: Vec<char> = result.chars().collect();
        let mut loop_of = |letter| {
            if !letters.contains(&letter) {
                letters.push(letter);
            }
            letters.iter().position(|&other| other == letter).unwrap()
        };
        let (left, right) = operands.split_once(',').unwrap();
        let [left, right] = [left, right].map(|axes| axes.chars().map(&mut loop_of).collect());
        self.contract(lhs, rhs, Contraction { lhs: left, rhs: right, result_rank: result.len() })
    }
}
