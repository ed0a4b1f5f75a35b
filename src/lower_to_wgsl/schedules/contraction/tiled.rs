//! The tiled schedule, for matrix products and convolutions on hardware.
//!
//! Each invocation reads runs of four from the slabs in workgroup memory, and multiplies them into a tile of 4x4 to 8x8
//! sums in its registers. Where a product has too few sums to fill the device, several *slices* of the workgroup each
//! take a part of every slab, and add up their tiles at the end.

use super::ContractionSchedule;
use super::blocks::{Block, Edge, Product, Site};
use super::hardware_time::{Expenses, estimate};
use super::problem::Side;
use crate::Target;
use crate::ir::{Expr, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::Kernel;
use crate::lower_to_wgsl::packing::Blocking;
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::{Launch, RUN, Schedule, power_of_two_above};

/// The banks of workgroup memory, each of one word.
const BANKS: i64 = 32;
/// What reading a word of workgroup memory costs, in multiply-adds.
const READ: f64 = 1.5;
/// The registers of an invocation on Intel's and Apple's GPUs. Others have more, but then run fewer invocations.
const REGISTERS: i64 = 128;
/// The most elements of a slab that an invocation copies, which bounds the size of the kernel.
const MOST_STAGED: i64 = 32;
/// Narrower slices would share a subgroup, and leave most of it idle while the first stores.
const NARROWEST_SLICE: i64 = 32;
/// A sum longer than this is taken a slab at a time even where that needs a smaller tile, to bound its rounding error.
const LONGEST_PLAIN_SUM: i64 = 4096;

/// How a block is shared out. Pairs are for the rows and the columns.
#[derive(Clone, Copy, Debug)]
struct Tile {
    /// The sums of one invocation.
    sums: [i64; 2],
    /// The invocations of one slice.
    lanes: [i64; 2],
    slices: i64,
    slab: i64,
}

impl Tile {
    fn all() -> Vec<Self> {
        let pairs = |sizes: &'static [i64]| sizes.iter().flat_map(move |&a| sizes.iter().map(move |&b| [a, b]));
        let mut tiles = Vec::new();
        for (sums, lanes) in pairs(&[4, 8]).flat_map(|sums| pairs(&[2, 4, 8, 16, 32]).map(move |lanes| (sums, lanes))) {
            for (slices, slab) in [(1, 16), (1, 8), (1, 32), (2, 16), (2, 32), (4, 32)] {
                tiles.push(Self { sums, lanes, slices, slab });
            }
        }
        tiles
    }

    fn sizes(&self) -> [i64; 2] {
        [0, 1].map(|edge| self.sums[edge] * self.lanes[edge])
    }

    fn block(&self, product: &Product) -> Block {
        let invocations = self.lanes[0] * self.lanes[1] * self.slices;
        Block { sizes: self.sizes(), slab: self.slab, invocations, element: product.problem.element }
    }

    /// The distance between two groups of four steps in an edge's slab. A transposed operand is written a group an
    /// invocation, so its groups start in different banks.
    fn pitch(&self, product: &Product, edge: usize) -> i64 {
        let skew = if product.edges[edge].is_transposed { BANKS * RUN / self.slab } else { 0 };
        self.sizes()[edge] * RUN + skew
    }

    /// The elements of workgroup memory: for both slabs, and afterwards for the sums of all slices but the first.
    fn memory(&self, product: &Product) -> i64 {
        let [rows, columns] = self.sizes();
        ((self.pitch(product, 0) + self.pitch(product, 1)) * self.slab / RUN).max((self.slices - 1) * rows * columns)
    }

    /// Whether each slab is [summed apart](Kernel::accumulate).
    fn sums_apart(&self, product: &Product) -> bool {
        let is_short = (&product.depth.extent * &product.taps.extent).is_at_most(LONGEST_PLAIN_SUM);
        product.problem.is_deep && product.problem.element.is_float() && (self.sums == [RUN; 2] || !is_short)
    }

    /// About how many values an invocation holds: its sums, the operands of a step, and the next slab with addresses.
    fn values(&self, product: &Product) -> i64 {
        let (block, sums) = (self.block(product), self.sums[0] * self.sums[1]);
        let of_edge = |edge: usize| {
            let Edge { is_transposed, has_vectors, .. } = product.edges[edge];
            let staged = (block.sizes[edge] * block.slab / block.invocations).max(RUN);
            self.sums[edge] * if is_transposed { RUN } else { 1 }
                + staged
                + if has_vectors { staged / RUN } else { staged }
        };
        sums * if self.sums_apart(product) { 2 } else { 1 } + of_edge(0) + of_edge(1)
    }

    /// The estimated time, if the tile suits the product and fits the target.
    fn time(&self, product: &Product, target: &Target) -> Option<f64> {
        let (block, words) = (self.block(product), i64::from(product.problem.element.bits().div_ceil(32)));
        let ([rows, columns], workgroup_bytes) = (self.sums, self.memory(product) * words * 4);
        let fits = workgroup_bytes <= target.workgroup_bytes.into()
            && block.invocations <= target.workgroup_size.min(256).into()
            && (self.slices == 1 || block.invocations / self.slices >= NARROWEST_SLICE)
            && self.values(product) * words <= REGISTERS
            && block.staged() <= MOST_STAGED
            && product.edges.iter().zip(block.sizes).all(|(edge, size)| size <= power_of_two_above(edge.axis.typical));
        let reads = READ * (rows + columns) as f64 / (rows * columns) as f64;
        let expenses = Expenses { product: 1.0 + reads, sum: 8.0 * (self.slices - 1) as f64, workgroup_bytes };
        fits.then(|| estimate(product, block, &expenses))
    }
}

pub(super) struct Tiled {
    product: Product,
    tile: Tile,
    prefetch: bool,
    /// How many steps of a slab are written out.
    unroll: i64,
}

impl Tiled {
    /// `None` if the target is too small.
    pub fn new(product: Product, target: &Target, choices: Choices<'_>) -> Option<Self> {
        let mut tiles: Vec<_> =
            Tile::all().into_iter().filter_map(|tile| Some((tile.time(&product, target)?, tile))).collect();
        tiles.sort_by(|a, b| a.0.total_cmp(&b.0));
        // The estimate is least sure of how tiles and slices compare, so tuning gets the best two of each kind.
        let is_offered = |&(rank, (_, tile)): &(usize, &(f64, Tile))| {
            let better =
                tiles[..rank].iter().filter(|(_, other)| (other.sums, other.slices) == (tile.sums, tile.slices));
            better.count() < if tile.slices == 1 { 2 } else { 1 }
        };
        let offered = tiles.iter().enumerate().filter(is_offered).map(|(_, &(_, tile))| tile);
        let tile = choices.choose("tile", tiles.first()?.1, offered);
        let prefetch = choices.choose("prefetch", product.should_prefetch(tile.slab), [false, true]);
        let unroll = choices.choose("unroll", 2 * RUN, [RUN, 4 * RUN]).min(tile.slab / tile.slices);
        Some(Self { product, tile, prefetch, unroll })
    }

    /// Where an element of a slab is. Every access is a whole run, and neighbouring invocations read neighbouring runs,
    /// so none is a bank conflict.
    fn address(&self, edge: usize, place: &Expr, step: &Expr) -> Expr {
        let (size, pitch) = (self.tile.sizes()[edge], self.tile.pitch(&self.product, edge));
        let start = if edge == 0 { 0 } else { self.tile.pitch(&self.product, 0) * self.tile.slab / RUN };
        let (edge, runs) = (&self.product.edges[edge], size / RUN);
        let (run, within) = match edge.is_interleaved {
            true => (place.modulo(runs), place.floor_div(runs)),
            false => (place.floor_div(RUN), place.modulo(RUN)),
        };
        match edge.is_transposed {
            true => step.floor_div(RUN) * pitch + (within * runs + run) * RUN + step.modulo(RUN) + start,
            false => step * size + run * RUN + within + start,
        }
    }

    /// Adds to `sums` the products of four steps from `first`.
    fn multiply_run(
        &self,
        kernel: &mut Kernel<'_>,
        memory: Value,
        places: &[Vec<Expr>; 2],
        first: &Expr,
        sums: &mut [Value],
    ) {
        let read = |kernel: &mut Kernel<'_>, edge: usize, steps: std::ops::Range<i64>| {
            let seats = steps.flat_map(|step| places[edge].iter().map(move |place| (place, first + step)));
            kernel.read(memory, &seats.map(|(place, step)| self.address(edge, place, &step)).collect::<Vec<_>>())
        };
        // A transposed operand's runs go along the sum, so it is held for all four steps.
        let held = [0, 1].map(|edge| self.product.edges[edge].is_transposed.then(|| read(kernel, edge, 0..RUN)));
        for step in 0..RUN {
            let [rows, columns] = [0, 1].map(|edge| match &held[edge] {
                Some(held) => held[step as usize * places[edge].len()..][..places[edge].len()].to_vec(),
                None => read(kernel, edge, step..step + 1),
            });
            let pairs = rows.iter().flat_map(|&row| columns.iter().map(move |&column| (row, column)));
            for (sum, (row, column)) in sums.iter_mut().zip(pairs) {
                *sum = kernel.multiply_add(row, column, Some(*sum));
            }
        }
    }

    /// The tile's sums over this slice's part of every slab.
    fn sums(
        &self,
        kernel: &mut Kernel<'_>,
        site: &Site<'_>,
        memory: Value,
        places: &[Vec<Expr>; 2],
        slice: &Expr,
    ) -> Vec<Value> {
        let (steps, is_apart) = (self.tile.slab / self.tile.slices, self.tile.sums_apart(&self.product));
        let zeros = vec![kernel.constant(self.product.problem.element, 0); places[0].len() * places[1].len()];
        let address = |edge, place: &Expr, step: &Expr| (memory, self.address(edge, place, step));
        site.sweep(kernel, self.prefetch, address, &zeros, |kernel, sums| {
            kernel.accumulate(&(steps / self.unroll).into(), sums, is_apart, |kernel, part, partial| {
                let mut partial = partial.to_vec();
                for step in (0..self.unroll).step_by(RUN as usize) {
                    self.multiply_run(
                        kernel,
                        memory,
                        places,
                        &(slice * steps + &part * self.unroll + step),
                        &mut partial,
                    );
                }
                partial
            })
        })
    }
}

