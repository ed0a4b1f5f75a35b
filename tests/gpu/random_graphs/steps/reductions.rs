//! Reductions, the norms, scans and sorts.

use gridloom::DType::{F16, I64};

use super::{ensure, float, wide};
use crate::random_graphs::graph::{Graph, Node, list};
use crate::random_graphs::rounding::Rule::*;
use crate::random_graphs::size::volume;

fn reduce_axes(g: &mut Graph, x: Node, keeps_axes: bool) -> Option<Node> {
    let (dtype, shape, (first, _)) = (wide(x)?, g.shape(x), g.axis(x)?);
    let axes: Vec<_> = (0..shape.len()).filter(|&axis| axis == first || g.one_in(4)).collect();
    let sizes: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
    let (operator, rule) = match g.rng.u8(..5) {
        _ if sizes.iter().any(|size| size.least() == 0) => ("Sum", Adds(volume(&sizes))),
        0 => (g.pick(["Max", "Min"]), Moves),
        1 if dtype.is_float() => ("Mean", Averages(volume(&sizes))),
        _ => (g.pick(["Sum", "Sum", "L1"]), Adds(volume(&sizes))),
    };
    g.add(rule, format!("Reduce{operator}({x}, {}, keepdims={})", list(axes), u8::from(keeps_axes)))
}

pub fn reduce(g: &mut Graph, x: Node) -> Option<Node> {
    let keeps_axes = g.rng.bool();
    reduce_axes(g, x, keeps_axes)
}

/// Subtracts a reduction from what it reduced, as a norm that is written out does.
pub fn center(g: &mut Graph, x: Node) -> Option<Node> {
    let reduced = reduce_axes(g, x, true)?;
    g.add(Adds(1), format!("Sub({x}, {reduced})"))
}

pub fn softmax(g: &mut Graph, x: Node) -> Option<Node> {
    let (_, (axis, size), operator) = (float(x)?, g.axis(x)?, g.pick(["Softmax", "Softmax", "LogSoftmax"]));
    g.add(Smooth(2.1 + size.most() as f64 / 1000.0), format!("{operator}({x}, axis={axis})"))
}

/// An epsilon of 1 keeps the slope bounded where the variance is small.
pub fn normalize(g: &mut Graph, x: Node) -> Option<Node> {
    let (dtype, shape, (axis, _)) = (float(x)?, g.shape(x), g.axis(x)?);
    ensure(x.spread.bound <= 16.0 && shape.iter().all(|size| size.least() > 0))?;
    let operator = g.pick(["Layer", "Layer", "RMS", "Instance"]);
    let (sizes, attribute) = match operator {
        "Instance" => (shape.get(1..2).filter(|_| shape.len() > 2)?, String::new()),
        _ => (&shape[axis..], format!("axis={axis}")),
    };
    let scale = g.weights(dtype, sizes)?;
    let bias = if operator == "RMS" { String::new() } else { g.weights(dtype, sizes)?.to_string() };
    let slope = 3.0 * (2.0 + 2.0 * x.spread.bound);
    g.add(Smooth(slope), format!("{operator}Normalization({x}, {scale}, {bias}, epsilon=1.0, {attribute})"))
}

pub fn arg_max(g: &mut Graph, x: Node) -> Option<Node> {
    let (axis, size) = g.axis(x)?;
    ensure(wide(x)? != I64 && size.least() > 0)?;
    let (operator, [keeps, last]) = (g.pick(["ArgMax", "ArgMin"]), [(); 2].map(|()| g.rng.u8(..2)));
    g.add(Decides, format!("{operator}({x}, axis={axis}, keepdims={keeps}, select_last_index={last})"))
}

pub fn top(g: &mut Graph, x: Node) -> Option<Node> {
    let (_, (axis, size), largest) = (wide(x)?, g.axis(x)?, g.rng.u8(..2));
    let count = g.rng.choice(1..size.least() + 1)?;
    let results = g.add_all(Decides, 2, format!("TopK({x}, [{count}], axis={axis}, largest={largest})"))?;
    g.rng.choice(results)
}

pub fn running_sum(g: &mut Graph, x: Node) -> Option<Node> {
    ensure(wide(x)? != F16)?;
    let ((axis, size), [exclusive, reverse]) = (g.axis(x)?, [(); 2].map(|()| g.rng.u8(..2)));
    g.add(Adds(size.most()), format!("CumSum({x}, {axis}, exclusive={exclusive}, reverse={reverse})"))
}
