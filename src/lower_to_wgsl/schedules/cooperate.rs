//! Several invocations of a workgroup working through one sum.

use crate::ir::{Expr, LaneCombiner, Module, Op, OpKind, ScalarOp, ScalarType, Type, Value};
use crate::lower_to_wgsl::kernel::Kernel;

/// How many partial results one invocation combines between two barriers.
const FAN_IN: i64 = 16;

/// An invocation's place among those that share a sum. A workgroup holds several such teams.
pub(super) struct Team {
    pub member: Expr,
    /// A power of two.
    pub members: i64,
    pub team: Expr,
    pub teams: i64,
}

impl Team {
    /// Visits this member's share of the items `0..count`, `run` at a time, passing on what `body` returns.
    ///
    /// Up to `unrolled` steps are written out. Later sweeps then find their loads already made.
    pub fn sweep(
        &self,
        kernel: &mut Kernel<'_>,
        (count, run, unrolled): (&Expr, i64, i64),
        first: &[Value],
        body: &mut impl FnMut(&mut Kernel<'_>, &[Expr], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let items = |start: Expr, length: i64| (0..length).map(|item| &start + item).collect::<Vec<_>>();
        let steps = count.floor_div(self.members * run);
        let mut whole_step = |kernel: &mut Kernel<'_>, step: Expr, carried: &[Value]| {
            body(kernel, &items((step * self.members + &self.member) * run, run), carried)
        };
        let carried = match steps.as_constant() {
            Some(steps) if steps <= unrolled => {
                (0..steps).fold(first.to_vec(), |carried, step| whole_step(kernel, step.into(), &carried))
            }
            _ => kernel.repeat(&steps, first, whole_step),
        };

        let done = steps * self.members * run;
        match (count - &done).as_constant() {
            Some(0) => carried,
            Some(left) if self.members == 1 => body(kernel, &items(done, left), &carried),
            _ => {
                let unit = if count.modulo(run) == 0 { run } else { 1 };
                let range = (&(done.floor_div(unit) + &self.member), &count.floor_div(unit), self.members);
                kernel.stride(range, run / unit, &carried, |kernel, item, carried| {
                    body(kernel, &items(item * unit, unit), carried)
                })
            }
        }
    }

    /// Gives every member the combination of all members' `partial` results. The whole workgroup must get here.
    pub fn combine(
        &self,
        kernel: &mut Kernel<'_>,
        mut partial: Vec<Value>,
        combine: impl Fn(&mut Kernel<'_>, &[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        // Each round leaves a sixteenth as many distinct results, and has memory of its own, so it needs one barrier.
        let mut distinct = self.members;
        while distinct > 1 {
            let slot = |member: Expr| member * self.teams + &self.team;
            let elements: Vec<_> = partial.iter().map(|&value| kernel.module.ty(value).element()).collect();
            let shared: Vec<_> =
                elements.into_iter().map(|element| kernel.shared(distinct * self.teams, element)).collect();
            kernel.when_in_range(&self.member, &distinct.into(), |kernel, member| {
                shared
                    .iter()
                    .zip(&partial)
                    .for_each(|(&memory, &value)| kernel.write(memory, &[slot(member.clone())], &[value]));
            });
            kernel.barrier();

            let fan_in = distinct.min(FAN_IN);
            distinct /= fan_in;
            let is_needed =
                kernel.is_in_range(&if distinct == 1 { 0.into() } else { self.member.clone() }, &distinct.into());
            partial = kernel.choose(is_needed, kernel.module.types(&partial), |kernel, is_needed| {
                let slots = (0..fan_in).map(|other| slot(self.member.modulo(distinct) + other * distinct));
                let mut gathered = partial.clone();
                for (position, slot) in slots.enumerate().filter(|_| is_needed) {
                    let next: Vec<_> =
                        shared.iter().map(|&memory| kernel.read(memory, std::slice::from_ref(&slot))[0]).collect();
                    gathered = if position == 0 { next } else { combine(kernel, &gathered, &next) };
                }
                gathered
            });
        }
        partial
    }
}

/// What subgroups can combine by themselves.
pub(super) fn lane_combiner(module: &Module, reduction: Op) -> Option<(ScalarOp, LaneCombiner)> {
    let element = module.ty(module[reduction].results[0]).element();
    let scalar = module.combiner(reduction).filter(|_| matches!(element, ScalarType::F32 | ScalarType::I32))?;
    let combiner = match scalar {
        ScalarOp::AddF | ScalarOp::AddI => LaneCombiner::Add,
        ScalarOp::MaxNumF | ScalarOp::MaxSI => LaneCombiner::Max,
        ScalarOp::MinNumF | ScalarOp::MinSI => LaneCombiner::Min,
        _ => return None,
    };
    Some((scalar, combiner))
}

/// Gives each of a workgroup's `size` invocations the combination of all their `partial` results.
///
/// The driver chooses the size of a subgroup, of at least `fewest_lanes`, and which invocations are in it.
pub(super) fn combine_workgroup(
    kernel: &mut Kernel<'_>,
    (size, fewest_lanes): (i64, i64),
    (scalar, combiner): (ScalarOp, LaneCombiner),
    partial: Value,
) -> Value {
    let ty = kernel.module.ty(partial).clone();
    let reduce = kernel.push(OpKind::SubgroupReduce(combiner), &[partial], [ty.clone()]);
    let of_subgroup = kernel.module[reduce].results[0];
    if size <= fewest_lanes {
        return of_subgroup;
    }
    let [lane, subgroup, count] =
        [(OpKind::LaneId, size), (OpKind::SubgroupId, size), (OpKind::SubgroupCount, size + 1)]
            .map(|(kind, extent)| Kernel::var(kernel.compute(kind, &[], Type::INDEX), &extent.into()));
    let (shared, is_first) = (kernel.shared(size, ty.element()), kernel.is_in_range(&lane, &1.into()));
    kernel.when(is_first, |kernel| kernel.write(shared, &[subgroup], &[of_subgroup]));
    kernel.barrier();
    let first = kernel.read(shared, &[0.into()]);
    kernel.stride((&1.into(), &count, 1), size / fewest_lanes, &first, |kernel, subgroup, total| {
        let next = kernel.read(shared, &[subgroup])[0];
        vec![kernel.scalar(scalar, &[total[0], next])]
    })[0]
}
