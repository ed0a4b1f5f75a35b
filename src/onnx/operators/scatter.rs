//! Writing at computed indices. Each element of the result looks up what is written to it, so no two writes race.

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::Expr;
use crate::ir::expr::element_count;
use crate::onnx::emit::{Combiner, replaced};

const REDUCTION: &str = "reduction=none|add|mul|max|min|mean";

pub const OPERATORS: &[Operator] = &[
    op("Scatter", scatter_elements).with(&["axis"]),
    op("ScatterElements", scatter_elements).with(&["axis", REDUCTION]),
    op("ScatterND", scatter_nd).with(&[REDUCTION]),
    op("MaxUnpool", max_unpool).with(&["kernel_shape strides pads"]),
];

fn scatter_elements(node: Node) -> Result<Array> {
    let [x, indices, updates] = node.inputs()?;
    let (axis, mismatch) = (x.axis(node.get_or("axis", 0))?, || format!("{indices} cannot index {x}"));
    node.ensure(indices.rank() == x.rank(), mismatch())?;
    for other in (0..x.rank()).filter(|&other| other != axis) {
        node.emitter.require_at_most(indices.size(other), x.size(other), mismatch);
    }
    // Indices that only repeat along the last axes, as in message passing, move whole rows.
    let is_whole = |&other: &usize| indices.size(other) == x.size(other) && indices.repeats_along(other);
    let depth = (axis + 1..x.rank()).rev().take_while(is_whole).last().unwrap_or(x.rank());
    let per_row = (depth..x.rank()).fold(indices, |indices, _| indices.pick(depth, 0));
    let targets = node.emitter.generate(&per_row.shape(), &[per_row], |index, tensors| {
        let position = tensors[0].at(index).position_in(&x.size(axis));
        row_major(node, &replaced(index, axis, [position]), &x.shape())
    });
    Ok(scatter(x, depth, targets, updates.conform(&indices.shape()), node.get_or("reduction", "none")))
}

fn scatter_nd(node: Node) -> Result<Array> {
    let (x, indices, updates) = (node.input(0)?, node.input(1)?.at_least(1)?, node.input(2)?);
    let outer = &indices.shape()[..indices.rank() - 1];
    let depth = indices.fixed_size(outer.len())? as usize;
    node.ensure(depth <= x.rank(), format!("{indices} cannot index {x}"))?;
    let targets = node.emitter.generate(outer, &[indices], |index, tensors| {
        let position = |axis: usize| {
            let column = node.emitter.index(&(axis as i64).into());
            tensors[0].at(&[index, &[column]].concat()).position_in(&x.size(axis))
        };
        row_major(node, &(0..depth).map(position).collect::<Vec<_>>(), &x.shape())
    });
    let updates = updates.conform(&[outer, &x.shape()[depth..]].concat());
    Ok(scatter(x, depth, targets, updates, node.get_or("reduction", "none")))
}

/// The position of a scalar `index` among the first axes of `shape`, as i32.
fn row_major<'e>(node: Node<'e>, index: &[Array<'e>], shape: &[Expr]) -> Array<'e> {
    let digits = index.iter().zip(shape);
    digits.fold(node.emitter.index(&0.into()), |position, (&digit, size)| position * size + digit).cast(DType::I32)
}

/// Writes each slice of `updates` to the one of `x` that its target names, by its position in the first `depth` axes.
///
/// Of several writes to one place the last wins. To be reduced instead, they are sorted by their target and scanned,
/// which rounds the same way in every run, as atomic sums would not.
fn scatter<'e>(x: Array<'e>, depth: usize, targets: Array<'e>, updates: Array<'e>, reduction: &str) -> Array<'e> {
    let (shape, targets, count) = (x.shape(), targets.flatten(), targets.element_count());
    let (places, width) = (element_count(&shape[..depth]), element_count(&shape[depth..]));
    let (old, updates) = (x.reshape([places.clone(), width.clone()]), updates.reshape([count.clone(), width]));
    let written = |rows: Array<'e>, writers: Array<'e>| rows.shifted(0, 1, &count + 1, 0).take(0, writers);
    let merged =
        |writers: Array<'e>, new: Array<'e>| writers.unsqueeze(1).greater(0).select(new, old).reshape(&shape[..]);
    let combiner = match reduction {
        "none" => {
            let writers = targets.last_writers(&places);
            return merged(writers, written(updates, writers));
        }
        "mul" => Combiner::Product,
        "min" => Combiner::Min,
        "max" => Combiner::Max,
        // The sum of booleans is true if any is.
        _ if x.dtype() == DType::Bool => Combiner::Max,
        _ => Combiner::Sum,
    };
    let order = targets.sort_order();
    let sorted = targets.take(0, order);
    let (starts, writers) =
        (sorted.differs(sorted.shifted(0, 1, &count, 0)).unsqueeze(1), sorted.last_writers(&places));
    let total = |first: Array<'e>, terms: Array<'e>| {
        let (starts, identities) = (starts.broadcast(&terms.shape()).cast(DType::I32), [0, terms.identity(combiner)]);
        let [_, totals] = Array::scan_together([starts, terms], identities, 0, |[p, x], [q, y]| {
            [p | q, q.equals(0).select(combiner.apply(x, y), y)]
        });
        combiner.apply(first, written(totals, writers))
    };
    let (first, terms) = (old.widened(), updates.widened().take(0, order));
    if reduction != "mean" {
        return merged(writers, total(first, terms).cast_like(x));
    }
    let shares = total(sorted.like(1), sorted.like(1).broadcast(&starts.shape()));
    if x.is_float() {
        return merged(writers, (total(first, terms) / shares.cast_like(first)).cast_like(x));
    }
    // The sum may not fit in 64 bits, so it is taken in two halves and divided as on paper.
    let wide = if x.dtype() == DType::U64 { DType::U64 } else { DType::I64 };
    let (first, terms, shares) = (first.cast(wide), terms.cast(wide), shares.cast(wide));
    let (high, low) = (total(first >> 32, terms >> 32), total(first & 0xffff_ffff, terms & 0xffff_ffff));
    let quotient = high.floor_div(shares);
    merged(writers, ((quotient << 32) + (((high - quotient * shares) << 32) + low).floor_div(shares)).cast_like(x))
}

fn max_unpool(node: Node) -> Result<Array> {
    let (x, window) = (node.input(0)?.at_least(2)?, node.need::<Vec<i64>>("kernel_shape")?);
    let (strides, pads) =
        (node.get_or("strides", vec![1; window.len()]), node.get_or("pads", vec![0; 2 * window.len()]));
    let spatial = x.rank() - 2;
    node.ensure(
        [window.len(), strides.len(), pads.len()] == [spatial, spatial, 2 * spatial],
        format!("its window does not suit {x}"),
    )?;
    let unpooled = |axis: usize| match axis.checked_sub(2) {
        Some(at) => (x.size(axis) - 1) * strides[at] + window[at] - pads[at] - pads[spatial + at],
        None => x.size(axis),
    };
    let shape = node.sizes("output_shape", 2)?.unwrap_or_else(|| (0..x.rank()).map(unpooled).collect());
    let zeros = x.like(0).broadcast(&shape).flatten();
    let targets = node.emitter.generate(&x.shape(), &[node.input(1)?.conform(&x.shape())], |index, tensors| {
        tensors[0].at(index).position_in(&zeros.size(0)).cast(DType::I32)
    });
    Ok(scatter(zeros, 1, targets, x, "none").reshape(shape))
}
