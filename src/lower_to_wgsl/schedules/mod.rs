//! The schedules: each turns a kind of dispatch region into a loop nest, with parameters that suit the target.
//!
//! Hardware wants large workgroups whose neighbouring invocations touch neighbouring memory. Lavapipe runs eight
//! invocations as one SIMD vector: a load whose address is the same in all eight is cheap, any other is a gather that
//! costs about ten times as much, and so does every store.

mod access;
mod attention;
mod contraction;
mod cooperate;
mod map;
mod row;
mod scan;
mod scatter;
mod sort;
mod transform;
mod transpose;

use super::choices::Choices;
use super::kernel::Kernel;
use super::packing::Packed;
use super::region::Region;
use crate::ir::{Expr, Module, OpKind, Value};
use crate::{DeviceClass, Result, Target};

/// The lanes of a software rasteriser's SIMD vector.
const SOFTWARE_LANES: i64 = 8;

/// The elements in a vector load or store.
const RUN: i64 = 4;

/// How a kernel is dispatched.
pub(super) struct Launch {
    /// The amount of work.
    pub workload: Expr,
    /// How much of it one workgroup does.
    pub tile: i64,
    pub workgroup_size: i64,
}

/// A way to run a region, with its parameters chosen.
pub(super) trait Schedule {
    /// Says what the kernel does, as an identifier.
    fn name(&self) -> String;

    /// Whether the results must start as zeros.
    fn needs_zeros(&self) -> bool {
        false
    }

    /// Builds the kernel's body. `outputs` are the bindings for the region's results.
    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch;
}

/// The kernels for one region.
pub(super) struct Plan {
    pub general: Box<dyn Schedule>,
    /// A kernel to use instead when the size is at most the number.
    pub small: Option<(Expr, i64, Box<dyn Schedule>)>,
    /// The constants that both read packed.
    pub packed: Vec<Packed>,
}

/// Chooses the schedules for `region`. `is_constant` says which of its arguments are.
pub(super) fn plan(
    module: &Module,
    region: &Region,
    is_constant: &[bool],
    target: &Target,
    choices: Choices<'_>,
) -> Result<Plan> {
    let general: Box<dyn Schedule> = match (region.roots.first(), &region.loops.reduced) {
        (Some(&root), None) => match &module[root].kind {
            OpKind::Transform(transform) => Box::new(transform::Blocks::new(root, transform, region, target)),
            OpKind::Scan(scan) => Box::new(scan::Scan::new(module, region, scan, target)),
            OpKind::Sort => Box::new(sort::Sort::new(module, region, target)?),
            OpKind::Scatter(_) => Box::new(scatter::Scatter::new(module, region, target)?),
            &OpKind::Attention(unweighted) => return Ok(attention::plan(module, root, unweighted, target, choices)),
            _ => return Ok(contraction::plan(module, region, is_constant, target, choices)),
        },
        (Some(_), Some(axes)) => Box::new(row::Rows::new(module, region, axes, target, choices)),
        (None, _) => match transpose::Transpose::new(module, region, target) {
            Some(transpose) => Box::new(transpose),
            None => Box::new(map::Map::new(module, region, target, choices)),
        },
    };
    Ok(Plan { general, small: None, packed: Vec::new() })
}

/// The workgroup size for kernels whose invocations hardly cooperate.
fn plain_workgroup_size(target: &Target) -> i64 {
    let preferred = if target.class == DeviceClass::Hardware { 128 } else { SOFTWARE_LANES };
    preferred.min(power_of_two_below(target.workgroup_size.into()))
}

/// The same for about this many invocations that meet at no barrier. Starting a workgroup takes a software rasteriser
/// as long as a few loads do, so it gets several vectors at once where that leaves enough workgroups to share out.
fn independent_workgroup_size(target: &Target, invocations: i64) -> i64 {
    let largest = power_of_two_below(target.workgroup_size.into()).min(128);
    power_of_two_below(invocations / 64).clamp(plain_workgroup_size(target), largest)
}

/// A workgroup size as a parameter that can be tuned.
fn tuned_workgroup_size(default: i64, target: &Target, choices: Choices<'_>) -> i64 {
    let others = if target.class == DeviceClass::Hardware { [256, 64] } else { [32, SOFTWARE_LANES] };
    choices.choose("workgroup size", default, others.into_iter().filter(|&size| size <= target.workgroup_size.into()))
}

/// Whether workgroup memory holds the results of the roots twice for each invocation, as teams need to combine them.
fn has_room_for_teams(module: &Module, region: &Region, target: &Target) -> bool {
    let results = region.roots.iter().flat_map(|&root| &module[root].results);
    let bytes: u32 = results.map(|&result| module.ty(result).element().bits().max(32) / 8).sum();
    2 * i64::from(bytes) * plain_workgroup_size(target) <= target.workgroup_bytes.into()
}

/// The longest of the usual vector widths, up to `longest`, that provably divides `length`.
fn run_dividing(length: &Expr, longest: i64) -> i64 {
    [8, 4, 2].into_iter().find(|&run| run <= longest && length.modulo(run) == 0).unwrap_or(1)
}

/// The greatest power of two that is at most `limit`, or 1.
fn power_of_two_below(limit: i64) -> i64 {
    1 << limit.max(1).ilog2()
}

/// The least power of two that is at least `least`.
fn power_of_two_above(least: i64) -> i64 {
    power_of_two_below(least.saturating_mul(2) - 1)
}

/// What a size is taken to be when choosing parameters.
fn typical(size: &Expr) -> i64 {
    size.evaluate(&[], &|_| Some(128)).unwrap_or(1).clamp(1, 1 << 31)
}

/// A shape as part of an identifier, such as `3x64xN`.
fn shape_name<'a>(shape: impl IntoIterator<Item = &'a Expr>) -> String {
    let sizes = shape.into_iter().map(|size| size.as_constant().map_or("N".to_owned(), |size| size.to_string()));
    sizes.collect::<Vec<_>>().join("x")
}
