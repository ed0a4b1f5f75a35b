//! Writing at computed indices. Each element of the result looks up what is written to it, so no two writes race.

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::Expr;
use crate::ir::expr::element_count;
use crate::onnx::emit::{Combiner, replaced};

const REDUCTION: &str = "reduction=none|add|mul|max|min|mean";
/// Comparing this many pairs of an element and a target takes less time than the dispatches that sort the targets.
const FEW_PAIRS: i64 = 1 << 16;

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
/// Of several writes to one place the last wins, unless they are to be reduced.
fn scatter<'e>(x: Array<'e>, depth: usize, targets: Array<'e>, updates: Array<'e>, reduction: &str) -> Array<'e> {
    let (shape, targets) = (x.shape(), targets.flatten());
    let (places, width) = (element_count(&shape[..depth]), element_count(&shape[depth..]));
    let (old, updates) = (x.reshape([places.clone(), width.clone()]), updates.reshape([targets.size(0), width]));
    let merged = |writers: Array<'e>, new: Array<'e>| writers.greater(0).select(new, old).reshape(&shape[..]);
    let combiner = match reduction {
        "none" => {
            let writers = targets.last_writers(&places);
            return merged(writers.unsqueeze(1), written(updates, writers));
        }
        "mul" => Combiner::Product,
        "min" => Combiner::Min,
        "max" => Combiner::Max,
        // The sum of booleans is true if any is.
        _ if x.dtype() == DType::Bool => Combiner::Max,
        _ => Combiner::Sum,
    };
    let pairs = (old.element_count() * targets.size(0)).as_constant();
    let order = pairs.is_none_or(|pairs| !(1..=FEW_PAIRS).contains(&pairs)).then(|| targets.sort_order());
    let total = |first: Array<'e>, terms: Array<'e>| {
        let [writers, totals] = match order {
            Some(order) => totals_of_sorted(targets.take(0, order), &places, terms.take(0, order), combiner),
            None => totals_of_few(targets, &places, terms, combiner),
        };
        (writers, combiner.apply(first, totals))
    };
    let (first, terms) = (old.widened(), updates.widened());
    if reduction != "mean" {
        let (writers, totals) = total(first, terms);
        return merged(writers, totals.cast_like(x));
    }
    let (writers, shares) = total(targets.like(1), targets.like(1).broadcast(&[targets.size(0), 1.into()]));
    if x.is_float() {
        return merged(writers, (total(first, terms).1 / shares.cast_like(first)).cast_like(x));
    }
    // The sum may not fit in 64 bits, so it is taken in two halves and divided as on paper.
    let wide = if x.dtype() == DType::U64 { DType::U64 } else { DType::I64 };
    let (first, terms, shares) = (first.cast(wide), terms.cast(wide), shares.cast(wide));
    let (high, low) = (total(first >> 32, terms >> 32).1, total(first & 0xffff_ffff, terms & 0xffff_ffff).1);
    let quotient = high.floor_div(shares);
    merged(writers, ((quotient << 32) + (((high - quotient * shares) << 32) + low).floor_div(shares)).cast_like(x))
}

/// The row that each of `writers` names, counting from one.
fn written<'e>(rows: Array<'e>, writers: Array<'e>) -> Array<'e> {
    rows.shifted(0, 1, rows.size(0) + 1, 0).take(0, writers)
}

/// For each place, a number that is positive if a target names it, and the total of those targets' rows of `terms`.
///
/// A scan along the sorted targets rounds the same way in every run, as atomic sums would not.
fn totals_of_sorted<'e>(targets: Array<'e>, places: &Expr, terms: Array<'e>, combiner: Combiner) -> [Array<'e>; 2] {
    let starts = targets.differs(targets.shifted(0, 1, targets.size(0), 0)).unsqueeze(1);
    let (starts, writers) = (starts.broadcast(&terms.shape()).cast(DType::I32), targets.last_writers(places));
    let [_, totals] = Array::scan_together([starts, terms], [0, terms.identity(combiner)], 0, |[p, x], [q, y]| {
        [p | q, q.equals(0).select(combiner.apply(x, y), y)]
    });
    [writers.unsqueeze(1), written(totals, writers)]
}

/// The same in one reduction, in which each place looks at every target.
fn totals_of_few<'e>(targets: Array<'e>, places: &Expr, terms: Array<'e>, combiner: Combiner) -> [Array<'e>; 2] {
    let shape = [targets.size(0), places.clone(), terms.size(1)];
    let terms = terms.unsqueeze(1).broadcast(&shape);
    let hits = targets.along(0, 3).equals(terms.positions(1)).broadcast(&shape).cast(DType::I32);
    let totals = Array::reduce_together([hits, terms], [0, terms.identity(combiner)], &[0], |[p, x], [q, y]| {
        [p | q, q.equals(0).select(x, p.equals(0).select(y, combiner.apply(x, y)))]
    });
    totals.map(|total| total.squeeze(&[0]))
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
