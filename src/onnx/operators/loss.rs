//! Losses.

use super::normalization::log_softmax;
use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;

const LOSS: &[&str] = &["ignore_index reduction=none|sum|mean"];

pub const OPERATORS: &[Operator] = &[
    op("NegativeLogLikelihoodLoss", |node| negative_log_likelihood(node, node.input(0)?.at_least(2)?.widened()))
        .with(LOSS),
    multi("SoftmaxCrossEntropyLoss", softmax_cross_entropy).with(LOSS),
];

fn negative_log_likelihood<'e>(node: Node<'e>, log_probabilities: Array<'e>) -> Result<Array<'e>> {
    let labels = node.input(1)?.at_least(1)?.cast(DType::I64);
    let is_ignored = node.get::<i64>("ignore_index").map(|ignored| labels.equals(ignored));
    let unless_ignored = |x: Array<'e>| is_ignored.map_or(x, |is_ignored| x.replace(is_ignored, 0));
    let classes = unless_ignored(labels);
    let picked = log_probabilities.take_along(1, classes.unsqueeze(1)).squeeze(&[1]);
    let weights =
        node.optional(2).map_or(picked.like(1), |weights| weights.flatten().take(0, classes).cast_like(picked));
    let (losses, axes) = (unless_ignored(-picked * weights), (0..picked.rank()).collect::<Vec<_>>());
    let loss = match node.get_or("reduction", "mean") {
        "none" => losses,
        "sum" => losses.sum(&axes).single(),
        _ => (losses.sum(&axes) / unless_ignored(weights).broadcast(&losses.shape()).sum(&axes)).single(),
    };
    Ok(loss.cast_like(node.input(0)?))
}

fn softmax_cross_entropy(node: Node) -> Result<Vec<Array>> {
    let scores = node.input(0)?.at_least(2)?;
    let log_probabilities = log_softmax(scores.widened(), &[1]);
    Ok(vec![negative_log_likelihood(node, log_probabilities)?, log_probabilities.cast_like(scores)])
}
