//! What the hardware schedules for matrix products share: a workgroup computes a *block* of rows by columns, and for
//! each *slab* of the sum it copies both operands' parts to workgroup memory, once.
//!
//! A convolution is such a product too. Each of its slabs is some channels at one tap, so that an invocation tests the
//! padding once for the slab, and its loads are a constant distance apart.

use super::problem::{Axis, Problem, Side};
use crate::ir::expr::{delinearize, element_count};
use crate::ir::{Expr, Module, ScalarOp, ScalarType, Value};
use crate::lower_to_wgsl::kernel::{Index, Kernel};
use crate::lower_to_wgsl::packing::Blocking;
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::{Launch, RUN, power_of_two_above};

/// With fewer rows, columns or steps than this, workgroup memory does not pay.
const NARROWEST: i64 = 8;
/// Weights are packed this many abreast, which fills a cache line. Blocks of every size then share one packing.
const PACKED_ABREAST: i64 = 32;

/// The rows or the columns.
#[derive(Clone)]
pub(super) struct Edge {
    side: Side,
    pub axis: Axis,
    /// Whether the operand is contiguous along the sum, and not along this edge.
    pub is_transposed: bool,
    /// Whether its runs are vector loads.
    pub has_vectors: bool,
    /// Whether a run's places are a quarter of a block apart, so that neighbouring invocations take neighbouring
    /// places. That keeps accesses coalesced where they cannot be vectors along this edge.
    pub is_interleaved: bool,
}

impl Edge {
    /// The places that make up one of the runs of a block of `size`.
    pub fn places(&self, run: &Expr, size: i64) -> impl Iterator<Item = Expr> + use<> {
        let (first, step) = if self.is_interleaved { (run.clone(), size / RUN) } else { (run * RUN, 1) };
        (0..RUN).map(move |within| &first + within * step)
    }
}

/// A contraction as a batch of matrix products.
#[derive(Clone)]
pub(super) struct Product {
    pub problem: Problem,
    pub batch: Axis,
    /// The rows, and then the columns, along which the result is contiguous.
    pub edges: [Edge; 2],
    /// The summed loops that are cut into slabs.
    pub depth: Axis,
    /// The others, which stand still during a slab.
    pub taps: Axis,
}

/// The size of a workgroup and of its work.
#[derive(Clone, Copy)]
pub(super) struct Block {
    /// The rows and the columns.
    pub sizes: [i64; 2],
    /// The steps of the sum between two barriers.
    pub slab: i64,
    pub invocations: i64,
    /// The type of the operands in workgroup memory.
    pub element: ScalarType,
}

impl Block {
    /// How many elements each invocation copies for a slab.
    pub fn staged(&self) -> i64 {
        (self.sizes[0] + self.sizes[1]) * self.slab / self.invocations
    }
}

/// One workgroup's block, in a kernel that is being built.
pub(super) struct Site<'a> {
    product: &'a Product,
    block: Block,
    workgroups: Expr,
    /// Its position along the batch, and its first row and column.
    corner: [Expr; 3],
}

/// A run of an operand on its way to workgroup memory.
struct Staged {
    edge: usize,
    /// Whether this invocation has a run of its own.
    is_own: Value,
    /// The place and the step of each element.
    seats: Vec<[Expr; 2]>,
    values: Vec<Value>,
}

