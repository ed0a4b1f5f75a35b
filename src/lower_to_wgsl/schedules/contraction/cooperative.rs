//! The cooperative schedule, for matrix products and convolutions on a device with matrix units.
//!
//! Slabs go to workgroup memory as in the tiled schedule, so any load can be fused. Four subgroups each multiply a
//! quarter of the block there, as cooperative matrices. Those are opaque, so the sums go back through workgroup memory
//! to reach the fused store.
//!
//! The workgroup has room for four of the widest subgroups. If the driver picks narrower ones, the others only copy.

use super::ContractionSchedule;
use super::blocks::{Block, Edge, Product, Site};
use super::hardware_time::{Expenses, estimate};
use super::problem::Side;
use crate::ir::{Expr, MatrixLayout, MatrixRole, Module, OpKind, ScalarOp, ScalarType, Type, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::Kernel;
use crate::lower_to_wgsl::packing::Blocking;
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::{Launch, RUN, Schedule, power_of_two_above};
use crate::{MatrixShape, Target};

/// The subgroups along each edge of a block.
const PARTS: i64 = 2;
/// Lines of workgroup memory are this much longer than their contents, so that a matrix's lines are in different banks.
/// It is also the alignment that Vulkan asks of them.
const SKEW_BYTES: i64 = 16;
/// The most elements of a slab that an invocation holds on their way.
const MOST_STAGED: i64 = 64;
/// The most that it prefetches by default.
const MOST_PREFETCHED: i64 = 32;

#[derive(Clone, Copy, Debug)]
struct Tile {
    /// The rows and the columns.
    block: [i64; 2],
    slab: i64,
}

#[derive(Clone)]
pub(super) struct Cooperative {
    product: Product,
    /// The rows and columns of one matrix.
    side: i64,
    block: Block,
    prefetch: bool,
    has_spare_subgroups: bool,
}

impl Cooperative {
    /// `None` unless the target has matrices that hold both operands exactly, and the product fills them.
    pub fn new(module: &Module, product: &Product, target: &Target, choices: Choices<'_>) -> Option<Self> {
        let is_half = Side::BOTH.iter().all(|&side| is_half(module, product.problem.operand(side).value));
        let suits = |shape: &&MatrixShape| product.problem.element == ScalarType::F32 && (is_half || !shape.is_half);
        let shape = target.matrices.iter().filter(suits).max_by_key(|shape| (shape.is_half, shape.side))?;
        let element = if shape.is_half { ScalarType::F16 } else { ScalarType::F32 };
        let (fewest, most) = target.subgroup_sizes?;
        let (invocations, has_spare_subgroups) = (PARTS * PARTS * i64::from(most), fewest < most);
        let with = |Tile { block: sizes, slab }| {
            let block = Block { sizes, slab, invocations, element };
            Self { product: product.clone(), side: shape.side.into(), block, prefetch: false, has_spare_subgroups }
        };
        let blocks =
            [[64, 64], [32, 64], [64, 32], [32, 32], [64, 128], [128, 64], [16, 64], [64, 16], [16, 32], [32, 16]];
        let tiles = blocks.into_iter().flat_map(|block| [16, 32].map(|slab| Tile { block, slab }));
        let mut tiles: Vec<_> = tiles.filter_map(|tile| Some((with(tile).time(target)?, tile))).collect();
        tiles.sort_by(|a, b| a.0.total_cmp(&b.0));
        let chosen = with(choices.choose("matrix tile", tiles.first()?.1, tiles.iter().map(|&(_, tile)| tile).take(8)));
        let prefetch = product.should_prefetch(chosen.block.slab) && chosen.block.staged() <= MOST_PREFETCHED;
        Some(Self { prefetch: choices.choose("matrix prefetch", prefetch, [false, true]), ..chosen })
    }

    /// The estimated time, if the block suits the product and fits the target.
    fn time(&self, target: &Target) -> Option<f64> {
        let Self { product, block, .. } = self;
        let slabs =
            (self.slab_lines(0).0 * self.slab_lines(0).1 + self.slab_lines(1).0 * self.slab_lines(1).1) * self.bytes();
        let workgroup_bytes = slabs + PARTS * self.side * self.sum_pitch() * 4;
        let suits =
            |(edge, size): (&Edge, i64)| (PARTS * self.side..=power_of_two_above(edge.axis.typical)).contains(&size);
        let fits = workgroup_bytes <= target.workgroup_bytes.into()
            && block.invocations <= target.workgroup_size.into()
            && block.staged() <= MOST_STAGED
            && product.edges.iter().zip(block.sizes).all(suits);
        let multiply = if self.block.element == ScalarType::F16 { 0.25 } else { 1.0 };
        // Each subgroup reads its rows and its columns from workgroup memory.
        let reads: f64 = block.sizes.iter().map(|&size| (PARTS * self.bytes()) as f64 / size as f64).sum();
        fits.then(|| estimate(product, *block, &Expenses { product: multiply + reads, sum: 8.0, workgroup_bytes }))
    }

    fn bytes(&self) -> i64 {
        i64::from(self.block.element.bits() / 8)
    }

    /// How many lines an edge's slab has, and how far apart they are. They go the way that the operand is contiguous.
    fn slab_lines(&self, edge: usize) -> (i64, i64) {
        let (size, slab, skew) = (self.block.sizes[edge], self.block.slab, SKEW_BYTES / self.bytes());
        if self.product.edges[edge].is_transposed { (size, slab + skew) } else { (slab, size + skew) }
    }

    fn address(&self, edge: usize, place: &Expr, step: &Expr) -> Expr {
        let (line, along) = if self.product.edges[edge].is_transposed { (place, step) } else { (step, place) };
        line * self.slab_lines(edge).1 + along
    }

    /// The distance between two rows of sums in workgroup memory.
    fn sum_pitch(&self) -> i64 {
        self.block.sizes[1] + SKEW_BYTES / 4
    }

    fn sum_layout(&self) -> MatrixLayout {
        MatrixLayout { stride: self.sum_pitch() as u32, is_column_major: false }
    }

    /// The first place of each of a part's matrices along an edge. The parts take turns.
    fn starts(&self, edge: usize, part: &Expr) -> Vec<Expr> {
        let own = if edge == 0 { part.floor_div(PARTS) } else { part.modulo(PARTS) };
        (0..self.block.sizes[edge] / (PARTS * self.side)).map(|turn| (&own + turn * PARTS) * self.side).collect()
    }

    /// Adds a slab's products to a part's `sums`.
    fn multiply(&self, kernel: &mut Kernel<'_>, slabs: [Value; 2], part: &Expr, sums: &[Value]) -> Vec<Value> {
        (0..self.block.slab).step_by(self.side as usize).fold(sums.to_vec(), |sums, step| {
            let [rows, columns] = [(0, MatrixRole::Lhs), (1, MatrixRole::Rhs)].map(|(edge, role)| {
                let is_column_major = self.product.edges[edge].is_transposed == (role == MatrixRole::Rhs);
                let layout = MatrixLayout { stride: self.slab_lines(edge).1 as u32, is_column_major };
                let ty = Type::matrix(role, self.side, self.block.element);
                let load =
                    |start| kernel.load_matrix(slabs[edge], &self.address(edge, &start, &step.into()), layout, &ty);
                self.starts(edge, part).into_iter().map(load).collect::<Vec<_>>()
            });
            let pairs = rows.iter().flat_map(|&row| columns.iter().map(move |&column| (row, column)));
            pairs.zip(sums).map(|((row, column), sum)| kernel.multiply_matrices(row, column, sum)).collect()
        })
    }

    /// Finishes and stores the rows of the block from `top`, which are in `memory`.
    fn store_rows(
        &self,
        kernel: &mut Kernel<'_>,
        site: &Site<'_>,
        (region, outputs): (&Region, &[Value]),
        memory: Value,
        top: i64,
    ) {
        let (columns, local) = (self.block.sizes[1], kernel.local_id(self.block.invocations));
        let runs = PARTS * self.side * columns / RUN;
        kernel.repeat(&Expr::from(runs).ceil_div(self.block.invocations), &[], |kernel, round, _| {
            kernel.when_in_range(&(round * self.block.invocations + &local), &runs.into(), |kernel, run| {
                let row = run.floor_div(columns / RUN);
                let places: Vec<_> = self.product.edges[1].places(&run.modulo(columns / RUN), columns).collect();
                let sums = kernel
                    .read(memory, &places.iter().map(|place| &row * self.sum_pitch() + place).collect::<Vec<_>>());
                site.store(kernel, region, outputs, places.into_iter().map(|place| [&row + top, place]).zip(sums));
            });
            Vec::new()
        });
    }
}

/// Whether `f16` holds every element of `value` exactly.
fn is_half(module: &Module, value: Value) -> bool {
    let is_zero = || module.splat_bits(value) == Some(0);
    match module.producer(value).map(|op| (&module[op].kind, &module[op].operands)) {
        _ if module.ty(value).element() == ScalarType::F16 || is_zero() => true,
        Some((OpKind::View(_) | OpKind::Concat(_) | OpKind::Scalar(ScalarOp::ExtF), operands)) => {
            operands.iter().all(|&operand| is_half(module, operand))
        }
        _ => false,
    }
}

impl Schedule for Cooperative {
    fn name(&self) -> String {
        self.product.problem.name()
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let (site, local) = (self.product.site(kernel, self.block), kernel.local_id(self.block.invocations));
        let slabs =
            [0, 1].map(|edge| kernel.shared(self.slab_lines(edge).0 * self.slab_lines(edge).1, self.block.element));
        let memory = kernel.shared(PARTS * self.side * self.sum_pitch(), ScalarType::F32);
        let (has_part, part) = kernel.subgroup_among(PARTS * PARTS);
        let has_part = if self.has_spare_subgroups { has_part } else { kernel.constant(ScalarType::I1, 1) };
        let starts = [0, 1].map(|edge| self.starts(edge, &part));

        // Loading is the one way to a matrix of zeros that every back end defines.
        let (zero, area) = (kernel.constant(ScalarType::F32, 0), self.side * self.side);
        for first in (0..area).step_by(self.block.invocations as usize) {
            kernel.when_in_range(&(&local + first), &area.into(), |kernel, at| kernel.write(memory, &[at], &[zero]));
        }
        kernel.barrier();
        let dense = MatrixLayout { stride: self.side as u32, is_column_major: false };
        let zeros =
            kernel.load_matrix(memory, &0.into(), dense, &Type::matrix(MatrixRole::Sum, self.side, ScalarType::F32));

        let zeros = vec![zeros; starts[0].len() * starts[1].len()];
        let address = |edge: usize, place: &Expr, step: &Expr| (slabs[edge], self.address(edge, place, step));
        let sums = site.sweep(kernel, self.prefetch, address, &zeros, |kernel, sums| {
            kernel.choose(has_part, kernel.module.types(sums), |kernel, has_part| {
                if has_part { self.multiply(kernel, slabs, &part, sums) } else { sums.to_vec() }
            })
        });

        // One row of each part's matrices at a time keeps the memory small.
        for (turn, sums) in (0..).zip(sums.chunks(starts[1].len())) {
            kernel.barrier();
            kernel.when(has_part, |kernel| {
                for (&sum, column) in sums.iter().zip(&starts[1]) {
                    kernel.store_matrix(sum, memory, &(&starts[0][0] * self.sum_pitch() + column), self.sum_layout());
                }
            });
            kernel.barrier();
            self.store_rows(kernel, &site, (region, outputs), memory, turn * PARTS * self.side);
        }
        site.launch()
    }
}

impl ContractionSchedule for Cooperative {
    fn blocking(&self, side: Side) -> Blocking {
        self.product.blocking(side)
    }
}
