//! Matrix products.

use gridloom::DType::{F32, U8};

use super::{ensure, float, wide};
use crate::random_graphs::graph::{Graph, Node, list};
use crate::random_graphs::rounding::Rule::*;
use crate::random_graphs::size::{Size, large_size, random_size, volume};

/// The most products in one operator, which keeps the evaluator quick.
pub const MOST_PRODUCTS: usize = 1 << 20;

fn columns(g: &mut Graph) -> Size {
    if g.one_in(3) { large_size(&mut g.rng) } else { random_size(&mut g.rng) }.into()
}

/// The product of two nodes whose shapes suit.
pub fn multiply(g: &mut Graph, x: Node, y: Node) -> Option<Node> {
    let (left, right) = (g.shape(x), g.shape(y));
    let columns = if right.len() > 1 { right[right.len() - 1].most() } else { 1 };
    let batches = volume(&right[..right.len().saturating_sub(left.len().max(2))]);
    ensure(volume(&left) * columns * batches <= MOST_PRODUCTS)?;
    g.add(Multiplies(left.last()?.most()), format!("MatMul({x}, {y})"))
}

/// A product with weights, and perhaps a bias.
pub fn project(g: &mut Graph, x: Node, columns: Size) -> Option<Node> {
    let weights = g.weights(wide(x)?, &[*g.shape(x).last()?, columns])?;
    let product = multiply(g, x, weights)?;
    if g.rng.bool() {
        return Some(product);
    }
    let bias = g.weights(x.dtype, &[columns])?;
    g.add(Adds(1), format!("Add({product}, {bias})"))
}

pub fn linear(g: &mut Graph, x: Node) -> Option<Node> {
    let columns = columns(g);
    project(g, x, columns)
}

/// Products that share an operand: two that gate each other, and perhaps a third.
pub fn siblings(g: &mut Graph, x: Node) -> Option<Node> {
    let columns = columns(g);
    let (gate, up) = (project(g, x, columns)?, project(g, x, columns)?);
    if g.rng.bool() {
        linear(g, x)?;
    }
    let gate = g.add(Moves, format!("Abs({gate})"))?;
    let (operator, rule) = g.pick([("Mul", Multiplies(1)), ("Sub", Adds(1))]);
    g.add(rule, format!("{operator}({gate}, {up})"))
}

/// A product of two tensors that are computed, with batch axes that broadcast, or with a vector.
pub fn matmul(g: &mut Graph, x: Node) -> Option<Node> {
    let (dtype, shape) = (wide(x)?, g.shape(x));
    let (depth, batch) = (*shape.last()?, &shape[..shape.len().saturating_sub(2)]);
    let mut other: Vec<_> = batch.iter().map(|&size| if g.one_in(4) { Size::ONE } else { size }).collect();
    match g.rng.u8(..6) {
        0 => other = vec![depth],
        1 => other.extend([depth, Size::ONE]),
        2 if shape.len() > 1 => {
            let transposed = swap_last_axes(g, x)?;
            return multiply(g, x, transposed);
        }
        _ => other.extend([depth, g.any_size()]),
    }
    let y = g.operand(dtype, &other)?;
    multiply(g, x, y)
}

pub fn swap_last_axes(g: &mut Graph, x: Node) -> Option<Node> {
    let rank = g.rank(x);
    let permutation = list((0..rank - 2).chain([rank - 1, rank - 2]));
    g.add(Moves, format!("Transpose({x}, perm={permutation})"))
}

pub fn gemm(g: &mut Graph, x: Node) -> Option<Node> {
    let (dtype, shape, columns) = (float(x)?, <[Size; 2]>::try_from(g.shape(x)).ok()?, columns(g));
    ensure(volume(&shape) * columns.most() <= MOST_PRODUCTS)?;
    let [a, b] = [(); 2].map(|()| g.rng.usize(..2));
    let depth = shape[1 - a];
    let weights = g.weights(dtype, &[[depth, columns], [columns, depth]][b])?;
    let bias_rank = g.rng.usize(..=2);
    let bias = g.weights(dtype, &[shape[a], columns][2 - bias_rank..])?;
    let (alpha, beta) = (g.pick([1.0, -1.0]), g.pick([1.0, -1.0, 0.0]));
    let call = format!("Gemm({x}, {weights}, {bias}, transA={a}, transB={b}, alpha={alpha:?}, beta={beta:?})");
    g.add(Multiplies(depth.most()), call)
}

/// Each axis of `x` is summed, batched or its own, and the axes of the other operand and the result are shuffled.
pub fn einsum(g: &mut Graph, x: Node) -> Option<Node> {
    let (dtype, mut sizes, (first, _)) = (wide(x)?, g.shape(x), g.axis(x)?);
    let rank = sizes.len();
    let mut right: Vec<_> = (0..rank).filter(|&axis| axis == first || g.one_in(3)).collect();
    let summed: Vec<_> = right.iter().copied().filter(|&axis| axis == first || g.one_in(3)).collect();
    sizes.push(g.any_size());
    right.push(rank);
    ensure(volume(&sizes) <= MOST_PRODUCTS)?;
    let mut result: Vec<_> = (0..=rank).filter(|axis| !summed.contains(axis)).collect();
    g.rng.shuffle(&mut right);
    g.rng.shuffle(&mut result);
    let sizes_of = |axes: &[usize]| axes.iter().map(|&axis| sizes[axis]).collect::<Vec<_>>();
    let y = g.operand(dtype, &sizes_of(&right))?;
    let [left, right, result] = [(0..rank).collect(), right, result]
        .map(|axes| axes.iter().map(|&axis| char::from(b'a' + axis as u8)).collect::<String>());
    g.add(Multiplies(volume(&sizes_of(&summed))), format!("Einsum({x}, {y}, equation={left};{right}->{result})"))
}

/// ONNX Runtime's product with weights of 4 or 8 bits, in blocks that each have a scale.
pub fn quantized_linear(g: &mut Graph, x: Node) -> Option<Node> {
    let (dtype, shape, columns) = (float(x)?, g.shape(x), columns(g).most().max(1));
    let depth = shape.last()?.fixed().filter(|&depth| depth >= 8 && shape.len() > 1)?;
    ensure(volume(&shape) * columns <= MOST_PRODUCTS)?;
    let (bits, block) = (if dtype == F32 { g.pick([4, 4, 4, 8]) } else { 4 }, g.pick([16, 32, 32, 64, 128]));
    let blocks = depth.div_ceil(block);
    let bytes = |g: &mut Graph, shape: &[usize]| {
        let shape: Vec<Size> = shape.iter().map(|&size| size.into()).collect();
        g.leaf(U8, &shape, true, |rng, _, _| rng.u8(..).into())
    };
    let codes = bytes(g, &[columns, blocks, block * bits / 8])?;
    let unit = 0.5f64.powi(bits as i32 - 1);
    let scales = g.leaf(dtype, &[columns.into(), blocks.into()], true, |rng, _, _| unit * f64::from(rng.i8(-3..=3)))?;
    let zeros = if g.rng.bool() { bytes(g, &[columns, (blocks * bits).div_ceil(8)])?.to_string() } else { "".into() };
    // The codes stand for the weights in the bounds.
    g.entries[codes.id].node.spread = scales.spread.times((1 << bits).into());
    let attributes = format!("K={depth}, N={columns}, bits={bits}, block_size={block}");
    g.add(Multiplies(depth), format!("com.microsoft.MatMulNBits({x}, {codes}, {scales}, {zeros}, {attributes})"))
}
