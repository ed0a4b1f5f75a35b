//! Products and lookups with quantized weights.

use crate::DType;
use crate::ir::Expr;
use crate::onnx::emit::replaced;
use crate::onnx::operators::quantization::{self, centered, integer_matmul, per_block, quantize_dynamically};
use crate::onnx::operators::{Array, Node, Operator, Result, op};

pub const OPERATORS: &[Operator] = &[
    op("com.microsoft.MatMulNBits", matmul_n_bits)
        .with(&["K N accuracy_level bits=2|4|8 block_size weight_prepacked=0"]),
    op("com.microsoft.GatherBlockQuantized", gather_block_quantized)
        .with(&["bits=2|4|8 block_size gather_axis quantize_axis"]),
    op("com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul),
    op("com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float),
    op("com.microsoft.QuantizeLinear", quantization::quantize_linear).with(&["axis"]),
    op("com.microsoft.DequantizeLinear", quantization::dequantize_linear).with(&["axis"]),
];

/// `codes` as numbers, in at least f32. `spread` gives a parameter's value for each code.
fn dequantize<'e>(
    codes: Array<'e>,
    scales: Array<'e>,
    zeros: Option<Array<'e>>,
    spread: impl Fn(Array<'e>) -> Array<'e>,
) -> Array<'e> {
    let zeros = zeros.map(|zeros| if zeros.rank() == 0 { zeros } else { spread(zeros) });
    let codes = if zeros.is_some_and(Array::is_float) { codes.real() } else { codes };
    centered(codes, zeros).real() * spread(scales).real()
}

/// The zero point of unsigned codes that state none.
fn midpoint(node: Node, bits: i64) -> Array {
    node.emitter.number(DType::I32, f64::from(1 << (bits - 1)))
}

fn matmul_n_bits(node: Node) -> Result<Array> {
    node.ignore(&["accuracy_level", "weight_prepacked"]);
    let [x, packed, scales] = node.inputs()?;
    let (depth, columns) = (Expr::from(node.need::<i64>("K")?), Expr::from(node.need::<i64>("N")?));
    let (bits, block) = (node.get_or("bits", 4), node.need::<i64>("block_size")?);
    node.ensure(block > 0, "its block_size must be positive")?;
    let blocks = depth.ceil_div(block);
    let rows = |x: Array<'_>| [columns.clone(), x.element_count().floor_div(&columns)];
    let codes = packed.at_least(1)?.fields(bits).reshape([columns.clone(), &blocks * block]).slice(1, 0, depth);
    let zeros = match node.optional(3) {
        Some(zeros) if zeros.is_float() => zeros.reshape(rows(zeros)),
        Some(zeros) => {
            let fields = zeros.at_least(1)?.fields(bits);
            fields.reshape(rows(fields)).slice(1, 0, blocks)
        }
        None => midpoint(node, bits),
    };
    let weights =
        dequantize(codes, scales.reshape(rows(scales)), Some(zeros), |blocks| per_block(blocks, codes, 1, block));
    // Rounding each weight to a narrow float would cost more than its product.
    Ok(x.cast_like(weights).matmul(weights.move_axis(0, 1))?.cast_like(x).plus(node.optional(5)))
}

fn gather_block_quantized(node: Node) -> Result<Array> {
    let [data, indices, scales] = node.inputs()?;
    let (axis, block_axis) = (data.axis(node.get_or("gather_axis", 0))?, data.axis(node.get_or("quantize_axis", 1))?);
    let (bits, block) = (node.get_or("bits", 4), node.get_or("block_size", 128));
    node.ensure(scales.rank() == data.rank() && block >= 0, format!("{scales} are not scales of {data}"))?;
    let (codes, zeros) = match (data.dtype(), node.optional(3)) {
        (DType::U8, Some(zeros)) => {
            let last = data.rank() - 1;
            (data.fields(bits), Some(zeros.at_least(data.rank())?.fields(bits).slice(last, 0, scales.size(last))))
        }
        (DType::U8, None) => (data.fields(bits), Some(midpoint(node, bits))),
        (_, zeros) => (data, zeros),
    };
    let block = if block == 0 { codes.fixed_size(block_axis)?.max(1) } else { block };
    // An index out of range gives zeros. The rows are picked while they are codes, so the table is never widened.
    let is_listed = indices.greater_or_equal(&-codes.size(axis)) & indices.less(&codes.size(axis));
    let listed = is_listed.select(indices, 0);
    let spread = |blocks| per_block(blocks, codes, block_axis, block).take(axis, listed);
    let rows = dequantize(codes.take(axis, listed), scales, zeros, spread).cast_like(scales);
    Ok(is_listed.reshape(replaced(&vec![1.into(); codes.rank()], axis, indices.shape())).select(rows, 0))
}

fn dynamic_quantize_matmul(node: Node) -> Result<Array> {
    let [x, weights, weight_scale] = node.inputs()?;
    let [codes, scale, zero] = quantize_dynamically(x);
    let product = integer_matmul([codes, weights], [Some(zero), node.optional(3)])?;
    Ok((product.real() * (scale * weight_scale.real())).cast_like(x).plus(node.optional(4)))
}

fn matmul_integer_to_float(node: Node) -> Result<Array> {
    let [a, b, a_scale, b_scale] = node.inputs()?;
    let product = integer_matmul([a, b], [node.optional(4), node.optional(5)])?;
    Ok((product.real() * (a_scale.real() * b_scale.real())).cast_like(a_scale).plus(node.optional(6)))
}
