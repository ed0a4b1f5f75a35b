//! Which element of a value each point of a root's loops computes.
//!
//! This is what it means for a consumer to fit a root's loops: it has such a *placement*, so a kernel can compute it
//! from what it holds in registers, and knows where to store it.

use crate::ir::expr::{element_count, identity_index};
use crate::ir::{Expr, Module, Op, OpKind, Type, Value};

/// The loops of a group's root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loops {
    /// The shape of a reduction's operands, or of any other root's result.
    pub shape: Vec<Expr>,
    /// The axes of that shape that are reduced, if the root is a reduction.
    pub reduced: Option<Vec<usize>>,
}

impl Loops {
    /// The loops of `op`, if it can be a root.
    pub fn of(module: &Module, op: Op) -> Option<Self> {
        let data = &module[op];
        let (value, reduced) = match &data.kind {
            OpKind::Contract(_)
            | OpKind::Attention(_)
            | OpKind::Transform(_)
            | OpKind::Scan(_)
            | OpKind::Sort
            | OpKind::Scatter(_) => (data.results[0], None),
            OpKind::Reduce(reduction) => (data.operands[0], Some(reduction.axes.clone())),
            _ => return None,
        };
        Some(Self { shape: module.ty(value).shape().to_vec(), reduced })
    }

    /// The placement of a root's own results.
    pub fn root_placement(&self) -> Vec<Expr> {
        let mut index = identity_index(&self.shape);
        self.reduced.iter().flatten().for_each(|&axis| index[axis] = 0.into());
        index
    }

    /// Whether a value with this placement has one element for a whole row.
    pub fn is_per_row(&self, placement: &[Expr]) -> bool {
        let mut reduced = self.reduced.iter().flatten();
        !reduced.any(|&axis| placement.iter().any(|digit| digit.uses_var(axis as u32)))
    }

    /// Whether a placed value of this type was cropped, so that some points of the loops are past its end.
    pub fn is_cropped(&self, ty: &Type) -> bool {
        self.reduced.is_none() && ty.element_count() != element_count(&self.shape)
    }

    /// The placement of the results of `op`, given those of its operands that have one. `None` if it does not fit.
    pub fn place<'a>(
        &self,
        module: &Module,
        op: Op,
        placed: impl Fn(Value) -> Option<&'a [Expr]>,
    ) -> Option<Vec<Expr>> {
        let data = &module[op];
        let mut placements = data.operands.iter().filter_map(|&operand| placed(operand));
        match &data.kind {
            OpKind::Scalar(_) => {
                let shape = module.ty(data.results[0]).shape();
                let first = placements.next().filter(|first| first.len() == shape.len())?;
                placements.all(|other| other == first).then(|| first.to_vec())
            }
            OpKind::Reduce(_) if Self::of(module, op).as_ref() == Some(self) => {
                let whole = identity_index(&self.shape);
                placements.all(|placement| placement == whole).then(|| self.root_placement())
            }
            OpKind::View(view) if view.valid.is_empty() => {
                let source_type = module.ty(data.operands[0]);
                // Another view could move a point that is past the end back inside.
                let source = placed(data.operands[0]).filter(|_| !self.is_cropped(source_type))?;
                let whole = identity_index(&self.shape);
                if view.shape == self.shape && view.map == source {
                    return Some(whole);
                }
                let can_crop = self.reduced.is_none() || element_count(&view.shape) == source_type.element_count();
                view.inverse_index(source_type.shape(), source).filter(|_| can_crop)
            }
            _ => None,
        }
    }
}
