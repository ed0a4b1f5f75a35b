//! Runs small tensor ops on [`Number`]s.

use rustc_hash::FxHashMap;

use super::{MOST_FOLLOWED, Number};
use crate::ir::expr::{delinearize, linearize};
use crate::ir::{Block, Constant, Expr, Module, Op, OpKind, ScalarType, Value};

/// How far back a value is followed at once. Integers are followed node by node, so their chains have no limit.
const DEEPEST: usize = 64;

/// The elements of each value that was asked for, unless they are out of reach. A scalar has one.
#[derive(Default)]
pub struct Memo(FxHashMap<Value, Option<Vec<Number>>>);

impl Memo {
    pub(super) fn follow(&mut self, module: &Module, value: Value) -> Option<Vec<Number>> {
        Interpreter { module, memo: self, depth: 0, is_partial: false }.value(value)
    }

    /// The same, but with [`Number::Unknown`] for each element that is out of reach.
    pub(super) fn follow_partly(module: &Module, value: Value) -> Option<Vec<Number>> {
        Interpreter { module, memo: &mut Self::default(), depth: 0, is_partial: true }.value(value)
    }
}

struct Interpreter<'a> {
    module: &'a Module,
    memo: &'a mut Memo,
    depth: usize,
    is_partial: bool,
}

impl Interpreter<'_> {
    fn value(&mut self, value: Value) -> Option<Vec<Number>> {
        if let Some(known) = self.memo.0.get(&value) {
            return known.clone();
        }
        let (count, op) = (self.count(value)?, self.module.producer(value).filter(|_| self.depth < DEEPEST));
        if op.is_none() && !self.is_partial {
            return None;
        }
        self.depth += 1;
        let numbers = op.and_then(|op| self.op(op)).or_else(|| self.is_partial.then(|| vec![Number::Unknown; count]));
        self.depth -= 1;
        self.memo.0.insert(value, numbers.clone());
        numbers
    }

    /// The number of elements, if that is known and small.
    fn count(&self, value: Value) -> Option<usize> {
        usize::try_from(self.module.ty(value).element_count().as_constant()?)
            .ok()
            .filter(|&count| count <= MOST_FOLLOWED)
    }

    fn op(&mut self, op: Op) -> Option<Vec<Number>> {
        let module = self.module;
        let data = &module[op];
        let &[result] = &data.results[..] else { return None };
        let (ty, count) = (module.ty(result), self.count(result)?);
        let operands: Vec<_> = data.operands.iter().map(|&operand| self.value(operand)).collect::<Option<_>>()?;
        let index_at = |position: usize| delinearize(&(position as i64).into(), ty.shape());
        let read_source = |index: &[Expr]| {
            let position = linearize(index, module.ty(data.operands[0]).shape()).as_constant()?;
            operands[0].get(usize::try_from(position).ok()?).cloned()
        };
        let element = |position: usize| match &data.kind {
            OpKind::Constant(Constant::Scalar(bits)) => Some(Number::Bits(*bits)),
            OpKind::Constant(Constant::Elements(elements)) => Some(Number::Bits(elements.bits_at(position))),
            OpKind::Size(size) => Some(Number::whole(size.clone(), ScalarType::Index)),
            OpKind::Scalar(scalar) => {
                let numbers: Vec<_> = operands.iter().map(|operand| operand.get(position)).collect::<Option<_>>()?;
                Number::apply(*scalar, module.ty(*data.operands.last()?).element(), ty.element(), &numbers)
            }
            OpKind::Extract => {
                let index = operands[1..].iter().map(|digit| digit[0].as_size(ScalarType::Index));
                read_source(&index.collect::<Option<Vec<_>>>()?)
            }
            OpKind::View(view) => {
                let index = index_at(position);
                let holds = view.valid.iter().try_fold(true, |all, valid| Some(all & valid.at(&index).decide()?))?;
                if holds { read_source(&view.source_index(&index)) } else { operands[1].first().cloned() }
            }
            OpKind::Concat(axis) => {
                let rows = ty.static_shape()?[..*axis].iter().product::<usize>();
                let row = position / (count / rows);
                let mut parts = operands.iter().flat_map(|part| &part[row * part.len() / rows..][..part.len() / rows]);
                parts.nth(position % (count / rows)).cloned()
            }
            OpKind::Generate(_) => {
                let index = index_at(position).into_iter().map(|digit| vec![Number::whole(digit, ScalarType::Index)]);
                self.block(module.body(op), index.chain(operands.iter().cloned()))
            }
            OpKind::Reduce(_) if count == 1 => {
                let (first, rest) = operands[0].split_first()?;
                let combine = |sum, next: &Number| self.block(module.body(op), [vec![sum], vec![next.clone()]]);
                rest.iter().try_fold(first.clone(), combine)
            }
            _ => None,
        };
        (0..count).map(|position| element(position).or(self.is_partial.then_some(Number::Unknown))).collect()
    }

    /// The scalar that a region yields, unless one of its assertions might fail.
    fn block(&self, block: Block, arguments: impl IntoIterator<Item = Vec<Number>>) -> Option<Number> {
        let module = self.module;
        let mut memo = Memo(module[block].arguments.iter().copied().zip(arguments.into_iter().map(Some)).collect());
        let mut inner = Interpreter { module, memo: &mut memo, depth: 0, is_partial: self.is_partial };
        for op in module.ops(block) {
            if let OpKind::Assert(_) = module[op].kind {
                inner.value(module[op].operands[0])?[0].as_bits().filter(|&holds| holds != 0)?;
            }
            module[op].results.iter().for_each(|&result| _ = inner.value(result));
        }
        inner.value(*module.yielded(block).first()?)?.pop()
    }
}
