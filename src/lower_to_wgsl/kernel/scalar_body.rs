//! Copies the scalar code in a `gl.generate` or a `gl.reduce` into the kernel.

use rustc_hash::FxHashMap;

use super::{Computed, Index, Kernel};
use crate::ir::{Block, Constant, Expr, Op, OpKind, ScalarOp, Value};

/// What stands for each value of the body.
#[derive(Default)]
struct Copies {
    /// A value of the kernel, or for a tensor, of the region.
    values: FxHashMap<Value, Value>,
    /// An index that is known as an expression, so that loads at it need no clamp and can be vectors.
    indices: FxHashMap<Value, Expr>,
}

impl Kernel<'_> {
    /// The combination, by the reduction `op`, of two lists of elements.
    pub fn combine(&mut self, op: Op, first: &[Value], second: &[Value]) -> Vec<Value> {
        self.copy_block(self.module.body(op), &[first, second].concat(), &mut Copies::default())
    }

    pub(super) fn generated_element(&mut self, op: Op, index: Index) -> Value {
        let body = self.module.body(op);
        let (digits, tensors) = self.module[body].arguments.split_at(index.len());
        let mut copies = Copies {
            values: tensors.iter().copied().zip(self.module[op].operands.iter().copied()).collect(),
            indices: digits.iter().copied().zip(index).collect(),
        };
        let outer = std::mem::replace(&mut self.location, self.module[op].location.clone());
        let element = self.copy_block(body, &[], &mut copies)[0];
        self.location = outer;
        element
    }

    fn copy_block(&mut self, block: Block, arguments: &[Value], copies: &mut Copies) -> Vec<Value> {
        copies.values.extend(self.module[block].arguments.iter().copied().zip(arguments.iter().copied()));
        for op in self.module.ops(block).filter(|&op| !self.module[op].kind.is_terminator()).collect::<Vec<_>>() {
            let results = self.module[op].results.clone();
            match self.as_index(op, copies) {
                Some(index) => _ = copies.indices.insert(results[0], index),
                None => {
                    let copied = self.copy_op(op, copies);
                    copies.values.extend(results.into_iter().zip(copied));
                }
            }
        }
        let yielded = self.module.yielded(block).to_vec();
        self.copies_of(&yielded, copies)
    }

    fn copies_of(&mut self, values: &[Value], copies: &Copies) -> Vec<Value> {
        let copy_of = |value: &Value| match copies.indices.get(value) {
            Some(index) => self.index(index),
            None => copies.values[value],
        };
        values.iter().map(copy_of).collect()
    }

    /// The result of `op` as an expression, if it is an index that has one.
    fn as_index(&self, op: Op, copies: &Copies) -> Option<Expr> {
        let data = &self.module[op];
        let operand = |position: usize| copies.indices.get(&data.operands[position]);
        match &data.kind {
            _ if data.results.first().is_none_or(|&result| *self.module.ty(result) != crate::ir::Type::INDEX) => None,
            OpKind::Constant(Constant::Scalar(bits)) => {
                i32::try_from(*bits as i64).ok().map(|index| i64::from(index).into())
            }
            OpKind::Size(size) => Some(size.clone()),
            OpKind::TensorDim => {
                self.module.ty(data.operands[0]).shape().get(operand(1)?.as_constant()? as usize).cloned()
            }
            OpKind::Scalar(ScalarOp::AddI) => Some(operand(0)? + operand(1)?),
            OpKind::Scalar(ScalarOp::SubI) => Some(operand(0)? - operand(1)?),
            OpKind::Scalar(ScalarOp::MulI) if !operand(0)?.has_vars() || !operand(1)?.has_vars() => {
                Some(operand(0)? * operand(1)?)
            }
            _ => None,
        }
    }

    fn copy_op(&mut self, op: Op, copies: &mut Copies) -> Vec<Value> {
        let data = self.module[op].clone();
        let types = self.module.types(&data.results);
        match &data.kind {
            OpKind::Constant(constant) => vec![self.constant(types[0].element(), constant.as_splat().unwrap_or(0))],
            OpKind::Extract => {
                let tensor = copies.values[&data.operands[0]];
                let shape = self.module.ty(tensor).shape().to_vec();
                let digit = |(digit, size): (&Value, &Expr)| match copies.indices.get(digit) {
                    Some(index) => index.clone(),
                    None => self.clamp_value(copies.values[digit], size),
                };
                let index = data.operands[1..].iter().zip(&shape).map(digit).collect();
                self.load(tensor, &[index], &Computed::default())
            }
            OpKind::If => {
                let condition = self.copies_of(&data.operands, copies)[0];
                self.choose(condition, types, |kernel, taken| {
                    let block = kernel.module[data.regions[usize::from(!taken)]].blocks.first().copied();
                    block.map_or(Vec::new(), |block| kernel.copy_block(block, &[], copies))
                })
            }
            OpKind::For => self.copy_loop(op, copies),
            kind => {
                let operands = self.copies_of(&data.operands, copies);
                if let (true, [result]) = (kind.is_pure(), &types[..]) {
                    return vec![self.compute(kind.clone(), &operands, result.clone())];
                }
                let copy = self.push(kind.clone(), &operands, types);
                self.module[copy].results.to_vec()
            }
        }
    }

    fn copy_loop(&mut self, op: Op, copies: &mut Copies) -> Vec<Value> {
        let (operands, body) = (self.module[op].operands.clone(), self.module.body(op));
        let copied = self.copies_of(&operands, copies);
        let size = |position: usize| copies.indices.get(&operands[position]).filter(|bound| !bound.has_vars());
        let trips = match (size(0), size(1), size(2)) {
            (Some(start), Some(end), Some(step)) => (end - start).greater(0).ceil_div(step),
            _ => {
                self.has_uncounted_loop = true;
                1.into()
            }
        };
        self.counted_loop([copied[0], copied[1], copied[2]], &trips, &copied[3..], |kernel, counter, carried| {
            kernel.copy_block(body, &[&[counter], carried].concat(), copies)
        })
    }
}
