//! Control flow whose course is known before the program runs.

use super::{Array, Node, Operator, Result, multi, op, unary};
use crate::DType;

pub const OPERATORS: &[Operator] = &[
    multi("If", branch).with(&["then_branch else_branch"]),
    op("OptionalHasElement", |node| Ok(node.emitter.number(DType::Bool, node.optional(0).is_some().into()))),
    unary("OptionalGetElement", |x| x),
];

/// Only the branch that is taken is imported, so the two may differ even in rank, as exporters' often do.
fn branch(node: Node) -> Result<Vec<Array>> {
    let (then, otherwise) = (node.need("then_branch")?, node.need("else_branch")?);
    node.inline(if node.input(0)?.single_integer()? != 0 { then } else { otherwise }, &[])
}
