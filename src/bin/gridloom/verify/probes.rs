//! The tensors that pass from one node of a program to another, and programs that return them.

use std::collections::{HashMap, HashSet};

use gridloom::ir::{Builder, Location, Module, Op, OpKind, ScalarOp, ScalarType, Value};

/// A tensor that a node computes for another node, or as an output.
pub struct Probe {
    pub value: Value,
    pub node: Location,
    /// Whether the node rounds what it has computed to a quantized type.
    pub is_quantized: bool,
    /// Whether the least change of a float that the node reads can change the tensor by a whole step.
    pub has_steps: bool,
    /// The positions in `@main` of the op that computes it, and of the last that reads it.
    born: usize,
    last_use: usize,
}

/// A program's probes, in the order in which it computes them.
pub struct Probes<'m> {
    pub module: &'m Module,
    /// The ops of `@main`, or none if it branches between blocks.
    ops: Vec<Op>,
    pub list: Vec<Probe>,
    positions: HashMap<Value, usize>,
}

impl<'m> Probes<'m> {
    pub fn of(module: &'m Module) -> Self {
        let main = module.main().map(|(main, _)| main).filter(|&main| module.blocks(main).count() == 1);
        let ops: Vec<Op> = main.iter().flat_map(|&main| module.ops(module.body(main))).collect();
        let mut by_node = HashMap::<&Location, Vec<Op>>::new();
        ops.iter().for_each(|&op| by_node.entry(&module[op].location).or_default().extend(module.walk(op)));

        let (mut list, mut last_uses, mut handed_on) = (Vec::new(), HashMap::new(), HashSet::new());
        for (born, &op) in ops.iter().enumerate().rev() {
            let data = &module[op];
            let is_dead = data.kind.is_pure() && data.results.iter().all(|result| !last_uses.contains_key(result));
            if is_dead || matches!(data.kind, OpKind::Constant(_)) {
                continue;
            }
            for &value in data.results.iter().rev().filter(|&result| handed_on.contains(result)) {
                let ty = module.ty(value);
                if ty.is_tensor() && ty.is_ranked() && ty.element() != ScalarType::Index {
                    let (is_quantized, has_steps) = steps(module, &by_node[&data.location], ty.element());
                    let (node, last_use) = (data.location.clone(), last_uses[&value]);
                    list.push(Probe { value, node, is_quantized, has_steps, born, last_use });
                }
            }
            for &operand in module.walk(op).into_iter().flat_map(|nested| &module[nested].operands) {
                last_uses.entry(operand).or_insert(born);
                let is_foreign = module.producer(operand).is_some_and(|maker| module[maker].location != data.location);
                handed_on.extend((is_foreign || data.kind.is_terminator()).then_some(operand));
            }
        }
        list.reverse();
        let positions = list.iter().enumerate().map(|(position, probe)| (probe.value, position)).collect();
        Self { module, ops, list, positions }
    }

    /// The position of the probe that `value` is, if it is one.
    pub fn position(&self, value: Value) -> Option<usize> {
        self.positions.get(&value).copied()
    }

    /// The same for one of the program's outputs.
    pub fn position_of_output(&self, output: usize) -> Option<usize> {
        self.position(self.module[*self.ops.last()?].operands[output])
    }

    /// The probes up to `last` that the ops after it read. Stopping there leaves the fusion of all before it as it is.
    pub fn live_after(&self, last: usize) -> Vec<usize> {
        (0..=last).filter(|&position| self.list[position].last_use > self.list[last].born).collect()
    }

    /// The program that returns the probes at `positions`, which rise, and does nothing after the last of them.
    pub fn returning(&self, positions: &[usize]) -> Module {
        let mut module = self.module.clone();
        let Some(last) = positions.last().map(|&last| self.list[last].born) else { return module };
        let Some(body) = module.block_of(self.ops[last]) else { return module };
        self.ops[last + 1..].iter().rev().for_each(|&op| module.erase(op));
        let values: Vec<_> = positions.iter().map(|&position| self.list[position].value).collect();
        Builder::at_end(&mut module, body).ret(&values, |_, _| {});
        module
    }
}

/// [`Probe::is_quantized`] and [`Probe::has_steps`], for a tensor of `element` that the ops of a node compute.
fn steps(module: &Module, node: &[Op], element: ScalarType) -> (bool, bool) {
    use ScalarOp::*;
    let does =
        |wanted: &[ScalarOp]| node.iter().any(|&op| wanted.iter().any(|&scalar| module[op].kind == scalar.into()));
    let reads_floats =
        || node.iter().flat_map(|&op| &module[op].operands).any(|&read| module.ty(read).element().is_float());
    let is_quantized = if element.is_float() { element.bits() <= 8 && does(&[TruncF]) } else { does(&[RoundEven]) };
    let rounds = does(&[RoundEven, Round, Floor, Ceil, Trunc, RemF]);
    (is_quantized, is_quantized || rounds || (!element.is_float() && reads_floats()))
}
