//! Tells equal kernels, dispatch regions and constant expressions, in one module or in several.

use rustc_hash::FxHashMap;

use super::{EntryPoint, Module, Op, OpKind, Type, Value};

/// Some ops, without their names, ids and locations.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Fingerprint(Vec<Token>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Token {
    Op(OpKind),
    /// The how-manyth value that was defined.
    Use(Option<usize>),
    Definition(Type),
    /// A block with so many ops.
    Block(usize),
}

impl Fingerprint {
    /// That of an op and all that is nested in it.
    pub fn of_op(module: &Module, op: Op) -> Self {
        Self::of_ops(module, &[op], None)
    }

    /// That of a value that depends only on constants.
    pub fn of_constant(module: &Module, value: Value) -> Self {
        Self::of_ops(module, &module.ops_behind(value), Some(value))
    }

    fn of_ops(module: &Module, roots: &[Op], result: Option<Value>) -> Self {
        let (mut tokens, mut numbers) = (Vec::new(), FxHashMap::default());
        for op in roots.iter().flat_map(|&root| module.walk(root)) {
            let data = &module[op];
            tokens.push(Token::Op(match &data.kind {
                OpKind::Entry(entry) => {
                    OpKind::Entry(EntryPoint { name: "".into(), cost: None, ..EntryPoint::clone(entry) }.into())
                }
                kind => kind.clone(),
            }));
            tokens.extend(data.operands.iter().map(|operand| Token::Use(numbers.get(operand).copied())));
            tokens.extend(module.blocks(op).map(|block| Token::Block(module.ops(block).count())));
            for value in module.defined_by(op) {
                numbers.insert(value, numbers.len());
                tokens.push(Token::Definition(module.ty(value).clone()));
            }
        }
        tokens.extend(result.map(|result| Token::Use(numbers.get(&result).copied())));
        Self(tokens)
    }
}
