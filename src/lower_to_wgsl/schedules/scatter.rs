//! The scatter schedule: an invocation for each target raises the result there to its own number.
//!
//! A maximum does not depend on who comes first, so every run gives the same result.

use super::{Launch, Schedule, plain_workgroup_size, shape_name};
use crate::ir::{Expr, IntPredicate, Module, OpKind, ScalarOp, ScalarType, Type, Value};
use crate::lower_to_wgsl::kernel::{Computed, Kernel};
use crate::lower_to_wgsl::region::Region;
use crate::{Result, Target};

pub(super) struct Scatter {
    targets: Value,
    count: Expr,
    workgroup_size: i64,
}

impl Scatter {
    pub fn new(module: &Module, region: &Region, target: &Target) -> Result<Self> {
        let root = &module[region.roots[0]];
        if region.results.iter().any(|result| result.value != root.results[0]) {
            return Err(root.location.invalid("a dispatch region with gl.scatter can yield nothing else"));
        }
        let targets = root.operands[0];
        Ok(Self { targets, count: module.ty(targets).element_count(), workgroup_size: plain_workgroup_size(target) })
    }
}

impl Schedule for Scatter {
    fn name(&self) -> String {
        format!("scatter_{}", shape_name([&self.count]))
    }

    fn needs_zeros(&self) -> bool {
        true
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { targets, ref count, workgroup_size } = *self;
        kernel.one_each(count, workgroup_size, |kernel, invocation| {
            let number = kernel.index(&(&invocation + 1));
            let number = kernel.compute(ScalarOp::IndexCastUI.into(), &[number], ScalarType::I32.into());
            let target = kernel.load(targets, &[vec![invocation]], &Computed::default());
            let target = kernel.compute(ScalarOp::IndexCastUI.into(), &target, Type::INDEX);
            let length = kernel.index(&region.loops.shape[0]);
            let is_inside = kernel.scalar(ScalarOp::CmpI(IntPredicate::Ult), &[target, length]);
            kernel.when(is_inside, |kernel| {
                outputs.iter().for_each(|&output| _ = kernel.push(OpKind::AtomicMax, &[number, output, target], []));
            });
        });
        Launch { workload: count.clone(), tile: workgroup_size, workgroup_size }
    }
}
