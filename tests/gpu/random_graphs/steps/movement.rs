//! Views, joins, gathers and scatters.

use gridloom::DType::{Bool, F16, I32, I64};

use super::{ensure, wide};
use crate::random_graphs::graph::{Graph, Node, list};
use crate::random_graphs::rounding::Rule::*;
use crate::random_graphs::size::{Size, divisors};

pub fn transpose(g: &mut Graph, x: Node) -> Option<Node> {
    let mut permutation: Vec<_> = (0..g.rank(x)).collect();
    ensure(permutation.len() > 1)?;
    g.rng.shuffle(&mut permutation);
    g.add(Moves, format!("Transpose({x}, perm={})", list(permutation)))
}

pub fn reshape(g: &mut Graph, x: Node) -> Option<Node> {
    let (mut shape, (axis, size)) = (g.shape(x), g.axis(x)?);
    match g.rng.u8(..6) {
        0 => g.add(Moves, format!("Flatten({x}, axis={axis})")),
        1 if size == Size::ONE => g.add(Moves, format!("Squeeze({x}, [{axis}])")),
        1 => g.add(Moves, format!("Unsqueeze({x}, [{axis}])")),
        2 => {
            ensure(shape.iter().all(|size| size.least() > 0))?;
            g.add(Moves, format!("Reshape({x}, {})", list(vec![0; axis].into_iter().chain([-1]))))
        }
        3 => {
            g.rng.shuffle(&mut shape);
            g.reshape(x, &shape)
        }
        _ => {
            let mut size = size.fixed()?;
            if shape.get(axis + 1).is_some_and(|next| next.fixed().is_some()) && g.rng.bool() {
                size *= shape.remove(axis + 1).most();
            }
            let factor = g.rng.choice(divisors(size))?;
            shape.splice(axis..=axis, [factor.into(), (size / factor).into()]);
            g.reshape(x, &shape)
        }
    }
}

pub fn broadcast(g: &mut Graph, x: Node) -> Option<Node> {
    let (mut shape, size) = (g.shape(x), g.any_size());
    match shape.iter_mut().find(|size| **size == Size::ONE) {
        Some(single) => *single = size,
        None => shape.insert(0, size),
    }
    let sizes = g.sizes(&shape)?;
    g.add(Moves, format!("Expand({x}, {sizes})"))
}

pub fn tile(g: &mut Graph, x: Node) -> Option<Node> {
    ensure(g.rank(x) > 0)?;
    let repeats = list((0..g.rank(x)).map(|_| g.pick([1, 1, 1, 2, 3])));
    g.add(Moves, format!("Tile({x}, {repeats})"))
}

/// Takes every first, second or third element along an axis, forwards or backwards, with bounds that may be clamped.
pub fn slice(g: &mut Graph, x: Node) -> Option<Node> {
    let ((axis, size), step) = (g.axis(x)?, g.pick([1, 1, 1, 2, 3, -1, -2]));
    let (near, far) = (g.rng.i64(0..=size.most() as i64 / 3), g.rng.i64(0..=size.most() as i64 / 3));
    let (start, end) = match step > 0 {
        true => (near, g.pick([i64::MAX, -1 - far, size.most() as i64 - far])),
        false => (-1 - near, g.pick([i64::MIN, far])),
    };
    g.add(Moves, format!("Slice({x}, [{start}], [{end}], [{axis}], [{step}])"))
}

/// Splits an axis, and multiplies the parts if they are alike, as a gated layer does.
pub fn split(g: &mut Graph, x: Node) -> Option<Node> {
    let (axis, size) = g.axis(x)?;
    let size = size.fixed().filter(|&size| size > 1)?;
    let first = if g.rng.bool() { size / 2 } else { g.rng.usize(1..size) };
    let parts = g.add_all(Moves, 2, format!("Split({x}, [{first} {}], axis={axis})", size - first))?;
    if 2 * first == size && x.dtype != Bool {
        return g.add(Multiplies(1), format!("Mul({}, {})", parts[0], parts[1]));
    }
    g.rng.choice(parts)
}

