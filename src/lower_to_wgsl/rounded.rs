//! A region as it is when its unknown row lengths are multiples of four, as most are.
//!
//! Rows then start at aligned addresses, so a kernel can move vectors, and divides once for each where it would have to
//! for each element.

use rustc_hash::FxHashMap;

use super::region::Region;
use crate::ir::expr::{Atom, InRange};
use crate::ir::{Expr, Module, Op, OpKind, Position, Value, View};

const MULTIPLE: i64 = 4;

pub(super) struct Rounded {
    /// The copy of the region, which the caller must erase.
    pub op: Op,
    /// What stands in it for each value of the original.
    pub values: FxHashMap<Value, Value>,
    /// A size that is zero when the two are the same.
    pub remainder: Expr,
}

impl Rounded {
    /// `None` if the region `op` has no such length, or would gain nothing.
    pub fn copy(module: &mut Module, op: Op, region: &Region) -> Option<Self> {
        let gains = |&root: &Op| matches!(module[root].kind, OpKind::Reduce(_) | OpKind::Contract(_) | OpKind::Scan(_));
        let lengths = unknown_lengths(module, op);
        if lengths.is_empty() || !region.roots.iter().all(gains) {
            return None;
        }
        let mut values = FxHashMap::default();
        let copy = module.copy_op_of(None, op, Position::Before(op), &mut values);
        for nested in module.walk(copy) {
            resize(module, nested, &|size| rounded(size, &lengths));
        }
        Some(Self { op: copy, values, remainder: lengths.iter().map(|(_, length)| length.modulo(MULTIPLE)).sum() })
    }
}

/// The lengths of the rows of the region's operands and results that are some unknown plus a number, each with its unknown.
fn unknown_lengths(module: &Module, op: Op) -> Vec<(Atom, Expr)> {
    let mut lengths: Vec<(Atom, Expr)> = Vec::new();
    for &tensor in module[op].results.iter().chain(&module[op].operands) {
        if let Some(length) = module.ty(tensor).shape().last()
            && let Some(unknown) = (length - length.constant_term()).as_atom()
            && lengths.iter().all(|(other, _)| other != unknown)
        {
            lengths.push((unknown.clone(), length.clone()));
        }
    }
    lengths
}

/// `size` with each of `lengths` spelt as the multiple that it is.
fn rounded(size: &Expr, lengths: &[(Atom, Expr)]) -> Expr {
    size.replace_atoms(&mut |atom| match atom {
        Atom::Var(var) => Some(Expr::var(var.id, rounded(&var.extent, lengths))),
        _ => {
            let (_, length) = lengths.iter().find(|(unknown, _)| unknown == atom)?;
            Some(length.floor_div(MULTIPLE) * MULTIPLE - length.constant_term())
        }
    })
}

/// Rewrites every size in the types and the attributes of `op`.
fn resize(module: &mut Module, op: Op, size: &impl Fn(&Expr) -> Expr) {
    let sizes = |sizes: &[Expr]| sizes.iter().map(size).collect::<Vec<_>>();
    for value in Vec::from_iter(module.defined_by(op)) {
        let ty = module.ty(value);
        if ty.is_tensor() {
            module.set_type(value, ty.with_shape(sizes(ty.shape())));
        }
    }
    let kind = match &module[op].kind {
        OpKind::Size(own) => OpKind::Size(size(own)),
        OpKind::Generate(shape) => OpKind::Generate(sizes(shape)),
        OpKind::View(view) => {
            let condition = |valid: &InRange| InRange { value: size(&valid.value), extent: size(&valid.extent) };
            let valid = view.valid.iter().map(condition).collect();
            OpKind::View(View { shape: sizes(&view.shape), map: sizes(&view.map), valid }.into())
        }
        _ => return,
    };
    module.set_kind(op, kind);
}
