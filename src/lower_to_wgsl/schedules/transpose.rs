//! The schedule for a map that reads along one axis and writes along another.
//!
//! An invocation takes a small square, which it loads as vectors one way and stores as vectors the other. A workgroup's
//! squares form a block, so both sides use whole lines of the cache.

use super::access::Access;
use super::{Launch, RUN, Schedule, independent_workgroup_size, power_of_two_above, run_dividing, shape_name, typical};
use crate::ir::expr::{element_count, identity_index};
use crate::ir::{Expr, Module, OpKind, Value};
use crate::lower_to_wgsl::kernel::{Computed, Index, Kernel};
use crate::lower_to_wgsl::region::Region;
use crate::{DeviceClass, Target};

/// The invocations along the results' rows, where the other axis is long enough to take the rest.
const WRITING_LANES: i64 = 16;
/// Smaller tensors stay in the cache however they are read.
const FEWEST_ELEMENTS: i64 = 1 << 12;

/// One side of a workgroup's block.
struct Side {
    axis: usize,
    lanes: i64,
    run: i64,
}

pub(super) struct Transpose {
    shape: Vec<Expr>,
    read: Side,
    written: Side,
}

impl Transpose {
    /// `None` unless the region's main operand is contiguous along another axis than its results.
    pub fn new(module: &Module, region: &Region, target: &Target) -> Option<Self> {
        let shape = region.loops.shape.clone();
        let access = Access::of(module, region.results.first()?.value, identity_index(&shape));
        let written = shape.iter().rposition(|size| *size != 1)?;
        let read = (0..written).rfind(|&axis| shape[axis] != 1 && access.stride(axis, shape.len()) == 1)?;
        // Sixteen copies of anything but arithmetic would make a large kernel.
        let is_plain =
            module.ops(region.body).all(|op| !matches!(module[op].kind, OpKind::Generate(_) | OpKind::Concat(_)));
        if !is_plain || access.stride(written, shape.len()) < 2 || element_count(&shape).is_at_most(FEWEST_ELEMENTS) {
            return None;
        }
        let size = independent_workgroup_size(target, typical(&element_count(&shape)) / (RUN * RUN));
        let side = |axis: usize, run: i64, most_lanes: i64| {
            let run = shape[axis].as_constant().filter(|&length| length <= RUN).unwrap_or(run);
            Side { axis, run, lanes: power_of_two_above(typical(&shape[axis].ceil_div(run))).min(most_lanes) }
        };
        // Without vectors, hardware does better with neighbouring elements in neighbouring lanes.
        let run = if target.class == DeviceClass::Software { RUN } else { run_dividing(&shape[written], RUN) };
        let mut written = side(written, run, size.min(WRITING_LANES));
        let read = side(read, RUN, size / written.lanes);
        written = side(written.axis, written.run, size / read.lanes);
        // Two short axes leave too few invocations, and are close together in memory anyway.
        (read.lanes * written.lanes * 2 >= size).then_some(Self { shape, read, written })
    }
}

impl Schedule for Transpose {
    fn name(&self) -> String {
        format!("transpose_{}", shape_name(&self.shape))
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { shape, read, written } = self;
        let mut grid = shape.clone();
        [read, written].iter().for_each(|side| grid[side.axis] = shape[side.axis].ceil_div(side.lanes * side.run));
        let (workgroups, size) = (element_count(&grid), read.lanes * written.lanes);
        let corner = kernel.workgroup_index(&grid);
        let local = kernel.local_id(size);
        let first = |side: &Side, lane: Expr| (&corner[side.axis] * side.lanes + lane) * side.run;
        let (first_read, first_written) =
            (first(read, local.floor_div(written.lanes)), first(written, local.modulo(written.lanes)));

        let mut square = Vec::new();
        for (down, across) in (0..read.run).flat_map(|down| (0..written.run).map(move |across| (down, across))) {
            let (mut point, mut conditions) = (corner.clone(), Vec::new());
            for (axis, position) in [(read.axis, &first_read + down), (written.axis, &first_written + across)] {
                conditions.push(kernel.is_in_range(&position, &shape[axis]));
                point[axis] = kernel.clamp(&position, &shape[axis]);
            }
            square.push((kernel.all(conditions), point));
        }
        for together in square.chunk_by(|a, b| a.0 == b.0) {
            let points: Vec<Index> = together.iter().map(|(_, point)| point.clone()).collect();
            kernel.when(together[0].0, |kernel| region.store(kernel, outputs, &points, &Computed::default(), |_| true));
        }
        Launch { workload: workgroups, tile: 1, workgroup_size: size }
    }
}
