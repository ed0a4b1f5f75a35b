//! Chooses the direct schedule's tile for a software rasteriser, by a model of what lavapipe's code costs.
//!
//! A workgroup is one SIMD vector, laid along one axis of the result. An operand that varies along that axis is
//! gathered, and the other's loads are scalar. A good tile uses each element that it loads many times, and yet has a
//! loop that fits the processor's instruction cache, since every load is a dozen instructions or more.

use super::direct::{Direct, Tiling};
use super::problem::{Axis, Operand, Problem, Side};
use crate::ir::expr::common_divisor;
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::schedules::SOFTWARE_LANES;

// What things cost, in cycles, as fitted to timings of many tiles on lavapipe 26.2.
const GATHER: f64 = 14.5;
const SCALAR_LOAD: f64 = 3.9;
const PADDING: f64 = 0.75;
const MULTIPLY_ADD: f64 = 0.63;
/// One step of unpacking or decoding a narrow element.
const DECODE: f64 = 0.55;
/// Carrying one sum to the next iteration.
const CARRY: f64 = 2.6;
const ITERATION: f64 = 20.0;
/// Finishing and storing one sum.
const STORE: f64 = 41.0;
const WORKGROUP: f64 = 200.0;
/// An iteration that takes longer than this no longer runs from the cache of decoded instructions.
const CACHED_ITERATION: f64 = 730.0;
/// What each cycle beyond that costs on top.
const UNCACHED: f64 = 1.8;

/// Limits on a kernel's size, and so on the time that the driver takes to compile it.
const MOST_SUMS: i64 = 64;
const MOST_PRODUCTS: i64 = 600;

const TILES: [i64; 13] = [1, 2, 3, 4, 5, 6, 7, 8, 12, 14, 16, 28, 32];

/// How many of the tiles that the model ranks best are offered to tuning.
const OFFERED_TILES: usize = 12;

/// The parameters that are searched.
#[derive(Clone, Copy, Debug)]
struct Candidate<'a> {
    lane_axis: usize,
    tiles: &'a [i64],
    taps: usize,
    unroll: i64,
}

pub(super) fn choose(problem: Problem, choices: Choices<'_>) -> Direct {
    let (axes, summed) = (problem.merged_axes(), problem.summed());
    let tile_shapes = tile_shapes(&axes);
    let unrolls = [1, 2, 4, 8, 16, 32].into_iter().filter(|&unroll| unroll <= 8.max(problem.steps_together() * 4));
    let loops: Vec<_> = (0..=summed.len()).flat_map(|taps| unrolls.clone().map(move |unroll| (taps, unroll))).collect();
    let tilings = (0..axes.len()).flat_map(|lane_axis| tile_shapes.iter().map(move |tiles| (lane_axis, tiles)));
    let timed = tilings.flat_map(|(lane_axis, tiles)| {
        let candidates = loops.iter().map(move |&(taps, unroll)| Candidate { lane_axis, tiles, taps, unroll });
        candidates.filter_map(|candidate| Some((candidate.cycles(&problem, &axes, &summed)?, candidate)))
    });
    let mut candidates: Vec<_> = timed.collect();
    let single = Candidate { lane_axis: 0, tiles: &[], taps: 0, unroll: 1 };
    let best = candidates.iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(single, |&(_, best)| best);
    let next_best = std::iter::once_with(|| {
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        candidates.iter().map(|&(_, candidate)| candidate).take(OFFERED_TILES).collect::<Vec<_>>()
    });
    let best = choices.choose("tile", best, next_best.flatten());
    let is_gathered = |side| axes.get(best.lane_axis).is_some_and(|axis| problem.reads(side, axis.loops[0]));
    let held = if is_gathered(Side::Rhs) { Side::Rhs } else { Side::Lhs };
    let tilings = axes.into_iter().enumerate().map(|(position, axis)| Tiling {
        axis,
        lanes: best.lanes(position),
        tile: best.tiles[position],
    });
    Direct { tilings: tilings.collect(), problem, taps: best.taps, unroll: best.unroll, slices: 1, held }
}

/// The tiles to try, which extend along the last three axes.
fn tile_shapes(axes: &[Axis]) -> Vec<Vec<i64>> {
    axes.iter().enumerate().fold(vec![Vec::new()], |shapes, (position, axis)| {
        let longest = if position + 3 < axes.len() { 1 } else { axis.typical };
        let extend = |shape: &Vec<i64>| {
            let room = (MOST_SUMS / shape.iter().product::<i64>()).min(longest);
            TILES
                .into_iter()
                .filter(|&tile| tile <= room)
                .map(|tile| [&shape[..], &[tile]].concat())
                .collect::<Vec<_>>()
        };
        shapes.iter().flat_map(extend).collect()
    })
}

