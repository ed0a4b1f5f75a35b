//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::{Array, Node, Operator, Result, binary, op, unary};
use crate::ir::ScalarOp;

const APPROXIMATE: &str = "approximate=none|tanh";

pub const OPERATORS: &[Operator] = &[
    unary("Relu", |x| x.no_less_than(0)),
    op("LeakyRelu", |node| Ok(leaky_relu(node.input(0)?, node.get_or("alpha", 0.01)))).with(&["alpha"]),
    binary("PRelu", |x, slope| x.replace(x.less(0), x * slope)).since(7),
    op("ThresholdedRelu", thresholded_relu).with(&["alpha"]),
    op("Elu", |node| Ok(elu(node.input(0)?, node.get_or("alpha", 1.0)))).with(&["alpha"]),
    op("Selu", selu).with(&["alpha gamma"]),
    op("Celu", celu).with(&["alpha"]),
    unary("Sigmoid", sigmoid),
    op("HardSigmoid", |node| Ok(hard_sigmoid(node.input(0)?, node.get_or("alpha", 0.2), node.get_or("beta", 0.5))))
        .with(&["alpha beta"]),
    unary("HardSwish", |x| x * hard_sigmoid(x, 1.0 / 6.0, 0.5)),
    op("Swish", |node| Ok(swish(node.input(0)?, node.get_or("alpha", 1.0)))).with(&["alpha"]),
    op("SwiGLU", |node| Ok(swish(node.input(0)?, node.get_or("alpha", 1.0)) * node.input(1)?)).with(&["alpha"]),
    op("Gelu", gelu).with(&[APPROXIMATE]),
    op("GeGLU", |node| Ok(gelu(node)? * node.input(1)?)).with(&[APPROXIMATE]),
    unary("Softplus", softplus),
    unary("Softsign", |x| x / (x.abs() + 1)),
    unary("Mish", |x| x * softplus(x).tanh()),
    op("Shrink", shrink).with(&["bias lambd"]),
];

/// Applies a formula whose steps would lose too much in 16 bits.
fn in_f32<'e>(x: Array<'e>, formula: impl FnOnce(Array<'e>) -> Array<'e>) -> Array<'e> {
    formula(x.widened()).cast_like(x)
}

pub fn leaky_relu(x: Array, alpha: f64) -> Array {
    x.replace(x.less(0), x * alpha)
}

fn thresholded_relu(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    Ok(x.greater(node.get_or("alpha", 1.0)).select(x, 0))
}

pub fn elu(x: Array, alpha: f64) -> Array {
    x.replace(x.less(0), x.map(ScalarOp::ExpM1).scaled(alpha))
}

fn selu(node: Node) -> Result<Array> {
    Ok(elu(node.input(0)?, node.get_or("alpha", 1.673_263_242_354_377)) * node.get_or("gamma", 1.050_700_987_355_48))
}

fn celu(node: Node) -> Result<Array> {
    let alpha = node.get_or("alpha", 1.0);
    Ok(in_f32(node.input(0)?, |x| x.replace(x.less(0), (x / alpha).map(ScalarOp::ExpM1) * alpha)))
}

pub fn sigmoid(x: Array) -> Array {
    in_f32(x, |x| 1.0 / ((-x).exp() + 1))
}

pub fn hard_sigmoid(x: Array, alpha: f64, beta: f64) -> Array {
    in_f32(x, |x| (x * alpha + beta).clamp(0, 1))
}

pub fn swish(x: Array, alpha: f64) -> Array {
    in_f32(x, |x| x * sigmoid(x.scaled(alpha)))
}

fn gelu(node: Node) -> Result<Array> {
    Ok(if node.get_or("approximate", "none") == "tanh" { tanh_gelu } else { exact_gelu }(node.input(0)?))
}

pub fn exact_gelu(x: Array) -> Array {
    in_f32(x, |x| x * 0.5 * ((x * FRAC_1_SQRT_2).map(ScalarOp::Erf) + 1))
}

pub fn tanh_gelu(x: Array) -> Array {
    in_f32(x, |x| x * 0.5 * (((x + x * x * x * 0.044715) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2)).tanh() + 1))
}

pub fn softplus(x: Array) -> Array {
    in_f32(x, |x| x.no_less_than(0) + (-x.abs()).exp().map(ScalarOp::Log1p))
}

fn shrink(node: Node) -> Result<Array> {
    let (input, bias, threshold) = (node.input(0)?, node.get_or("bias", 0.0), node.get_or("lambd", 0.5));
    let x = input.real();
    Ok(x.less(-threshold).select(x + bias, x.greater(threshold).select(x - bias, 0)).cast_like(input))
}
