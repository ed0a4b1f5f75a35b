//! Arithmetic, functions, comparisons and casts.

use gridloom::DType::{self, Bool, F16, F32, I8, I32, I64, U8};

use super::{ensure, float, wide};
use crate::onnx::type_code;
use crate::random_graphs::graph::{Graph, Node};
use crate::random_graphs::rounding::Rule::*;
use crate::random_graphs::size::Size;

/// A node that broadcasts with `x`, and may be larger.
fn partner(g: &mut Graph, x: Node, dtype: DType) -> Option<Node> {
    let shape = g.shape(x);
    let found = g.find(dtype, |other| {
        other.iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b || *a == Size::ONE || *b == Size::ONE)
    });
    found.filter(|_| !g.one_in(3)).or_else(|| {
        let first = g.rng.usize(..=shape.len()) / 2;
        let shape: Vec<_> = shape[first..].iter().map(|&size| if g.rng.bool() { size } else { Size::ONE }).collect();
        g.operand(dtype, &shape)
    })
}

pub fn arithmetic(g: &mut Graph, x: Node) -> Option<Node> {
    ensure(x.dtype != Bool)?;
    let mut operands = [x, partner(g, x, x.dtype)?];
    g.rng.shuffle(&mut operands);
    let (operator, rule) = g.pick([
        ("Add", Adds(1)),
        ("Add", Adds(1)),
        ("Sub", Adds(1)),
        ("Mul", Multiplies(1)),
        ("Mul", Multiplies(1)),
        ("Max", Moves),
        ("Min", Moves),
    ]);
    g.add(rule, format!("{operator}({}, {})", operands[0], operands[1]))
}

pub fn rescale(g: &mut Graph, x: Node) -> Option<Node> {
    let factor = g.pick([0.0625, 0.25, -1.0, 0.37, 1.0]);
    let factor = g.number(float(x)?, factor)?;
    g.add(Multiplies(1), format!("Mul({x}, {factor})"))
}

pub fn piecewise(g: &mut Graph, x: Node) -> Option<Node> {
    ensure(!matches!(x.dtype, Bool | U8))?;
    match g.rng.u8(..4) {
        0 => {
            let (low, high) = (g.number(x.dtype, -2.0)?, g.number(x.dtype, 6.0)?);
            g.add(Moves, format!("Clip({x}, {low}, {high})"))
        }
        1 => {
            let operator = if x.dtype.is_float() { g.pick(["Floor", "Ceil", "Round", "Sign"]) } else { "Sign" };
            g.add(Decides, format!("{operator}({x})"))
        }
        _ => {
            let operator = g.pick(["Neg", "Abs", if x.dtype == I64 { "Abs" } else { "Relu" }]);
            g.add(Moves, format!("{operator}({x})"))
        }
    }
}

pub fn activation(g: &mut Graph, x: Node) -> Option<Node> {
    float(x)?;
    let operator =
        g.pick(["Tanh", "Sigmoid", "Erf", "Gelu", "HardSwish", "LeakyRelu", "Softplus", "Elu", "Sin", "Exp"]);
    ensure(x.spread.bound < if operator == "Exp" { 5.0 } else { 80.0 })?;
    g.add(Smooth(if operator == "Exp" { 1.1 * x.spread.bound.exp() } else { 1.5 }), format!("{operator}({x})"))
}

/// A function that needs an operand of at least 1.
pub fn of_positive(g: &mut Graph, x: Node) -> Option<Node> {
    let (one, y) = (g.number(float(x)?, 1.0)?, partner(g, x, x.dtype)?);
    let magnitude = g.add(Moves, format!("Abs({y})"))?;
    let y = g.add(Adds(1), format!("Add({magnitude}, {one})"))?;
    match g.pick(["Div", "Div", "Sqrt", "Log", "Reciprocal"]) {
        "Div" => g.add(Smooth(1.0 + x.spread.bound), format!("Div({x}, {y})")),
        operator => g.add(Smooth(1.0), format!("{operator}({y})")),
    }
}

/// Brings a large tensor back to small numbers, and still depends on its every digit.
pub fn remainder(g: &mut Graph, x: Node) -> Option<Node> {
    let divisor = g.pick([2.0, 5.0, 7.0, -3.0]);
    let divisor = g.number(wide(x)?, divisor)?;
    let call = if x.dtype.is_float() { 0 } else { g.rng.u8(..3) };
    match call {
        0 => g.add(Decides, format!("Mod({x}, {divisor}, fmod=1)")),
        1 => g.add(Decides, format!("Mod({x}, {divisor})")),
        _ => g.add(Decides, format!("Div({x}, {divisor})")),
    }
}

/// A comparison, and mostly a choice by it.
pub fn choose(g: &mut Graph, x: Node) -> Option<Node> {
    let (y, operator) = (partner(g, x, wide(x)?)?, g.pick(["Less", "GreaterOrEqual", "Equal"]));
    let condition = g.add(Decides, format!("{operator}({x}, {y})"))?;
    if g.one_in(4) {
        return Some(condition);
    }
    let other = partner(g, condition, x.dtype)?;
    g.add(Moves, format!("Where({condition}, {x}, {other})"))
}

pub fn logic(g: &mut Graph, x: Node) -> Option<Node> {
    let operator = match x.dtype {
        Bool => g.pick(["And", "Or", "Xor"]),
        F32 | F16 => return None,
        _ => g.pick(["BitwiseAnd", "BitwiseOr", "BitwiseXor"]),
    };
    let y = partner(g, x, x.dtype)?;
    g.add(Decides, format!("{operator}({x}, {y})"))
}

pub fn cast(g: &mut Graph, x: Node) -> Option<Node> {
    let to = g.pick([F32, F32, F32, F16, F16, Bool, I8, U8, I32, I64]);
    // A float that is out of an integer's range has no defined result.
    ensure(!x.dtype.is_float() || (to != U8 && (to != I8 || x.spread.bound < 127.0)))?;
    let rule = if to.is_float() && x.dtype != U8 { Adds(1) } else { Decides };
    g.add(rule, format!("Cast({x}, to={})", type_code(&to.to_string())))
}

/// Quantizes and dequantizes, as a statically quantized model does between its layers.
pub fn requantize(g: &mut Graph, x: Node) -> Option<Node> {
    let (scale, codes) = (g.pick([0.25, 1.0, 2.0]), g.pick([I8, U8]));
    let (scale, zero) = (g.number(float(x)?, scale)?, g.number(codes, 5.0)?);
    let codes = g.add(Decides, format!("QuantizeLinear({x}, {scale}, {zero})"))?;
    g.add(Decides, format!("DequantizeLinear({codes}, {scale}, {zero})"))
}
