//! The tiled schedule, for matrix products and convolutions (as implicit products) on hardware.
//!
//! A workgroup computes a block of rows by columns. For each slab of the sum it copies both operands' parts to
//! workgroup memory, once, with vector loads along whichever direction is contiguous. Each invocation then reads runs of
//! four from there, and multiplies them into a tile of sums in its registers.

use super::ContractionSchedule;
use super::problem::{Axis, Problem, Side};
use crate::Target;
use crate::ir::expr::{delinearize, element_count};
use crate::ir::{Expr, ScalarOp, Value};
use crate::lower_to_wgsl::kernel::{Index, Kernel};
use crate::lower_to_wgsl::packing::Blocking;
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::{Launch, Schedule, power_of_two_above};

/// The elements in a vector load.
const RUN: i64 = 4;
/// The steps of the sum between two barriers.
const SLAB: i64 = 16;
/// With fewer rows, columns or steps than this, workgroup memory does not pay.
const NARROWEST: i64 = 8;
/// About how many workgroups keep a GPU busy.
const BUSY_WORKGROUPS: i64 = 64;

/// The rows or the columns.
struct Edge {
    side: Side,
    axis: Axis,
    /// The invocations along it.
    lanes: i64,
    /// How many runs each of those computes. They are a whole block of runs apart, which avoids bank conflicts.
    runs: i64,
    /// Whether the operand is contiguous along the sum, and not along this edge.
    is_transposed: bool,
}

impl Edge {
    fn block(&self) -> i64 {
        self.lanes * self.runs * RUN
    }

    /// The places in the block of the results of invocation `lane`.
    fn places(&self, lane: &Expr) -> Vec<Expr> {
        (0..self.runs * RUN).map(|place| (lane + place / RUN * self.lanes) * RUN + place % RUN).collect()
    }
}

pub(super) struct Tiled {
    problem: Problem,
    batch: Axis,
    summed: Axis,
    /// The rows, and then the columns, along which the result is contiguous.
    edges: [Edge; 2],
}

impl Tiled {
    /// `None` if the problem is too thin, or the target too small.
    pub fn new(problem: Problem, target: &Target) -> Option<Self> {
        let (batch, summed) = (problem.batch_axis(), problem.axis(problem.summed()));
        let columns = if problem.reads(Side::Rhs, problem.parallel().last()?) { Side::Rhs } else { Side::Lhs };
        let mut edges = [columns.other(), columns].map(|side| {
            let axis = problem.own_axis(side);
            let is_contiguous =
                |axis: &Axis| axis.loops.last().is_some_and(|&index| problem.operand(side).strides[index] == 1);
            let is_transposed = !problem.operand(side).is_packed && !is_contiguous(&axis) && is_contiguous(&summed);
            Edge { side, lanes: (power_of_two_above(axis.typical) / RUN).clamp(2, 16), runs: 1, is_transposed, axis }
        });
        if edges.iter().any(|edge| edge.axis.typical < NARROWEST) || summed.typical < NARROWEST {
            return None;
        }
        let workgroups = |edges: &[Edge; 2]| {
            edges
                .iter()
                .fold(batch.typical, |count, edge| count.saturating_mul((edge.axis.typical - 1) / edge.block() + 1))
        };
        // Small problems get smaller blocks, and so more of them. Large ones get a taller tile, for fewer reads a product.
        for edge in [0, 1] {
            if workgroups(&edges) < BUSY_WORKGROUPS && edges[0].lanes * edges[1].lanes > 64 && edges[edge].lanes == 16 {
                edges[edge].lanes = 8;
            }
        }
        if workgroups(&edges) >= 4 * BUSY_WORKGROUPS && edges[0].lanes == 16 && !problem.is_deep {
            (edges[0].lanes, edges[0].runs) = (8, 2);
        }
        // A short edge leaves invocations for the long one.
        for edge in [1, 0] {
            while edges[0].lanes * edges[1].lanes < 64 && edges[edge].block() < edges[edge].axis.typical {
                edges[edge].lanes *= 2;
            }
        }
        let bytes = edges.iter().map(Edge::block).sum::<i64>() * SLAB * i64::from(problem.element.bits().max(32) / 8);
        let fits =
            bytes <= target.workgroup_bytes.into() && edges[0].lanes * edges[1].lanes <= target.workgroup_size.into();
        fits.then_some(Self { problem, batch, summed, edges })
    }

    fn workgroup_size(&self) -> i64 {
        self.edges[0].lanes * self.edges[1].lanes
    }

