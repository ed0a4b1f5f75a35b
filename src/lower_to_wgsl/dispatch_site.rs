//! The host's code that takes a region's place: it picks a kernel by the sizes, and dispatches it.

use super::entry::Entry;
use super::kernels::Kernels;
use crate::ir::{Builder, IntPredicate, Location, OpKind, Relation, ScalarOp, Type, Value, Values};
use crate::{Result, Target};

/// What all the kernels that may run at one place take and give.
pub(super) struct DispatchSite<'a> {
    pub inputs: &'a [Value],
    pub types: &'a [Type],
    pub target: &'a Target,
}

impl DispatchSite<'_> {
    /// Adds a dispatch of whichever kernel suits the sizes, from the one at position `first` on.
    pub fn choose(&self, b: &mut Builder<'_>, kernels: &Kernels, first: usize) -> Result<Values> {
        let Some((size, most)) = kernels.conditions.get(first) else {
            return self.dispatch(b, &kernels.entries[first]);
        };
        let operands = [b.size(size), b.index(*most)];
        let suits = b.scalar(ScalarOp::CmpI(IntPredicate::Sle), &operands)?;
        let choice = b.push(OpKind::If, &[suits], self.types.to_vec());
        b.add_body(choice, [], OpKind::ScfYield, |b, _| self.dispatch(b, &kernels.entries[first]))?;
        b.add_body(choice, [], OpKind::ScfYield, |b, _| self.choose(b, kernels, first + 1))?;
        Ok(b.module[choice].results.clone())
    }

    fn dispatch(&self, b: &mut Builder<'_>, entry: &Entry) -> Result<Values> {
        if let Some(budget) = self.target.loop_budget {
            let message = || {
                format!(
                    "this driver stops a kernel after {budget} loop iterations, and this one needs more; use a newer driver"
                )
            };
            let place: Location = b.location.clone();
            b.require(&entry.iterations, Relation::AtMost, &i64::from(budget).into(), message)
                .map_err(|_| place.limit(message()))?;
        }
        let mut operands = vec![b.size(&entry.workload), b.index(1), b.index(1)];
        operands.extend(self.inputs);
        operands.extend(entry.parameters.iter().map(|size| b.size(size)));
        let dispatch = b.push(OpKind::Dispatch(entry.name.clone()), &operands, self.types.to_vec());
        Ok(b.module[dispatch].results.clone())
    }
}
