//! The arena that holds a program: ops in blocks in regions, and the values that connect them.
//!
//! Ids are never reused, and those of erased ops stay readable. Every value knows its uses, and every edit here takes
//! constant time for each operand that it touches.

mod edit;
mod queries;

use std::ops::Index;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attribute::Attributes;
use super::{Attribute, Constant, Location, OpKind, Type};

/// An operation.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Op(u32);
entity_impl!(Op, "op");

/// A list of ops, with arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

/// A list of blocks inside an op. Control enters at the first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Region(u32);
entity_impl!(Region, "region");

/// An op's result or a block's argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "value");

/// A short list of values.
pub type Values = SmallVec<Value, 4>;

/// One operand of one op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    /// The op.
    pub op: Op,
    /// The operand's position.
    pub operand: u32,
}

/// What defines a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// This result of this op.
    Result(Op, u32),
    /// This argument of this block.
    Argument(Block, u32),
}

/// A place to put an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// First in a block.
    Start(Block),
    /// Last in a block.
    End(Block),
    /// Just before an op.
    Before(Op),
}

/// An op, as `module[op]` gives it.
#[derive(Clone, Debug)]
pub struct OpData {
    /// What it does.
    pub kind: OpKind,
    /// What it reads.
    pub operands: Values,
    /// What it defines.
    pub results: Values,
    /// The code nested in it.
    pub regions: SmallVec<Region, 2>,
    /// Where it came from.
    pub location: Location,
    /// A dictionary of attributes that mean nothing to Gridloom, and are carried along.
    pub attributes: Option<Attribute>,
    /// For each operand, the position of this use among the value's uses.
    use_slots: SmallVec<u32, 4>,
    block: Option<Block>,
    previous: Option<Op>,
    next: Option<Op>,
}

/// A block, as `module[block]` gives it.
#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// Its arguments.
    pub arguments: Values,
    /// The region that it is in, unless it is the module's top block.
    pub region: Option<Region>,
    /// Its first op.
    pub first: Option<Op>,
    /// Its last op: the terminator, once it is complete.
    pub last: Option<Op>,
}

/// A region, as `module[region]` gives it.
#[derive(Clone, Debug)]
pub struct RegionData {
    /// The op that it is in.
    pub op: Op,
    /// Its blocks.
    pub blocks: SmallVec<Block, 1>,
}

#[derive(Clone, Debug)]
struct ValueData {
    ty: Type,
    definition: Definition,
    uses: SmallVec<Use, 2>,
}

/// A program: functions and executables.
#[derive(Clone, Debug)]
pub struct Module {
    ops: PrimaryMap<Op, OpData>,
    blocks: PrimaryMap<Block, BlockData>,
    regions: PrimaryMap<Region, RegionData>,
    values: PrimaryMap<Value, ValueData>,
    /// The constants that [`constant`](Self::constant) made, by the entry block of their isolated region.
    constants: FxHashMap<(Block, Type, Constant), Op>,
    pub(super) attributes: Attributes,
}

impl Default for Module {
    fn default() -> Self {
        let blocks = [BlockData::default()].into_iter().collect();
        Self {
            ops: PrimaryMap::new(),
            blocks,
            regions: PrimaryMap::new(),
            values: PrimaryMap::new(),
            constants: FxHashMap::default(),
            attributes: Attributes::default(),
        }
    }
}

impl Module {
    /// The block that holds the functions and executables.
    pub fn top(&self) -> Block {
        Block(0)
    }

    /// The ops of a block, in order.
    pub fn ops(&self, block: Block) -> impl Iterator<Item = Op> + '_ {
        std::iter::successors(self[block].first, |&op| self[op].next)
    }

    /// The op after `op` in its block.
    pub fn next(&self, op: Op) -> Option<Op> {
        self[op].next
    }

    /// `root` and all the ops nested in it, each before those inside it.
    pub fn walk(&self, root: Op) -> Vec<Op> {
        let (mut found, mut pending) = (Vec::new(), vec![root]);
        while let Some(op) = pending.pop() {
            found.push(op);
            for block in self.blocks(op).rev() {
                pending.extend(std::iter::successors(self[block].last, |&op| self[op].previous));
            }
        }
        found
    }

    /// Every op of the module, each before those inside it.
    pub fn all_ops(&self) -> Vec<Op> {
        self.ops(self.top()).flat_map(|op| self.walk(op)).collect()
    }

    /// The block that `op` is in, unless it is detached or erased.
    pub fn block_of(&self, op: Op) -> Option<Block> {
        self[op].block
    }

    /// The op that `block` is in.
    pub fn owner(&self, block: Block) -> Option<Op> {
        Some(self[self[block].region?].op)
    }

    /// The first block of the first region of `op`, which must have one.
    pub fn body(&self, op: Op) -> Block {
        self[self[op].regions[0]].blocks[0]
    }

    /// The operands of the op that ends `block`.
    pub fn yielded(&self, block: Block) -> &[Value] {
        self[block].last.map_or(&[], |terminator| &self[terminator].operands)
    }

    /// The op in `block` that defines the symbol `name`.
    pub fn lookup(&self, block: Block, name: &str) -> Option<Op> {
        self.ops(block).find(|&op| self[op].kind.symbol_name() == Some(name))
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> &Type {
        &self.values[value].ty
    }

    /// The types of some values.
    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// What defines a value.
    pub fn definition(&self, value: Value) -> Definition {
        self.values[value].definition
    }

    /// The op that defines a value, unless it is a block's argument.
    pub fn producer(&self, value: Value) -> Option<Op> {
        match self.definition(value) {
            Definition::Result(op, _) => Some(op),
            Definition::Argument(..) => None,
        }
    }

    /// The uses of a value, in no particular order.
    pub fn uses(&self, value: Value) -> &[Use] {
        &self.values[value].uses
    }

    /// The value of `value`, if a constant op defines it.
    pub fn as_constant(&self, value: Value) -> Option<&Constant> {
        match &self[self.producer(value)?].kind {
            OpKind::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// The entry block of the innermost isolated region around `block`.
    pub fn isolated_entry(&self, mut block: Block) -> Block {
        while let Some(owner) = self.owner(block) {
            match self[owner].block {
                Some(outer) if !self[owner].kind.is_isolated() => block = outer,
                _ => return self.body(owner),
            }
        }
        block
    }

    /// The block that `position` is in.
    pub fn block_at(&self, position: Position) -> Block {
        match position {
            Position::Start(block) | Position::End(block) => block,
            Position::Before(op) => self[op].block.unwrap_or(self.top()),
        }
    }
}

macro_rules! index_by {
    ($($id:ty => $table:ident: $data:ty),*) => {
        $(impl Index<$id> for Module {
            type Output = $data;
            fn index(&self, id: $id) -> &$data {
                &self.$table[id]
            }
        })*
    };
}

index_by!(Op => ops: OpData, Block => blocks: BlockData, Region => regions: RegionData);
