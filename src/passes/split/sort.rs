//! Sorts a row that is too long for one workgroup.

use super::{from_parts, in_parts};
use crate::ir::expr::{Symbol, element_count};
use crate::ir::{Builder, Expr, IntPredicate, Module, Op, OpKind, ScalarOp, ScalarType, Type, Value, View};
use crate::{Result, Target};

/// A merge finds every this many-th element by a search of the whole runs, and the others by a short one from there.
const MERGE_STRIDE: i64 = 32;

/// The longest row that one workgroup can sort. It holds two copies of each key and its position.
pub(crate) fn longest_sort(key: ScalarType, target: &Target) -> i64 {
    let fitting = target.workgroup_bytes / (2 * (key.bits() / 8 + 4));
    // An invocation runs about `log(length)^2 / 2` iterations for each of its elements.
    let affordable = target.loop_budget.map_or(u32::MAX, |budget| budget / 128 * target.workgroup_size.min(8));
    1 << fitting.min(affordable).clamp(2, 2048).ilog2()
}

/// Sorts blocks, and merges them in a loop of the host that doubles the sorted runs. So the kernels suit any length.
pub(super) fn split_sort(module: &mut Module, op: Op, target: &Target) -> Result<Vec<Op>> {
    let ty = module.ty(module[op].operands[0]).clone();
    let (Some((length, outer)), block) = (ty.shape().split_last(), longest_sort(ty.element(), target)) else {
        return Ok(Vec::new());
    };
    if length.is_at_most(block) {
        return Ok(Vec::new());
    }
    let function = module.block_of(op).and_then(|block| module.owner(module.isolated_entry(block)));
    let run = Symbol { id: module.first_free_symbol(function.unwrap_or(op)), can_be_zero: false };

    let (mut b, shape) = (Builder::before(module, op), [element_count(outer), length.clone()]);
    let keys = b.reshape(b.module[op].operands[0], shape.clone())?;
    // A row that is shorter than a block is not padded to one. The padding stays last, since the sort is stable.
    let (blocks, greatest) = (length.ceil_div(block), ty.element().wrap(u64::MAX) >> 1);
    let cut = in_parts(&mut b, keys, 1, [&blocks, &length.lesser(block)], greatest)?;
    let sorted = b.push_checked(OpKind::Sort, &[cut], None)?;
    let sorted = b.module[sorted].results[0];
    let sorted = from_parts(&mut b, sorted, 1, &shape, block)?;
    let order = b.generate(shape.clone(), ScalarType::I32, &[sorted], |b, index, sorted| {
        let mask = b.index(-block);
        let start = b.scalar(ScalarOp::AndI, &[index[1], mask])?;
        let operands = [b.cast(ScalarOp::IndexCastUI, start, ScalarType::I32)?, b.extract(sorted[0], index)?];
        b.scalar(ScalarOp::AddI, &operands)
    })?;

    let passes = bit_length(&mut b, &(blocks - 1).greater(0))?;
    let order = counted_loop(&mut b, passes, order, |b, pass, order| {
        let first_width = b.index(block);
        let width = b.scalar(ScalarOp::ShLI, &[first_width, pass])?;
        b.push(OpKind::Bind(run), &[width], []);
        merge_pass(b, keys, order, &run.into(), MERGE_STRIDE.min(block))
    })?;
    let order = b.reshape(order, ty.shape())?;
    module.replace_op(op, &[order]);
    Ok(Vec::new())
}

/// The number of binary digits of a size.
fn bit_length(b: &mut Builder<'_>, size: &Expr) -> Result<Value> {
    let size = b.size(size);
    let word = b.cast(ScalarOp::IndexCastUI, size, ScalarType::I32)?;
    let operands = [b.scalar_bits(ScalarType::I32, 32), b.scalar(ScalarOp::Ctlz, &[word])?];
    let digits = b.scalar(ScalarOp::SubI, &operands)?;
    b.cast(ScalarOp::IndexCastUI, digits, ScalarType::Index)
}