impl Candidate<'_> {
    fn lanes(&self, axis: usize) -> i64 {
        if axis == self.lane_axis { SOFTWARE_LANES } else { 1 }
    }

    /// How many values each loop takes in one iteration of one lane. `None` if they cannot be written out so.
    fn spans(&self, problem: &Problem, axes: &[Axis], looped: &[usize], taps: &[usize]) -> Option<Vec<i64>> {
        let mut spans = vec![1; problem.extents.len()];
        axes.iter().zip(self.tiles).for_each(|(axis, &tile)| spans[axis.loops[axis.loops.len() - 1]] = tile);
        for &tap in taps {
            spans[tap] = problem.extents[tap].as_constant()?.max(1);
        }
        match *looped {
            _ if self.unroll == 1 => {}
            [only] if self.unroll <= problem.typical_count(looped) => spans[only] = self.unroll,
            [_, .., last] if problem.extents[last].modulo(self.unroll) == 0 => spans[last] = self.unroll,
            _ => return None,
        }
        Some(spans)
    }

    /// The estimated time of the whole kernel, unless it would be too large.
    fn cycles(&self, problem: &Problem, axes: &[Axis], summed: &[usize]) -> Option<f64> {
        let (looped, taps) = summed.split_at(summed.len() - self.taps);
        let spans = self.spans(problem, axes, looped, taps)?;
        let products = spans
            .iter()
            .try_fold(1i64, |product, &span| product.checked_mul(span))
            .filter(|&products| products <= MOST_PRODUCTS)?;
        let sums = self.tiles.iter().product::<i64>() as f64;

        let mut iteration = products as f64 * MULTIPLY_ADD + sums * CARRY + ITERATION;
        for side in Side::BOTH {
            let operand = problem.operand(side);
            let elements = operand.digits.iter().map(|digit| distinct_values(digit, &spans)).product::<i64>();
            // A loop that a view splits moves several digits.
            let elements = elements.min(operand.loops.iter().map(|&index| spans[index]).product()) as f64;
            let steps: i64 = summed.iter().map(|&index| spans[index]).product();
            let loads = elements / elements_in_load(operand, &spans, summed) as f64
                + operand.companions as f64 * (elements / steps as f64 / 2.0).ceil();
            let is_gathered = problem.reads(side, axes[self.lane_axis].loops[0]);
            let decoding = operand.decoding + i64::from(operand.bits < 32);
            iteration += loads * if is_gathered { GATHER } else { SCALAR_LOAD }
                + elements * (decoding as f64 * DECODE + if operand.is_padded { PADDING } else { 0.0 });
        }
        iteration += (iteration - CACHED_ITERATION).max(0.0) * UNCACHED;

        let blocks = |(position, axis): (usize, &Axis)| {
            let block = self.lanes(position) * self.tiles[position];
            // An unknown extent ends in the middle of a block, on average, but is often a multiple of a power of two.
            let (blocks, waste) =
                (axis.typical as f64 / block as f64, if block.count_ones() == 1 { 0.25 } else { 0.75 });
            if axis.extent.as_constant().is_some() { blocks.ceil() } else { (blocks + waste).max(1.0) }
        };
        let workgroups: f64 = axes.iter().enumerate().map(blocks).product();
        let iterations = problem.typical_count(looped) as f64 / self.unroll as f64;
        // One workgroup more stands for the time that the other cores wait for the last.
        Some((workgroups + 1.0) * (iteration * iterations + sums * STORE + WORKGROUP))
    }
}

/// How many of an operand's elements one load brings: aligned neighbours come as one 64-bit word.
fn elements_in_load(operand: &Operand, spans: &[i64], summed: &[usize]) -> i64 {
    let most = (64 / operand.bits).max(1);
    if !operand.is_packed {
        let Some(&index) = operand.loops.iter().find(|&&index| operand.strides[index] == 1) else { return 1 };
        let others = operand.strides.iter().filter(|&&stride| stride != 1);
        return others.fold(common_divisor(most, spans[index]), |run, &stride| common_divisor(run, stride));
    }
    let along_sum = summed.last().map_or(1, |&index| common_divisor(operand.steps_together, spans[index]));
    let abreast = operand.loops.iter().filter(|index| !summed.contains(index));
    let abreast = abreast.map(|&index| common_divisor(most, spans[index])).max().unwrap_or(1);
    if along_sum < operand.steps_together { along_sum } else { (along_sum * abreast).min(most) }
}

/// How many values an index takes as each of its loops takes `spans` values. Overlapping windows make it fewer.
fn distinct_values(digit: &[(usize, i64)], spans: &[i64]) -> i64 {
    let moving = digit.iter().filter(|&&(index, _)| spans[index] > 1);
    let step = moving.clone().fold(0, |step, &(_, speed)| common_divisor(step, speed)).max(1);
    let reach = moving
        .clone()
        .map(|&(index, speed)| (spans[index] - 1).saturating_mul(speed / step))
        .fold(1, i64::saturating_add);
    reach.min(moving.map(|&(index, _)| spans[index]).product())
}
