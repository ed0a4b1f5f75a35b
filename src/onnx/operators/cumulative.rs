//! Running totals along an axis.

use super::{Array, Node, Operator, Result, op};
use crate::ir::ScalarOp;
use crate::onnx::emit::Combiner;

const DIRECTION: &[&str] = &["exclusive=0|1 reverse=0|1"];

pub const OPERATORS: &[Operator] = &[
    op("CumSum", |node| cumulate(node, Combiner::Sum)).with(DIRECTION),
    op("CumProd", |node| cumulate(node, Combiner::Product)).with(DIRECTION),
    op("LogCumSumExp", log_cum_sum_exp).with(&["axis"]),
];

fn cumulate(node: Node, combiner: Combiner) -> Result<Array> {
    let [x, axis] = node.inputs()?;
    let axis = x.axis(axis.single_integer()?)?;
    let (length, is_reversed) = (x.size(axis), node.get_or("reverse", false));
    let turned = |x| if is_reversed { Array::reindex_axis(x, axis, &length, |digit| &length - 1 - digit) } else { x };
    let terms = turned(x.widened());
    let terms = terms.shifted(axis, i64::from(node.get_or("exclusive", false)), &length, terms.identity(combiner));
    Ok(turned(terms.scan(combiner, axis)).narrowed(x.dtype()))
}

/// Carries the greatest term, and the sum in units of its exponential, which can neither overflow nor vanish.
fn log_cum_sum_exp(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let (axis, terms) = (x.axis(node.get_or("axis", 0))?, x.widened());
    let (ones, identities) = (terms.like(1).broadcast(&x.shape()), [terms.identity(Combiner::Max), 0]);
    let [greatest, sum] = Array::scan_together([terms, ones], identities, axis, |[x, p], [y, q]| {
        let scale = (-(x - y).abs()).exp().replace(x.equals(y), 1);
        [x.max(y), x.less(y).select(p * scale + q, q * scale + p)]
    });
    Ok((greatest + sum.map(ScalarOp::Log)).narrowed(x.dtype()))
}
