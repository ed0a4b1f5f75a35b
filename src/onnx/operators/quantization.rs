//! Linear quantization. Weights stay as they are stored, and are widened by the kernel that reads them.

use super::cast::convert;
use super::convolution::{self, add_bias, convolve_node};
use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;
use crate::onnx::emit::{Combiner, replaced};

const QUANTIZE: &[&str] = &["axis block_size output_dtype:type precision:type saturate"];
const DEQUANTIZE: &[&str] = &["axis block_size output_dtype:type"];

pub const OPERATORS: &[Operator] = &[
    op("QuantizeLinear", quantize_linear).with(QUANTIZE),
    op("DequantizeLinear", dequantize_linear).with(DEQUANTIZE),
    multi("DynamicQuantizeLinear", |node| Ok(quantize_dynamically(node.input(0)?).into())),
    op("MatMulInteger", |node| integer_matmul(node.inputs()?, [node.optional(2), node.optional(3)])),
    op("ConvInteger", |node| integer_conv(node, node.inputs()?, [node.optional(2), node.optional(3)]))
        .with(convolution::ATTRIBUTES),
    op("QLinearMatMul", qlinear_matmul),
    op("QLinearConv", qlinear_conv).with(convolution::ATTRIBUTES),
];

/// The numbers that quantized elements stand for, before their scale: i32 unless they are floats.
pub fn centered<'e>(x: Array<'e>, zero_point: Option<Array<'e>>) -> Array<'e> {
    let wide = if x.is_float() { x.widened() } else { x.cast(DType::I32) };
    zero_point.filter(|zero| zero.known_number() != Some(0.0)).map_or(wide, |zero| wide - zero.cast_like(wide))
}

/// Rounds numbers that are in units of the scale already.
pub fn round_to<'e>(node: Node, x: Array<'e>, zero_point: Option<Array<'e>>, dtype: DType) -> Array<'e> {
    let shift = |x: Array<'e>| x.plus(zero_point.map(|zero| zero.cast_like(x)));
    node.ignore(&["saturate"]);
    if dtype.is_float() { convert(node, shift(x.real()), dtype) } else { shift(x.real().round()).saturate(dtype) }
}

/// Repeats each element along `axis` for a block of `x`.
pub fn per_block<'e>(parameter: Array<'e>, x: Array<'e>, axis: usize, block: i64) -> Array<'e> {
    let blocks = parameter.broadcast(&replaced(&x.shape(), axis, [x.size(axis).ceil_div(block)]));
    blocks.reindex_axis(axis, x.size(axis), |digit| digit.floor_div(block))
}

/// The input, and its scale and zero point for each element.
fn with_parameters<'e>(node: Node<'e>) -> Result<(Array<'e>, Array<'e>, Option<Array<'e>>)> {
    let (x, axis, block) = (node.input(0)?, node.get_or("axis", 1), node.get_or("block_size", 0));
    let spread = |parameter: Array<'e>| -> Result<_> {
        Ok(match block {
            _ if parameter.element_count() == 1 => parameter.single(),
            ..=0 => parameter.along(if x.rank() == 1 { 0 } else { x.axis(axis)? }, x.rank()).broadcast(&x.shape()),
            _ => per_block(parameter, x, x.axis(axis)?, block),
        })
    };
    Ok((x, spread(node.input(1)?)?, node.optional(2).map(spread).transpose()?))
}

/// An attribute that is an element type, unless it is left out or zero.
fn stated_type(node: Node, name: &str) -> Option<DType> {
    node.ignore(&[name]);
    node.get(name)
}

pub fn quantize_linear(node: Node) -> Result<Array> {
    let (x, scale, zero_point) = with_parameters(node)?;
    let dtype = zero_point.map(Array::dtype).or(stated_type(node, "output_dtype")).unwrap_or(DType::U8);
    let precision = if scale.is_float() && scale.dtype().bits() >= 16 { scale.dtype() } else { DType::F32 };
    let precision = stated_type(node, "precision").unwrap_or(precision);
    let quotient = (x.cast(precision).widened() / scale.cast(precision).widened()).cast(precision);
    Ok(round_to(node, quotient, zero_point, dtype))
}

pub fn dequantize_linear(node: Node) -> Result<Array> {
    let (x, scale, zero_point) = with_parameters(node)?;
    let dtype = stated_type(node, "output_dtype").unwrap_or(scale.dtype());
    Ok((centered(x, zero_point).cast_like(scale.real()) * scale.real()).cast(dtype))
}

/// `x` as u8, with the scale and the zero point that span it and zero.
pub fn quantize_dynamically(x: Array) -> [Array; 3] {
    let (x, axes) = (x.widened(), (0..x.rank()).collect::<Vec<_>>());
    let identities = [Combiner::Min, Combiner::Max].map(|combiner| x.identity(combiner));
    let extremes =
        Array::reduce_together([x, x], identities, &axes, |[a, b], [c, d]| [a.no_more_than(c), b.no_less_than(d)]);
    let (low, high) = (extremes[0].single().no_more_than(0), extremes[1].single().no_less_than(0));
    let scale = ((high - low) / 255).replace(high.equals(low), 1);
    let zero_point = (-low / scale).clamp(0, 255).round();
    [((x / scale).round() + zero_point).saturate(DType::U8), scale, zero_point.cast(DType::U8)]
}

/// A parameter of a product's first operand, which may be one for each row.
fn per_row(parameter: Array) -> Array {
    match parameter.rank() {
        _ if parameter.element_count() == 1 => parameter.single(),
        1 => parameter.unsqueeze(1),
        _ => parameter,
    }
}

pub fn integer_matmul<'e>([a, b]: [Array<'e>; 2], [a_zero, b_zero]: [Option<Array<'e>>; 2]) -> Result<Array<'e>> {
    centered(a, a_zero.map(per_row)).matmul(centered(b, b_zero))
}

fn integer_conv<'e>(
    node: Node<'e>,
    [x, filter]: [Array<'e>; 2],
    [x_zero, zero]: [Option<Array<'e>>; 2],
) -> Result<Array<'e>> {
    let zero = zero.map(|zero| zero.along(0, filter.rank().max(1)).broadcast(&filter.shape()));
    convolve_node(node, centered(x, x_zero.map(Array::single)), centered(filter, zero))
}

fn qlinear_matmul(node: Node) -> Result<Array> {
    let [a, a_scale, a_zero, b, b_scale, b_zero, scale, zero] = node.inputs()?;
    let product = integer_matmul([a, b], [Some(a_zero), Some(b_zero)])?.real();
    let factor = per_row(a_scale).real() * b_scale.real() / per_row(scale).real();
    Ok(round_to(node, product * factor, Some(per_row(zero)), zero.dtype()))
}

fn qlinear_conv(node: Node) -> Result<Array> {
    let [x, x_scale, x_zero, filter, filter_scale, filter_zero, scale, zero] = node.inputs()?;
    let sums = add_bias(integer_conv(node, [x, filter], [Some(x_zero), Some(filter_zero)])?, node.optional(8));
    let factor = x_scale.single() * filter_scale.along(1, sums.rank()) / scale.single();
    Ok(round_to(node, sums.real() * factor, Some(zero.single()), zero.dtype()))
}
