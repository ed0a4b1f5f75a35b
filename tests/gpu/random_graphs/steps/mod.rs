//! The ways in which a graph grows. Each step makes a node from `x`, or nothing if it does not suit `x`.

mod attention;
mod elementwise;
mod movement;
mod products;
mod reductions;
mod windows;

use gridloom::DType::{self, Bool, F16, F32, I8, I32, I64, U8};

use self::attention::*;
use self::elementwise::*;
use self::movement::*;
use self::products::*;
use self::reductions::*;
use self::windows::*;
use super::graph::{Graph, Node};
use super::size::{Size, large_size, random_size};

type Step = fn(&mut Graph, Node) -> Option<Node>;

/// The steps that real models have most of, and those that seldom suit, are listed more than once.
#[rustfmt::skip]
pub const STEPS: &[Step] = &[
    arithmetic, arithmetic, arithmetic, rescale, piecewise, activation, of_positive, remainder, choose, logic, cast,
    requantize, transpose, transpose, reshape, reshape, broadcast, tile, slice, split, pad, concat, gather,
    gather_elements, scatter, triangle, compress, reduce, reduce, center, softmax, normalize, arg_max, top, running_sum,
    linear, linear, siblings, matmul, gemm, einsum, quantized_linear, quantized_linear, convolve, convolve, convolve,
    convolve_transposed, pool, resize, shuffle_pixels, attend, attend, attend_with_projections, attend_with_projections,
];

/// A tensor of any shape, or of one that a layer of a real model gets.
pub fn first_input(g: &mut Graph) -> Option<Node> {
    let (small, large) = (random_size(&mut g.rng), large_size(&mut g.rng));
    let (batch, side) = (Size::from(g.pick([1, 1, 1, 2, 3])), g.rng.usize(3..15));
    let shape = match g.rng.u8(..14) {
        0 => vec![g.symbol_or(large), large_size(&mut g.rng).into()],
        1 => vec![Size::ONE, g.symbol_or(1), (large * g.pick([1, 2, 4])).into()],
        2 => vec![batch, g.any_size(), large.into()],
        3 => vec![batch, g.pick([1, 2, 3, 4, 6]).into(), g.any_size(), g.pick([4, 8, 16, 20, 32, 64]).into()],
        4 | 6 | 7 => vec![batch, g.pick([3, 8, 16, 24, 48, 50, 64]).into(), g.symbol_or(side), side.into()],
        5 => vec![small.min(3).into(), g.rng.usize(500..6000).into()],
        _ => (0..g.pick([0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4])).map(|_| g.any_size()).collect(),
    };
    let dtype = if g.one_in(4) { g.pick([Bool, I8, U8, I32, I32, I64, I64]) } else { g.pick([F32, F32, F32, F16]) };
    g.random(dtype, &shape, false)
}

fn float(x: Node) -> Option<DType> {
    x.dtype.is_float().then_some(x.dtype)
}

/// A type that ONNX's sums and products take.
fn wide(x: Node) -> Option<DType> {
    matches!(x.dtype, F32 | F16 | I32 | I64).then_some(x.dtype)
}

fn ensure(holds: bool) -> Option<()> {
    holds.then_some(())
}
