//! The rules of functions, branches, loops, and the other ops that have regions.

use super::{BOOL, Site, Verifier, all_indices};
use crate::ir::op::{Ruling, ensure};
use crate::ir::{Block, Function, OpKind, Signature, Type};

/// Checks that values of the types `given` can go where `declared` are expected.
fn passes(given: &[Type], declared: &[Type], what: &str) -> Ruling<()> {
    let fits =
        given.len() == declared.len() && declared.iter().zip(given).all(|(declared, given)| declared.accepts(given));
    ensure(fits, || format!("{what} must be {declared:?}, not {given:?}"))
}

impl Verifier<'_> {
    pub(super) fn control(&self, site: &Site<'_>) -> Option<Ruling<()>> {
        let Site { op, operands, results, .. } = *site;
        let module = self.module;
        Some(match site.kind {
            OpKind::Func(function) => site.takes(&[]).and(site.gives(&[])).and_then(|()| {
                let Some(&body) = module[module[op].regions[0]].blocks.first() else { return Ok(()) };
                self.block_takes(body, &function.signature().arguments)
            }),
            OpKind::Executable(_) => site.takes(&[]).and(site.gives(&[])).and(self.block_takes(module.body(op), &[])),
            OpKind::FuncConstant(name) => site
                .takes(&[])
                .and(self.function(name))
                .and_then(|function| site.gives(&[Type::Function(function.signature().into())])),
            OpKind::Call(name) => self.function(name).and_then(|callee| call(&callee.signature(), operands, results)),
            OpKind::CallIndirect => match operands {
                [Type::Function(signature), arguments @ ..] => call(signature, arguments, results),
                _ => site.wrong_operands("a function first"),
            },
            OpKind::CallImport(_) => Ok(()),
            OpKind::Assert(_) => site.takes(&[BOOL]).and(site.gives(&[])),
            OpKind::Require(fact) => site.takes(&[]).and(site.gives(&[])).and_then(|()| {
                ensure(!fact.lhs.has_vars() && !fact.rhs.has_vars(), || "it compares sizes, not indices".to_owned())
            }),
            OpKind::Bind(_) => site.takes(&[Type::INDEX]).and(site.gives(&[])),
            OpKind::For => self.counted_loop(site),
            OpKind::If => site.takes(&[BOOL]).and_then(|()| {
                let has_else = !module[module[op].regions[1]].blocks.is_empty();
                ensure(has_else || results.is_empty(), || "it has results, so it needs an else".to_owned())?;
                let mut blocks = module.blocks(op);
                blocks.try_for_each(|block| self.block_takes(block, &[]))
            }),
            OpKind::While => passes(operands, &self.argument_types(module.body(op)), "its operands"),
            OpKind::DispatchRegion => {
                site.after_workload().and_then(|arguments| self.block_takes(module.body(op), arguments))
            }
            kind if kind.is_terminator() => site.gives(&[]).and_then(|()| self.terminator(site)),
            _ => return None,
        })
    }

    /// What a tensor op must keep beyond its type rule.
    pub(super) fn tensor_op(&self, site: &Site<'_>) -> Ruling<()> {
        match site.kind.body_signature(site.operands, site.results) {
            Some(signature) => self.block_takes(self.module.body(site.op), &signature.arguments),
            None if *site.kind == OpKind::TensorDim => self.axis_in_range(site),
            None => Ok(()),
        }
    }

    fn function(&self, name: &str) -> Ruling<&Function> {
        match self.symbols.get(&(None, name)).map(|&op| &self.module[op].kind) {
            Some(OpKind::Func(function)) => Ok(function),
            _ => Err(format!("there is no function @{name}")),
        }
    }

    pub(super) fn argument_types(&self, block: Block) -> Vec<Type> {
        self.module.types(&self.module[block].arguments)
    }

    fn block_takes(&self, block: Block, expected: &[Type]) -> Ruling<()> {
        let arguments = self.argument_types(block);
        ensure(arguments == expected, || format!("its body must take {expected:?}, not {arguments:?}"))
    }

    fn counted_loop(&self, site: &Site<'_>) -> Ruling<()> {
        let [start @ Type::Scalar(counter), end, step, first @ ..] = site.operands else {
            return site.wrong_operands("a start, an end and a step");
        };
        ensure(!counter.is_float() && start == end && start == step, || {
            format!("its start, end and step must be integers of one type, not {:?}", &site.operands[..3])
        })?;
        ensure(self.constant_operand(site.op, 2).is_none_or(|step| counter.to_signed(step) > 0), || {
            "its step must be positive".to_owned()
        })?;
        let arguments = self.argument_types(self.module.body(site.op));
        ensure(arguments.first() == Some(start), || format!("its body must take a counter of type {start} first"))?;
        passes(first, &arguments[1..], "its carried values").and(passes(first, site.results, "its carried values"))
    }

    fn terminator(&self, site: &Site<'_>) -> Ruling<()> {
        let module = self.module;
        let region = module.block_of(site.op).and_then(|block| module[block].region);
        let region = region.ok_or_else(|| "it is in no region".to_owned())?;
        let owner = &module[module[region].op];
        let entry_arguments = |position: usize| self.argument_types(module[owner.regions[position]].blocks[0]);
        let owner_results = module.types(&owner.results);
        let yields = |declared: &[Type]| passes(site.operands, declared, "its operands");
        match (site.kind, &owner.kind) {
            (OpKind::Return, OpKind::Func(function)) => yields(&function.signature().results),
            (OpKind::Branch(_) | OpKind::CondBranch(..), OpKind::Func(_)) => {
                let has_condition = matches!(site.kind, OpKind::Branch(_)) || site.operands.first() == Some(&BOOL);
                ensure(has_condition, || "its condition must be i1".to_owned())?;
                module.jumps(site.op).try_for_each(|(target, passed)| {
                    ensure(module[target].region == Some(region), || "it jumps out of its region".to_owned())?;
                    ensure(target != module[region].blocks[0], || "it cannot jump to the first block".to_owned())?;
                    passes(&module.types(passed), &self.argument_types(target), "the block's arguments")
                })
            }
            (OpKind::ScfYield, OpKind::If) => yields(&owner_results),
            (OpKind::ScfYield, OpKind::For) => yields(&entry_arguments(0)[1..]).and(yields(&owner_results)),
            (OpKind::ScfYield, OpKind::While) if region == owner.regions[1] => yields(&entry_arguments(0)),
            (OpKind::Condition, OpKind::While) if region == owner.regions[0] => match site.operands {
                [condition, passed @ ..] if *condition == BOOL => passes(
                    passed,
                    &entry_arguments(1),
                    "what it passes on",
                )
                .and(passes(passed, &owner_results, "what it passes on")),
                _ => site.wrong_operands("an i1 first"),
            },
            (OpKind::Yield, OpKind::Entry(_) | OpKind::DispatchRegion) => site.takes(&owner_results),
            (OpKind::Yield, kind)
                if let Some(body) = kind.body_signature(&module.types(&owner.operands), &owner_results) =>
            {
                site.takes(&body.results)
            }
            (_, kind) => Err(format!("it cannot end this region of {}", kind.name())),
        }
    }
}

fn call(callee: &Signature, arguments: &[Type], results: &[Type]) -> Ruling<()> {
    passes(arguments, &callee.arguments, "its arguments")?;
    // Either side may name a size that the other knows.
    passes(results, &callee.results, "its results")
        .or_else(|reason| passes(&callee.results, results, "").map_err(|_| reason))
}

impl<'a> Site<'a> {
    /// The operands that follow the workload.
    pub(super) fn after_workload(&self) -> Ruling<&'a [Type]> {
        match self.operands.split_at_checked(3) {
            Some((workload, rest)) if all_indices(workload) => Ok(rest),
            _ => Err("its workload must be exactly three values of type index".to_owned()),
        }
    }
}
