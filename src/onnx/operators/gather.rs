//! Reading at computed indices.

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::Expr;
use crate::ir::expr::linearize;
use crate::onnx::emit::replaced;

pub const OPERATORS: &[Operator] = &[
    op("Gather", gather).with(&["axis"]),
    op("GatherElements", gather_elements).with(&["axis"]),
    op("GatherND", gather_nd).with(&["batch_dims"]),
    op("OneHot", one_hot).with(&["axis"]),
    op("ReverseSequence", reverse_sequence).with(&["batch_axis=0|1 time_axis=0|1"]),
];

fn gather(node: Node) -> Result<Array> {
    let [x, indices] = node.inputs()?;
    let axis = x.axis(node.get_or("axis", 0))?;
    let Some((first, step, last)) = progression(indices) else { return Ok(x.take(axis, indices)) };
    let (size, picked) = (x.size(axis), indices.shape());
    let reach = if first < 0 { first.min(last).saturating_neg() } else { first.max(last).saturating_add(1) };
    node.emitter.require_at_most(reach, &size, || format!("an index is out of range for axis {axis} of {x}"));
    let start: Expr = if first < 0 { size + first } else { first.into() };
    Ok(x.reindex(replaced(&x.shape(), axis, picked.clone()), |index| {
        let position = linearize(&index[axis..], &picked) * step + start;
        [&index[..axis], &[position], &index[axis + picked.len()..]].concat()
    }))
}

/// The first index, the step and the last index, if the indices are constant, evenly spaced and of one sign.
fn progression(indices: Array) -> Option<(i64, i64, i64)> {
    let elements = indices.known().filter(|elements| !elements.is_empty() && !indices.is_float())?;
    let at = |position: usize| elements.element().to_signed(elements.bits_at(position));
    let (first, last) = (at(0), at(elements.len() - 1));
    let step = if elements.len() > 1 { at(1).checked_sub(first)? } else { 0 };
    let is_even = elements.as_splat().is_some()
        || (1..elements.len()).all(|next| at(next).checked_sub(at(next - 1)) == Some(step));
    (is_even && (first < 0) == (last < 0)).then_some((first, step, last))
}

fn gather_elements(node: Node) -> Result<Array> {
    let [x, indices] = node.inputs()?;
    Ok(x.take_along(x.axis(node.get_or("axis", 0))?, indices))
}

fn gather_nd(node: Node) -> Result<Array> {
    let (x, indices, batch) = (node.input(0)?, node.input(1)?.at_least(1)?, node.get_or("batch_dims", 0) as usize);
    let outer = indices.rank() - 1;
    let depth = indices.fixed_size(outer)? as usize;
    node.ensure(batch <= outer && batch + depth <= x.rank(), format!("{indices} cannot index {x}"))?;
    let mut shape = indices.shape()[..outer].to_vec();
    let leading = node.emitter.broadcast_shapes([shape[..batch].to_vec(), x.shape()[..batch].to_vec()]);
    shape.splice(..batch, leading.clone());
    let x = x.broadcast(&[&leading, &x.shape()[batch..]].concat());
    let indices = indices.broadcast(&[&shape, &indices.shape()[outer..]].concat());
    shape.extend_from_slice(&x.shape()[batch + depth..]);
    Ok(node.emitter.generate(&shape, &[x, indices], |index, tensors| {
        let position = |digit: usize| {
            let column = node.emitter.index(&(digit as i64).into());
            tensors[1].at(&[&index[..outer], &[column]].concat()).position_in(&x.size(batch + digit))
        };
        tensors[0].at(&[&index[..batch], &(0..depth).map(position).collect::<Vec<_>>(), &index[outer..]].concat())
    }))
}

fn one_hot(node: Node) -> Result<Array> {
    let [indices, depth, values] = node.inputs()?;
    let (indices, depth, values) = (indices.cast(DType::I64), depth.single_size()?, values.conform(&[2.into()]));
    let axis = node.emitter.axes(&[node.get_or("axis", -1)], indices.rank() + 1)?[0];
    let classes = node.emitter.iota(&depth, DType::I64).along(axis, indices.rank() + 1);
    let is_hot = indices.replace(indices.less(0), indices + &depth).unsqueeze(axis).equals(classes);
    Ok(is_hot.select(values.pick(0, 1), values.pick(0, 0)))
}

fn reverse_sequence(node: Node) -> Result<Array> {
    let x = node.input(0)?.at_least(2)?;
    let axes = node.emitter.axes(&[node.get_or("batch_axis", 1), node.get_or("time_axis", 0)], 2)?;
    let lengths = node.input(1)?.cast(DType::I64).along(axes[0], x.rank());
    let times = node.emitter.iota(&x.size(axes[1]), DType::I64).along(axes[1], x.rank());
    Ok(x.take_along(axes[1], times.less(lengths).select(lengths - 1 - times, times).broadcast(&x.shape())))
}
