//! Choosing elements by their values. All but TopK have sizes that depend on data.

use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;
use crate::ir::Expr;
use crate::ir::expr::element_count;
use crate::onnx::emit::Combiner;

pub const OPERATORS: &[Operator] = &[
    multi("TopK", top_k).with(&["axis k largest sorted"]),
    op("NonZero", non_zero),
    op("Compress", compress).with(&["axis"]),
    multi("Unique", unique).with(&["axis sorted"]),
    op("NonMaxSuppression", super::suppression::non_max_suppression).with(&["center_point_box=0|1"]),
];

fn top_k(node: Node) -> Result<Vec<Array>> {
    node.ignore(&["sorted"]);
    let x = node.input(0)?;
    let axis = x.axis(node.get_or("axis", -1))?;
    let count = node.get::<i64>("k").map_or_else(|| node.input(1)?.single_size(), |count| Ok(count.into()))?;
    let mut shape = x.shape();
    let length = shape.remove(axis);
    node.emitter.require_at_most(&count, &length, || format!("axis {axis} of {x} has fewer than {count} elements"));
    let keys = if node.get_or("largest", true) { !x.sort_keys() } else { x.sort_keys() };
    let rows = keys.move_axis(axis, shape.len()).reshape([element_count(&shape), length]);
    let positions = rows.least(&count).reshape([&shape[..], &[count]].concat()).move_axis(shape.len(), axis);
    Ok(vec![x.take_along(axis, positions), positions.cast(DType::I64)])
}

fn non_zero(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    Ok(indices_at(x.cast(DType::Bool).true_positions(), &x.shape()))
}

/// The index in `shape` of each of the row-major `positions`, as a column of a matrix of i64.
pub fn indices_at<'e>(positions: Array<'e>, shape: &[Expr]) -> Array<'e> {
    let sizes: Vec<_> = shape.iter().map(|size| size.greater(1)).collect();
    let strides: Vec<_> = (0..shape.len()).map(|axis| element_count(&sizes[axis + 1..])).collect();
    let [sizes, strides] = [sizes, strides].map(|list| positions.emitter.sizes(&list).cast(DType::U32).unsqueeze(1));
    (positions.cast(DType::U32) / strides % sizes).cast(DType::I64)
}

/// The input and the axis to choose along. With no axis, the input is flattened.
fn input_and_axis(node: Node) -> Result<(Array, usize)> {
    let x = node.input(0)?;
    node.get("axis").map_or_else(|| Ok((x.flatten(), 0)), |axis| Ok((x, x.axis(axis)?)))
}

fn compress(node: Node) -> Result<Array> {
    let ((x, axis), condition) = (input_and_axis(node)?, node.input(1)?.flatten());
    let condition = condition.slice(0, 0, condition.size(0).lesser(x.size(axis)));
    Ok(x.take(axis, condition.cast(DType::Bool).true_positions()))
}

/// Keys, sorted into groups of equal ones.
struct Groups<'e> {
    order: Array<'e>,
    /// For each place in that order, whether a group starts there.
    starts: Array<'e>,
    /// For each key, the number of its group.
    numbers: Array<'e>,
}

impl<'e> Groups<'e> {
    fn of(keys: Array<'e>) -> Self {
        let order = keys.sort_order();
        let sorted = keys.take(0, order);
        let starts = sorted.differs(sorted.shifted(0, 1, keys.size(0), 0)) | keys.positions(0).equals(0);
        let numbers = (starts.cast(DType::I32).scan(Combiner::Sum, 0) - 1).take(0, order.inverse_permutation());
        Self { order, starts, numbers }
    }
}

fn unique(node: Node) -> Result<Vec<Array>> {
    let (x, axis) = input_and_axis(node)?;
    let slices = x.move_axis(axis, 0);
    let (count, width) = (x.size(axis), element_count(&slices.shape()[1..]));
    let mut keys = slices.sort_keys().reshape([count.clone(), width]);
    // The groups' numbers compare as their keys do, and two fit in one key. So each round halves the slices.
    while let width @ (0 | 2..) = keys.fixed_size(1)? {
        let (numbers, half) = (Groups::of(keys.flatten()).numbers.reshape(keys.shape()), (width - 1) / 2 + 1);
        let pairs = numbers.shifted(1, 0, 2 * half, 0).split_axis(1, half).cast(DType::I64);
        keys = (pairs.pick(2, 0) << 32) | pairs.pick(2, 1);
    }
    let Groups { order, starts, mut numbers } = Groups::of(keys.flatten());
    let starts = starts.true_positions();
    let ends = starts.shifted(0, -1, starts.size(0), 0);
    let (mut firsts, mut counts) = (order.take(0, starts), ends.replace(ends.equals(0), &count) - starts);
    if !node.get_or("sorted", true) {
        let by_first = firsts.sort_order();
        (firsts, counts) = (firsts.take(0, by_first), counts.take(0, by_first));
        numbers = by_first.inverse_permutation().take(0, numbers);
    }
    Ok([x.take(axis, firsts)].into_iter().chain([firsts, numbers, counts].map(|list| list.cast(DType::I64))).collect())
}
