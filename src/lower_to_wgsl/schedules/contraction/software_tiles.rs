//! Chooses the direct schedule's tile for a software rasteriser, by a model of what lavapipe's code costs.
//!
//! A workgroup is one SIMD vector, laid along one axis of the result. An operand that varies along that axis is
//! gathered, and the other's loads are scalar. The best tile uses each gathered element, and each scalar one, many times.

use super::direct::{Direct, Tiling};
use super::problem::{Axis, Problem, Side};
use crate::lower_to_wgsl::schedules::SOFTWARE_LANES;

fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(default)
}

/// What things cost, in cycles.
struct Costs {
    gather: f64,
    scalar_load: f64,
    padding: f64,
    multiply_add: f64,
    carry: f64,
    iteration: f64,
    store: f64,
    workgroup: f64,
    most_sums: i64,
    most_products: i64,
}

const TILES: [i64; 13] = [1, 2, 3, 4, 5, 6, 7, 8, 12, 14, 16, 28, 32];

pub(super) fn choose(problem: Problem) -> Direct {
    let costs = Costs {
        gather: knob("GATHER", 20.0),
        scalar_load: knob("SCALAR", 2.0),
        padding: knob("PADDING", 1.0),
        multiply_add: 0.6,
        carry: knob("CARRY", 2.0),
        iteration: 20.0,
        store: knob("STORE", 30.0),
        workgroup: 200.0,
        most_sums: knob("SUMS", 64.0) as i64,
        most_products: knob("PRODUCTS", 600.0) as i64,
    };
    let (axes, summed) = (problem.merged_axes(), problem.summed());
    let plain = axes.iter().map(|axis| Tiling { axis: axis.clone(), lanes: 1, tile: 1 }).collect();
    let mut candidate = Direct { problem, tilings: plain, taps: 0, unroll: 1, slices: 1, held: Side::Rhs };
    let mut best = (f64::INFINITY, candidate.tilings.clone(), 0, 1, Side::Rhs);
    for lane_axis in 0..axes.len() {
        candidate.held =
            if candidate.problem.reads(Side::Rhs, axes[lane_axis].loops[0]) { Side::Rhs } else { Side::Lhs };
        for tiles in tile_shapes(&axes, costs.most_sums) {
            for (position, (tiling, tile)) in candidate.tilings.iter_mut().zip(tiles).enumerate() {
                (tiling.lanes, tiling.tile) = (if position == lane_axis { SOFTWARE_LANES } else { 1 }, tile);
            }
            for (taps, unroll) in (0..=summed.len()).flat_map(|taps| [1, 2, 4, 8].map(|unroll| (taps, unroll))) {
                (candidate.taps, candidate.unroll) = (taps, unroll);
                if let Some(cycles) = cycles(&candidate, &summed, lane_axis, &costs).filter(|&cycles| cycles < best.0) {
                    best = (cycles, candidate.tilings.clone(), taps, unroll, candidate.held);
                }
            }
        }
    }
    (_, candidate.tilings, candidate.taps, candidate.unroll, candidate.held) = best;
    if let Ok(force) = std::env::var("FORCE") {
        let numbers: Vec<i64> = force.split(',').map(|n| n.parse().unwrap()).collect();
        (candidate.taps, candidate.unroll) = (numbers[1] as usize, numbers[2]);
        candidate.held =
            if candidate.problem.reads(Side::Rhs, axes[numbers[0] as usize].loops[0]) { Side::Rhs } else { Side::Lhs };
        for (position, tiling) in candidate.tilings.iter_mut().enumerate() {
            (tiling.lanes, tiling.tile) = (if position == numbers[0] as usize { 8 } else { 1 }, numbers[3 + position]);
        }
    }
    log::debug!(
        "{}: {:?} taps {} unroll {} est {:.3} ms",
        candidate.problem.name(),
        candidate.tilings.iter().map(|t| (t.axis.typical, t.lanes, t.tile)).collect::<Vec<_>>(),
        candidate.taps,
        candidate.unroll,
        best.0 / 7e6
    );
    candidate
}