pub fn pad(g: &mut Graph, x: Node) -> Option<Node> {
    ensure(x.dtype != Bool)?;
    let ((axis, size), mode) = (g.axis(x)?, g.pick(["constant", "constant", "edge", "reflect", "wrap"]));
    let least = size.least() as i64;
    let amounts = match mode {
        "constant" => -(least / 3).min(2)..5,
        _ => g.shape(x).iter().all(|size| size.least() > 0).then_some(0..least.min(5))?,
    };
    let (before, after, fill) = (g.rng.i64(amounts.clone()), g.rng.i64(amounts), g.pick([0.0, 0.0, 2.0]));
    let fill = if mode == "constant" { g.number(x.dtype, fill)?.to_string() } else { "_".into() };
    g.add(Moves, format!("Pad({x}, [{before} {after}], {fill}, [{axis}], mode={mode})"))
}

pub fn concat(g: &mut Graph, x: Node) -> Option<Node> {
    let ((axis, _), mut shape, mut parts) = (g.axis(x)?, g.shape(x), vec![x.to_string()]);
    for _ in 0..g.pick([1, 1, 1, 2, 2, 9]) {
        if g.rng.bool() {
            shape[axis] = g.any_size();
        }
        parts.push(g.operand(x.dtype, &shape)?.to_string());
    }
    g.rng.shuffle(&mut parts);
    g.add(Moves, format!("Concat({}, axis={axis})", parts.join(", ")))
}

/// Indices into an axis of this size, from either end.
fn indices(g: &mut Graph, shape: &[Size], size: Size) -> Option<Node> {
    let (least, dtype, is_constant) = (size.least() as i32, g.pick([I64, I64, I32]), g.rng.bool());
    ensure(least > 0)?;
    g.leaf(dtype, shape, is_constant, |rng, _, _| rng.i32(-least..least).into())
}

pub fn gather(g: &mut Graph, x: Node) -> Option<Node> {
    let ((axis, size), count) = (g.axis(x)?, g.any_size());
    let rank = g.pick([0, 1, 1, 2]);
    let indices = indices(g, &[count, 2.into()][..rank], size)?;
    g.add(Moves, format!("Gather({x}, {indices}, axis={axis})"))
}

pub fn gather_elements(g: &mut Graph, x: Node) -> Option<Node> {
    let ((axis, size), mut shape) = (g.axis(x)?, g.shape(x));
    shape[axis] = g.any_size();
    let indices = indices(g, &shape, size)?;
    g.add(Moves, format!("GatherElements({x}, {indices}, axis={axis})"))
}

pub fn scatter(g: &mut Graph, x: Node) -> Option<Node> {
    let ((axis, size), mut shape) = (g.axis(x)?, g.shape(x));
    // Without a reduction, ONNX allows no index twice.
    let reduction = if wide(x).is_some_and(|dtype| dtype != F16) { g.pick(["none", "add", "max"]) } else { "none" };
    shape[axis] = if reduction == "none" { Size::ONE } else { g.any_size() };
    let (indices, updates) = (indices(g, &shape, size)?, g.operand(x.dtype, &shape)?);
    let rule = if reduction == "add" { Adds(1 + shape[axis].most()) } else { Moves };
    g.add(rule, format!("ScatterElements({x}, {indices}, {updates}, axis={axis}, reduction={reduction})"))
}

pub fn triangle(g: &mut Graph, x: Node) -> Option<Node> {
    ensure(g.rank(x) > 1 && wide(x).is_some_and(|dtype| dtype != F16))?;
    let (diagonal, upper) = (g.rng.i8(-2..3), g.rng.u8(..2));
    g.add(Moves, format!("Trilu({x}, {diagonal}, upper={upper})"))
}

/// Makes a size that depends on data.
pub fn compress(g: &mut Graph, x: Node) -> Option<Node> {
    let (axis, size) = g.axis(x)?;
    ensure(g.one_in(3))?;
    let kept = g.random(Bool, &[size], false)?;
    g.add(Moves, format!("Compress({x}, {kept}, axis={axis})"))
}
