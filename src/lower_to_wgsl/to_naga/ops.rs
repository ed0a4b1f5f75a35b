//! Which code each op of a kernel becomes.

use naga::{
    Barrier, BinaryOperator, BuiltIn, CollectiveOperation, Expression, Statement, SubgroupOperation, TypeInner,
};

use super::cells::{Transfer, lane_count, underlying};
use super::emitter::Expr;
use super::registers::{Register, in_kernel};
use super::{Lanes, Translator};
use crate::Result;
use crate::ir::{Block, Constant, LaneCombiner, Location, Op, OpKind, ScalarOp, ScalarType, Value};

impl Translator<'_> {
    pub(super) fn block(&mut self, block: Block) -> Result<()> {
        let (module, outer) = (self.module, self.location);
        for op in module.ops(block) {
            let data = &module[op];
            if data.kind.is_pure() && data.results.iter().all(|&result| module.uses(result).is_empty()) {
                continue;
            }
            self.location = if data.location == Location::Unknown { outer } else { &data.location };
            self.op(op)?;
        }
        self.location = outer;
        Ok(())
    }

    fn op(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let (kind, operands, results) = (&module[op].kind, &module[op].operands[..], &module[op].results[..]);
        match kind {
            OpKind::Alloca => return self.declare_shared(results[0]),
            OpKind::MemRefCast if module.ty(results[0]).layout().is_none() => return Ok(()),
            _ => results.iter().try_for_each(|&result| self.check_type(module.ty(result)))?,
        }
        if let Some(transfer) = Transfer::of(module, op) {
            return self.transfer(&transfer);
        }
        let single = |value: Expr| Lanes::from([value]);
        let lanes = match kind {
            OpKind::Constant(constant) => self.constants(constant, results[0])?,
            OpKind::Scalar(op) => self.elementwise(*op, operands, results[0])?,
            OpKind::VectorFromElements => operands.iter().map(|&value| self.single(value)).collect::<Result<_>>()?,
            OpKind::VectorExtract(position) => {
                let count = lane_count(module.ty(results[0])) as usize;
                self.lanes(operands[0])?.iter().copied().skip(*position as usize * count).take(count).collect()
            }
            OpKind::MemRefDim => single(self.size(operands[0], operands[1])?),
            OpKind::WorkgroupId(axis) => single(self.workgroup_id(*axis)),
            OpKind::LocalId(axis) => {
                let ids = self.built_in(BuiltIn::LocalInvocationId, "local_id");
                single(self.code.member(ids, *axis as u32))
            }
            OpKind::SubgroupSize => single(self.subgroup_input(BuiltIn::SubgroupSize, "subgroup_size")?),
            OpKind::SubgroupCount => single(self.subgroup_input(BuiltIn::NumSubgroups, "subgroup_count")?),
            OpKind::SubgroupId => single(self.subgroup_input(BuiltIn::SubgroupId, "subgroup_id")?),
            OpKind::LaneId => single(self.subgroup_input(BuiltIn::SubgroupInvocationId, "lane_id")?),
            OpKind::SubgroupReduce(combiner) => single(self.subgroup_reduce(*combiner, operands[0])?),
            OpKind::MatrixLoad(layout) => single(self.load_matrix(*layout, operands, results[0])?),
            OpKind::MatrixMultiplyAdd => single(self.multiply_matrices(operands)?),
            OpKind::MatrixStore(layout) => return self.store_matrix(*layout, operands),
            OpKind::For => return self.counted_loop(op),
            OpKind::While => return self.while_loop(op),
            OpKind::If => return self.branch(op),
            OpKind::Assert(message) => return self.assert(self.single(operands[0])?, message),
            OpKind::Barrier => {
                self.code.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
                return Ok(());
            }
            OpKind::Return | OpKind::Yield | OpKind::ScfYield | OpKind::Condition => return Ok(()),
            _ => return Err(self.location.invalid(format!("{} cannot run in a kernel; move it out", kind.name()))),
        };
        self.values.insert(results[0], lanes);
        Ok(())
    }

    fn constants(&mut self, constant: &Constant, result: Value) -> Result<Lanes> {
        let element = self.module.ty(result).element();
        match constant {
            Constant::Scalar(bits) => Ok(Lanes::from([self.constant(element, *bits)?])),
            Constant::Elements(elements) => elements.iter().map(|bits| self.constant(element, bits)).collect(),
        }
    }

    fn elementwise(&mut self, op: ScalarOp, operands: &[Value], result: Value) -> Result<Lanes> {
        let module = self.module;
        let (from, to) = (module.ty(operands[operands.len() - 1]).element(), module.ty(result));
        let one_lane = |lane: usize| {
            // A scalar condition chooses for every lane.
            let operand = |&value: &Value| self.lanes(value).map(|lanes| lanes[lane % lanes.len()]);
            let operands = operands.iter().map(operand).collect::<Result<Lanes>>()?;
            self.scalar(op, from, to.element(), &operands)
        };
        (0..lane_count(to) as usize).map(one_lane).collect()
    }

    fn size(&mut self, memref: Value, axis: Value) -> Result<Expr> {
        let (array, axis) = (self.array(underlying(self.module, memref))?, self.single(axis)?);
        if let Some(&size) = self.code.as_word(axis).and_then(|axis| array.sizes.get(axis as usize)) {
            return Ok(size);
        }
        let none = self.code.word(0);
        Ok((0..).zip(&array.sizes).fold(none, |other, (number, &size)| {
            let is_this = self.code.with_word(BinaryOperator::Equal, axis, number);
            self.code.select(is_this, size, other)
        }))
    }

    fn check_subgroups(&self) -> Result<()> {
        match self.target.subgroup_sizes {
            Some(_) => Ok(()),
            None => Err(self.limit("the device has no subgroup operations; use workgroup memory and gl.barrier")),
        }
    }

    fn subgroup_input(&mut self, built_in: BuiltIn, name: &str) -> Result<Expr> {
        self.check_subgroups()?;
        if built_in != BuiltIn::SubgroupSize && self.entry.workgroup_size[1..] != [1, 1] {
            return Err(self.limit("a kernel that asks for its lane or subgroup needs a workgroup of size [n, 1, 1]"));
        }
        Ok(self.built_in(built_in, name))
    }

    fn subgroup_reduce(&mut self, combiner: LaneCombiner, operand: Value) -> Result<Expr> {
        self.check_subgroups()?;
        let (ty, value) = (in_kernel(self.module.ty(operand).element()), self.single(operand)?);
        let op = match combiner {
            LaneCombiner::Add => SubgroupOperation::Add,
            LaneCombiner::Min => SubgroupOperation::Min,
            LaneCombiner::Max => SubgroupOperation::Max,
        };
        let reduce = |this: &mut Self, argument, ty| {
            let ty = this.code.ty(ty);
            let result = this.code.declare(Expression::SubgroupOperationResult { ty });
            let collective_op = CollectiveOperation::Reduce;
            this.code.push(Statement::SubgroupCollectiveOperation { op, collective_op, argument, result });
            result
        };
        match Register::of(ty) {
            Register::Word | Register::Bool => {
                let word = self.encode(ty, value)?;
                let signed = self.signed(word, ty.bits());
                let result = reduce(self, signed, TypeInner::Scalar(naga::Scalar::I32));
                let word = self.code.unsigned(result);
                let bits = self.low_bits(word, ty.bits());
                self.decode(ty, bits)
            }
            Register::Float(_) if ty != ScalarType::F64 => Ok(reduce(self, value, Register::of(ty).ty())),
            _ => Err(self.limit(format!("subgroups cannot combine {ty}; use workgroup memory and gl.barrier"))),
        }
    }
}
