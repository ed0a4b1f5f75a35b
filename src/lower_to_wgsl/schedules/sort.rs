//! The sort schedule: a workgroup merge-sorts one row in workgroup memory.
//!
//! At each level, an element's new place is its place in its own run plus the number of elements of the other run that
//! go before it, which a binary search finds. Unlike a sorting network this is stable, takes any length as it is, and
//! needs just one barrier for each level.

use super::{Launch, Schedule, plain_workgroup_size, power_of_two_above, shape_name};
use crate::ir::expr::{delinearize, element_count};
use crate::ir::{Expr, IntPredicate, Module, ScalarOp, ScalarType, Value};
use crate::lower_to_wgsl::kernel::{Computed, Kernel};
use crate::lower_to_wgsl::region::Region;
use crate::passes::longest_sort;
use crate::{Result, Target};

pub(super) struct Sort {
    row_shape: Vec<Expr>,
    length: Expr,
    /// A power of two that the length cannot exceed.
    capacity: i64,
    members: i64,
}

impl Sort {
    pub fn new(module: &Module, region: &Region, target: &Target) -> Result<Self> {
        let mut row_shape = region.loops.shape.clone();
        let length = row_shape.pop().unwrap_or(1.into());
        let root = &module[region.roots[0]];
        let longest = longest_sort(module.ty(root.operands[0]).element(), target);
        if !length.is_at_most(longest) {
            return Err(root
                .location
                .limit(format!("a dispatch region sorts rows of at most {longest} keys; move gl.sort out")));
        }
        let capacity = power_of_two_above(length.interval().1.min(longest));
        Ok(Self { row_shape, length, capacity, members: plain_workgroup_size(target).min(capacity) })
    }

    /// Runs `body` on this invocation's share of the row.
    fn for_each_item(&self, kernel: &mut Kernel<'_>, mut body: impl FnMut(&mut Kernel<'_>, Expr)) {
        let member = kernel.local_id(self.members);
        kernel.stride((&member, &self.length, self.members), self.capacity / self.members, &[], |kernel, item, _| {
            body(kernel, item);
            Vec::new()
        });
    }

    /// Where the `key` at `item` goes when the runs of `2^level` keys from `from` on are merged in pairs.
    fn merged_place(
        &self,
        kernel: &mut Kernel<'_>,
        (keys, from): (Value, &Expr),
        level: &Expr,
        item: &Expr,
        key: Value,
    ) -> Expr {
        use ScalarOp::{AndI, CmpI, Select, ShLI, ShRUI, XorI};
        let capacity = &Expr::from(self.capacity);
        let [zero, one, shift, at] = [&0.into(), &1.into(), level, item].map(|index| kernel.index(index));
        let run = kernel.scalar(ShLI, &[one, shift]);
        let side = kernel.scalar(AndI, &[at, run]);
        let is_second = kernel.scalar(CmpI(IntPredicate::Ne), &[side, zero]);
        let own_run = kernel.scalar(ShRUI, &[at, shift]);
        let other_run = kernel.scalar(XorI, &[own_run, one]);
        let other = Kernel::var(kernel.scalar(ShLI, &[other_run, shift]), capacity);

        // The count grows by its binary digits, from the highest down, and never passes the run's length.
        let steps = (&0.into(), &(level + 1), 1);
        let ahead = kernel.stride(steps, i64::from(self.capacity.ilog2()), &[zero], |kernel, step, ahead| {
            let step = kernel.index(&step);
            let digit = kernel.scalar(ShRUI, &[run, step]);
            let tried = kernel.scalar(ScalarOp::AddI, &[ahead[0], digit]);
            let probe = &other + Kernel::var(tried, &(capacity * 2)) - 1;
            let slot = from + kernel.clamp(&probe, capacity);
            let rival = kernel.read(keys, &[slot])[0];
            let [is_less, is_not_more] =
                [IntPredicate::Slt, IntPredicate::Sle].map(|order| kernel.scalar(CmpI(order), &[rival, key]));
            let conditions = [
                kernel.scalar(CmpI(IntPredicate::Ule), &[tried, run]),
                kernel.is_in_range(&probe, &self.length),
                kernel.scalar(Select, &[is_second, is_not_more, is_less]),
            ];
            let goes_before = kernel.all(conditions);
            vec![kernel.scalar(Select, &[goes_before, tried, ahead[0]])]
        });
        let start = kernel.scalar(XorI, &[at, side]);
        Kernel::var(kernel.scalar(ScalarOp::AddI, &[start, ahead[0]]), capacity)
    }
}

impl Schedule for Sort {
    fn name(&self) -> String {
        format!("sort_{}", shape_name([&element_count(&self.row_shape), &self.length]))
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let (root, rows) = (kernel.module[region.roots[0]].clone(), element_count(&self.row_shape));
        let row = delinearize(&kernel.workgroup_id(&rows), &self.row_shape);
        let point = |item: &Expr| [[&row[..], std::slice::from_ref(item)].concat()];
        // Each level reads one half of these, and writes the other.
        let key_type = kernel.module.ty(root.operands[0]).element();
        let [keys, positions] = [key_type, ScalarType::I32].map(|element| kernel.shared(2 * self.capacity, element));
        let half = |level: &Expr| level.modulo(2) * self.capacity;

        self.for_each_item(kernel, |kernel, item| {
            let (key, at) = (kernel.load(root.operands[0], &point(&item), &Computed::default()), kernel.index(&item));
            let position = kernel.compute(ScalarOp::IndexCastUI.into(), &[at], ScalarType::I32.into());
            kernel.write(keys, std::slice::from_ref(&item), &key);
            kernel.write(positions, &[item], &[position]);
        });
        kernel.barrier();

        let most_levels = i64::from(self.capacity.ilog2());
        let levels: Expr = (0..most_levels).map(|level| (&self.length - (1 << level)).greater(0).lesser(1)).sum();
        kernel.stride((&0.into(), &levels, 1), most_levels, &[], |kernel, level, _| {
            let level = kernel.named(&level, &most_levels.into());
            self.for_each_item(kernel, |kernel, item| {
                let [key, position] = [keys, positions].map(|memory| kernel.read(memory, &[half(&level) + &item]));
                let place =
                    [half(&(&level + 1)) + self.merged_place(kernel, (keys, &half(&level)), &level, &item, key[0])];
                kernel.write(keys, &place, &key);
                kernel.write(positions, &place, &position);
            });
            kernel.barrier();
            Vec::new()
        });

        self.for_each_item(kernel, |kernel, item| {
            let computed = [(root.results[0], kernel.read(positions, &[half(&levels) + &item]))].into_iter().collect();
            region.store(kernel, outputs, &point(&item), &computed, |_| true);
        });
        Launch { workload: rows, tile: 1, workgroup_size: self.members }
    }
}
