//! What the schedules build kernels with.
//!
//! [`Kernel`] appends scalar ops and loops to an entry point. It computes each pure op once, outside every loop that it
//! does not depend on, so a schedule can write `a[i][k]` in its innermost loop and get hoisted address arithmetic.
//! Indices stay [`Expr`]s until they are used, so that the views of a region cancel against a schedule's tiling.

mod control;
mod fused;
mod index;
mod matrices;
mod memory;
mod overlap;
mod scalar_body;

use rustc_hash::FxHashMap;

pub(super) use fused::{Computed, Index, LARGEST_INDEX};
pub(super) use memory::Source;

use crate::ir::{
    Axis, Block, Builder, Expr, Location, Module, Op, OpKind, Position, ScalarClass, ScalarOp, ScalarType, Type, Value,
    Values,
};

/// A kernel's body, being built.
pub(super) struct Kernel<'m> {
    pub module: &'m mut Module,
    location: Location,
    /// The open blocks, outermost first.
    scopes: Vec<Scope>,
    /// The scope that defines each value. Those not listed are in the outermost.
    depths: FxHashMap<Value, usize>,
    /// How to read the region's tensors that are in memory.
    pub sources: FxHashMap<Value, Source>,
    /// The sizes that the kernel takes as parameters, with the arguments that hold them.
    pub parameters: Vec<(Expr, Value)>,
    /// A bound on the loop iterations that one invocation runs.
    pub iterations: Expr,
    /// Whether that leaves out a loop whose length depends on data.
    pub has_uncounted_loop: bool,
}

struct Scope {
    block: Block,
    /// The loop or branch in this scope that is still being built.
    open_op: Option<Op>,
    /// How many times the block can run.
    runs: Expr,
    computed: FxHashMap<(OpKind, Values, Type), Value>,
    indices: FxHashMap<Expr, Value>,
}

impl Scope {
    fn new(block: Block, runs: Expr) -> Self {
        Self { block, open_op: None, runs, computed: FxHashMap::default(), indices: FxHashMap::default() }
    }
}

impl<'m> Kernel<'m> {
    pub fn new(module: &'m mut Module, body: Block, location: Location) -> Self {
        Self {
            module,
            location,
            scopes: vec![Scope::new(body, 1.into())],
            depths: FxHashMap::default(),
            sources: FxHashMap::default(),
            parameters: Vec::new(),
            iterations: Expr::default(),
            has_uncounted_loop: false,
        }
    }

    fn innermost(&self) -> usize {
        self.scopes.len() - 1
    }

    fn depth(&self, value: Value) -> usize {
        self.depths.get(&value).copied().unwrap_or(0)
    }

