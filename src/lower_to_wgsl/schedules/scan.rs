//! The scan schedule: a team of invocations walks along each row, and carries the total so far.
//!
//! In each step a member scans a short run in registers, and the team scans the runs' totals in workgroup memory. The
//! grouping is fixed, so floats round the same way in every run.

use super::{
    Launch, RUN, Schedule, has_room_for_teams, plain_workgroup_size, power_of_two_above, power_of_two_below,
    run_dividing, shape_name, typical,
};
use crate::ir::expr::{delinearize, element_count};
use crate::ir::{Expr, Module, Op, Reduction, ScalarOp, Value};
use crate::lower_to_wgsl::kernel::{Computed, Index, Kernel};
use crate::lower_to_wgsl::region::Region;
use crate::{DeviceClass, Target};

pub(super) struct Scan {
    axis: usize,
    identities: Vec<u64>,
    /// The loops with the scanned axis set to size 1, and its size.
    row_shape: Vec<Expr>,
    length: Expr,
    /// The invocations that share a row, and the rows in a workgroup.
    members: i64,
    teams: i64,
}

impl Scan {
    pub fn new(module: &Module, region: &Region, scan: &Reduction, target: &Target) -> Self {
        let (axis, mut row_shape) = (scan.axes[0], region.loops.shape.clone());
        let length = std::mem::replace(&mut row_shape[axis], 1.into());
        let workgroup_size = plain_workgroup_size(target);
        let has_room = has_room_for_teams(module, region, target);
        // Where many rows are neighbours in memory, an invocation for each has coalesced loads and needs no barrier.
        let is_wide =
            typical(&element_count(&row_shape[axis..])) >= 32 && typical(&element_count(&row_shape)) >= 1 << 12;
        let members = match target.class {
            DeviceClass::Hardware if has_room && !is_wide && typical(&length) > 4 * RUN => {
                power_of_two_above(typical(&length) / RUN).min(power_of_two_below(workgroup_size))
            }
            _ => 1,
        };
        Self { axis, identities: scan.identities.clone(), row_shape, length, members, teams: workgroup_size / members }
    }

    /// The combination of the `own` values of the members before this one, and that of all. Every member must get here.
    fn across_team(
        &self,
        kernel: &mut Kernel<'_>,
        root: Op,
        local: &Expr,
        own: Vec<Value>,
        identities: &[Value],
    ) -> [Vec<Value>; 2] {
        let (members, member) = (self.members, local.modulo(self.members));
        let elements: Vec<_> = own.iter().map(|&value| kernel.module.ty(value).element()).collect();
        // The rounds take turns at two buffers, so each needs one barrier.
        let buffers: [Vec<Value>; 2] =
            [(); 2].map(|()| elements.iter().map(|&element| kernel.shared(members * self.teams, element)).collect());
        let read = |kernel: &mut Kernel<'_>, buffer: &[Value], other: Expr| -> Vec<Value> {
            let slot = [local.floor_div(members) * members + kernel.clamp(&other, &members.into())];
            let exists = kernel.is_in_range(&other, &members.into());
            let value = |(&memory, &identity): (&Value, &Value)| {
                let value = kernel.read(memory, &slot)[0];
                kernel.scalar(ScalarOp::Select, &[exists, value, identity])
            };
            buffer.iter().zip(identities).map(value).collect()
        };
        let (mut partial, rounds) = (own, members.ilog2() as usize);
        for round in 0..=rounds {
            for (&memory, &value) in buffers[round % 2].iter().zip(&partial) {
                kernel.write(memory, std::slice::from_ref(local), &[value]);
            }
            kernel.barrier();
            if round < rounds {
                let earlier = read(kernel, &buffers[round % 2], &member - (1 << round));
                partial = kernel.combine(root, &earlier, &partial);
            }
        }
        let results = [member - 1, (members - 1).into()].map(|other| read(kernel, &buffers[rounds % 2], other));
        kernel.barrier();
        results
    }
}

impl Schedule for Scan {
    fn name(&self) -> String {
        format!("scan_{}", shape_name([&element_count(&self.row_shape), &self.length]))
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { axis, ref length, members, teams, .. } = *self;
        let (root, rows) = (region.roots[0], element_count(&self.row_shape));
        let data = kernel.module[root].clone();
        let types = kernel.module.types(&data.results);
        let identities: Vec<_> =
            types.iter().zip(&self.identities).map(|(ty, &bits)| kernel.constant(ty.element(), bits)).collect();
        // The elements that are inside or outside the row together.
        let together = run_dividing(length, RUN);
        let run = if members == 1 { together } else { RUN };

        // Teams past the last row repeat it, since every invocation must reach the barriers.
        let local = kernel.local_id(members * teams);
        let row = kernel.workgroup_id(&rows.ceil_div(teams)) * teams + local.floor_div(members);
        let is_real = kernel.is_in_range(&row, &rows);
        let row_index = delinearize(&kernel.clamp(&row, &rows), &self.row_shape);
        let point = |item: Expr| -> Index { [&row_index[..axis], &[item], &row_index[axis + 1..]].concat() };

        kernel.repeat(&length.ceil_div(members * run), &identities, |kernel, step, carried| {
            // What is loaded from past the end comes after all that is stored, so it does no harm.
            let start = (step * members + local.modulo(members)) * run;
            let points: Vec<_> = (0..run).map(|item| point(&start + item)).collect();
            let columns: Vec<_> =
                data.operands.iter().map(|&operand| kernel.load(operand, &points, &Computed::default())).collect();
            let mut items: Vec<Vec<Value>> =
                (0..points.len()).map(|item| columns.iter().map(|column| column[item]).collect()).collect();
            for item in 1..items.len() {
                items[item] = kernel.combine(root, &items[item - 1], &items[item]);
            }
            let own = items[items.len() - 1].clone();
            let (before, total) = if members == 1 {
                (carried.to_vec(), own)
            } else {
                let [before, total] = self.across_team(kernel, root, &local, own, &identities);
                (kernel.combine(root, carried, &before), total)
            };
            for (group, items) in (0..).zip(items.chunks(together as usize)) {
                let scanned: Vec<_> = items.iter().map(|item| kernel.combine(root, &before, item)).collect();
                let column =
                    |(position, &result)| (result, scanned.iter().map(|item: &Vec<Value>| item[position]).collect());
                let computed: Computed = (0usize..).zip(&data.results).map(column).collect();
                let (group, groups) = (start.floor_div(together) + group, length.floor_div(together));
                kernel.when(is_real, |kernel| {
                    kernel.when_in_range(&group, &groups, |kernel, group| {
                        let points: Vec<_> = (0..together).map(|item| point(&group * together + item)).collect();
                        region.store(kernel, outputs, &points, &computed, |_| true);
                    });
                });
            }
            kernel.combine(root, carried, &total)
        });
        Launch { workload: rows, tile: teams, workgroup_size: members * teams }
    }
}