/// The tiles of at most `most_sums` results, along the three axes that gain most.
fn tile_shapes(axes: &[Axis], most_sums: i64) -> Vec<Vec<i64>> {
    axes.iter().enumerate().fold(vec![Vec::new()], |shapes, (position, axis)| {
        let longest = if position + 3 < axes.len() { 1 } else { axis.typical };
        let extend = |shape: &Vec<i64>| {
            let room = (most_sums / shape.iter().product::<i64>()).min(longest);
            TILES
                .into_iter()
                .filter(|&tile| tile <= room)
                .map(|tile| [&shape[..], &[tile]].concat())
                .collect::<Vec<_>>()
        };
        shapes.iter().flat_map(extend).collect()
    })
}

/// The estimated time of the whole kernel, or `None` if its loop would be too large to compile quickly.
fn cycles(schedule: &Direct, summed: &[usize], lane_axis: usize, costs: &Costs) -> Option<f64> {
    let Direct { problem, tilings, unroll, .. } = schedule;
    let (looped, taps) = summed.split_at(summed.len() - schedule.taps);
    // The number of values that each loop takes in one iteration.
    let mut spans = vec![1; problem.extents.len()];
    tilings.iter().for_each(|tiling| spans[tiling.axis.loops[tiling.axis.loops.len() - 1]] = tiling.tile);
    for &tap in taps {
        spans[tap] = problem.extents[tap].as_constant()?.max(1);
    }
    let depth = problem.typical_count(looped);
    match looped.last() {
        Some(&last) if *unroll <= depth => spans[last] = *unroll,
        _ if *unroll > 1 => return None,
        _ => {}
    }
    let sums: i64 = tilings.iter().map(|tiling| tiling.tile).product();
    let products = spans.iter().fold(1i64, |product, &span| product.saturating_mul(span));
    if products > costs.most_products {
        return None;
    }

    let lanes = &tilings[lane_axis];
    let mut iteration = products as f64 * costs.multiply_add + sums as f64 * costs.carry + costs.iteration;
    for side in Side::BOTH {
        let operand = problem.operand(side);
        let loads = operand.digits.iter().map(|digit| distinct_values(digit, &spans)).product::<i64>() as f64;
        let padding = if operand.is_padded { costs.padding } else { 0.0 };
        let is_gathered = problem.reads(side, lanes.axis.loops[0]);
        // Packed weights come in pairs, which halves the gathers.
        let is_paired = lanes.tile % 2 == 0 && !operand.is_padded;
        iteration += loads
            * (padding
                + if is_gathered { costs.gather * if is_paired { 0.6 } else { 1.0 } } else { costs.scalar_load });
    }
    let blocks = |tiling: &Tiling| {
        let (extent, block) = (tiling.axis.typical as f64, (tiling.lanes * tiling.tile) as f64);
        // An unknown extent ends in the middle of a block, on average.
        if tiling.axis.extent.as_constant().is_some() {
            (extent / block).ceil()
        } else {
            (extent / block + 0.5).max(1.0)
        }
    };
    let workgroups: f64 = tilings.iter().map(blocks).product();
    let workgroup = iteration * depth as f64 / *unroll as f64 + sums as f64 * costs.store + costs.workgroup;
    // A few workgroups more than there are stand for the cores that wait for the last one.
    Some((workgroups + 1.0) * workgroup)
}

/// How many values an index takes as each of its loops takes `spans` values. Overlapping windows make it fewer.
fn distinct_values(digit: &[(usize, i64)], spans: &[i64]) -> i64 {
    let moving = digit.iter().filter(|&&(index, _)| spans[index] > 1);
    let step = moving.clone().fold(0, |step, &(_, speed)| crate::ir::expr::common_divisor(step, speed)).max(1);
    let reach: i64 = moving
        .clone()
        .map(|&(index, speed)| (spans[index] - 1).saturating_mul(speed / step))
        .fold(1, i64::saturating_add);
    reach.min(moving.map(|&(index, _)| spans[index]).product())
}
