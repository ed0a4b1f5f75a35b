//! Calls, branches and loops.

use cranelift_entity::EntityRef;

use super::{Datum, Evaluator};
use crate::ir::expr::Symbol;
use crate::ir::{Block, Elements, Op, OpKind, Port, Type, Value};
use crate::{Error, Result, Tensor};

/// How many calls and regions may be open at once, since each takes some of the thread's stack.
const DEEPEST: usize = 200;

impl Evaluator<'_> {
    /// Runs `@main`, taking a scalar as a tensor of rank 0.
    pub fn run<'t>(&mut self, inputs: impl IntoIterator<Item = &'t Tensor>) -> Result<Vec<Tensor>> {
        let results = self.call("main", inputs.into_iter().map(|input| Datum::Array(input.into())).collect())?;
        let (_, main) = self.module.main().ok_or_else(|| no_function("main"))?;
        let tensor = |(result, port): (Datum, &Port)| result.into_elements(port.ty.element()).to_tensor(port.unsigned);
        results.into_iter().zip(&main.results).map(tensor).collect()
    }

    /// Calls the function `name`. A memref goes in and comes out as an array of its contents.
    pub fn call(&mut self, name: &str, arguments: Vec<Datum>) -> Result<Vec<Datum>> {
        let op = self.function(name)?;
        let OpKind::Func(function) = &self.module[op].kind else { return Err(no_function(name)) };
        let signature = function.signature();
        let arguments = self.admit(arguments, &signature.arguments, &format!("the arguments of @{name}"))?;
        let results = self.enter(op, arguments)?;
        self.release(results, &signature.results)
    }

    fn function(&self, name: &str) -> Result<Op> {
        self.module.lookup(self.module.top(), name).ok_or_else(|| no_function(name))
    }

    /// Checks data from outside against `types`, and puts those that are memrefs in buffers.
    fn admit(&mut self, data: Vec<Datum>, types: &[Type], what: &str) -> Result<Vec<Datum>> {
        let wrong = || Error::Input(format!("{what} must be {types:?}"));
        let admit = |(datum, ty): (Datum, &Type)| {
            let elements = datum.into_elements(ty.element());
            let is_same_element = elements.element().dtype(false) == ty.element().dtype(false);
            match ty {
                _ if !is_same_element || !ty.admits_shape(elements.shape()) => Err(wrong()),
                Type::Scalar(_) | Type::Function(_) => Ok(Datum::Scalar(elements.bits_at(0))),
                _ if ty.memory_space().is_some() => Ok(Datum::Scalar(self.buffers.add((&elements).into()))),
                _ => Ok(Datum::Array(elements)),
            }
        };
        if data.len() == types.len() { data.into_iter().zip(types).map(admit).collect() } else { Err(wrong()) }
    }

    /// Replaces each buffer with its contents.
    fn release(&self, data: Vec<Datum>, types: &[Type]) -> Result<Vec<Datum>> {
        let release = |(datum, ty): (Datum, &Type)| match ty.memory_space() {
            Some(_) => Ok(Datum::Array(Elements::from(self.buffers.get(datum.bits_at(0)).map_err(Error::Run)?))),
            None => Ok(datum),
        };
        data.into_iter().zip(types).map(release).collect()
    }

    fn call_import(&mut self, name: &str, arguments: Vec<Datum>, types: [&[Type]; 2]) -> Result<Vec<Datum>> {
        let arguments = self.release(arguments, types[0])?;
        let import = self.imports.get(name).ok_or_else(|| Error::Run(format!("nothing is imported as @{name}")))?;
        let results = import(&arguments)?;
        self.admit(results, types[1], &format!("the results of @{name}"))
    }

    /// Runs a function, with values and sizes of its own.
    fn enter(&mut self, op: Op, mut arguments: Vec<Datum>) -> Result<Vec<Datum>> {
        let module = self.module;
        let OpKind::Func(function) = &module[op].kind else { return Err(no_function("")) };
        let Some(&(mut block)) = module[module[op].regions[0]].blocks.first() else {
            let signature = function.signature();
            return self.call_import(&function.name, arguments, [&signature.arguments, &signature.results]);
        };
        let caller = (std::mem::take(&mut self.values), std::mem::take(&mut self.sizes));
        let results = loop {
            let mut passed = self.run_block(block, arguments)?;
            match module[block].last.map(|terminator| &module[terminator].kind) {
                Some(&OpKind::Branch(target)) => block = target,
                Some(&OpKind::CondBranch(first, second)) => {
                    let to_second = passed.split_off(1 + module[first].arguments.len());
                    (block, passed) =
                        if passed.remove(0).bits_at(0) != 0 { (first, passed) } else { (second, to_second) };
                }
                _ => break passed,
            }
            arguments = passed;
        };
        (self.values, self.sizes) = caller;
        Ok(results)
    }

    /// Gives `values` their data, and binds the size symbols in their types.
    pub(super) fn define(&mut self, values: &[Value], data: impl IntoIterator<Item = Datum>) {
        for (&value, datum) in values.iter().zip(data) {
            if let Datum::Array(array) = &datum {
                let sizes = self.module.ty(value).shape().iter().zip(array.shape());
                let bound = sizes.filter_map(|(symbol, &size)| Some((symbol.as_symbol()?, size as i64)));
                self.sizes.extend(bound.filter(|&(symbol, _)| symbol != Symbol::UNKNOWN));
            }
            self.values.insert(value, datum);
        }
    }

    /// Runs a block up to its terminator, and returns the operands of that.
    pub(super) fn run_block(&mut self, block: Block, arguments: impl IntoIterator<Item = Datum>) -> Result<Vec<Datum>> {
        let module = self.module;
        if self.depth == DEEPEST {
            return Err(Error::Run(format!("calls and regions nest more than {DEEPEST} deep in the evaluator")));
        }
        self.define(&module[block].arguments, arguments);
        self.depth += 1;
        let outcome =
            module.ops(block).take_while(|&op| !module[op].kind.is_terminator()).try_for_each(|op| self.step(op));
        self.depth -= 1;
        outcome.and_then(|()| self.data(module.yielded(block)))
    }

    /// The results of `op`, if it runs other ops.
    pub(super) fn control(&mut self, op: Op, operands: &[Datum]) -> Option<Result<Vec<Datum>>> {
        let module = self.module;
        let data = &module[op];
        Some(match (&data.kind, operands) {
            (OpKind::Call(name), _) => self.function(name).and_then(|callee| self.enter(callee, operands.to_vec())),
            (OpKind::FuncConstant(name), _) => self.function(name).map(|op| vec![Datum::Scalar(op.index() as u64)]),
            (OpKind::CallIndirect, [callee, arguments @ ..]) => {
                let callee = module.ops(module.top()).find(|op| op.index() as u64 == callee.bits_at(0));
                callee.ok_or_else(|| no_function("")).and_then(|callee| self.enter(callee, arguments.to_vec()))
            }
            (OpKind::CallImport(name), _) => {
                self.call_import(name, operands.to_vec(), [&module.types(&data.operands), &module.types(&data.results)])
            }
            (OpKind::If, [condition]) => {
                let region = data.regions[usize::from(condition.bits_at(0) == 0)];
                module[region].blocks.first().map_or(Ok(Vec::new()), |&block| self.run_block(block, []))
            }
            (OpKind::For, [start, end, step, first @ ..]) => self.counted_loop(op, [start, end, step], first),
            (OpKind::While, _) => self.while_loop(op, operands.to_vec()),
            (OpKind::DispatchRegion, [_, _, _, arguments @ ..]) => self.run_block(module.body(op), arguments.to_vec()),
            _ => return None,
        })
    }

    fn counted_loop(&mut self, op: Op, bounds: [&Datum; 3], first: &[Datum]) -> Result<Vec<Datum>> {
        let (body, ty) = (self.module.body(op), self.module.ty(self.module[op].operands[0]).element());
        let [start, end, step] = bounds.map(|bound| ty.to_signed(bound.bits_at(0)));
        if step <= 0 {
            return Err(self.failure(op, "a loop's step must be positive"));
        }
        self.spend((end.saturating_sub(start) / step).max(0) as u64)?;
        (start..end).step_by(step as usize).try_fold(first.to_vec(), |carried, counter| {
            self.run_block(body, [Datum::Scalar(ty.wrap(counter as u64))].into_iter().chain(carried))
        })
    }

    fn while_loop(&mut self, op: Op, mut carried: Vec<Datum>) -> Result<Vec<Datum>> {
        let [test, body] = [0, 1].map(|position| self.module[self.module[op].regions[position]].blocks[0]);
        loop {
            self.spend(1)?;
            let mut passed = self.run_block(test, carried)?;
            if passed.remove(0).bits_at(0) == 0 {
                return Ok(passed);
            }
            carried = self.run_block(body, passed)?;
        }
    }
}

fn no_function(name: &str) -> Error {
    Error::Run(format!("there is no function @{name}"))
}
