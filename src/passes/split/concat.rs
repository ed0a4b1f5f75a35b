//! Joins in groups the tensors of a concat that has more than a kernel can bind.

use crate::ir::{Builder, Module, Op, Value, Values};
use crate::passes::fusion::{binding_budget, bindings_of, sources};
use crate::{Result, Target};

pub(super) fn split_concat(module: &mut Module, op: Op, axis: usize, target: &Target) -> Result<Vec<Op>> {
    let bindings = |value: Value| bindings_of(module, value, target);
    let room = binding_budget(target).saturating_sub(bindings(module[op].results[0]));
    let (mut groups, mut used): (Vec<Values>, u64) = (Vec::new(), 0);
    for &operand in &module[op].operands {
        let needed = sources(module, operand, |_| false).into_iter().map(bindings).sum::<u64>().max(1);
        match groups.last_mut() {
            Some(group) if group.len() < 2 || used + needed <= room => {
                group.push(operand);
                used += needed;
            }
            _ => {
                groups.push([operand].into());
                used = needed;
            }
        }
    }
    if groups.len() < 2 {
        return Ok(Vec::new());
    }
    let mut b = Builder::before(module, op);
    let joined = groups.iter().map(|group| b.concat(axis, group)).collect::<Result<Values>>()?;
    module.set_operands(op, &joined);
    Ok(vec![op])
}
