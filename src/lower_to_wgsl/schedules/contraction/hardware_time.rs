//! Estimates how long a product takes in blocks of some size, on a GPU such as laptops have.
//!
//! Large blocks read each element fewer times, and small ones give more workgroups and waste less at the edges. The
//! constants come from the published shape of such GPUs, and not from timings: `gridloom tune` corrects them.

use super::blocks::{Block, Product};

/// The compute units, each of about 128 lanes.
const UNITS: f64 = 20.0;
/// The workgroup memory of a unit.
const UNIT_BYTES: f64 = 65_536.0;
/// A unit with this many invocations waits half of the time.
const HALF_BUSY: f64 = 128.0;
/// More than this many do not fit a unit's registers.
const MOST_RESIDENT: f64 = 512.0;

// What things cost, in multiply-adds.
/// Copying an element to workgroup memory, as a part of a vector or alone.
const COPY_IN_VECTOR: f64 = 8.0;
const COPY_ALONE: f64 = 14.0;
/// An invocation's part in the barriers and the addresses of one slab.
const SLAB: f64 = 24.0;
/// Finishing and storing one sum.
const STORE: f64 = 16.0;

/// What a schedule spends on a block, besides copying and storing.
pub(super) struct Expenses {
    /// For each product.
    pub product: f64,
    /// For each sum, once.
    pub sum: f64,
    pub workgroup_bytes: i64,
}

/// The time, in no particular unit.
pub(super) fn estimate(product: &Product, block: Block, expenses: &Expenses) -> f64 {
    let (mut workgroups, mut copies) = (product.batch.typical as f64, 0.0);
    for (edge, size) in product.edges.iter().zip(block.sizes) {
        workgroups *= ((edge.axis.typical - 1) / size + 1) as f64;
        copies += size as f64 * if edge.has_vectors { COPY_IN_VECTOR } else { COPY_ALONE };
    }
    let (sums, invocations) = ((block.sizes[0] * block.sizes[1]) as f64, block.invocations as f64);
    let slab = block.slab as f64 * (sums * expenses.product + copies) + invocations * SLAB;
    let workgroup = product.typical_slabs(block.slab) as f64 * slab + sums * (STORE + expenses.sum);

    let each_unit = workgroups / UNITS;
    let resident = each_unit.min(UNIT_BYTES / expenses.workgroup_bytes as f64).max(1.0) * invocations;
    // A workgroup of less than a subgroup leaves lanes idle, and on average half a workgroup is left at the end.
    let idle_lanes = (64.0 / invocations).max(1.0);
    (each_unit + 0.5).max(1.0) * workgroup * idle_lanes * (1.0 + HALF_BUSY / resident.min(MOST_RESIDENT))
}
