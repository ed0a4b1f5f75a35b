//! Operators from quantized tensors to quantized tensors, as ONNX Runtime's static quantizer writes them.

use crate::onnx::operators::activation::{leaky_relu, sigmoid};
use crate::onnx::operators::matrix::transposed_if;
use crate::onnx::operators::normalization::softmax;
use crate::onnx::operators::pool::average;
use crate::onnx::operators::quantization::{centered, integer_matmul, round_to};
use crate::onnx::operators::{Array, Node, Operator, Result, op, window};

pub const OPERATORS: &[Operator] = &[
    op("com.microsoft.QLinearAdd", |node| result(node, operand(node, 0)? + operand(node, 3)?, 6, 0)),
    op("com.microsoft.QLinearMul", |node| result(node, operand(node, 0)? * operand(node, 3)?, 6, 0)),
    op("com.microsoft.QLinearWhere", |node| {
        result(node, node.input(0)?.select(operand(node, 1)?, operand(node, 4)?), 7, 1)
    }),
    op("com.microsoft.QLinearSigmoid", |node| unary(node, |x| Ok(sigmoid(x)))),
    op("com.microsoft.QLinearLeakyRelu", |node| unary(node, |x| Ok(leaky_relu(x, node.get_or("alpha", 0.01)))))
        .with(&["alpha"]),
    op("com.microsoft.QLinearSoftmax", qlinear_softmax).with(&["axis opset"]),
    op("com.microsoft.QLinearAveragePool", |node| pool(node, |x| average(node, x)))
        .with(&[window::ATTRIBUTES, "ceil_mode channels_last count_include_pad"]),
    op("com.microsoft.QLinearGlobalAveragePool", |node| pool(node, |x| Ok(x.mean(&(2..x.rank()).collect::<Vec<_>>()))))
        .with(&["channels_last"]),
    op("com.microsoft.QLinearConcat", concat).with(&["axis"]),
    op("com.microsoft.QGemm", gemm).with(&["alpha transA transB"]),
];

/// The numbers that an input stands for. Its scale and its zero point are the next two.
fn operand(node: Node, position: usize) -> Result<Array> {
    let zero_point = node.optional(position + 2).map(Array::single);
    Ok(centered(node.input(position)?, zero_point).real() * node.input(position + 1)?.single())
}

/// Quantizes with the scale at `position` and the zero point after it, to the type of that or else of input `like`.
fn result<'e>(node: Node<'e>, x: Array<'e>, position: usize, like: usize) -> Result<Array<'e>> {
    let zero_point = node.optional(position + 1).map(Array::single);
    let dtype = zero_point.unwrap_or(node.input(like)?).dtype();
    Ok(round_to(node, x / node.input(position)?.single(), zero_point, dtype))
}

fn unary<'e>(node: Node<'e>, formula: impl FnOnce(Array<'e>) -> Result<Array<'e>>) -> Result<Array<'e>> {
    result(node, formula(operand(node, 0)?)?, 3, 0)
}

fn qlinear_softmax(node: Node) -> Result<Array> {
    unary(node, |x| {
        let axis = x.axis(node.get_or("axis", -1))?;
        let end = if node.need::<i64>("opset")? < 13 { x.rank() } else { axis + 1 };
        Ok(softmax(x, &(axis..end).collect::<Vec<_>>()))
    })
}

fn pool<'e>(node: Node<'e>, formula: impl FnOnce(Array<'e>) -> Result<Array<'e>>) -> Result<Array<'e>> {
    unary(node, |x| {
        let channels = if node.get_or("channels_last", false) { x.axis(-1)? } else { 1 };
        Ok(formula(x.at_least(3)?.move_axis(channels, 1))?.move_axis(1, channels))
    })
}

fn concat(node: Node) -> Result<Array> {
    let others = (5..node.all_inputs()?.len()).step_by(3).map(|position| operand(node, position));
    let first = operand(node, 2)?;
    result(node, first.concat(first.axis(node.need("axis")?)?, &others.collect::<Result<Vec<_>>>()?)?, 0, 2)
}

fn gemm(node: Node) -> Result<Array> {
    let [a, a_scale, a_zero, b, b_scale, b_zero] = node.inputs()?;
    let operands = [transposed_if(node, "transA", a), transposed_if(node, "transB", b)];
    let sums = integer_matmul(operands, [Some(a_zero), Some(b_zero)])?.plus(node.optional(6));
    let product = sums.real() * (a_scale * b_scale).scaled(node.get_or("alpha", 1.0));
    if node.optional(7).is_some() { result(node, product, 7, 0) } else { Ok(product) }
}
