//! Operators that make a tensor from nothing but sizes.

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::{Expr, ScalarType};

pub const OPERATORS: &[Operator] = &[
    op("Constant", constant).with(&["value sparse_value value_int value_ints value_float value_floats"]),
    op("ConstantOfShape", constant_of_shape).with(&["value"]),
    op("Range", range).with(&["stash_type=1"]),
    op("EyeLike", eye_like).with(&["dtype:type k"]),
];

fn constant(node: Node) -> Result<Array> {
    let emitter = node.emitter;
    let integers = |list: Vec<i64>| emitter.list(DType::I64, list.into_iter().map(|number| number as u64));
    let floats =
        |list: Vec<f64>| emitter.list(DType::F32, list.into_iter().map(|number| ScalarType::F32.encode(number)));
    (node.get("value").or(node.get("sparse_value")).map(|literal| emitter.literal(literal)))
        .or_else(|| node.get("value_ints").map(integers))
        .or_else(|| node.get("value_floats").map(floats))
        .or_else(|| node.get("value_int").map(|number| integers(vec![number]).single()))
        .or_else(|| node.get("value_float").map(|number| emitter.number(DType::F32, number)))
        .ok_or_else(|| node.invalid("it has no value"))
}

fn constant_of_shape(node: Node) -> Result<Array> {
    let value = node.get("value").map_or(node.emitter.number(DType::F32, 0.0), |value| node.emitter.literal(value));
    Ok(value.single().broadcast(&node.input(0)?.sizes()?))
}

fn range(node: Node) -> Result<Array> {
    node.ignore(&["stash_type"]);
    let [start, limit, delta] = node.inputs()?.map(Array::single);
    let count = range_length(node, [start, limit, delta].map(Array::widened))?;
    let steps = node.emitter.iota(&count, start.widened().dtype());
    Ok((steps * delta.widened() + start.widened()).cast_like(start))
}

fn range_length(node: Node, bounds @ [start, limit, delta]: [Array; 3]) -> Result<Expr> {
    if bounds.iter().any(|bound| bound.depends_on_data()) {
        let negated =
            if delta.is_float() { ((start - limit) / delta).floor() } else { (start - limit).floor_div(delta) };
        return Ok(delta.differs(0).select((-negated).max(0), -1).read_size());
    }
    let step = delta.single_number()?;
    node.ensure(step != 0.0, "its step is zero")?;
    let span = if step > 0.0 { limit - start } else { start - limit };
    let count = if span.is_float() {
        (span / step.abs()).map(crate::ir::ScalarOp::Ceil).single_size()?
    } else {
        span.single_size()?.ceil_div(step.abs() as i64)
    };
    Ok(count.greater(0))
}

fn eye_like(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    node.ensure(x.rank() == 2, "its input must be a matrix")?;
    Ok(diagonals(x).equals(node.get_or("k", 0)).cast(node.get_or("dtype", x.dtype())))
}

/// For each element of the last two axes, how far above the main diagonal it is.
pub fn diagonals(x: Array) -> Array {
    let [rows, columns] = [2, 1].map(|back| x.emitter.iota(&x.size(x.rank() - back), DType::I64));
    columns - rows.unsqueeze(1)
}
