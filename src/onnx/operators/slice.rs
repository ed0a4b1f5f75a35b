//! Taking tensors apart and putting them together.

use super::constant::diagonals;
use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;
use crate::ir::Expr;

/// No axis is this long, so a bound beyond it means "to the end".
const ENDLESS: i64 = i32::MAX as i64;

pub const OPERATORS: &[Operator] = &[
    op("Slice", slice).with(&["starts ends axes"]),
    multi("Split", split).with(&["axis split num_outputs"]),
    op("Concat", concat).with(&["axis"]),
    op("Trilu", trilu).with(&["upper"]),
];

fn slice(node: Node) -> Result<Array> {
    let mut x = node.input(0)?;
    let (starts, ends) = (bounds(node, "starts", 1)?, bounds(node, "ends", 2)?);
    let axes = node.integers("axes", 3)?.unwrap_or((0..starts.len() as i64).collect());
    let steps = node.integers("steps", 4)?.unwrap_or(vec![1; starts.len()]);
    node.ensure([ends.len(), axes.len(), steps.len()] == [starts.len(); 3], "its lists differ in length")?;
    node.ensure(!steps.contains(&0), "a step is zero")?;
    for (position, axis) in node.emitter.axes(&axes, x.rank())?.into_iter().enumerate() {
        let (size, step) = (x.size(axis), steps[position].clamp(-ENDLESS, ENDLESS));
        let (first, last) = if step > 0 { (0, size.clone()) } else { (-1, &size - 1) };
        let start = bound(node, &starts[position], &size, 0, &last);
        // As in ONNX Runtime, the largest integer means "to the end" in either direction.
        let is_open = step < 0 && matches!(&ends[position], Bound::Size(end) if *end == ENDLESS || *end == i64::MAX);
        let end = if is_open { first.into() } else { bound(node, &ends[position], &size, first, &last) };
        let length = ((end - &start) * step.signum()).ceil_div(step.abs()).greater(0);
        x = x.reindex_axis(axis, length, |digit| digit * step + start);
    }
    Ok(x)
}

/// Where a slice starts or ends on one axis.
enum Bound<'e> {
    Size(Expr),
    /// An i64 that only the device knows.
    Data(Array<'e>),
}

fn bounds<'e>(node: Node<'e>, name: &str, position: usize) -> Result<Vec<Bound<'e>>> {
    if let Some(list) = node.optional(position).filter(|list| list.depends_on_data()) {
        let list = list.cast(DType::I64).flatten();
        return Ok((0..list.fixed_size(0)?).map(|position| Bound::Data(list.pick(0, position))).collect());
    }
    let sizes = node.sizes(name, position)?.ok_or_else(|| node.invalid("it has no bounds"))?;
    Ok(sizes.into_iter().map(Bound::Size).collect())
}

/// The position in `low..=high` that a bound stands for on an axis of `size`.
fn bound(node: Node, bound: &Bound, size: &Expr, low: i64, high: &Expr) -> Expr {
    let bound = match bound {
        Bound::Size(bound) if bound.is_late() && !bound.is_nonnegative() => {
            return (bound + size * (-bound).greater(0).lesser(1)).greater(low).lesser(high);
        }
        Bound::Size(bound) => bound,
        &Bound::Data(bound) => {
            let position = bound.replace(bound.less(0), bound + size).clamp(low, i64::from(i32::MAX - 1));
            return ((position - low).read_size() + low).lesser(high);
        }
    };
    let position = match bound.as_constant() {
        Some(ENDLESS..) => return high.clone(),
        Some(bound) if bound <= -ENDLESS => low.into(),
        _ if node.emitter.is_negative(bound) => (bound + size).greater(low),
        _ => bound.clone(),
    };
    if position.as_constant().is_none()
        && !position.is_late()
        && size.as_constant().is_some()
        && !high.is_at_most(&position)
    {
        // This takes as much of a table as the input needs, and so hardly ever more than there is.
        node.emitter.require_at_most(&position, high, || format!("a slice reaches past an axis of size {size}"));
        return position;
    }
    position.lesser(high)
}

fn split(node: Node) -> Result<Vec<Array>> {
    let x = node.input(0)?;
    let axis = x.axis(node.get_or("axis", 0))?;
    let (size, count) = (x.size(axis), node.output_count() as i64);
    node.ensure(node.get_or("num_outputs", count) == count && count > 0, "it has the wrong number of outputs")?;
    let lengths = node.sizes("split", 1)?.filter(|lengths| !lengths.is_empty()).unwrap_or_else(|| {
        let part = size.ceil_div(count);
        (0..count).map(|done| (&size - &part * done).greater(0).lesser(&part)).collect()
    });
    node.ensure(
        lengths.len() == node.output_count(),
        format!("{x} cannot be split into {count} parts of {lengths:?}"),
    )?;
    Ok(x.split(axis, &lengths))
}

fn concat(node: Node) -> Result<Array> {
    let parts = node.all_inputs()?;
    parts[0].concat(parts[0].axis(node.need("axis")?)?, &parts[1..])
}

fn trilu(node: Node) -> Result<Array> {
    let x = node.input(0)?.at_least(2)?;
    let diagonals = diagonals(x);
    let edge = node.optional(1).map_or(diagonals.like(0), Array::single);
    Ok(if node.get_or("upper", true) { diagonals.greater_or_equal(edge) } else { diagonals.less_or_equal(edge) }
        .select(x, 0))
}
