//! Turns `scf.if`, `scf.for` and `scf.while` into blocks and branches.

use super::ownership::{Owner, Owners};
use super::sizes::assert;
use crate::Result;
use crate::ir::{
    Block, Builder, IntPredicate, Location, Module, Op, OpKind, Position, Region, ScalarOp, Value, Values,
};

/// Leaves no `scf` op in the function whose body is `region`.
pub fn flatten(module: &mut Module, region: Region, owners: &mut Owners) -> Result<()> {
    for block in module[region].blocks.clone() {
        Flattener { module, region, owners, current: block }.pour(block)?;
    }
    Ok(())
}

struct Flattener<'m> {
    module: &'m mut Module,
    region: Region,
    owners: &'m mut Owners,
    /// The block that ops are moved to.
    current: Block,
}

impl Flattener<'_> {
    /// Moves the ops of `source` to the current block and to new ones, all but an `scf` terminator.
    fn pour(&mut self, source: Block) -> Result<()> {
        for op in self.module.ops(source).collect::<Vec<_>>() {
            let results = match self.module[op].kind {
                OpKind::If => self.branch(op)?,
                OpKind::For => self.counted_loop(op)?,
                OpKind::While => self.while_loop(op)?,
                OpKind::ScfYield | OpKind::Condition => continue,
                _ if self.current == source => continue,
                _ => {
                    self.module.place(op, Position::End(self.current));
                    continue;
                }
            };
            self.module.replace_op(op, &results);
        }
        Ok(())
    }

    /// Starts a new block whose arguments stand for `values`, and returns it with those.
    fn start(&mut self, values: &[Value]) -> (Block, Values) {
        self.current = self.module.add_block(self.region, self.module.types(values));
        let arguments = self.module[self.current].arguments.clone();
        for (value, &argument) in values.iter().zip(&arguments) {
            if self.owners.contains_key(value) {
                self.owners.insert(argument, Owner::Function);
            }
        }
        (self.current, arguments)
    }

    /// Pours the block of a region, as if called with `arguments`. Returns what it yields.
    fn inline(&mut self, region: Region, arguments: &[Value]) -> Result<Values> {
        let Some(&block) = self.module[region].blocks.first() else { return Ok(Values::new()) };
        for (parameter, &argument) in self.module[block].arguments.clone().into_iter().zip(arguments) {
            self.module.replace_uses(parameter, argument);
        }
        self.pour(block)?;
        Ok(self.module.yielded(block).into())
    }

    fn at_end(&mut self, block: Block, location: &Location) -> Builder<'_> {
        Builder { module: self.module, position: Position::End(block), location: location.clone() }
    }

    /// Ends `block` with a jump. A buffer is cast where its target leaves a size open that it does not.
    fn jump(&mut self, block: Block, target: Block, values: &[Value], location: &Location) {
        let mut passed = Values::from(values);
        for (value, ty) in passed.iter_mut().zip(self.module.types(&self.module[target].arguments)) {
            if *self.module.ty(*value) != ty {
                *value = self.at_end(block, location).push_value(OpKind::MemRefCast, &[*value], ty);
                self.owners.insert(*value, Owner::Operand);
            }
        }
        self.at_end(block, location).push(OpKind::Branch(target), &passed, []);
    }

    fn branch(&mut self, op: Op) -> Result<Values> {
        let (head, data) = (self.current, self.module[op].clone());
        let mut arms = Vec::new();
        for &region in &data.regions {
            let (first, _) = self.start(&[]);
            let yielded = self.inline(region, &[])?;
            arms.push((first, self.current, yielded));
        }
        let (after, results) = self.start(&data.results);
        let [then, otherwise] = [0, 1].map(|arm| arms.get(arm).map_or(after, |(first, ..)| *first));
        self.at_end(head, &data.location).push(OpKind::CondBranch(then, otherwise), &data.operands, []);
        for (_, last, yielded) in arms {
            self.jump(last, after, &yielded, &data.location);
        }
        Ok(results)
    }

    fn counted_loop(&mut self, op: Op) -> Result<Values> {
        let (head, data) = (self.current, self.module[op].clone());
        let (end, step) = (data.operands[1], data.operands[2]);
        let first = [&data.operands[..1], &data.operands[3..]].concat();
        let (test, state) = self.start(&self.module[self.module.body(op)].arguments.clone());
        let (body, _) = self.start(&[]);
        let mut next = self.inline(data.regions[0], &state)?;

        let mut b = self.at_end(self.current, &data.location);
        next.insert(0, b.scalar(ScalarOp::AddI, &[state[0], step])?);
        self.jump(self.current, test, &next, &data.location);

        let (after, _) = self.start(&[]);
        let mut b = self.at_end(test, &data.location);
        let goes_on = b.scalar(ScalarOp::CmpI(IntPredicate::Slt), &[state[0], end])?;
        b.push(OpKind::CondBranch(body, after), &[goes_on], []);

        let mut b = self.at_end(head, &data.location);
        let zero = b.scalar_bits(b.ty(step).element(), 0);
        assert(&mut b, IntPredicate::Sgt, [step, zero], "a loop's step must be positive")?;
        self.jump(head, test, &first, &data.location);
        Ok(state[1..].into())
    }

    fn while_loop(&mut self, op: Op) -> Result<Values> {
        let (head, data) = (self.current, self.module[op].clone());
        let (test, state) = self.start(&self.module[self.module.body(op)].arguments.clone());
        let verdict = self.inline(data.regions[0], &state)?;
        let (test_end, (goes_on, passed)) = (self.current, verdict.split_at(1));
        let (body, _) = self.start(&[]);
        let next = self.inline(data.regions[1], passed)?;
        self.jump(self.current, test, &next, &data.location);
        let (after, _) = self.start(&[]);
        self.at_end(test_end, &data.location).push(OpKind::CondBranch(body, after), goes_on, []);
        self.jump(head, test, &data.operands, &data.location);
        Ok(passed.into())
    }
}
