//! Gives symbols to the bare `?` sizes that `arith` and `math` ops work on, since fusion reasons about symbols.
//!
//! Signatures, branches and loops keep their types. A cast binds symbols where such a tensor is defined, and another
//! forgets them where a result goes back to code that knows only `?`.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::ir::expr::Symbol;
use crate::ir::{
    Builder, Definition, Expr, Module, Op, OpKind, Position, Relation, ScalarOp, Type, Value, Values, View,
};

/// Makes every elementwise op on tensors work on static or symbolic sizes, and requires those that it takes to be equal.
pub fn name_sizes(module: &mut Module) -> Result<()> {
    for function in module.ops(module.top()).collect::<Vec<_>>() {
        let ops = module.walk(function);
        ops.iter().for_each(|&op| branch_on_scalar_condition(module, op));
        if !ops.iter().any(|&op| is_unnamed_elementwise(module, op)) {
            continue;
        }
        let mut namer = Namer { next_symbol: module.first_free_symbol(function), module, named: FxHashMap::default() };
        for op in ops {
            if namer.module[op].kind == OpKind::TensorCast {
                namer.cast(op)?;
            } else if is_unnamed_elementwise(namer.module, op) {
                namer.elementwise(op)?;
            }
        }
    }
    Ok(())
}

fn is_unnamed_elementwise(module: &Module, op: Op) -> bool {
    let data = &module[op];
    matches!(data.kind, OpKind::Scalar(_))
        && module.block_of(op).is_some()
        && module.ty(data.results[0]).has_unnamed_sizes()
}

/// A `select` of whole tensors is not elementwise: their sizes may differ.
fn branch_on_scalar_condition(module: &mut Module, op: Op) {
    if let (OpKind::Scalar(ScalarOp::Select), &[condition, chosen, other]) =
        (&module[op].kind, &module[op].operands[..])
        && module.ty(chosen).is_tensor()
        && !module.ty(condition).is_tensor()
    {
        let ty = module.ty(chosen).clone();
        let branch = Builder::before(module, op).push(OpKind::If, &[condition], [ty]);
        for value in [chosen, other] {
            let block = module.add_body(branch, []);
            Builder::at_end(module, block).push(OpKind::ScfYield, &[value], []);
        }
        module.replace_op(op, &module[branch].results.clone());
    }
}

struct Namer<'m> {
    module: &'m mut Module,
    next_symbol: u32,
    /// For a tensor that has a bare `?`, the same tensor with none.
    named: FxHashMap<Value, Value>,
}

impl Namer<'_> {
    /// `tensor` with all its sizes named, unless not even its rank is known.
    fn named(&mut self, tensor: Value) -> Option<Value> {
        let ty = self.module.ty(tensor).clone();
        if let Some(&known) = self.named.get(&tensor).or((!ty.has_unnamed_sizes()).then_some(&tensor)) {
            return Some(known);
        }
        let first_user = match self.module.definition(tensor) {
            _ if !ty.is_ranked() => return None,
            Definition::Result(op, _) => self.module.next(op)?,
            Definition::Argument(block, _) => self.module.past_constants(self.module[block].first)?,
        };
        let mut name = |size: &Expr| match size.as_symbol() {
            Some(Symbol::UNKNOWN) => {
                self.next_symbol += 1;
                Symbol { id: self.next_symbol - 1, can_be_zero: true }.into()
            }
            _ => size.clone(),
        };
        let ty = ty.with_shape(ty.shape().iter().map(&mut name).collect());
        let named = Builder::before(self.module, first_user).push_value(OpKind::TensorCast, &[tensor], ty);
        self.named.insert(tensor, named);
        Some(named)
    }

    /// Carries what is known of a cast's operand over to its result.
    fn cast(&mut self, op: Op) -> Result<()> {
        let (source, result) = (self.module[op].operands[0], self.module[op].results[0]);
        let ty = self.module.ty(result).clone();
        if !ty.has_unnamed_sizes() || ty.shape().iter().any(Expr::is_symbolic) {
            return Ok(());
        }
        let Some(source) = self.named(source) else { return Ok(()) };
        let mut builder = Builder::before(self.module, op);
        let known = builder.ty(source).clone();
        let shape = most_known_shape(&mut builder, [known, ty].into_iter().filter(Type::is_ranked))?;
        self.named.insert(result, resize(&mut builder, source, &shape)?);
        Ok(())
    }

    fn elementwise(&mut self, op: Op) -> Result<()> {
        let data = self.module[op].clone();
        let Some(operands) = data.operands.iter().map(|&operand| self.named(operand)).collect::<Option<Values>>()
        else {
            return Err(data
                .location
                .invalid(format!("{} runs only on tensors of known rank: cast them", data.kind.name())));
        };
        let mut builder = Builder { module: self.module, position: Position::Before(op), location: data.location };
        let (types, ty) = (builder.module.types(&operands), builder.ty(data.results[0]).clone());
        let shape = most_known_shape(&mut builder, types)?;
        let operands =
            operands.into_iter().map(|operand| resize(&mut builder, operand, &shape)).collect::<Result<Values>>()?;
        let named = builder.push_value(data.kind, &operands, Type::tensor(shape, ty.element()));
        let unnamed = builder.push_value(OpKind::TensorCast, &[named], ty);
        self.module.replace_op(op, &[unnamed]);
        self.named.insert(unnamed, named);
        Ok(())
    }
}

/// For each axis, a static size if one of `types` has one, and else the first one's.
fn most_known_shape(builder: &mut Builder<'_>, types: impl IntoIterator<Item = Type>) -> Result<Vec<Expr>> {
    let mut types = types.into_iter();
    let mut shape = types.next().map_or_else(Vec::new, |first| first.shape().to_vec());
    for ty in types {
        if ty.rank() != shape.len() {
            return Err(builder.location.invalid(format!("a tensor of rank {} cannot be a {ty}", shape.len())));
        }
        let sizes = shape.iter_mut().zip(ty.shape());
        sizes.filter(|(_, size)| size.as_constant().is_some()).for_each(|(known, size)| *known = size.clone());
    }
    Ok(shape)
}

/// `tensor` as one of `shape`, which its own must equal when the program runs.
fn resize(builder: &mut Builder<'_>, tensor: Value, shape: &[Expr]) -> Result<Value> {
    for (axis, (size, wanted)) in builder.shape(tensor).iter().zip(shape).enumerate() {
        builder.require(size, Relation::Equal, wanted, || format!("the tensors differ in the size of axis {axis}"))?;
    }
    builder.view(tensor, View::new(shape, <[Expr]>::to_vec))
}
