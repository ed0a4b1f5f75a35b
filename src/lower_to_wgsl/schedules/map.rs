//! The map schedule: each invocation computes a short run of consecutive elements.
//!
//! A run is one vector load and one vector store, and fills whole words of a narrow type. Where rows are not whole runs,
//! a software rasteriser still keeps each run within a row, since it pays dearly for dividing out each element's index.

use super::{
    Launch, RUN, Schedule, independent_workgroup_size, run_dividing, shape_name, tuned_workgroup_size, typical,
};
use crate::ir::expr::{delinearize, element_count};
use crate::ir::{Expr, Module, OpKind, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::{Computed, Kernel};
use crate::lower_to_wgsl::region::Region;
use crate::{DeviceClass, Target};

/// In a shorter row, too much of a ragged last run would be wasted.
const SHORTEST_RAGGED_ROW: i64 = 13;

pub(super) struct Map {
    shape: Vec<Expr>,
    run: i64,
    /// If runs stay within rows that they do not divide: the axis of those. A row's last run repeats its last element.
    ragged_axis: Option<usize>,
    workgroup_size: i64,
}

impl Map {
    pub fn new(module: &Module, region: &Region, target: &Target, choices: Choices<'_>) -> Self {
        let shape = region.loops.shape.clone();
        let narrowest = region.results.iter().map(|result| module.ty(result.value).element().storage_bits()).min();
        let per_word = 32 / i64::from(narrowest.unwrap_or(32));
        // Every element of a run would get its own copy of a loop, and spend its own share of the loop budget.
        let has_loop = module.ops(region.body).flat_map(|op| module.walk(op)).any(|op| module[op].kind == OpKind::For);
        let run = if has_loop { 1 } else { run_dividing(&element_count(&shape), per_word.max(RUN)) };
        let computes_indices = module
            .ops(region.body)
            .any(|op| matches!(module[op].kind, OpKind::View(_) | OpKind::Generate(_) | OpKind::Concat(_)));
        let ragged_axis = shape.iter().rposition(|size| *size != 1).filter(|&axis| {
            let divides_by_unknown = computes_indices && shape[axis].as_constant().is_none();
            target.class == DeviceClass::Software
                && (per_word <= 1 && !has_loop)
                && (shape[axis].modulo(RUN) != 0 && typical(&shape[axis]) >= SHORTEST_RAGGED_ROW)
                && (run < RUN || divides_by_unknown)
        });
        let run = if ragged_axis.is_some() { RUN } else { run };
        let workgroup_size = independent_workgroup_size(target, typical(&element_count(&shape)) / run);
        Self { shape, run, ragged_axis, workgroup_size: tuned_workgroup_size(workgroup_size, target, choices) }
    }
}

impl Schedule for Map {
    fn name(&self) -> String {
        format!("map_{}", shape_name(&self.shape))
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { ref shape, run, ragged_axis, workgroup_size } = *self;
        let mut padded = shape.clone();
        ragged_axis.into_iter().for_each(|axis| padded[axis] = shape[axis].ceil_div(run) * run);
        let count = element_count(&padded);
        let runs = count.floor_div(run);
        kernel.one_each(&runs, workgroup_size, |kernel, invocation| {
            let mut points: Vec<_> = (0..run).map(|lane| delinearize(&(&invocation * run + lane), &padded)).collect();
            if let Some(axis) = ragged_axis {
                points.iter_mut().for_each(|point| point[axis] = kernel.clamp(&point[axis], &shape[axis]));
            }
            region.store(kernel, outputs, &points, &Computed::default(), |_| true);
        });
        Launch { workload: count, tile: run * workgroup_size, workgroup_size }
    }
}
