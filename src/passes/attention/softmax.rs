//! Matches a softmax over the keys, with what exporters put after it.

use super::{Read, Search};
use crate::ir::expr::identity_index;
use crate::ir::{OpKind, ScalarOp, ScalarType, Unweighted, Value, Values};

impl Search<'_> {
    /// The scores of which `weights` are the softmax, and what a query gets if they have none.
    pub(super) fn softmax(&mut self, mut weights: Read) -> Option<(Read, Unweighted)> {
        let (module, mut unweighted) = (self.module, Unweighted::NaN);
        let (powers, total) = loop {
            let op = module.producer(weights.value)?;
            self.matched.insert(op);
            weights.value = match (&module[op].kind, &module[op].operands[..]) {
                (OpKind::Scalar(ScalarOp::DivF), &[powers, total]) => break (powers, total),
                (OpKind::View(view), &[source]) => {
                    weights.index = view.source_index(&weights.index);
                    source
                }
                // The weights are never stored, so they need not be rounded to half their width.
                (OpKind::Scalar(ScalarOp::ExtF | ScalarOp::TruncF), &[source])
                    if module.ty(weights.value).element().bits() >= 16 =>
                {
                    source
                }
                (OpKind::Scalar(ScalarOp::Select), &[condition, instead, source])
                    if self.operands(condition, ScalarOp::IsNan)?[0] == source && self.is_zeros(instead) =>
                {
                    unweighted = Unweighted::Zeros;
                    source
                }
                _ => return None,
            };
        };
        let shifted = self.operands(powers, ScalarOp::Exp)?[0];
        let &[scores, largest] = &self.operands(shifted, ScalarOp::SubF)?[..] else { return None };

        let key = self.query_var() + 1;
        let axis = weights.index.iter().position(|digit| digit.uses_var(key))?;
        let is_over_keys = weights.index[axis] == identity_index(&self.shape)[key as usize]
            && weights.index.iter().filter(|digit| digit.uses_var(key)).count() == 1
            && module.ty(scores).shape()[axis] == self.shape[key as usize];
        let is_softmax = is_over_keys
            && module.ty(scores).element() == ScalarType::F32
            && self.spreads(total, (powers, axis), &[ScalarOp::AddF], 0.0)?
            && self.spreads(largest, (scores, axis), &[ScalarOp::MaxNumF, ScalarOp::MaximumF], f64::NEG_INFINITY)?;
        is_softmax.then_some((Read { value: scores, ..weights }, unweighted))
    }

    /// The operands of the op that makes `value`, if it is `scalar`.
    fn operands(&mut self, value: Value, scalar: ScalarOp) -> Option<Values> {
        let op = self.module.producer(value).filter(|&op| self.module[op].kind == scalar.into())?;
        self.matched.insert(op);
        Some(self.module[op].operands.clone())
    }

    fn is_zeros(&self, value: Value) -> bool {
        let data = self.module.producer(value).map(|op| &self.module[op]);
        let source = match data.map(|data| (&data.kind, &data.operands[..])) {
            Some((OpKind::View(_), &[source])) => source,
            _ => value,
        };
        self.module.splat_bits(source) == Some(0)
    }

    /// Whether each element of `value` is the reduction of its row of `rows` along `axis`, by one of `combiners`.
    fn spreads(
        &mut self,
        value: Value,
        (rows, axis): (Value, usize),
        combiners: &[ScalarOp],
        identity: f64,
    ) -> Option<bool> {
        let module = self.module;
        let spread = module.producer(value)?;
        let reduce = module.producer(*module[spread].operands.first()?)?;
        let (OpKind::View(view), OpKind::Reduce(reduction)) = (&module[spread].kind, &module[reduce].kind) else {
            return None;
        };
        self.matched.extend([spread, reduce]);
        let mut row = identity_index(&view.shape);
        row[axis] = 0.into();
        Some(
            (view.valid.is_empty() && view.map == row)
                && module[reduce].operands[..] == [rows]
                && (reduction.axes == [axis] && reduction.identities == [ScalarType::F32.encode(identity)])
                && combiners.contains(&module.combiner(reduce)?),
        )
    }
}