impl Schedule for Tiled {
    fn name(&self) -> String {
        self.product.problem.name()
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let (Self { product, tile, .. }, block) = (self, self.tile.block(&self.product));
        let (site, local) = (product.site(kernel, block), kernel.local_id(block.invocations));
        let members = tile.lanes[0] * tile.lanes[1];
        let (slice, member) = (local.floor_div(members), local.modulo(members));
        let lane = [member.floor_div(tile.lanes[1]), member.modulo(tile.lanes[1])];
        let places: [Vec<Expr>; 2] = [0, 1].map(|edge| {
            let runs = (0..tile.sums[edge] / RUN).map(|run| &lane[edge] + run * tile.lanes[edge]);
            runs.flat_map(|run| product.edges[edge].places(&run, block.sizes[edge])).collect()
        });
        let memory = kernel.shared(tile.memory(product), product.problem.element);
        let mut sums = self.sums(kernel, &site, memory, &places, &slice);

        let count = sums.len() as i64;
        let parked = |slice: &Expr| -> Vec<Expr> {
            (0..count).map(|sum| ((slice * (count / RUN) + sum / RUN) * members + &member) * RUN + sum % RUN).collect()
        };
        if tile.slices > 1 {
            kernel.when_in_range(&(&slice - 1), &(tile.slices - 1).into(), |kernel, slice| {
                kernel.write(memory, &parked(&slice), &sums)
            });
            kernel.barrier();
        }
        let is_first = kernel.is_in_range(&slice, &1.into());
        kernel.when(is_first, |kernel| {
            for other in 0..tile.slices - 1 {
                let parts = kernel.read(memory, &parked(&other.into()));
                sums = sums.iter().zip(parts).map(|(&sum, part)| kernel.add(sum, part)).collect();
            }
            let seats = places[0].iter().flat_map(|row| places[1].iter().map(|column| [row.clone(), column.clone()]));
            site.store(kernel, region, outputs, seats.zip(sums));
        });
        site.launch()
    }
}

impl ContractionSchedule for Tiled {
    fn blocking(&self, side: Side) -> Blocking {
        self.product.blocking(side)
    }
}
