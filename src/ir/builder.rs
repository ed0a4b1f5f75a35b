//! Builds ops that are checked and folded as they are made.

use std::sync::Arc;

use super::{
    Block, Constant, Contraction, Convolution, Elements, Expr, Function, Location, Module, Op, OpKind, Port, Position,
    Reduction, Relation, Requirement, ScalarOp, ScalarType, Type, Value, Values, View, fold,
};
use crate::Result;

/// Adds ops to a module at one position.
///
/// A method that returns a value may return an existing one, or a constant, if the op folds.
pub struct Builder<'m> {
    /// The module that is being built.
    pub module: &'m mut Module,
    /// Where the next op goes.
    pub position: Position,
    /// What the next op is said to come from.
    pub location: Location,
}

impl<'m> Builder<'m> {
    /// A builder that appends to `block`.
    pub fn at_end(module: &'m mut Module, block: Block) -> Self {
        Self { module, position: Position::End(block), location: Location::Unknown }
    }

    /// A builder that inserts before `op`, at its location.
    pub fn before(module: &'m mut Module, op: Op) -> Self {
        Self { location: module[op].location.clone(), position: Position::Before(op), module }
    }

    /// Adds a function to `module`. Returns a builder for its body, which [`ret`](Self::ret) ends, and its arguments.
    pub fn function(module: &'m mut Module, name: &str, arguments: Vec<Port>) -> (Self, Values) {
        let types: Vec<_> = arguments.iter().map(|port| port.ty.clone()).collect();
        let function = Function { name: name.into(), arguments, results: Vec::new() };
        let op = Builder::at_end(module, module.top()).push(OpKind::Func(function.into()), &[], []);
        let body = module.add_body(op, types);
        let arguments = module[body].arguments.clone();
        (Self::at_end(module, body), arguments)
    }

    /// Returns `values` from the function, and makes them its results. `describe` may name each, given its position.
    pub fn ret(&mut self, values: &[Value], describe: impl Fn(usize, &mut Port)) {
        self.push(OpKind::Return, values, []);
        let entry = self.module.isolated_entry(self.block());
        if let Some(op) = self.module.owner(entry)
            && let OpKind::Func(function) = &self.module[op].kind
        {
            let mut results: Vec<Port> = self.module.types(values).into_iter().map(Port::from).collect();
            results.iter_mut().enumerate().for_each(|(position, port)| describe(position, port));
            let function = Function { results, ..Function::clone(function) };
            self.module.set_kind(op, OpKind::Func(function.into()));
        }
    }

