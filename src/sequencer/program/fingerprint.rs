//! Tells equal kernels and equal constant expressions, in one module or in several.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{EntryPoint, Module, Op, OpKind, Type, Value};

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
    /// That of a kernel.
    pub fn of_entry(module: &Module, entry: Op) -> Self {
        Self::of_ops(module, &[entry], None)
    }

    /// That of a value that depends only on constants.
    pub fn of_constant(module: &Module, value: Value) -> Self {
        let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
        let mut path: Vec<_> = module.producer(value).into_iter().collect();
        while let Some(&op) = path.last() {
            let mut producers = module[op].operands.iter().filter_map(|&operand| module.producer(operand));
            match producers.find(|&producer| seen.insert(producer)) {
                Some(producer) => path.push(producer),
                None => order.extend(path.pop()),
            }
        }
        Self::of_ops(module, &order, Some(value))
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
            let blocks = data.regions.iter().flat_map(|&region| &module[region].blocks);
            tokens.extend(blocks.clone().map(|&block| Token::Block(module.ops(block).count())));
            for &value in data.results.iter().chain(blocks.flat_map(|&block| &module[block].arguments)) {
                numbers.insert(value, numbers.len());
                tokens.push(Token::Definition(module.ty(value).clone()));
            }
        }
        tokens.extend(result.map(|result| Token::Use(numbers.get(&result).copied())));
        Self(tokens)
    }
}
