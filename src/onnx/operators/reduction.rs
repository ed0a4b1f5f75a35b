//! Reductions along axes.

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::ScalarOp;
use crate::onnx::emit::Combiner;

const REDUCE: &[&str] = &["axes keepdims noop_with_empty_axes"];
const ARG: &[&str] = &["axis keepdims select_last_index"];

pub const OPERATORS: &[Operator] = &[
    op("ReduceSum", |node| reduce(node, |x, axes| x.sum(axes))).with(REDUCE),
    op("ReduceMean", |node| reduce(node, |x, axes| x.mean(axes))).with(REDUCE),
    op("ReduceProd", |node| reduce(node, |x, axes| x.reduce(Combiner::Product, axes))).with(REDUCE),
    op("ReduceMin", |node| reduce(node, |x, axes| x.reduce(Combiner::Min, axes))).with(REDUCE),
    op("ReduceMax", |node| reduce(node, |x, axes| x.reduce(Combiner::Max, axes))).with(REDUCE),
    op("ReduceL1", |node| reduce(node, |x, axes| x.abs().sum(axes))).with(REDUCE),
    op("ReduceL2", |node| reduce(node, |x, axes| (x * x).sum(axes).real().sqrt())).with(REDUCE),
    op("ReduceSumSquare", |node| reduce(node, |x, axes| (x * x).sum(axes))).with(REDUCE),
    op("ReduceLogSum", |node| reduce(node, |x, axes| x.sum(axes).real().log())).with(REDUCE),
    op("ReduceLogSumExp", |node| reduce(node, log_sum_exp)).with(REDUCE),
    op("ArgMin", |node| arg_extreme(node, Combiner::Min)).with(ARG),
    op("ArgMax", |node| arg_extreme(node, Combiner::Max)).with(ARG),
    op("Hardmax", hardmax).with(&["axis"]),
];

fn reduce<'e>(node: Node<'e>, formula: fn(Array<'e>, &[usize]) -> Array<'e>) -> Result<Array<'e>> {
    let x = node.input(0)?;
    let mut axes = node.integers("axes", 1)?.unwrap_or_default();
    if !node.get_or("noop_with_empty_axes", false) && axes.is_empty() {
        axes = (0..x.rank() as i64).collect();
    }
    let axes = node.emitter.axes(&axes, x.rank())?;
    Ok(keep_dims(node, formula(x.widened(), &axes), &axes).narrowed(x.dtype()))
}

fn keep_dims<'e>(node: Node, reduced: Array<'e>, axes: &[usize]) -> Array<'e> {
    if node.get_or("keepdims", true) { reduced } else { reduced.squeeze(axes) }
}

fn log_sum_exp<'e>(x: Array<'e>, axes: &[usize]) -> Array<'e> {
    let largest = x.real().reduce(Combiner::MaxNumber, axes);
    let shift = largest.replace(largest.map(ScalarOp::IsInf), 0);
    (x.real() - shift).exp().sum(axes).log() + shift
}

fn arg_extreme(node: Node, which: Combiner) -> Result<Array> {
    let x = node.input(0)?;
    let axis = x.axis(node.get_or("axis", 0))?;
    node.emitter.require_at_most(1, x.size(axis), || format!("axis {axis} of {x} is empty"));
    let sign = if node.get_or("select_last_index", false) { -1.0 } else { 1.0 };
    let [_, tag] = x.extreme(which, &[axis], x.positions(axis).scaled(sign));
    Ok(keep_dims(node, tag.scaled(sign).cast(DType::I64), &[axis]))
}

fn hardmax(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let axes = super::normalization::softmax_axes(node, x)?;
    let rows = axes[1..].iter().fold(x, |rows, _| rows.merge_axes(axes[0]));
    let [_, first] = rows.extreme(Combiner::Max, &axes[..1], rows.positions(axes[0]));
    Ok(rows.positions(axes[0]).equals(first).cast_like(x).reshape(x.shape()))
}
