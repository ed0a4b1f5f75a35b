//! Sequences and optionals, inside a graph.

use super::{Array, Item, Node, Operator, Result, items, op};
use crate::DType;
use crate::ir::Expr;
use crate::onnx::emit::Sequence;
use crate::onnx::graph::Body;

/// The most tensors that a split lists one by one.
const LONGEST_LIST: i64 = 256;

pub const OPERATORS: &[Operator] = &[
    items("SequenceEmpty", empty).with(&["dtype:type"]),
    items("SequenceConstruct", |node| one(Sequence::Listed(node.all_inputs()?))),
    op("SequenceLength", |node| Ok(node.emitter.sizes(&[sequence(node)?.length()]).single())),
    op("SequenceAt", |node| sequence(node)?.at(&position(node, node.input(1)?)?, node.emitter)),
    items("SequenceInsert", insert),
    items("SequenceErase", erase),
    items("SplitToSequence", split).with(&["axis keepdims"]),
    op("ConcatFromSequence", concat).with(&["axis new_axis"]),
    items("SequenceMap", map).with(&["body"]),
    items("Optional", optional).with(&["type"]),
    op("OptionalHasElement", has_element),
    items("OptionalGetElement", get_element),
];

fn one<'e>(item: impl Into<Item<'e>>) -> Result<Vec<Item<'e>>> {
    Ok(vec![item.into()])
}

fn sequence(node: Node) -> Result<Sequence> {
    node.emitter.sequence(&node.item(0)?)
}

/// A position in the first input, which counts from the end if it is negative.
fn position(node: Node, given: Array) -> Result<Expr> {
    let (given, length) = (given.single().cast(DType::I64), sequence(node)?.length());
    match given.known_size() {
        Some(position) if position.is_nonnegative() => Ok(position),
        Some(position) if position.is_at_most(-1) => Ok(position + length),
        _ => Ok(given.replace(given.less(0), given + &length).read_size()),
    }
}

fn empty(node: Node) -> Result<Vec<Item>> {
    // The first tensor to be inserted says more, and exporters get this wrong.
    node.ignore(&["dtype"]);
    one(Sequence::Listed(Vec::new()))
}

fn insert(node: Node) -> Result<Vec<Item>> {
    let start = node.optional(2).map_or_else(|| Ok(sequence(node)?.length()), |given| position(node, given))?;
    splice(node, &start, 0, vec![node.input(1)?])
}

fn erase(node: Node) -> Result<Vec<Item>> {
    let start = node.optional(1).map_or_else(|| Ok(sequence(node)?.length() - 1), |given| position(node, given))?;
    splice(node, &start, 1, Vec::new())
}

/// The first input, with `inserted` in the place of `removed` tensors at `start`.
fn splice<'e>(node: Node<'e>, start: &Expr, removed: i64, inserted: Vec<Array<'e>>) -> Result<Vec<Item<'e>>> {
    let (emitter, old, end) = (node.emitter, sequence(node)?, start + removed);
    let (before, after) = (old.part(&0.into(), start, emitter)?, old.part(&end, &(old.length() - &end), emitter)?);
    one(before.chain(&Sequence::Listed(inserted), emitter)?.chain(&after, emitter)?)
}

fn split(node: Node) -> Result<Vec<Item>> {
    let (emitter, x, keeps_axis) = (node.emitter, node.input(0)?, node.get_or("keepdims", true));
    let axis = x.axis(node.get_or("axis", 0))?;
    let (size, rows) = (x.size(axis), x.move_axis(axis, 0));
    // PyTorch unbinds with a size of 1, and relies on ONNX Runtime heeding keepdims there too.
    let is_one = |given: &Array| given.rank() == 0 && given.known_number() == Some(1.0);
    let Some(given) = node.optional(1).filter(|given| !is_one(given)).map(|given| given.cast(DType::I64)) else {
        return one(Sequence::Stacked(if keeps_axis { rows.unsqueeze(axis + 1) } else { rows }));
    };
    let lengths = if given.rank() > 0 {
        given.flatten()
    } else {
        let each = given.read_size();
        emitter.require_at_most(1, &each, || "its parts are empty".into());
        let count = size.ceil_div(each.greater(1));
        if &count * &each == size {
            return one(Sequence::Stacked(rows.split_axis(0, count).move_axis(1, axis + 1)));
        }
        match count.as_constant().filter(|&count| count <= LONGEST_LIST) {
            Some(count) => emitter.sizes(&(0..count).map(|i| (&size - &each * i).lesser(&each)).collect::<Vec<_>>()),
            None => (given.like(&size) - emitter.iota(&count, DType::I64) * &each).min(&each),
        }
    };
    if !lengths.size(0).is_at_most(LONGEST_LIST) {
        return one(Sequence::Joined { rows, axis, lengths });
    }
    one(Sequence::Listed(x.split(axis, &lengths.sizes()?)))
}

fn concat(node: Node) -> Result<Array> {
    let (parts, axis) = (sequence(node)?, node.need("axis")?);
    if !node.get_or("new_axis", false) {
        return parts.concat(axis, node.emitter);
    }
    let stack = parts.stack(node.emitter)?;
    Ok(stack.move_axis(0, stack.axis(axis)?))
}

fn map(node: Node) -> Result<Vec<Item>> {
    let (emitter, body, inputs) = (node.emitter, node.need::<&Body>("body")?, node.items_from(0)?);
    let first = sequence(node)?;
    let step = |position: &Expr, mut state: Vec<_>| {
        let argument = |input: &Item<'_>| match input.held_by(emitter) {
            Item::Sequence(each) => {
                emitter.agree(&each.length(), &first.length(), || "its sequences differ in length".into());
                each.at(position, emitter).map(Item::from)
            }
            whole => Ok(whole),
        };
        let outputs = node.inline(body, inputs.iter().map(argument).collect::<Result<_>>()?)?;
        for (list, output) in state[1..].iter_mut().zip(emitter.tensors(&outputs)?) {
            *list = emitter.sequence(list)?.chain(&Sequence::Listed(vec![output]), emitter)?.into();
        }
        Ok(state)
    };
    let mut state = vec![emitter.number(DType::Bool, 1.0).into()];
    state.resize(1 + body.outputs.len(), Sequence::Listed(Vec::new()).into());
    let state = match &first {
        Sequence::Listed(tensors) => (0..tensors.len() as i64).try_fold(state, |state, at| step(&at.into(), state)),
        _ => emitter.repeat(Some(&first.length()), state, step),
    };
    Ok(state?.split_off(1))
}

fn optional(node: Node) -> Result<Vec<Item>> {
    node.ignore(&["type"]);
    one(node.optional_item(0).unwrap_or_else(Item::absent))
}

fn has_element(node: Node) -> Result<Array> {
    let present = node.optional_item(0).map_or(0.into(), |item| item.as_optional().0);
    Ok(node.emitter.sizes(&[present]).single().cast(DType::Bool))
}

fn get_element(node: Node) -> Result<Vec<Item>> {
    let item = node.item(0)?;
    let (present, content) = item.as_optional();
    node.emitter.require_at_most(1, present, || "the optional is empty".into());
    one(content.cloned().ok_or_else(|| node.invalid("the optional is empty"))?)
}
