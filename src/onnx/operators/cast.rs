//! Casts, with ONNX's rules for the floats of 8 bits.

use super::{Array, Node, Operator, Result, op};
use crate::DType;

const ROUNDING: &str = "saturate round_mode=up|down|nearest";

pub const OPERATORS: &[Operator] = &[
    op("Cast", |node| Ok(convert(node, node.input(0)?, node.need("to")?))).with(&["to:type", ROUNDING]),
    op("CastLike", |node| Ok(convert(node, node.input(0)?, node.input(1)?.dtype()))).with(&[ROUNDING]),
    op("BitCast", bit_cast).with(&["to:type"]),
];

/// Casts as the node's `saturate` and `round_mode` say.
pub fn convert<'e>(node: Node, x: Array<'e>, to: DType) -> Array<'e> {
    let (saturates, round_mode) = (node.get_or("saturate", true), node.get_or("round_mode", "up"));
    let largest = match to {
        DType::F8E8M0FNU if x.dtype() != to => return to_power_of_two(x, saturates, round_mode),
        DType::F8E4M3FN if saturates => 448,
        DType::F8E4M3FNUZ if saturates => 240,
        DType::F8E5M2 | DType::F8E5M2FNUZ if saturates => 57344,
        _ => return x.cast(to),
    };
    x.real().clamp(-largest, largest).cast(to)
}

/// An E8M0 is the exponent of an f32, so rounding is a carry out of the mantissa.
fn to_power_of_two<'e>(x: Array<'e>, saturates: bool, round_mode: &str) -> Array<'e> {
    const ONE: i64 = 1 << 23;
    const NAN: i64 = 255;
    let bits = x.cast(DType::F32).bitcast(DType::I32) & i64::from(i32::MAX);
    // The least E8M0 is half of the least normal f32, so the subnormals above it are one more exponent.
    let bits = bits.replace(bits.less(ONE), (bits - ONE / 2).max(0) << 1).cast(DType::U32);
    let carry = match round_mode {
        "up" => ONE - 1,
        "nearest" => ONE / 2,
        _ => 0,
    };
    let exponent = ((bits + carry) >> 23).min(if saturates { NAN - 1 } else { NAN });
    exponent.replace(bits.greater(NAN * ONE), NAN).cast(DType::U8).bitcast(DType::F8E8M0FNU)
}

fn bit_cast(node: Node) -> Result<Array> {
    let (x, to) = (node.input(0)?, node.need::<DType>("to")?);
    node.ensure(x.dtype().bits() == to.bits(), format!("{x} and {to} differ in width"))?;
    let x = if x.dtype() == DType::Bool { x.cast(DType::U8) } else { x };
    Ok(if to == DType::Bool { x.bitcast(DType::U8).cast(to) } else { x.bitcast(to) })
}
