//! Arithmetic, comparisons and logic.

use super::{Array, Node, Operator, Result, binary, op, unary};
use crate::DType;
use crate::ir::ScalarOp;

pub const OPERATORS: &[Operator] = &[
    binary("Add", |x, y| x + y),
    binary("Sub", |x, y| x - y),
    binary("Mul", |x, y| if x.value == y.value { whole_power(x, 2) } else { x * y }),
    binary("Div", |x, y| x / y),
    binary("Pow", pow),
    op("Mod", modulo).with(&["fmod"]),
    op("Sum", |node| fold(node, |x, y| x + y)),
    op("Mean", |node| Ok(fold(node, |x, y| x + y)? / node.all_inputs()?.len() as f64)),
    op("Min", |node| fold(node, |x, y| x.min(y))),
    op("Max", |node| fold(node, |x, y| x.max(y))),
    op("Clip", clip).with(&["min max"]),
    unary("Neg", |x| -x),
    unary("Abs", |x| x.abs()),
    unary("Sign", |x| x.replace(x.greater(0), 1).replace(x.less(0), -1)),
    unary("Reciprocal", |x| 1.0 / x),
    unary("Floor", |x| x.floor()),
    unary("Ceil", |x| x.map(ScalarOp::Ceil)),
    unary("Round", |x| x.round()),
    unary("Sqrt", |x| x.sqrt()),
    unary("Exp", |x| x.exp()),
    unary("Expm1", |x| x.map(ScalarOp::ExpM1)),
    unary("Log", |x| x.log()),
    unary("Log1p", |x| x.map(ScalarOp::Log1p)),
    unary("Erf", |x| x.map(ScalarOp::Erf)),
    unary("Sin", |x| x.map(ScalarOp::Sin)),
    unary("Cos", |x| x.map(ScalarOp::Cos)),
    unary("Tan", |x| x.map(ScalarOp::Tan)),
    unary("Asin", |x| x.map(ScalarOp::Asin)),
    unary("Acos", |x| x.map(ScalarOp::Acos)),
    unary("Atan", |x| x.map(ScalarOp::Atan)),
    unary("Sinh", |x| x.map(ScalarOp::Sinh)),
    unary("Cosh", |x| x.map(ScalarOp::Cosh)),
    unary("Tanh", |x| x.tanh()),
    unary("Asinh", |x| x.map(ScalarOp::Asinh)),
    unary("Acosh", |x| x.map(ScalarOp::Acosh)),
    unary("Atanh", |x| x.map(ScalarOp::Atanh)),
    unary("IsNaN", |x| x.is_nan()),
    op("IsInf", is_inf).with(&["detect_negative detect_positive"]),
    binary("Equal", |x, y| x.equals(y)),
    binary("Less", |x, y| x.less(y)),
    binary("LessOrEqual", |x, y| x.less_or_equal(y)),
    binary("Greater", |x, y| x.greater(y)),
    binary("GreaterOrEqual", |x, y| x.greater_or_equal(y)),
    binary("And", |x, y| x & y),
    binary("Or", |x, y| x | y),
    binary("Xor", |x, y| x ^ y),
    unary("Not", |x| !x),
    binary("BitwiseAnd", |x, y| x & y),
    binary("BitwiseOr", |x, y| x | y),
    binary("BitwiseXor", |x, y| x ^ y),
    unary("BitwiseNot", |x| !x),
    op("BitShift", bit_shift).with(&["direction=LEFT|RIGHT"]),
    op("Where", |node| node.inputs().map(|[condition, x, y]| condition.select(x, y))),
];

fn fold<'e>(node: Node<'e>, combine: fn(Array<'e>, Array<'e>) -> Array<'e>) -> Result<Array<'e>> {
    Ok(node.all_inputs()?.into_iter().skip(1).fold(node.input(0)?, combine))
}

fn whole_power(x: Array, exponent: u32) -> Array {
    let wide = x.widened();
    (1..exponent).fold(wide, |power, _| power * wide).narrowed(x.dtype())
}

fn pow<'e>(x: Array<'e>, exponent: Array<'e>) -> Array<'e> {
    let x = x.broadcast(&x.emitter.broadcast_shapes([x.shape(), exponent.shape()]));
    match exponent.known_number() {
        Some(whole @ (1.0 | 2.0 | 3.0 | 4.0)) => whole_power(x, whole as u32),
        Some(whole @ (-1.0 | -2.0)) if x.is_float() => 1.0 / whole_power(x, -whole as u32),
        Some(0.5) if x.is_float() => x.sqrt(),
        Some(-0.5) if x.is_float() => x.map(ScalarOp::Rsqrt),
        _ if x.is_float() => x.widened().zip(ScalarOp::PowF, exponent.cast_like(x.widened())).narrowed(x.dtype()),
        _ if exponent.is_float() => {
            // A whole power must be exact, and may have more digits than f32.
            let real = x.cast(DType::F32).zip(ScalarOp::PowF, exponent.cast(DType::F32)).cast_like(x);
            exponent.equals(exponent.floor()).select(x.zip(ScalarOp::IPowI, exponent.cast_like(x)), real)
        }
        _ => x.zip(ScalarOp::IPowI, exponent.cast_like(x)),
    }
}

fn modulo(node: Node) -> Result<Array> {
    let [x, y] = node.inputs()?;
    if node.get_or("fmod", false) {
        return Ok(x % y);
    }
    if !x.is_float() {
        return Ok(x - x.floor_div(y) * y);
    }
    let rest = x % y;
    Ok(rest.replace(rest.differs(0) & (rest.less(0) ^ y.less(0)), rest + y).zip(ScalarOp::CopySign, y))
}

fn clip(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let bound = |name, position| {
        node.get::<f64>(name).map(|bound| x.like(bound)).or(node.optional(position).map(Array::single))
    };
    let raised = bound("min", 1).map_or(x, |low| x.no_less_than(low));
    Ok(bound("max", 2).map_or(raised, |high| raised.no_more_than(high)))
}

fn is_inf(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let detects = |name| node.emitter.number(DType::Bool, node.get_or(name, true).into());
    Ok(x.map(ScalarOp::IsInf) & x.less(0).select(detects("detect_negative"), detects("detect_positive")))
}

fn bit_shift(node: Node) -> Result<Array> {
    let [x, count] = node.inputs()?;
    let width = x.dtype().bits() as i64;
    let is_too_far = count.less(0) | count.greater_or_equal(width);
    let count = count.replace(is_too_far, width - 1);
    // The IR's shifts stop short of the width, so the last step is one of its own.
    let last = is_too_far.cast_like(x);
    Ok(if node.need::<&str>("direction")? == "LEFT" { x << count << last } else { x >> count >> last })
}