impl Product {
    /// `None` if the problem is too thin.
    pub fn new(module: &Module, region: &Region, problem: Problem) -> Option<Self> {
        let (depth, taps) = Self::cut_sum(&problem);
        let columns = if problem.reads(Side::Rhs, problem.parallel().last()?) { Side::Rhs } else { Side::Lhs };
        // An invocation must own whole words of a narrow result.
        let fills_words = region.results.iter().all(|result| module.ty(result.value).element().storage_bits() >= 32);
        let edges = [columns.other(), columns].map(|side| {
            let (axis, operand) = (problem.own_axis(side), problem.operand(side));
            let is_contiguous = |axis: &Axis| axis.loops.last().is_some_and(|&index| operand.strides[index] == 1);
            let is_window = axis.loops.iter().any(|&index| problem.slides(index));
            let are_codes = operand.steps_together >= RUN;
            let runs_along_edge = !are_codes && (operand.is_packed || problem.has_aligned_runs(side, &axis, RUN));
            let runs_along_sum = are_codes || problem.has_aligned_runs(side, &depth, RUN);
            let is_transposed =
                !runs_along_edge && (runs_along_sum || (is_contiguous(&depth) && !is_contiguous(&axis) && !is_window));
            let (has_vectors, is_interleaved) = (runs_along_edge || runs_along_sum, !runs_along_edge && fills_words);
            Edge { side, axis, is_transposed, has_vectors, is_interleaved }
        });
        let is_thick = edges.iter().map(|edge| &edge.axis).chain([&depth]).all(|axis| axis.typical >= NARROWEST);
        is_thick.then(|| Self { batch: problem.batch_axis(), problem, edges, depth, taps })
    }

    /// The depth and the taps. A window's channels alone are the depth, unless they would leave slabs partly empty.
    fn cut_sum(problem: &Problem) -> (Axis, Axis) {
        let mut taps = problem.summed();
        let fills_slabs = |&index: &usize| {
            let channels = problem.typical_count(&[index]);
            (channels % NARROWEST == 0 || channels >= 8 * NARROWEST) && !problem.is_tap(index)
        };
        match taps.iter().position(fills_slabs).filter(|_| taps.iter().any(|&index| problem.is_tap(index))) {
            Some(channels) => (problem.axis(vec![taps.remove(channels)]), problem.axis(taps)),
            None => (problem.axis(taps), problem.axis(Vec::new())),
        }
    }

    /// About how many slabs of this many steps the sum has.
    pub fn typical_slabs(&self, slab: i64) -> i64 {
        ((self.depth.typical - 1) / slab + 1) * self.taps.typical
    }

    /// Whether it pays by default to fetch each slab during the one before, at the price of one fetch too many.
    pub fn should_prefetch(&self, slab: i64) -> bool {
        self.typical_slabs(slab) >= 6
    }

    pub fn blocking(&self, side: Side) -> Blocking {
        let axis = &self.edges[usize::from(self.edges[1].side == side)].axis;
        self.problem.blocking(side, &axis.loops, power_of_two_above(axis.typical).min(PACKED_ABREAST))
    }

    /// Finds the workgroup's block. Consecutive ones share a part of the larger operand, which is then read from memory
    /// only once.
    pub fn site(&self, kernel: &mut Kernel<'_>, block: Block) -> Site<'_> {
        let order = if self.problem.larger_side() == self.edges[0].side { [0, 1] } else { [1, 0] };
        let [outer, inner] = order.map(|edge| self.edges[edge].axis.extent.ceil_div(block.sizes[edge]));
        let grid = [self.batch.extent.clone(), outer, inner];
        let (workgroups, index) = (element_count(&grid), kernel.workgroup_index(&grid));
        let [batch, row, column] = [0, 1 + order[0], 1 + order[1]].map(|at| index[at].clone());
        Site { product: self, block, workgroups, corner: [batch, row * block.sizes[0], column * block.sizes[1]] }
    }
}

impl Site<'_> {
    /// Goes through the slabs, and passes on the sums that `multiply` returns once each is in workgroup memory.
    ///
    /// `address` gives the memory and the offset for an edge's element at a place and a step. With `prefetch`, a slab's
    /// loads are issued before the multiplications of the one before, which hides their latency.
    pub fn sweep(
        &self,
        kernel: &mut Kernel<'_>,
        prefetch: bool,
        address: impl Fn(usize, &Expr, &Expr) -> (Value, Expr),
        zeros: &[Value],
        multiply: impl Fn(&mut Kernel<'_>, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let slabs = self.product.depth.extent.ceil_div(self.block.slab) * &self.product.taps.extent;
        let put = |kernel: &mut Kernel<'_>, runs: Vec<Staged>| {
            for Staged { edge, is_own, seats, values } in runs {
                let (memories, offsets): (Vec<_>, Vec<_>) =
                    seats.iter().map(|[place, step]| address(edge, place, step)).unzip();
                kernel.when(is_own, |kernel| kernel.write(memories[0], &offsets, &values));
            }
            kernel.barrier();
        };
        if !prefetch {
            return kernel.repeat(&slabs, zeros, |kernel, slab, sums| {
                let runs = self.fetch(kernel, &slab);
                put(kernel, runs);
                let sums = multiply(kernel, sums);
                kernel.barrier();
                sums
            });
        }
        let first = self.fetch(kernel, &0.into());
        put(kernel, first);
        kernel.repeat(&slabs, zeros, |kernel, slab, sums| {
            let next = kernel.clamp(&(slab + 1), &slabs);
            let (runs, sums) = kernel.overlap(|kernel| self.fetch(kernel, &next), |kernel| multiply(kernel, sums));
            kernel.barrier();
            put(kernel, runs);
            sums
        })
    }