    /// The block that is being added to.
    pub fn block(&self) -> Block {
        self.module.block_at(self.position)
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> &Type {
        self.module.ty(value)
    }

    /// The shape of a value.
    pub fn shape(&self, value: Value) -> Vec<Expr> {
        self.ty(value).shape().to_vec()
    }

    /// Adds an op as it is given, with no check and no fold.
    pub fn push(&mut self, kind: OpKind, operands: &[Value], results: impl IntoIterator<Item = Type>) -> Op {
        let op = self.module.create(kind, operands, results, self.location.clone());
        self.module.place(op, self.position);
        op
    }

    /// Adds an op of one result as it is given.
    pub fn push_value(&mut self, kind: OpKind, operands: &[Value], result: Type) -> Value {
        let op = self.push(kind, operands, [result]);
        self.module[op].results[0]
    }

    /// Gives `op` a region of one block, which `body` fills, and ends it with a `terminator` of what `body` returns.
    pub fn add_body(
        &mut self,
        op: Op,
        arguments: impl IntoIterator<Item = Type>,
        terminator: OpKind,
        body: impl FnOnce(&mut Builder<'_>, &[Value]) -> Result<Values>,
    ) -> Result<Values> {
        let block = self.module.add_body(op, arguments);
        let arguments = self.module[block].arguments.clone();
        let mut inner =
            Builder { module: self.module, position: Position::End(block), location: self.location.clone() };
        let yielded = body(&mut inner, &arguments)?;
        inner.push(terminator, &yielded, []);
        Ok(yielded)
    }

    /// Adds an op whose result types follow from its type rule.
    pub fn push_checked(&mut self, kind: OpKind, operands: &[Value], element: Option<ScalarType>) -> Result<Op> {
        let results = kind.result_types(&self.module.types(operands), element);
        let results = results.map_err(|reason| self.location.invalid(format!("{}: {reason}", kind.name())))?;
        Ok(self.push(kind, operands, results))
    }

    /// The results of the new op `op`, or what it folds to.
    pub fn folded(&mut self, op: Op) -> Values {
        fold::fold_new(self.module, op)
    }

    pub(crate) fn value(&mut self, kind: OpKind, operands: &[Value], element: Option<ScalarType>) -> Result<Value> {
        let op = self.push_checked(kind, operands, element)?;
        Ok(self.folded(op)[0])
    }

    /// A scalar constant with these bits.
    pub fn scalar_bits(&mut self, ty: ScalarType, bits: u64) -> Value {
        self.module.constant(self.block(), ty.into(), Constant::Scalar(ty.wrap(bits)))
    }

    /// A scalar constant of this value.
    pub fn number(&mut self, ty: ScalarType, number: f64) -> Value {
        self.scalar_bits(ty, ty.encode(number))
    }

    /// An `index` constant.
    pub fn index(&mut self, index: i64) -> Value {
        self.scalar_bits(ScalarType::Index, index as u64)
    }

    /// A tensor constant.
    pub fn elements(&mut self, elements: Elements) -> Value {
        self.module.constant(self.block(), elements.ty(), Constant::Elements(elements))
    }

    /// A scalar or a tensor of type `ty` whose every element has these bits.
    pub fn splat(&mut self, ty: &Type, bits: u64) -> Result<Value> {
        if !ty.is_tensor() {
            return Ok(self.scalar_bits(ty.element(), bits));
        }
        let one = self.elements(Elements::splat(ty.element(), [], bits));
        self.view(one, View::broadcast(&[], ty.shape()))
    }

    /// A size, as an `index`.
    pub fn size(&mut self, size: &Expr) -> Value {
        match size.as_constant() {
            Some(size) => self.index(size),
            None => self.push_value(OpKind::Size(size.clone()), &[], Type::INDEX),
        }
    }

    /// Makes sure that two sizes compare so: now if that can be decided, and else when the program runs.
    pub fn require(
        &mut self,
        lhs: &Expr,
        relation: Relation,
        rhs: &Expr,
        message: impl FnOnce() -> String,
    ) -> Result<()> {
        let requirement = Requirement { lhs: lhs.clone(), relation, rhs: rhs.clone(), message: Arc::default() };
        match requirement.decide() {
            Some(true) => {}
            Some(false) => return Err(self.location.invalid(message())),
            None => {
                _ = self.push(OpKind::Require(Requirement { message: message().into(), ..requirement }.into()), &[], [])
            }
        }
        Ok(())
    }

    /// An `arith` or `math` op other than a cast, on scalars or on tensors of one shape.
    pub fn scalar(&mut self, op: ScalarOp, operands: &[Value]) -> Result<Value> {
        self.value(op.into(), operands, None)
    }

    /// A cast of a scalar or of a tensor's elements.
    pub fn cast(&mut self, op: ScalarOp, operand: Value, to: ScalarType) -> Result<Value> {
        self.value(op.into(), &[operand], Some(to))
    }

    /// A tensor's element.
    pub fn extract(&mut self, tensor: Value, index: &[Value]) -> Result<Value> {
        self.value(OpKind::Extract, &[&[tensor], index].concat(), None)
    }

    /// A view of `source`, with zero as its fill value if it needs one.
    pub fn view(&mut self, source: Value, view: View) -> Result<Value> {
        if view.valid.is_empty() {
            return self.value(OpKind::View(view.into()), &[source], None);
        }
        let zero = self.elements(Elements::splat(self.ty(source).element(), [], 0));
        self.filled_view(source, view, zero)
    }

    /// A view of `source` whose fill value is `fill`, a tensor of rank 0.
    pub fn filled_view(&mut self, source: Value, view: View, fill: Value) -> Result<Value> {
        let operands = &[source, fill][..if view.valid.is_empty() { 1 } else { 2 }];
        self.value(OpKind::View(view.into()), operands, None)
    }

    /// The elements of `source` in another shape, which must have as many.
    pub fn reshape(&mut self, source: Value, shape: impl Into<Vec<Expr>>) -> Result<Value> {
        self.view(source, View::reshape(self.ty(source).shape(), shape))
    }

    /// A tensor whose element is what `body` makes of its index and of `tensors`, as it sees them.
    pub fn generate(
        &mut self,
        shape: impl Into<Vec<Expr>>,
        element: ScalarType,
        tensors: &[Value],
        body: impl FnOnce(&mut Builder<'_>, &[Value], &[Value]) -> Result<Value>,
    ) -> Result<Value> {
        let shape = shape.into();
        let rank = shape.len();
        let op = self.push_checked(OpKind::Generate(shape), tensors, Some(element))?;
        let arguments = [vec![Type::INDEX; rank], self.module.types(tensors)].concat();
        self.add_body(op, arguments, OpKind::Yield, |builder, arguments| {
            Ok([body(builder, &arguments[..rank], &arguments[rank..])?].into())
        })?;
        Ok(self.folded(op)[0])
    }

    /// Joins tensors along `axis`.
    pub fn concat(&mut self, axis: usize, tensors: &[Value]) -> Result<Value> {
        self.value(OpKind::Concat(axis), tensors, None)
    }

    /// Reduces `tensors` together. `combine` gets two lists of one scalar for each, and gives a third.
    pub fn reduce(
        &mut self,
        tensors: &[Value],
        reduction: Reduction,
        combine: impl FnOnce(&mut Builder<'_>, &[Value], &[Value]) -> Result<Values>,
    ) -> Result<Values> {
        let op = self.push_checked(OpKind::Reduce(reduction), tensors, None)?;
        let scalars: Vec<Type> =
            tensors.iter().chain(tensors).map(|&tensor| self.ty(tensor).element().into()).collect();
        self.add_body(op, scalars, OpKind::Yield, |builder, arguments| {
            combine(builder, &arguments[..tensors.len()], &arguments[tensors.len()..])
        })?;
        Ok(self.folded(op))
    }

    /// Reduces one tensor along `axes` with the op `combiner`, whose identity has the bits `identity`.
    pub fn reduce_with(&mut self, tensor: Value, axes: Vec<usize>, combiner: ScalarOp, identity: u64) -> Result<Value> {
        let reduction = Reduction { axes, identities: vec![identity] };
        let combine = |b: &mut Builder<'_>, x: &[Value], y: &[Value]| Ok([b.scalar(combiner, &[x[0], y[0]])?].into());
        Ok(self.reduce(&[tensor], reduction, combine)?[0])
    }

    /// A sum of products.
    pub fn contract(&mut self, lhs: Value, rhs: Value, loops: Contraction) -> Result<Value> {
        self.value(OpKind::Contract(loops), &[lhs, rhs], None)
    }

    /// A convolution.
    pub fn convolve(&mut self, input: Value, filter: Value, window: Convolution) -> Result<Value> {
        self.value(OpKind::Convolve(window), &[input, filter], None)
    }
}
