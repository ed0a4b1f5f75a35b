//! Branches and loops.

use super::{Array, Item, Node, Operator, Result, items, multi};
use crate::DType;
use crate::ir::Expr;
use crate::onnx::graph::Body;

pub const OPERATORS: &[Operator] = &[
    items("If", branch).with(&["then_branch else_branch"]),
    items("Loop", repeat).with(&["body"]),
    multi("Scan", scan).with(&[
        "body num_scan_inputs directions",
        "scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
    ]),
];

fn branch(node: Node) -> Result<Vec<Item>> {
    let (then, otherwise) = (node.need("then_branch")?, node.need("else_branch")?);
    node.emitter.branch(node.input(0)?, |holds| node.inline(if holds { then } else { otherwise }, Vec::new()))
}

fn repeat(node: Node) -> Result<Vec<Item>> {
    let (emitter, body) = (node.emitter, node.need::<&Body>("body")?);
    // Exporters spell "no limit" as the largest count.
    let count = node.optional(0).map(|count| count.single().cast(DType::I64)).map(|count| {
        count.known_size().map_or_else(|| count.clamp(0, i64::from(i32::MAX)).read_size(), |count| count.greater(0))
    });
    let count = count.filter(|count| count.as_constant().is_none_or(|count| count < i32::MAX.into()));
    let flag = node.optional(1).unwrap_or(emitter.number(DType::Bool, 1.0));
    let state = [vec![flag.single().into()], node.items_from(2)?].concat();
    let outputs = body.outputs.len().checked_sub(state.len());
    let outputs = outputs.ok_or_else(|| node.invalid("its body has too few outputs"))?;
    let results = emitter.collect(count.as_ref(), state, outputs, |counter, state| {
        let counter = emitter.sizes(std::slice::from_ref(counter)).single();
        let mut next = node.inline(body, [vec![counter.into()], state].concat())?;
        next[0] = emitter.tensor(&next[0])?.single().into();
        Ok(next)
    })?;
    Ok(results[1..].into())
}

fn scan(node: Node) -> Result<Vec<Array>> {
    if node.opset() >= 9 {
        return scan_one(node, &node.all_inputs()?, "scan_input_directions");
    }
    // In opset 8 everything has a batch axis first.
    let inputs = node.emitter.tensors(&node.items_from(1)?)?;
    let batch = node.input(1)?.at_least(1)?.size(0);
    node.emitter.scan(&batch, &[], node.need::<&Body>("body")?.outputs.len(), |position, _| {
        let one = inputs.iter().map(|x| Ok(row(x.at_least(1)?, 0, position, &batch)));
        scan_one(node, &one.collect::<Result<Vec<_>>>()?, "directions")
    })
}

fn scan_one<'e>(node: Node<'e>, inputs: &[Array<'e>], directions: &str) -> Result<Vec<Array<'e>>> {
    let (emitter, body) = (node.emitter, node.need::<&Body>("body")?);
    let scanned = node.need::<i64>("num_scan_inputs")? as usize;
    let fits = (1..=inputs.len()).contains(&scanned) && body.outputs.len() + scanned >= inputs.len();
    node.ensure(fits, "num_scan_inputs does not fit its inputs and its body")?;
    let (state, scanned) = inputs.split_at(inputs.len() - scanned);
    let outputs = body.outputs.len() - state.len();
    let list = |name: &str, length: usize| {
        let list: Vec<i64> = node.get_or(name, vec![0; length]);
        node.ensure(list.len() == length, format!("its attribute {name:?} should have {length} entries")).map(|()| list)
    };
    let axes = scanned.iter().zip(list("scan_input_axes", scanned.len())?).map(|(x, axis)| x.axis(axis));
    let (axes, directions) = (axes.collect::<Result<Vec<_>>>()?, list(directions, scanned.len())?);
    let length = scanned[0].size(axes[0]);
    let oriented = |position: &Expr, direction| if direction == 0 { position.clone() } else { &length - 1 - position };

    let mut results = emitter.scan(&length, state, outputs, |position, state| {
        let rows = (0..scanned.len()).map(|i| row(scanned[i], axes[i], &oriented(position, directions[i]), &length));
        let inputs = state.iter().copied().chain(rows).map(Item::from).collect();
        let mut next = emitter.tensors(&node.inline(body, inputs)?)?;
        next.iter_mut().zip(state).for_each(|(new, old)| *new = new.conform(&old.shape()));
        Ok(next)
    })?;
    let placements = list("scan_output_axes", outputs)?.into_iter().zip(list("scan_output_directions", outputs)?);
    for (stack, (axis, direction)) in results[state.len()..].iter_mut().zip(placements) {
        *stack = stack.reindex_axis(0, &length, |digit| oriented(digit, direction)).move_axis(0, stack.axis(axis)?);
    }
    Ok(results)
}

/// The slice of `x` at a position on an axis, which must have `length`. That may be 0, in a body that never runs.
fn row<'e>(x: Array<'e>, axis: usize, position: &Expr, length: &Expr) -> Array<'e> {
    x.emitter.agree(&x.size(axis), length, || format!("axis {axis} of {x} should have the size {length}"));
    x.reindex_axis(axis, 1, |_| position.clone()).squeeze(&[axis])
}
