//! Index expressions as ops. A variable's id is that of the value that holds it.
//!
//! An `index` wraps at 32 bits, so a negative one is a huge unsigned one: one compare tests a range and one minimum
//! clamps to it. Only what may be negative needs signed division.

use super::Kernel;
use crate::ir::expr::{Atom, BinaryOp, InRange, Term, common_divisor, delinearize, element_count};
use crate::ir::{Expr, IntPredicate, ScalarOp, ScalarType, Type, Value};

impl Kernel<'_> {
    /// `value` as a variable, given that it is in `0..extent`.
    pub fn var(value: Value, extent: &Expr) -> Expr {
        Expr::var(value.as_u32(), extent)
    }

    /// `index`, which is in `0..extent`, as one variable. Expressions that are built on it then stay small.
    pub fn named(&mut self, index: &Expr, extent: &Expr) -> Expr {
        if index.as_constant().is_some() { index.clone() } else { Self::var(self.index(index), extent) }
    }

    /// The value of `expr`.
    pub fn index(&mut self, expr: &Expr) -> Value {
        let constant = expr.constant_term();
        if expr.terms().is_empty() {
            return self.constant(ScalarType::Index, constant as u64);
        }
        // The constant goes last, so that the elements of a tile share all the rest.
        let (sum, step) = (self.sum(&(expr - constant)), self.constant(ScalarType::Index, constant.unsigned_abs()));
        match constant {
            0 => sum,
            1.. => self.scalar(ScalarOp::AddI, &[sum, step]),
            _ => self.scalar(ScalarOp::SubI, &[sum, step]),
        }
    }

    fn sum(&mut self, expr: &Expr) -> Value {
        if let Some(&known) = self.scopes.iter().find_map(|scope| scope.indices.get(expr)) {
            return known;
        }
        let mut terms: Vec<_> = expr.terms().iter().map(|term| (self.magnitude(term), term.coefficient < 0)).collect();
        // Outer terms are added first, so that their sum leaves the inner loops.
        terms.sort_by_key(|&(value, is_negative)| (self.depth(value), is_negative));
        let mut sum = None;
        for (term, is_negative) in terms {
            sum = Some(match (sum, is_negative) {
                (None, false) => term,
                (Some(sum), false) => self.scalar(ScalarOp::AddI, &[sum, term]),
                (_, true) => {
                    let sum = sum.unwrap_or_else(|| self.constant(ScalarType::Index, 0));
                    self.scalar(ScalarOp::SubI, &[sum, term])
                }
            });
        }
        let sum = sum.unwrap_or_else(|| self.constant(ScalarType::Index, 0));
        let depth = self.depth(sum);
        self.scopes[depth].indices.insert(expr.clone(), sum);
        sum
    }

    fn magnitude(&mut self, term: &Term) -> Value {
        let mut factors: Vec<Value> = term.factors.iter().map(|atom| self.atom(atom)).collect();
        factors.sort_by_key(|&factor| self.depth(factor));
        let coefficient = self.constant(ScalarType::Index, term.coefficient.unsigned_abs());
        let start = (term.coefficient.unsigned_abs() != 1).then_some(coefficient);
        let product =
            start.into_iter().chain(factors).reduce(|product, factor| self.scalar(ScalarOp::MulI, &[factor, product]));
        product.unwrap_or(coefficient)
    }

    fn atom(&mut self, atom: &Atom) -> Value {
        let binary = match atom {
            Atom::Var(var) => return Value::from_u32(var.id),
            Atom::Binary(binary) if binary.lhs.has_vars() || binary.rhs.has_vars() => binary,
            size => return self.parameter(size.clone().into()),
        };
        let operands = [self.index(&binary.lhs), self.index(&binary.rhs)];
        let op = match (binary.op, binary.lhs.is_nonnegative()) {
            (BinaryOp::FloorDiv, true) => ScalarOp::DivUI,
            (BinaryOp::FloorDiv, false) => ScalarOp::FloorDivSI,
            (BinaryOp::Mod, true) => ScalarOp::RemUI,
            (BinaryOp::Mod, false) => {
                let quotient = self.scalar(ScalarOp::FloorDivSI, &operands);
                let multiple = self.scalar(ScalarOp::MulI, &[quotient, operands[1]]);
                return self.scalar(ScalarOp::SubI, &[operands[0], multiple]);
            }
            (BinaryOp::Min, _) => ScalarOp::MinSI,
            (BinaryOp::Max, _) => ScalarOp::MaxSI,
        };
        self.scalar(op, &operands)
    }

    /// The argument that holds `size`.
    pub fn parameter(&mut self, size: Expr) -> Value {
        if let Some(&(_, argument)) = self.parameters.iter().find(|(other, _)| *other == size) {
            return argument;
        }
        let argument = self.module.add_argument(self.scopes[0].block, Type::INDEX);
        self.parameters.push((size, argument));
        argument
    }

    /// Whether `index` is in `0..extent`, as an `i1`.
    pub fn is_in_range(&mut self, index: &Expr, extent: &Expr) -> Value {
        let (condition, _) = in_whole_runs(index, extent);
        if let Some(holds) = condition.decide() {
            return self.constant(ScalarType::I1, holds.into());
        }
        let operands = [self.index(&condition.value), self.index(&condition.extent)];
        self.scalar(ScalarOp::CmpI(IntPredicate::Ult), &operands)
    }

    /// Whether all the conditions are true.
    pub fn all(&mut self, conditions: impl IntoIterator<Item = Value>) -> Value {
        let mut conditions: Vec<_> =
            conditions.into_iter().filter(|&condition| self.module.splat_bits(condition) != Some(1)).collect();
        conditions.sort_by_key(|&condition| self.depth(condition));
        let all = conditions.into_iter().reduce(|all, condition| self.scalar(ScalarOp::AndI, &[all, condition]));
        all.unwrap_or_else(|| self.constant(ScalarType::I1, 1))
    }

    /// `index` where it is in `0..extent`, and something in that range elsewhere.
    pub fn clamp(&mut self, index: &Expr, extent: &Expr) -> Expr {
        if index.is_in_range(extent) {
            return index.clone();
        }
        let (runs, run) = in_whole_runs(index, extent);
        let value = self.index(&runs.value);
        self.clamp_value(value, &runs.extent) * run + index.constant_term().rem_euclid(run)
    }

    /// The same for an index that is only known as a value.
    pub fn clamp_value(&mut self, index: Value, extent: &Expr) -> Expr {
        let last = self.index(&(extent.greater(1) - 1));
        let clamped = self.scalar(ScalarOp::MinUI, &[index, last]);
        self.module.splat_bits(clamped).map_or_else(|| Self::var(clamped, extent), |known| (known as i64).into())
    }

    /// Runs `body` if `index` is in `0..extent`, and gives it `index` in a form that says so.
    pub fn when_in_range(&mut self, index: &Expr, extent: &Expr, body: impl FnOnce(&mut Self, Expr)) {
        if index.is_in_range(extent) {
            return body(self, index.clone());
        }
        let (condition, value) = (self.is_in_range(index, extent), self.index(index));
        self.when(condition, |kernel| body(kernel, Self::var(value, extent)));
    }

    /// Runs `body` for each item in `0..count`: one in each invocation, in workgroups of `size`.
    pub fn one_each(&mut self, count: &Expr, size: i64, body: impl FnOnce(&mut Self, Expr)) {
        let invocation = self.workgroup_id(&count.ceil_div(size)) * size + self.local_id(size);
        self.when_in_range(&invocation, count, body);
    }

    /// The index at the row-major `position` in `shape`, with each digit [named](Self::named).
    pub fn named_index(&mut self, position: &Expr, shape: &[Expr]) -> Vec<Expr> {
        delinearize(position, shape).iter().zip(shape).map(|(digit, size)| self.named(digit, size)).collect()
    }

    /// The workgroup's index in `grid`.
    pub fn workgroup_index(&mut self, grid: &[Expr]) -> Vec<Expr> {
        let workgroup = self.workgroup_id(&element_count(grid));
        self.named_index(&workgroup, grid)
    }
}

/// Restates `0 <= index < extent` in units of the longest run that is inside or outside as a whole.
///
/// The elements of such a run then share one test and one clamp, and stay provably consecutive.
fn in_whole_runs(index: &Expr, extent: &Expr) -> (InRange, i64) {
    let coefficients = index.terms().iter().chain(extent.terms()).map(|term| term.coefficient);
    let run = coefficients.fold(extent.constant_term(), common_divisor).max(1);
    (InRange { value: index.floor_div(run), extent: extent.floor_div(run) }, run)
}
