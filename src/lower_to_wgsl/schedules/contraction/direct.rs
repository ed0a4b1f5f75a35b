//! The direct schedule: each invocation keeps a tile of sums in registers, and loads its operands itself.
//!
//! It serves every contraction on a software rasteriser, and on hardware those with too little reuse for workgroup
//! memory to pay: matrix-vector products and depthwise convolutions. With its taps written out, overlapping windows of
//! a tile share their loads.

use rustc_hash::FxHashMap;

use super::ContractionSchedule;
use super::problem::{Axis, Problem, Side};
use crate::Target;
use crate::ir::expr::{delinearize, element_count};
use crate::ir::{Expr, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::{Index, Kernel};
use crate::lower_to_wgsl::packing::Blocking;
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::cooperate::Team;
use crate::lower_to_wgsl::schedules::{
    Launch, RUN, Schedule, plain_workgroup_size, power_of_two_above, power_of_two_below,
};

/// How one axis of the result is shared out.
#[derive(Clone, Debug)]
pub(super) struct Tiling {
    pub axis: Axis,
    /// The invocations of a workgroup along it.
    pub lanes: i64,
    /// The consecutive results that each of those computes.
    pub tile: i64,
}

impl Tiling {
    fn block(&self) -> i64 {
        self.lanes * self.tile
    }
}

pub(super) struct Direct {
    pub problem: Problem,
    /// Outermost first.
    pub tilings: Vec<Tiling>,
    /// How many of the last summed loops are written out.
    pub taps: usize,
    /// How many steps of the other summed loops make one iteration.
    pub unroll: i64,
    /// The invocations that share each sum.
    pub slices: i64,
    /// The operand that an iteration loads first and holds, while the other's elements come and go.
    pub held: Side,
}

impl Direct {
    /// Lays the invocations along the last axes, for coalesced access, and gives spare ones a slice of the sum.
    pub fn for_hardware(problem: Problem, target: &Target, choices: Choices<'_>) -> Self {
        /// About how many invocations keep a GPU busy.
        const BUSY: i64 = 1 << 15;
        const MOST_TAPS: i64 = 49;
        let (mut axes, summed) = (problem.merged_axes(), problem.summed());
        // A thin matrix product goes along its wide side.
        if !problem.parallel().any(|index| problem.slides(index)) {
            axes.sort_by_key(|axis| axis.typical >= 16);
        }
        let (results, depth) = (
            axes.iter().fold(1i64, |all, axis| all.saturating_mul(axis.typical)),
            problem.axis(summed.clone()).typical,
        );
        let size = plain_workgroup_size(target);
        let unroll = problem.steps_together().max(4);
        let most_slices = power_of_two_below(depth / unroll / 2).min(if results < 16 { size } else { size / 4 }).max(1);
        let slices = power_of_two_below(BUSY * RUN / results).min(most_slices);
        let slices = choices.choose(
            "slices",
            slices,
            [slices * 2, slices / 2, slices / 4].map(|other| other.clamp(1, most_slices)),
        );
        let is_tap_count =
            |taps: &usize| problem.axis(summed[summed.len() - taps..].to_vec()).extent.is_at_most(MOST_TAPS);
        let taps = if slices == 1 { (1..=summed.len()).rfind(is_tap_count).unwrap_or(0) } else { 0 };

        let (mut spare_lanes, mut spare_tile) = (size / slices, if slices == 1 { 16 } else { 8 });
        let mut tilings = Vec::new();
        for axis in axes.into_iter().rev() {
            let shares_loads =
                axis.loops.iter().all(|&index| Side::BOTH.iter().any(|&side| !problem.reads(side, index)));
            let tile = if tilings.is_empty() || (shares_loads && axis.typical <= 8) {
                axis.typical.min(RUN).min(spare_tile)
            } else {
                1
            };
            let lanes = power_of_two_above((axis.typical - 1) / tile + 1).min(spare_lanes);
            (spare_lanes, spare_tile) = (spare_lanes / lanes, spare_tile / tile);
            tilings.insert(0, Tiling { axis, lanes, tile });
        }
        Self { problem, tilings, taps, unroll: if taps == 0 { unroll } else { 1 }, slices, held: Side::Rhs }
    }

    /// A workgroup's block along each axis. Consecutive ones share a part of the larger operand, so that only the smaller
    /// one is read over and over, from the cache.
    fn block_index(&self, workgroup: &Expr, blocks: &[Expr]) -> Vec<Expr> {
        let larger = self.problem.larger_side();
        let mut order: Vec<usize> = (0..blocks.len()).collect();
        order.sort_by_key(|&axis| !self.problem.reads(larger, self.tilings[axis].axis.loops[0]));
        let digits = delinearize(workgroup, &order.iter().map(|&axis| blocks[axis].clone()).collect::<Vec<_>>());
        let mut index = digits.clone();
        order.into_iter().zip(digits).for_each(|(axis, digit)| index[axis] = digit);
        index
    }

    /// Adds to `sums` the products at `items` of the looped axis, for every tap.
    fn accumulate(
        &self,
        kernel: &mut Kernel<'_>,
        tile: &[Index],
        [looped, taps]: &[Axis; 2],
        items: &[Expr],
        sums: &[Value],
    ) -> Vec<Value> {
        let mut steps = Vec::new();
        for item in items {
            for tap in 0..taps.extent.constant_term() {
                let mut step = self.problem.origin();
                looped.set(kernel, &mut step, item);
                taps.set(kernel, &mut step, &tap.into());
                steps.push(step);
            }
        }
        let along_sum = |point: &Index| -> Vec<Index> {
            steps.iter().map(|step| point.iter().zip(step).map(|(a, b)| a + b).collect()).collect()
        };
        let (held_groups, streamed_groups) = (self.sharing(self.held, tile), self.sharing(self.held.other(), tile));

        let held_points: Vec<Index> = held_groups.iter().flat_map(|group| along_sum(&tile[group[0]])).collect();
        let held = self.problem.load(kernel, self.held, &held_points);
        let mut held_by_sum = vec![&held[..0]; tile.len()];
        for (group, values) in held_groups.iter().zip(held.chunks(steps.len().max(1))) {
            group.iter().for_each(|&sum| held_by_sum[sum] = values);
        }
        // A few sums at a time take all their products, so that each leaves its register only once.
        let mut sums = sums.to_vec();
        for groups in streamed_groups.chunks(4) {
            let points: Vec<Index> = groups.iter().flat_map(|group| along_sum(&tile[group[0]])).collect();
            let streamed = self.problem.load(kernel, self.held.other(), &points);
            for (group, values) in groups.iter().zip(streamed.chunks(steps.len().max(1))) {
                for &sum in group {
                    let operands = [(values, group.len()), (held_by_sum[sum], held_groups[0].len())];
                    sums[sum] = add_scaled_products(kernel, sums[sum], operands)
                        .unwrap_or_else(|| self.add_products(kernel, sums[sum], values, held_by_sum[sum]));
                }
            }
        }
        sums
    }

    /// `sum` plus the dot product.
    fn add_products(&self, kernel: &mut Kernel<'_>, sum: Value, lhs: &[Value], rhs: &[Value]) -> Value {
        let is_apart = self.problem.is_deep && lhs.len() > 1;
        let first = (!is_apart).then_some(sum);
        match dot_product(kernel, first, lhs, rhs) {
            Some(products) if is_apart => kernel.add(sum, products),
            total => total.unwrap_or(sum),
        }
    }

    /// The points of the tile, grouped by which elements of one operand they read.
    fn sharing(&self, side: Side, tile: &[Index]) -> Vec<Vec<usize>> {
        let (mut groups, mut by_index) = (Vec::<Vec<usize>>::new(), FxHashMap::default());
        for (sum, point) in tile.iter().enumerate() {
            let index: Vec<&Expr> = self.problem.operand(side).loops.iter().map(|&index| &point[index]).collect();
            let group = *by_index.entry(index).or_insert(groups.len());
            groups.resize(groups.len().max(group + 1), Vec::new());
            groups[group].push(sum);
        }
        groups
    }
}

/// `sum` plus the dot product of `operands`, if one of them is codes with a common scale, which is then applied once.
///
/// Each comes with the number of sums that share it. Where those are many, scaling each code once is cheaper.
fn add_scaled_products(kernel: &mut Kernel<'_>, sum: Value, operands: [(&[Value], usize); 2]) -> Option<Value> {
    let scaled = |side: usize| {
        let (weights, sharers) = operands[side];
        Some((kernel.common_scale(weights).filter(|_| sharers < weights.len() / 2)?, operands[1 - side].0))
    };
    let ((codes, scale), others) = scaled(0).or_else(|| scaled(1))?;
    let products = dot_product(kernel, None, &codes, others)?;
    Some(kernel.multiply_add(products, scale, Some(sum)))
}

/// The sum of `first`, if there is one, and of the products. `None` if that is no term at all.
fn dot_product(kernel: &mut Kernel<'_>, first: Option<Value>, lhs: &[Value], rhs: &[Value]) -> Option<Value> {
    lhs.iter().zip(rhs).fold(first, |partial, (&a, &b)| Some(kernel.multiply_add(a, b, partial)))
}

impl Schedule for Direct {
    fn name(&self) -> String {
        self.problem.name()
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { problem, tilings, slices, .. } = self;
        let blocks: Vec<Expr> = tilings.iter().map(|tiling| tiling.axis.extent.ceil_div(tiling.block())).collect();
        let lanes: Vec<Expr> = tilings.iter().map(|tiling| tiling.lanes.into()).collect();
        let (workgroups, teams) = (element_count(&blocks), element_count(&lanes).constant_term());
        let local = kernel.local_id(teams * slices);
        let team = Team { member: local.floor_div(teams), members: *slices, team: local.modulo(teams), teams };
        let block_index = self.block_index(&kernel.workgroup_id(&workgroups), &blocks);

        // The position of each of this invocation's sums along each axis.
        let mut positions: Vec<Vec<Expr>> = vec![Vec::new()];
        for ((tiling, block), lane) in tilings.iter().zip(&block_index).zip(delinearize(&team.team, &lanes)) {
            let block = kernel.named(block, &tiling.axis.extent.ceil_div(tiling.block()));
            let first = block * tiling.block() + lane * tiling.tile;
            let first = &first;
            positions = positions
                .iter()
                .flat_map(|outer| (0..tiling.tile).map(move |within| [&outer[..], &[first + within]].concat()))
                .collect();
        }
        let point_at = |positions: &Vec<Expr>| {
            let mut point = problem.origin();
            tilings.iter().zip(positions).for_each(|(tiling, position)| tiling.axis.set(kernel, &mut point, position));
            point
        };
        let tile: Vec<Index> = positions.iter().map(point_at).collect();

        let mut looped = problem.summed();
        let taps = looped.split_off(looped.len() - self.taps);
        let summed = [problem.axis(looped), problem.axis(taps)];
        let zeros = vec![kernel.constant(problem.element, 0); tile.len()];
        let sums = team.sweep(kernel, (&summed[0].extent, self.unroll, 1), &zeros, &mut |kernel, items, sums| {
            self.accumulate(kernel, &tile, &summed, items, sums)
        });
        let sums =
            team.combine(kernel, sums, |kernel, a, b| a.iter().zip(b).map(|(&a, &b)| kernel.add(a, b)).collect());

        let axes: Vec<&Axis> = tilings.iter().map(|tiling| &tiling.axis).collect();
        let is_first = kernel.is_in_range(&team.member, &1.into());
        let sums: Vec<_> = positions.into_iter().zip(sums).collect();
        kernel.when(is_first, |kernel| problem.store(kernel, region, outputs, &axes, &sums));
        Launch { workload: workgroups, tile: 1, workgroup_size: teams * slices }
    }
}

impl ContractionSchedule for Direct {
    fn blocking(&self, side: Side) -> Blocking {
        let own =
            self.tilings.iter().filter(|tiling| tiling.axis.loops.iter().all(|&index| self.problem.reads(side, index)));
        match own.max_by_key(|tiling| tiling.block()) {
            Some(widest) => self.problem.blocking(side, &widest.axis.loops, widest.block()),
            None => self.problem.blocking(side, &[], 1),
        }
    }
}