    fn builder(&mut self, depth: usize) -> Builder<'_> {
        let scope = &self.scopes[depth];
        let position = scope.open_op.map_or(Position::End(scope.block), Position::Before);
        Builder { module: self.module, position, location: self.location.clone() }
    }

    /// Adds an op that has an effect, here and now.
    pub fn push(&mut self, kind: OpKind, operands: &[Value], results: impl IntoIterator<Item = Type>) -> Op {
        let depth = self.innermost();
        let op = self.builder(depth).push(kind, operands, results);
        self.depths.extend(self.module[op].results.iter().map(|&result| (result, depth)));
        op
    }

    /// The result of an op that depends only on its operands: computed once, as early as they allow.
    pub fn compute(&mut self, kind: OpKind, operands: &[Value], result: Type) -> Value {
        let depth = operands.iter().map(|&operand| self.depth(operand)).max().unwrap_or(0);
        self.compute_at(depth, kind, operands, result)
    }

    fn compute_at(&mut self, depth: usize, kind: OpKind, operands: &[Value], result: Type) -> Value {
        let key = (kind, Values::from(operands), result);
        if let Some(&known) = self.scopes[..=depth].iter().rev().find_map(|scope| scope.computed.get(&key)) {
            return known;
        }
        let mut builder = self.builder(depth);
        let op = builder.push(key.0.clone(), operands, [key.2.clone()]);
        let value = builder.folded(op)[0];
        if self.module.producer(value) == Some(op) {
            self.depths.insert(value, depth);
        }
        self.scopes[depth].computed.insert(key, value);
        value
    }

    /// A scalar op other than a cast.
    pub fn scalar(&mut self, op: ScalarOp, operands: &[Value]) -> Value {
        let result = match (op.class(), operands.last()) {
            (ScalarClass::Integer(_) | ScalarClass::Float(_) | ScalarClass::Select, Some(&last)) => {
                self.module.ty(last).clone()
            }
            _ => ScalarType::I1.into(),
        };
        self.compute(op.into(), operands, result)
    }

    /// `value` as type `to`, by way of `cast` unless it has that type.
    pub fn convert(&mut self, cast: ScalarOp, value: Value, to: ScalarType) -> Value {
        if self.module.ty(value).element() == to { value } else { self.compute(cast.into(), &[value], to.into()) }
    }

    pub fn constant(&mut self, ty: ScalarType, bits: u64) -> Value {
        self.builder(0).scalar_bits(ty, bits)
    }

    /// An `f32` constant.
    pub fn number(&mut self, number: f64) -> Value {
        self.builder(0).number(ScalarType::F32, number)
    }

    /// `a + b`, of floats or of integers.
    pub fn add(&mut self, a: Value, b: Value) -> Value {
        let is_float = self.module.ty(a).element().is_float();
        self.scalar(if is_float { ScalarOp::AddF } else { ScalarOp::AddI }, &[a, b])
    }

    /// `a * b`, plus `sum` if there is one.
    pub fn multiply_add(&mut self, a: Value, b: Value, sum: Option<Value>) -> Value {
        let ty = self.module.ty(a).clone();
        let (kind, operands) = match (ty.element().is_float(), sum) {
            (true, Some(sum)) => (ScalarOp::Fma, vec![a, b, sum]),
            (true, None) => (ScalarOp::MulF, vec![a, b]),
            (false, Some(sum)) => (ScalarOp::AddI, vec![self.scalar(ScalarOp::MulI, &[a, b]), sum]),
            (false, None) => (ScalarOp::MulI, vec![a, b]),
        };
        // No two of these are alike, and their order is the schedule's to choose.
        let op = self.push(kind.into(), &operands, [ty]);
        self.module[op].results[0]
    }

    /// If each of `values` is an integer's value times the same float: those values, and that float.
    pub fn common_scale(&self, values: &[Value]) -> Option<(Vec<Value>, Value)> {
        let made_by = |value: Value| self.module.producer(value).map(|op| &self.module[op]);
        let is_code = |value| {
            made_by(value).is_some_and(|op| matches!(op.kind, OpKind::Scalar(ScalarOp::SIToFP | ScalarOp::UIToFP)))
        };
        let factors = |&value: &Value| match made_by(value).map(|op| (&op.kind, &op.operands[..]))? {
            (OpKind::Scalar(ScalarOp::MulF), &[code, scale]) if is_code(code) => Some((code, scale)),
            _ => None,
        };
        let (codes, scales): (Vec<Value>, Vec<Value>) = values.iter().map(factors).collect::<Option<_>>()?;
        let scale = *scales.first()?;
        scales.iter().all(|&other| other == scale).then_some((codes, scale))
    }

    /// The workgroup's number, out of `count`.
    pub fn workgroup_id(&mut self, count: &Expr) -> Expr {
        let id = self.compute(OpKind::WorkgroupId(Axis::X), &[], Type::INDEX);
        Self::var(id, count)
    }

    /// The invocation's number in its workgroup of `size`.
    pub fn local_id(&mut self, size: i64) -> Expr {
        let id = self.compute(OpKind::LocalId(Axis::X), &[], Type::INDEX);
        Self::var(id, &size.into())
    }

    pub fn barrier(&mut self) {
        self.push(OpKind::Barrier, &[], []);
    }
}
