//! The map schedule: each invocation computes a short run of consecutive elements.
//!
//! A run is one vector load and one vector store, and fills whole words of a narrow type.

use super::{Launch, Schedule, independent_workgroup_size, run_dividing, shape_name, tuned_workgroup_size, typical};
use crate::Target;
use crate::ir::expr::{delinearize, element_count};
use crate::ir::{Expr, Module, OpKind, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::{Computed, Kernel};
use crate::lower_to_wgsl::region::Region;

pub(super) struct Map {
    shape: Vec<Expr>,
    run: i64,
    workgroup_size: i64,
}

impl Map {
    pub fn new(module: &Module, region: &Region, target: &Target, choices: Choices<'_>) -> Self {
        let shape = region.loops.shape.clone();
        let narrowest = region.results.iter().map(|result| module.ty(result.value).element().storage_bits()).min();
        let per_word = 32 / i64::from(narrowest.unwrap_or(32));
        // Every element of a run would get its own copy of a loop, and spend its own share of the loop budget.
        let has_loop = module.ops(region.body).flat_map(|op| module.walk(op)).any(|op| module[op].kind == OpKind::For);
        let run = if has_loop { 1 } else { run_dividing(&element_count(&shape), per_word.max(4)) };
        let workgroup_size = independent_workgroup_size(target, typical(&element_count(&shape)) / run);
        Self { shape, run, workgroup_size: tuned_workgroup_size(workgroup_size, target, choices) }
    }
}

impl Schedule for Map {
    fn name(&self) -> String {
        format!("map_{}", shape_name(&self.shape))
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { shape, run, workgroup_size } = self;
        let count = element_count(shape);
        let runs = count.floor_div(*run);
        let invocation =
            kernel.workgroup_id(&runs.ceil_div(*workgroup_size)) * *workgroup_size + kernel.local_id(*workgroup_size);
        kernel.when_in_range(&invocation, &runs, |kernel, invocation| {
            let points: Vec<_> = (0..*run).map(|lane| delinearize(&(&invocation * *run + lane), shape)).collect();
            region.store(kernel, outputs, &points, &Computed::default(), |_| true);
        });
        Launch { workload: count, tile: run * workgroup_size, workgroup_size: *workgroup_size }
    }
}
