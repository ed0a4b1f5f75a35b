//! Appends expressions and statements to a naga function, folding what is plainly constant.

use std::mem;

use naga::{
    BinaryOperator, Block, Expression, Function, Handle, Literal, LocalVariable, MathFunction, Range, ScalarKind, Span,
    Statement, TypeInner, UnaryOperator,
};
use rustc_hash::FxHashMap;

use super::prelude::{Imports, Precision};

/// An expression of the kernel's function.
pub type Expr = Handle<Expression>;

/// Back ends write an expression that is used once inside its user, and recurse to do so. One this deep gets a name.
const DEEPEST_EXPRESSION: u8 = 6;

/// A shader and its entry function, as they are being built.
#[derive(Default)]
pub struct Emitter {
    pub shader: naga::Module,
    pub function: Function,
    imports: Imports,
    /// How deeply each expression nests when it is written out.
    depths: Vec<u8>,
    words: FxHashMap<u32, Expr>,
    /// The operand of each bitcast, and its kind.
    bitcasts: FxHashMap<Expr, (Expr, ScalarKind)>,
    /// The results of [`shift_index`](Self::shift_index) that are known to be in scope.
    shifted: FxHashMap<(Expr, u32, u32), Expr>,
}

impl Emitter {
    pub fn ty(&mut self, inner: TypeInner) -> Handle<naga::Type> {
        self.shader.types.insert(naga::Type { name: None, inner }, Span::UNDEFINED)
    }

    /// Adds an expression that needs no `Emit`: a literal, a variable, or the result of a statement.
    pub fn declare(&mut self, expression: Expression) -> Expr {
        self.depths.push(0);
        self.function.expressions.append(expression, Span::UNDEFINED)
    }

    /// Adds an expression that is evaluated here.
    pub fn evaluate(&mut self, expression: Expression, operands: &[Expr]) -> Expr {
        let depth = operands.iter().map(|operand| self.depths[operand.index()] + 1).max().unwrap_or(0);
        let result = self.declare(expression);
        if depth < DEEPEST_EXPRESSION {
            self.depths[result.index()] = depth;
        } else {
            self.name(result, "t");
        }
        if let Some(Statement::Emit(range)) = self.function.body.last_mut()
            && let Some((first, last)) = range.first_and_last()
            && last.index() + 1 == result.index()
        {
            *range = Range::new_from_bounds(first, result);
        } else {
            self.push(Statement::Emit(Range::new_from_bounds(result, result)));
        }
        result
    }

    /// Makes an evaluated expression a `let`.
    pub fn name(&mut self, expression: Expr, name: &str) {
        self.depths[expression.index()] = 0;
        self.function.named_expressions.insert(expression, name.to_owned());
    }

    pub fn push(&mut self, statement: Statement) {
        self.function.body.push(statement, Span::UNDEFINED);
    }

    /// Starts a nested block, and returns the one around it for [`leave`](Self::leave).
    pub fn enter(&mut self) -> Block {
        mem::take(&mut self.function.body)
    }

    /// Ends a nested block, and returns it.
    pub fn leave(&mut self, outer: Block) -> Block {
        self.shifted.clear();
        mem::replace(&mut self.function.body, outer)
    }

    pub fn call(&mut self, precision: Precision, name: &str, arguments: &[Expr]) -> Result<Expr, String> {
        let function = self.imports.get(&mut self.shader, precision, name)?;
        let result = self.declare(Expression::CallResult(function));
        self.push(Statement::Call { function, arguments: arguments.to_vec(), result: Some(result) });
        Ok(result)
    }

    /// A pointer to a new variable.
    pub fn variable(&mut self, name: &str, ty: TypeInner) -> Expr {
        let variable = LocalVariable { name: Some(name.to_owned()), ty: self.ty(ty), init: None };
        let variable = self.function.local_variables.append(variable, Span::UNDEFINED);
        self.declare(Expression::LocalVariable(variable))
    }

    pub fn load(&mut self, pointer: Expr) -> Expr {
        self.evaluate(Expression::Load { pointer }, &[])
    }

    pub fn store(&mut self, pointer: Expr, value: Expr) {
        self.push(Statement::Store { pointer, value });
    }

    pub fn literal(&mut self, literal: Literal) -> Expr {
        self.declare(Expression::Literal(literal))
    }

    pub fn word(&mut self, word: u32) -> Expr {
        if let Some(&known) = self.words.get(&word) {
            return known;
        }
        let literal = self.literal(Literal::U32(word));
        self.words.insert(word, literal);
        literal
    }

    pub fn as_literal(&self, expression: Expr) -> Option<Literal> {
        match self.function.expressions[expression] {
            Expression::Literal(literal) => Some(literal),
            _ => None,
        }
    }

    pub fn as_word(&self, expression: Expr) -> Option<u32> {
        match self.as_literal(expression)? {
            Literal::U32(word) => Some(word),
            _ => None,
        }
    }

    pub fn unary(&mut self, op: UnaryOperator, expr: Expr) -> Expr {
        self.evaluate(Expression::Unary { op, expr }, &[expr])
    }