/// What `count` rounds of `next` make of `first`. It gets the round's number too.
fn counted_loop(
    b: &mut Builder<'_>,
    count: Value,
    first: Value,
    next: impl FnOnce(&mut Builder<'_>, Value, Value) -> Result<Value>,
) -> Result<Value> {
    let (operands, ty) = ([b.index(0), count, b.index(1), first], b.ty(first).clone());
    let op = b.push(OpKind::For, &operands, [ty.clone()]);
    b.add_body(op, [Type::INDEX, ty], OpKind::ScfYield, |b, all| Ok([next(b, all[0], all[1])?].into()))?;
    Ok(b.module[op].results[0])
}

/// Merges each two neighbouring runs of `order`, the positions of `keys`. No element of the result waits for another.
fn merge_pass(b: &mut Builder<'_>, keys: Value, order: Value, run: &Expr, stride: i64) -> Result<Value> {
    let shape = b.shape(order);
    let marks_shape = [shape[0].clone(), shape[1].ceil_div(stride)];
    let marks = b.generate(marks_shape, ScalarType::I32, &[keys, order], |b, index, tensors| {
        let (zero, stride, steps) = (b.index(0), b.index(stride), bit_length(b, run)?);
        let at = b.scalar(ScalarOp::MulI, &[index[1], stride])?;
        let taken = Merge::at(b, tensors, [index[0], at], run)?.taken_from_first(b, zero, steps)?;
        b.cast(ScalarOp::IndexCastUI, taken, ScalarType::I32)
    })?;
    let marks = b.view(marks, View::new(&shape[..], |index| vec![index[0].clone(), index[1].floor_div(stride)]))?;
    b.generate(shape, ScalarType::I32, &[keys, order, marks], |b, index, tensors| {
        let (mark, steps) = (b.extract(tensors[2], index)?, b.index(stride.ilog2().into()));
        let mark = b.cast(ScalarOp::IndexCastUI, mark, ScalarType::Index)?;
        let merge = Merge::at(b, tensors, [index[0], index[1]], run)?;
        let taken = merge.taken_from_first(b, mark, steps)?;
        let [first, second] = merge.heads(b, taken)?;
        let operands = [merge.goes_first(b, first, second)?, merge.position(b, first)?, merge.position(b, second)?];
        b.scalar(ScalarOp::Select, &operands)
    })
}

/// Two sorted runs of a row, `start..middle` and `middle..end`, once `done` elements of them are merged.
struct Merge {
    keys: Value,
    order: Value,
    row: Value,
    start: Value,
    middle: Value,
    end: Value,
    done: Value,
}

impl Merge {
    /// The merge that is about to give the element at `[row, at]`. `tensors` start with the keys and their order.
    fn at(b: &mut Builder<'_>, tensors: &[Value], [row, at]: [Value; 2], run: &Expr) -> Result<Self> {
        let (length, mask) = (b.size(&b.shape(tensors[0])[1]), b.size(&(run * 2 - 1)));
        let (done, run) = (b.scalar(ScalarOp::AndI, &[at, mask])?, b.size(run));
        let start = b.scalar(ScalarOp::SubI, &[at, done])?;
        let mut after =
            |start| b.scalar(ScalarOp::AddI, &[start, run]).and_then(|end| b.scalar(ScalarOp::MinUI, &[end, length]));
        let middle = after(start)?;
        Ok(Self { keys: tensors[0], order: tensors[1], row, start, middle, end: after(middle)?, done })
    }

    /// Where each run goes on, if `taken` of the merged elements came from the first.
    fn heads(&self, b: &mut Builder<'_>, taken: Value) -> Result<[Value; 2]> {
        let others = b.scalar(ScalarOp::SubI, &[self.done, taken])?;
        Ok([b.scalar(ScalarOp::AddI, &[self.start, taken])?, b.scalar(ScalarOp::AddI, &[self.middle, others])?])
    }

    /// The element of the order at `at`, or any if that is outside the row.
    fn position(&self, b: &mut Builder<'_>, at: Value) -> Result<Value> {
        let last = b.size(&(&b.shape(self.order)[1] - 1));
        let at = b.scalar(ScalarOp::MinUI, &[at, last])?;
        b.extract(self.order, &[self.row, at])
    }

    /// Whether the first run has an element at `first`, and the second has none at `second` that is less.
    fn goes_first(&self, b: &mut Builder<'_>, first: Value, second: Value) -> Result<Value> {
        let mut key = |at| {
            let position = self.position(b, at)?;
            let position = b.cast(ScalarOp::IndexCastUI, position, ScalarType::Index)?;
            b.extract(self.keys, &[self.row, position])
        };
        let keys = [key(first)?, key(second)?];
        let mut compare = |predicate, operands: [Value; 2]| b.scalar(ScalarOp::CmpI(predicate), &operands);
        let has_first = compare(IntPredicate::Ult, [first, self.middle])?;
        let reasons = [compare(IntPredicate::Uge, [second, self.end])?, compare(IntPredicate::Sle, keys)?];
        let wins = b.scalar(ScalarOp::OrI, &reasons)?;
        b.scalar(ScalarOp::AndI, &[has_first, wins])
    }

    /// How many of the merged elements came from the first run: `least` and a number of `steps` binary digits more.
    fn taken_from_first(&self, b: &mut Builder<'_>, least: Value, steps: Value) -> Result<Value> {
        counted_loop(b, steps, least, |b, step, taken| {
            let (one, digits_left) = (b.index(1), b.scalar(ScalarOp::SubI, &[steps, step])?);
            let digit = b.scalar(ScalarOp::SubI, &[digits_left, one])?;
            let more = b.scalar(ScalarOp::ShLI, &[one, digit])?;
            let tried = b.scalar(ScalarOp::AddI, &[taken, more])?;
            let [first, second] = self.heads(b, tried)?;
            let last_taken = b.scalar(ScalarOp::SubI, &[first, one])?;
            let is_possible = b.scalar(ScalarOp::CmpI(IntPredicate::Ule), &[tried, self.done])?;
            let conditions = [is_possible, self.goes_first(b, last_taken, second)?];
            let holds = b.scalar(ScalarOp::AndI, &conditions)?;
            b.scalar(ScalarOp::Select, &[holds, tried, taken])
        })
    }
}
