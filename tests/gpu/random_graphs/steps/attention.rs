//! Attention, in the forms that exporters write it.

use gridloom::DType::{Bool, F32};

use super::float;
use super::products::{multiply, project, swap_last_axes};
use crate::random_graphs::graph::{Graph, Node};
use crate::random_graphs::rounding::Rule::*;
use crate::random_graphs::size::{Size, divisors, large_size};

/// Attends from `x` to keys and values of any length, which have fewer heads if `x` has any.
pub fn attend(g: &mut Graph, x: Node) -> Option<Node> {
    let (dtype, mut shape) = (float(x)?, g.shape(x));
    let rank = Some(shape.len()).filter(|rank| (2..=4).contains(rank))?;
    if rank == 4 && g.rng.bool() {
        shape[1] = g.rng.choice(divisors(shape[1].fixed()?))?.into();
    }
    match g.rng.u8(..4) {
        0 => shape[rank - 2] = g.any_size(),
        1 => shape[rank - 2] = large_size(&mut g.rng).into(),
        _ => {}
    }
    let keys = g.operand(dtype, &shape)?;
    if g.one_in(4) {
        shape[rank - 1] = g.any_size();
    }
    let values = g.operand(dtype, &shape)?;
    attention(g, x, [keys, values])
}

/// A whole layer on a batch of sequences: it projects, splits into heads, attends, and joins the heads again.
pub fn attend_with_projections(g: &mut Graph, x: Node) -> Option<Node> {
    let (dtype, [batch, length, depth]) = (float(x)?, <[Size; 3]>::try_from(g.shape(x)).ok()?);
    let (heads, width) = (g.pick([1, 2, 3, 4]), g.pick([3, 4, 8, 16, 32]));
    let shared_heads = g.rng.choice(divisors(heads))?;
    let shrink = g.number(dtype, 1.0 / ((depth.most() as f64).sqrt() as usize).next_power_of_two() as f64)?;
    let x = g.add(Multiplies(1), format!("Mul({x}, {shrink})"))?;
    let mut split = |heads: usize| {
        let projected = project(g, x, (heads * width).into())?;
        let split = g.reshape(projected, &[batch, length, heads.into(), width.into()])?;
        g.add(Moves, format!("Transpose({split}, perm=[0 2 1 3])"))
    };
    let (queries, keys, values) = (split(heads)?, split(shared_heads)?, split(shared_heads)?);
    let attended = attention(g, queries, [keys, values])?;
    let joined = g.add(Moves, format!("Transpose({attended}, perm=[0 2 1 3])"))?;
    g.reshape(joined, &[batch, length, (heads * width).into()])
}

fn attention(g: &mut Graph, mut queries: Node, mut memory: [Node; 2]) -> Option<Node> {
    if g.one_in(3) {
        let past = g.any_size();
        memory = [after_cache(g, memory[0], past)?, after_cache(g, memory[1], past)?];
    }
    let (keys, values) = (repeat_heads(g, memory[0], queries)?, repeat_heads(g, memory[1], queries)?);
    let mut keys = swap_last_axes(g, keys)?;
    let (scale, place) = (g.pick([0.125, 0.25, 0.177]), g.rng.u8(..5));
    let scale = g.number(queries.dtype, scale)?;
    let scaled = |g: &mut Graph, x: Node| g.add(Multiplies(1), format!("Mul({x}, {scale})"));
    if place < 2 {
        queries = scaled(g, queries)?;
    }
    if place == 1 {
        keys = scaled(g, keys)?;
    }
    let scores = multiply(g, queries, keys)?;
    let scores = match place {
        2 => scaled(g, scores)?,
        3 => {
            let root = g.number(queries.dtype, 8.0)?;
            g.add(Smooth(0.125), format!("Div({scores}, {root})"))?
        }
        _ => scores,
    };
    let scores = if g.one_in(4) { scores } else { mask(g, scores)? };
    let mut weights = g.add(Smooth(2.1), format!("Softmax({scores}, axis=-1)"))?;
    if !g.one_in(3) {
        let (is_nan, zero) = (g.add(Moves, format!("IsNaN({weights})"))?, g.number(weights.dtype, 0.0)?);
        weights = g.add(Moves, format!("Where({is_nan}, {zero}, {weights})"))?;
    }
    // Each row of weights sums to 1, and each weight's error is in proportion to it, so they count as few terms.
    g.add(Transforms(2), format!("MatMul({weights}, {values})"))
}

fn after_cache(g: &mut Graph, new: Node, past: Size) -> Option<Node> {
    let mut shape = g.shape(new);
    let axis = shape.len() - 2;
    shape[axis] = past;
    let cache = g.random(new.dtype, &shape, false)?;
    g.add(Moves, format!("Concat({cache}, {new}, axis=-2)"))
}

/// Gives `x` as many heads as the queries have.
fn repeat_heads(g: &mut Graph, x: Node, queries: Node) -> Option<Node> {
    let (&[batch, shared, length, width], &[_, heads, ..]) = (&g.shape(x)[..], &g.shape(queries)[..]) else {
        return Some(x);
    };
    if shared == heads || (shared == Size::ONE && g.rng.bool()) {
        return Some(x);
    }
    let grouped = g.add(Moves, format!("Unsqueeze({x}, [2])"))?;
    let sizes = g.sizes(&[batch, shared, (heads.most() / shared.most()).into(), length, width])?;
    let repeated = g.add(Moves, format!("Expand({grouped}, {sizes})"))?;
    g.reshape(repeated, &[batch, heads, length, width])
}

/// Hides some of the scores, by a sum or by a choice. Some masks hide whole rows, and some the start of a row.
fn mask(g: &mut Graph, scores: Node) -> Option<Node> {
    let (dtype, mut shape) = (scores.dtype, g.shape(scores));
    let (last, columns) = (shape.len() - 1, *shape.last()?);
    shape[..last].iter_mut().for_each(|size| *size = if g.one_in(3) { Size::ONE } else { *size });
    let (rows, pattern, is_constant) = (shape[last - 1], g.rng.u8(..4), g.one_in(3));
    let is_seen = move |rng: &mut fastrand::Rng, run: usize, at: usize| {
        let (height, width) = (rows.0[run], columns.0[run]);
        let (row, column) = (at / width % height, at % width);
        match pattern {
            0 => column + height <= row + width,
            1 => column >= width * 3 / 4,
            2 => row % 3 != 1 && rng.bool(),
            _ => rng.bool(),
        }
    };
    let hidden = if dtype == F32 { g.pick([f64::NEG_INFINITY, f32::MIN.into(), -1000.0]) } else { f64::NEG_INFINITY };
    if g.rng.bool() {
        let mask =
            g.leaf(dtype, &shape, is_constant, |rng, run, at| if is_seen(rng, run, at) { 0.0 } else { hidden })?;
        return g.add(Adds(1), format!("Add({scores}, {mask})"));
    }
    let seen = g.leaf(Bool, &shape, is_constant, |rng, run, at| is_seen(rng, run, at).into())?;
    let hidden = g.number(dtype, hidden)?;
    if g.rng.bool() {
        return g.add(Moves, format!("Where({seen}, {scores}, {hidden})"));
    }
    let zero = g.number(dtype, 0.0)?;
    let mask = g.add(Moves, format!("Where({seen}, {zero}, {hidden})"))?;
    g.add(Adds(1), format!("Add({scores}, {mask})"))
}
