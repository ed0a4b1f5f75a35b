//! The row schedule: reductions over the same axes, and all that depends on them, in one kernel.
//!
//! A team of invocations makes one pass over its row for each reduction, and a last one to store the results that have
//! an element for each of the row's. A short row is written out, and so stays in registers from pass to pass.
//! Where neighbouring rows are close in memory, as a pool's windows are, one invocation takes several and shares their loads.

use super::access::Access;
use super::cooperate::{Team, combine_workgroup, lane_combiner};
use super::{
    Launch, RUN, Schedule, has_room_for_teams, independent_workgroup_size, plain_workgroup_size, power_of_two_above,
    power_of_two_below, run_dividing, shape_name, typical,
};
use crate::ir::expr::{delinearize, element_count, identity_index};
use crate::ir::{Expr, Module, OpKind, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::{Computed, Index, Kernel};
use crate::lower_to_wgsl::region::{Region, RegionResult};
use crate::{DeviceClass, Target};

/// The most elements of a row that an invocation keeps in registers.
const HELD_ELEMENTS: i64 = 32;
/// How many elements an invocation that has a long row to itself combines before adding them to its running total.
/// Taken one by one, small terms would be lost to rounding.
const LONE_RUN: i64 = 16;
/// A smaller workgroup would leave lanes idle on some GPUs.
const WIDEST_SUBGROUP: i64 = 64;

pub(super) struct Rows {
    /// The loops with the reduced axes, or the others, set to size 1.
    row_shape: Vec<Expr>,
    reduced_shape: Vec<Expr>,
    /// The invocations that share a row, and the rows in a workgroup.
    members: i64,
    teams: i64,
    /// Whether a row's elements are neighbours in memory. If not, neighbouring rows are.
    is_contiguous: bool,
    run: i64,
    /// The neighbouring rows that one invocation takes, if it has them to itself.
    abreast: i64,
    /// The fewest lanes in a subgroup, if the workgroup is one team that can combine through its subgroups.
    fewest_lanes: Option<i64>,
}

/// How many invocations should share each of `rows` rows of `length`. One that is contiguous is read in runs of `run`.
fn members_for(rows: i64, length: i64, run: Option<i64>, target: &Target) -> i64 {
    let workgroup_size = plain_workgroup_size(target);
    match (target.class, run) {
        _ if length < HELD_ELEMENTS => 1,
        // Barriers are dear here, so lanes share a row only when they would otherwise be idle.
        (DeviceClass::Software, _) => workgroup_size / power_of_two_above(rows).min(workgroup_size),
        // Enough members for coalesced loads, and more where there are too few rows to fill the device.
        (DeviceClass::Hardware, Some(run)) => {
            power_of_two_above(length / 16).max(32).min(power_of_two_below(length / run))
        }
        (DeviceClass::Hardware, None) => {
            power_of_two_below((1 << 14) / rows).min(power_of_two_below(length / 8)).min((workgroup_size / rows).max(8))
        }
    }
}

impl Rows {
    pub fn new(module: &Module, region: &Region, axes: &[usize], target: &Target, choices: Choices<'_>) -> Self {
        let shape = &region.loops.shape;
        let only = |reduced: bool| -> Vec<Expr> {
            (0..shape.len())
                .map(|axis| if axes.contains(&axis) == reduced { shape[axis].clone() } else { 1.into() })
                .collect()
        };
        let (row_shape, reduced_shape) = (only(false), only(true));
        let length = element_count(&reduced_shape);
        let (rows, typical_length) = (typical(&element_count(&row_shape)), typical(&length));
        let access = Access::of(module, module[region.roots[0]].operands[0], identity_index(shape));
        let is_contiguous =
            reduced_shape.iter().rposition(|size| *size != 1).is_some_and(|axis| access.stride(axis, shape.len()) == 1);
        let run = if is_contiguous { run_dividing(&length, RUN) } else { 1 };

        let workgroup_size = plain_workgroup_size(target);
        let members = members_for(rows, typical_length, is_contiguous.then_some(run), target);
        let others = [members * 2, members / 2, members * 4, members / 4].map(|other| other.clamp(1, workgroup_size));
        let members = choices.choose("invocations for a row", members.clamp(1, workgroup_size), others);
        let members = if has_room_for_teams(module, region, target) { power_of_two_below(members) } else { 1 };
        let run = if members == 1 && typical_length > HELD_ELEMENTS { LONE_RUN } else { run };
        // Nothing says which invocations share a subgroup, so it takes a workgroup for each row to use them.
        let fewest_lanes = target.subgroup_sizes.map(|(fewest, _)| i64::from(fewest)).filter(|_| {
            members >= workgroup_size.min(WIDEST_SUBGROUP / 2)
                && region.roots.iter().any(|&root| lane_combiner(module, root).is_some())
        });
        let last_axis = row_shape.iter().rposition(|size| *size != 1);
        let fewest_rows = if target.class == DeviceClass::Hardware { 1 << 16 } else { 1 << 9 };
        let held = if typical_length > HELD_ELEMENTS { LONE_RUN } else { typical_length };
        let abreast = last_axis
            .filter(|&axis| members == 1 && rows >= fewest_rows && access.stride(axis, shape.len()) <= 2)
            .map_or(1, |axis| run_dividing(&row_shape[axis], (2 * HELD_ELEMENTS / held).min(RUN)));
        let (members, teams) = match fewest_lanes {
            Some(_) => (members.max(WIDEST_SUBGROUP).min(workgroup_size), 1),
            None if members == 1 => {
                (1, independent_workgroup_size(target, rows / abreast / (typical_length / LONE_RUN).max(1)))
            }
            None => (members, workgroup_size / members),
        };
        Self { row_shape, reduced_shape, members, teams, is_contiguous, run, abreast, fewest_lanes }
    }
}

impl Schedule for Rows {
    fn name(&self) -> String {
        format!("reduce_{}", shape_name(&[element_count(&self.row_shape), element_count(&self.reduced_shape)]))
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { members, teams, run, abreast, .. } = *self;
        let (rows, length) = (element_count(&self.row_shape), element_count(&self.reduced_shape));
        let bands = rows.floor_div(abreast);
        let local = kernel.local_id(members * teams);
        let (member, team) = match self.is_contiguous {
            true => (local.modulo(members), local.floor_div(members)),
            false => (local.floor_div(teams), local.modulo(teams)),
        };
        // Teams past the last row repeat it, since every invocation must reach the barriers.
        let band = kernel.workgroup_id(&bands.ceil_div(teams)) * teams + &team;
        let is_real = kernel.is_in_range(&band, &bands);
        let first_row = kernel.clamp(&band, &bands) * abreast;
        let own_rows: Vec<Index> = (0..abreast).map(|row| delinearize(&(&first_row + row), &self.row_shape)).collect();
        // The rows take turns, which is how `Computed` repeats its values.
        let points = |items: &[Expr]| -> Vec<Index> {
            let in_each_row =
                |item: Index| own_rows.iter().map(move |row| item.iter().zip(row).map(|(a, b)| a + b).collect());
            items.iter().map(|item| delinearize(item, &self.reduced_shape)).flat_map(in_each_row).collect()
        };
        let team = Team { member, members, team, teams };
        let pass = (&length, run, HELD_ELEMENTS / run);

        let mut computed = Computed::default();
        for &root in &region.roots {
            let data = kernel.module[root].clone();
            let OpKind::Reduce(reduction) = &data.kind else { continue };
            let types = kernel.module.types(&data.results);
            let identities: Vec<_> = types
                .iter()
                .zip(&reduction.identities)
                .map(|(ty, &bits)| kernel.constant(ty.element(), bits))
                .collect();
            // A partial result is all the root's results for the first row, then for the second, and so on.
            let combine = |kernel: &mut Kernel<'_>, a: &[Value], b: &[Value]| -> Vec<Value> {
                a.chunks(types.len()).zip(b.chunks(types.len())).flat_map(|(a, b)| kernel.combine(root, a, b)).collect()
            };
            let partial =
                team.sweep(kernel, pass, &identities.repeat(own_rows.len()), &mut |kernel, items, partial| {
                    let points = points(items);
                    let columns: Vec<_> =
                        data.operands.iter().map(|&operand| kernel.load(operand, &points, &computed)).collect();
                    let elements: Vec<Value> =
                        (0..points.len()).flat_map(|point| columns.iter().map(move |column| column[point])).collect();
                    let together =
                        elements.chunks(partial.len()).map(<[_]>::to_vec).reduce(|a, b| combine(kernel, &a, &b));
                    together.map_or(partial.to_vec(), |together| combine(kernel, partial, &together))
                });
            let totals = match self.fewest_lanes.zip(lane_combiner(kernel.module, root)) {
                Some((lanes, combiner)) => vec![combine_workgroup(kernel, (members, lanes), combiner, partial[0])],
                None => team.combine(kernel, partial, combine),
            };
            for (position, &result) in data.results.iter().enumerate() {
                computed.insert(result, totals.iter().copied().skip(position).step_by(types.len()).collect());
            }
        }

        let is_per_row = |result: &RegionResult| region.loops.is_per_row(&result.placement);
        kernel.when(is_real, |kernel| {
            if region.results.iter().any(is_per_row) {
                let is_first = kernel.is_in_range(&team.member, &1.into());
                kernel.when(is_first, |kernel| region.store(kernel, outputs, &own_rows, &computed, is_per_row));
            }
            if !region.results.iter().all(is_per_row) {
                team.sweep(kernel, pass, &[], &mut |kernel, items, _| {
                    region.store(kernel, outputs, &points(items), &computed, |result| !is_per_row(result));
                    Vec::new()
                });
            }
        });
        Launch { workload: rows, tile: teams * abreast, workgroup_size: members * teams }
    }
}