    /// Loads this invocation's share of a slab. Neighbours take neighbouring runs, in whichever direction is contiguous.
    fn fetch(&self, kernel: &mut Kernel<'_>, slab: &Expr) -> Vec<Staged> {
        let (Product { problem, batch, edges, depth, taps }, block) = (self.product, self.block);
        let grid = [depth.extent.ceil_div(block.slab), taps.extent.clone()];
        let digits = delinearize(slab, &grid);
        let [layer, tap] = [0, 1].map(|at| kernel.named(&digits[at], &grid[at]));
        let mut origin = problem.origin();
        batch.set(kernel, &mut origin, &self.corner[0]);
        taps.set(kernel, &mut origin, &tap);

        let (local, zero) = (kernel.local_id(block.invocations), kernel.constant(block.element, 0));
        let mut staged = Vec::new();
        for (number, (edge, size)) in edges.iter().zip(block.sizes).enumerate() {
            let runs = size * block.slab / RUN;
            let is_own = kernel.is_in_range(&local, &runs.into());
            for first in (0..runs).step_by(block.invocations as usize) {
                let run = (&local + first).modulo(runs);
                let seats: Vec<[Expr; 2]> = if edge.is_transposed {
                    let (place, step) = (run.floor_div(block.slab / RUN), run.modulo(block.slab / RUN) * RUN);
                    (0..RUN).map(|within| [place.clone(), &step + within]).collect()
                } else {
                    edge.places(&run.modulo(size / RUN), size).map(|place| [place, run.floor_div(size / RUN)]).collect()
                };
                let (mut points, mut in_sum) = (Vec::<Index>::new(), Vec::new());
                for [place, step] in &seats {
                    let (mut point, step) = (origin.clone(), &layer * block.slab + step);
                    edge.axis.set(kernel, &mut point, &(&self.corner[1 + number] + place));
                    depth.set(kernel, &mut point, &step);
                    in_sum.push(kernel.is_in_range(&step, &depth.extent));
                    points.push(point);
                }
                let values = problem.load(kernel, edge.side, &points).into_iter().zip(in_sum);
                let values = values.map(|(value, in_sum)| {
                    let value = kernel.convert(ScalarOp::TruncF, value, block.element);
                    kernel.scalar(ScalarOp::Select, &[in_sum, value, zero])
                });
                staged.push(Staged { edge: number, is_own, seats, values: values.collect() });
            }
        }
        staged
    }

    /// Finishes and stores `sums`, each of which is at a row and a column of the block.
    pub fn store(
        &self,
        kernel: &mut Kernel<'_>,
        region: &Region,
        outputs: &[Value],
        sums: impl Iterator<Item = ([Expr; 2], Value)>,
    ) {
        let (Product { problem, batch, edges, .. }, [in_batch, top, left]) = (self.product, &self.corner);
        let sums: Vec<_> =
            sums.map(|([row, column], sum)| (vec![in_batch.clone(), top + row, left + column], sum)).collect();
        problem.store(kernel, region, outputs, &[batch, &edges[0].axis, &edges[1].axis], &sums);
    }

    pub fn launch(self) -> Launch {
        Launch { workload: self.workgroups, tile: 1, workgroup_size: self.block.invocations }
    }
}
