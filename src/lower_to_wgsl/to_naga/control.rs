//! Loops, branches and assertions. Values leave a nested block through variables.

use naga::{Block, Statement, UnaryOperator};

use super::cells::lane_count;
use super::emitter::Expr;
use super::matrices::matrix_type;
use super::registers::Register;
use super::{Lanes, Translator};
use crate::Result;
use crate::ir::{self, IntPredicate, Op, ScalarOp, ScalarType, Value};

/// WGSL allows 127 levels of braces, and a loop takes up to three.
const DEEPEST_NESTING: u32 = 40;

impl Translator<'_> {
    /// The statements that `fill` adds, as a block of their own.
    fn nested(&mut self, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<Block> {
        let outer = self.code.enter();
        fill(self)?;
        Ok(self.code.leave(outer))
    }

    fn when(&mut self, condition: Expr, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let accept = self.nested(fill)?;
        self.code.push(Statement::If { condition, accept, reject: Block::new() });
        Ok(())
    }

    fn break_when(&mut self, condition: Expr) -> Result<()> {
        self.when(condition, |this| {
            this.code.push(Statement::Break);
            Ok(())
        })
    }

    fn repeat(&mut self, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let body = self.nested(fill)?;
        self.code.push(Statement::Loop { body, continuing: Block::new(), break_if: None });
        Ok(())
    }

    /// Translates the ops of a region's block.
    fn inner_block(&mut self, block: ir::Block) -> Result<()> {
        if self.nesting == DEEPEST_NESTING {
            return Err(self.limit(format!("a kernel's loops and branches can nest only {DEEPEST_NESTING} deep")));
        }
        self.nesting += 1;
        self.block(block)?;
        self.nesting -= 1;
        Ok(())
    }

    /// A variable for each lane of each of `values`.
    fn variables(&mut self, name: &str, values: &[Value]) -> Result<Vec<Lanes>> {
        let variables = |&value: &Value| {
            let ty = self.module.ty(value);
            self.check_type(ty)?;
            if ty.matrix_role().is_some() {
                return Ok(Lanes::from([self.code.variable(name, matrix_type(ty))]));
            }
            Ok((0..lane_count(ty)).map(|_| self.code.variable(name, Register::of(ty.element()).ty())).collect())
        };
        values.iter().map(variables).collect()
    }

    fn write(&mut self, variables: &[Lanes], values: &[Value]) -> Result<()> {
        for (variables, &value) in variables.iter().zip(values) {
            for (&variable, lane) in variables.iter().zip(self.lanes(value)?.clone()) {
                self.code.store(variable, lane);
            }
        }
        Ok(())
    }

    fn read(&mut self, variables: &[Lanes], values: &[Value]) {
        for (variables, &value) in variables.iter().zip(values) {
            let lanes = variables.iter().map(|&variable| self.code.load(variable)).collect();
            self.values.insert(value, lanes);
        }
    }

    pub(super) fn branch(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let condition = self.single(module[op].operands[0])?;
        let variables = self.variables("chosen", &module[op].results)?;
        let mut arm = |region: usize| {
            self.nested(|this| {
                let Some(&block) = module[op].regions.get(region).and_then(|&region| module[region].blocks.first())
                else {
                    return Ok(());
                };
                this.inner_block(block)?;
                this.write(&variables, module.yielded(block))
            })
        };
        let (accept, reject) = (arm(0)?, arm(1)?);
        self.code.push(Statement::If { condition, accept, reject });
        self.read(&variables, &module[op].results);
        Ok(())
    }

    /// The test is at the bottom, because a CPU runs the rest of the body once more, masked, after a `break` at the top.
    pub(super) fn counted_loop(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let (body, operands) = (module.body(op), &module[op].operands);
        let (counter, carried) = module[body].arguments.split_at(1);
        let ty = module.ty(counter[0]).element();
        let (start, end, step) = (self.single(operands[0])?, self.single(operands[1])?, self.single(operands[2])?);
        let compare = |this: &mut Self, predicate, count| {
            this.scalar(ScalarOp::CmpI(predicate), ty, ScalarType::I1, &[count, end])
        };

        let (count, variables) = (self.variables("counter", counter)?, self.variables("carried", carried)?);
        self.write(&count, &operands[..1])?;
        self.write(&variables, &operands[3..])?;
        let run = |this: &mut Self| {
            this.repeat(|this| {
                this.read(&count, counter);
                this.code.name(this.single(counter[0])?, "i");
                this.read(&variables, carried);
                this.inner_block(body)?;
                this.write(&variables, module.yielded(body))?;
                let next = this.scalar(ScalarOp::AddI, ty, ty, &[this.single(counter[0])?, step])?;
                this.code.store(count[0][0], next);
                let is_done = compare(this, IntPredicate::Sge, next)?;
                this.break_when(is_done)
            })
        };
        let runs = compare(self, IntPredicate::Slt, start)?;
        match self.known_bits(ScalarType::I1, runs) {
            Some(1) => run(self)?,
            _ => self.when(runs, run)?,
        }
        if self.cut_short.is_some() {
            let reached = self.code.load(count[0][0]);
            let is_unfinished = compare(self, IntPredicate::Slt, reached)?;
            self.report_cut_short(is_unfinished)?;
        }
        self.read(&variables, &module[op].results);
        Ok(())
    }

    pub(super) fn while_loop(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let (before, after) = (module.body(op), module[module[op].regions[1]].blocks[0]);
        let (condition, passed) = module.yielded(before).split_at(1);
        let carried = self.variables("carried", &module[before].arguments)?;
        let (goes_on, results) = (self.variables("goes_on", condition)?, self.variables("passed", passed)?);
        self.write(&carried, &module[op].operands)?;
        self.repeat(|this| {
            this.read(&carried, &module[before].arguments);
            this.inner_block(before)?;
            this.write(&goes_on, condition)?;
            this.write(&results, passed)?;
            let is_done = this.code.unary(UnaryOperator::LogicalNot, this.single(condition[0])?);
            this.break_when(is_done)?;
            this.read(&results, &module[after].arguments);
            this.inner_block(after)?;
            this.write(&carried, module.yielded(after))
        })?;
        let is_unfinished = self.code.load(goes_on[0][0]);
        self.report_cut_short(is_unfinished)?;
        self.read(&results, &module[op].results);
        Ok(())
    }

    fn report_cut_short(&mut self, is_unfinished: Expr) -> Result<()> {
        self.cut_short.map_or(Ok(()), |number| self.fail_when(is_unfinished, number))
    }

    pub(super) fn assert(&mut self, holds: Expr, message: &str) -> Result<()> {
        let fails = self.code.unary(UnaryOperator::LogicalNot, holds);
        self.assertions.push(message.to_owned());
        self.fail_when(fails, self.assertions.len() as u32 - 1)
    }

    fn fail_when(&mut self, condition: Expr, number: u32) -> Result<()> {
        self.when(condition, |this| {
            this.report_failure(number);
            Ok(())
        })
    }
}