    /// Words are folded, since WGSL rejects a constant expression that overflows.
    pub fn binary(&mut self, op: BinaryOperator, left: Expr, right: Expr) -> Expr {
        use BinaryOperator::*;
        match (op, self.as_word(left), self.as_word(right)) {
            (Add | Subtract | InclusiveOr | ShiftLeft | ShiftRight, _, Some(0)) => left,
            (Multiply, _, Some(1)) | (And, _, Some(u32::MAX)) => left,
            (Add | InclusiveOr, Some(0), _) => right,
            (Add, Some(a), Some(b)) => self.word(a.wrapping_add(b)),
            (Subtract, Some(a), Some(b)) => self.word(a.wrapping_sub(b)),
            (Multiply, Some(a), Some(b)) => self.word(a.wrapping_mul(b)),
            (And, Some(a), Some(b)) => self.word(a & b),
            (InclusiveOr, Some(a), Some(b)) => self.word(a | b),
            (ShiftLeft, Some(a), Some(b)) => self.word(a.wrapping_shl(b)),
            (ShiftRight, Some(a), Some(b)) => self.word(a.wrapping_shr(b)),
            _ => self.evaluate(Expression::Binary { op, left, right }, &[left, right]),
        }
    }

    /// A binary op whose right operand is a constant word.
    pub fn with_word(&mut self, op: BinaryOperator, left: Expr, right: u32) -> Expr {
        let right = self.word(right);
        self.binary(op, left, right)
    }

    /// A word shifted right, copying its sign.
    pub fn shift_signed(&mut self, word: Expr, count: Expr) -> Expr {
        let signed = self.signed(word);
        let shifted = self.binary(BinaryOperator::ShiftRight, signed, count);
        self.unsigned(shifted)
    }

    /// A word as `base + offset`, where the offset is constant and not negative.
    fn split_offset(&self, word: Expr) -> (Expr, u32) {
        if let Expression::Binary { op: BinaryOperator::Add, left, right } = self.function.expressions[word]
            && let Some(offset @ ..0x8000_0000) = self.as_word(right)
        {
            return (left, offset);
        }
        (word, 0)
    }

    /// `index + offset`, as one sum.
    pub fn offset_index(&mut self, index: Expr, offset: u32) -> Expr {
        if offset == 0 {
            return index;
        }
        let (base, known) = self.split_offset(index);
        self.with_word(BinaryOperator::Add, base, known.wrapping_add(offset))
    }

    /// `index >> count`, for an index below 2^31.
    ///
    /// A constant term stays outside the shift, so that unrolled accesses share one base and differ by an immediate.
    pub fn shift_index(&mut self, index: Expr, count: u32) -> Expr {
        if count == 0 || self.as_word(index).is_some() {
            return self.with_word(BinaryOperator::ShiftRight, index, count);
        }
        let (base, offset) = self.split_offset(index);
        let key = (base, offset % (1 << count), count);
        let shifted = self.shifted.get(&key).copied().unwrap_or_else(|| {
            // Without its offset, the index may be negative.
            let (base, count) = (self.offset_index(base, key.1), self.word(count));
            self.shift_signed(base, count)
        });
        self.shifted.insert(key, shifted);
        self.offset_index(shifted, offset >> count)
    }

    pub fn select(&mut self, condition: Expr, accept: Expr, reject: Expr) -> Expr {
        self.evaluate(Expression::Select { condition, accept, reject }, &[condition, accept, reject])
    }

    /// A built-in function of one to three arguments.
    pub fn math(&mut self, fun: MathFunction, arguments: &[Expr]) -> Expr {
        let (arg1, arg2) = (arguments.get(1).copied(), arguments.get(2).copied());
        self.evaluate(Expression::Math { fun, arg: arguments[0], arg1, arg2, arg3: None }, arguments)
    }

    pub fn convert(&mut self, expr: Expr, to: naga::Scalar) -> Expr {
        self.evaluate(Expression::As { expr, kind: to.kind, convert: Some(to.width) }, &[expr])
    }

    pub fn bitcast(&mut self, expr: Expr, from: ScalarKind, to: ScalarKind) -> Expr {
        match (self.as_literal(expr), self.bitcasts.get(&expr), to) {
            _ if from == to => expr,
            (Some(Literal::U32(word)), _, ScalarKind::Sint) => self.literal(Literal::I32(word.cast_signed())),
            (Some(Literal::U32(word)), _, ScalarKind::Float) if f32::from_bits(word).is_finite() => {
                self.literal(Literal::F32(f32::from_bits(word)))
            }
            (_, Some(&(source, kind)), _) if kind == to => source,
            _ => {
                let result = self.evaluate(Expression::As { expr, kind: to, convert: None }, &[expr]);
                self.bitcasts.insert(result, (expr, from));
                result
            }
        }
    }

    /// A word as an `i32`.
    pub fn signed(&mut self, word: Expr) -> Expr {
        self.bitcast(word, ScalarKind::Uint, ScalarKind::Sint)
    }

    /// An `i32` as a word.
    pub fn unsigned(&mut self, signed: Expr) -> Expr {
        self.bitcast(signed, ScalarKind::Sint, ScalarKind::Uint)
    }

    pub fn compose(&mut self, ty: TypeInner, components: &[Expr]) -> Expr {
        let ty = self.ty(ty);
        self.evaluate(Expression::Compose { ty, components: components.to_vec() }, components)
    }

    /// A member of a struct or a component of a vector, or a pointer to one.
    pub fn member(&mut self, base: Expr, index: u32) -> Expr {
        match &self.function.expressions[base] {
            Expression::Compose { components, .. } => components[index as usize],
            _ => self.evaluate(Expression::AccessIndex { base, index }, &[base]),
        }
    }

    /// A pointer to an element of the array or vector that `base` points to.
    pub fn element(&mut self, base: Expr, index: Expr) -> Expr {
        self.evaluate(Expression::Access { base, index }, &[])
    }
}