    /// Copies this invocation's share of one operand's slab to `shared`, which is laid out as `[step][place]`.
    fn stage(
        &self,
        kernel: &mut Kernel<'_>,
        edge: &Edge,
        shared: Value,
        origin: &Index,
        [first_place, first_step]: [&Expr; 2],
    ) {
        let (size, block) = (self.workgroup_size(), edge.block());
        let (local, runs) = (kernel.local_id(size), block * SLAB / RUN);
        for round in 0..(runs - 1) / size + 1 {
            kernel.when_in_range(&(&local + round * size), &runs.into(), |kernel, run| {
                let (mut points, mut slots, mut in_sum) = (Vec::new(), Vec::new(), Vec::new());
                for element in (0..RUN).map(|lane| &run * RUN + lane) {
                    let (place, step) = match edge.is_transposed {
                        true => (element.floor_div(SLAB), element.modulo(SLAB)),
                        false => (element.modulo(block), element.floor_div(block)),
                    };
                    let mut point = origin.clone();
                    edge.axis.set(kernel, &mut point, &(first_place + &place));
                    self.summed.set(kernel, &mut point, &(first_step + &step));
                    in_sum.push(kernel.is_in_range(&(first_step + &step), &self.summed.extent));
                    slots.push(step * block + place);
                    points.push(point);
                }
                let zero = kernel.constant(self.problem.element, 0);
                let values = self.problem.load(kernel, edge.side, &points);
                let staged = values
                    .into_iter()
                    .zip(in_sum)
                    .map(|(value, in_sum)| kernel.scalar(ScalarOp::Select, &[in_sum, value, zero]));
                let staged: Vec<_> = staged.collect();
                kernel.write(shared, &slots, &staged);
            });
        }
    }
}

impl Schedule for Tiled {
    fn name(&self) -> String {
        self.problem.name()
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { problem, batch, summed, edges } = self;
        let [rows, columns] = edges;
        let grid = [
            batch.extent.clone(),
            rows.axis.extent.ceil_div(rows.block()),
            columns.axis.extent.ceil_div(columns.block()),
        ];
        let workgroups = element_count(&grid);
        let position = delinearize(&kernel.workgroup_id(&workgroups), &grid);
        let position = [0, 1, 2].map(|axis| kernel.named(&position[axis], &grid[axis]));
        let first_places = [&position[1] * rows.block(), &position[2] * columns.block()];
        let local = kernel.local_id(self.workgroup_size());
        let places = [rows.places(&local.floor_div(columns.lanes)), columns.places(&local.modulo(columns.lanes))];
        let mut origin = problem.origin();
        batch.set(kernel, &mut origin, &position[0]);

        let shared = edges.each_ref().map(|edge| kernel.shared(SLAB * edge.block(), problem.element));
        let zeros = vec![kernel.constant(problem.element, 0); places[0].len() * places[1].len()];
        let sums = kernel.repeat(&summed.extent.ceil_div(SLAB), &zeros, |kernel, slab, sums| {
            for edge in [0, 1] {
                self.stage(kernel, &edges[edge], shared[edge], &origin, [&first_places[edge], &(&slab * SLAB)]);
            }
            kernel.barrier();
            // Summing each slab apart takes twice the registers.
            let is_deep = problem.is_deep;
            let mut partial: Vec<Option<Value>> = sums.iter().map(|&sum| (!is_deep).then_some(sum)).collect();
            for step in 0..SLAB {
                let [row_values, column_values] = [0, 1].map(|edge| {
                    let slots: Vec<Expr> =
                        places[edge].iter().map(|place| place + step * edges[edge].block()).collect();
                    kernel.read(shared[edge], &slots)
                });
                let pairs = row_values.iter().flat_map(|&row| column_values.iter().map(move |&column| (row, column)));
                for (partial, (row, column)) in partial.iter_mut().zip(pairs) {
                    *partial = Some(kernel.multiply_add(row, column, *partial));
                }
            }
            kernel.barrier();
            let finish = |(partial, &sum)| if is_deep { kernel.add(sum, partial) } else { partial };
            partial.into_iter().flatten().zip(sums).map(finish).collect()
        });

        let place_pairs = places[0].iter().flat_map(|row| places[1].iter().map(move |column| (row, column)));
        let positions = place_pairs
            .map(|(row, column)| vec![position[0].clone(), &first_places[0] + row, &first_places[1] + column]);
        problem.store(
            kernel,
            region,
            outputs,
            &[batch, &rows.axis, &columns.axis],
            &positions.zip(sums).collect::<Vec<_>>(),
        );
        Launch { workload: workgroups, tile: 1, workgroup_size: self.workgroup_size() }
    }
}

impl ContractionSchedule for Tiled {
    fn blocking(&self, side: Side) -> Blocking {
        let edge = &self.edges[usize::from(self.edges[1].side == side)];
        self.problem.blocking(side, &edge.axis.loops, edge.block())
    }
}
