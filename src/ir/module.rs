//! The arena that holds a program: ops in blocks in regions, and the values that connect them.
//!
//! Ids are never reused, and those of erased ops stay readable. Every value knows its uses, and every edit here takes
//! constant time for each operand that it touches.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use cranelift_entity::packed_option::ReservedValue;
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attribute::Attributes;
use super::{Attribute, Constant, OpKind, Type};
use crate::Error;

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
pub type Values = SmallVec<[Value; 4]>;

/// Where an op came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Location {
    /// Nowhere that a user would know.
    #[default]
    Unknown,
    /// A node of a model, by name.
    Node(Arc<str>),
    /// A place in a text file. Lines and columns count from 1.
    #[expect(missing_docs, reason = "the names say it all")]
    Text { file: Arc<str>, line: u32, column: u32 },
}

impl Location {
    /// The error for a rule that is broken here.
    pub fn invalid(&self, reason: impl Into<String>) -> Error {
        Error::Invalid { place: self.to_string(), reason: reason.into() }
    }

    /// The error for a limit that is passed here.
    pub fn limit(&self, reason: impl Into<String>) -> Error {
        Error::Limit { place: self.to_string(), reason: reason.into() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("in the program"),
            Self::Node(name) => write!(f, "node {name:?}"),
            Self::Text { file, line, column } => write!(f, "{file}:{line}:{column}"),
        }
    }
}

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
    pub regions: SmallVec<[Region; 2]>,
    /// Where it came from.
    pub location: Location,
    /// A dictionary of attributes that mean nothing to Gridloom, and are carried along.
    pub attributes: Option<Attribute>,
    /// For each operand, the position of this use among the value's uses.
    use_slots: SmallVec<[u32; 4]>,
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
    pub blocks: SmallVec<[Block; 1]>,
}

#[derive(Clone, Debug)]
struct ValueData {
    ty: Type,
    definition: Definition,
    uses: SmallVec<[Use; 2]>,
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

/// Reading.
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
            for &block in self[op].regions.iter().flat_map(|&region| &self[region].blocks).rev() {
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

/// Editing. Nothing is checked here: that is the job of the [`Builder`](super::Builder) and the verifier.
impl Module {
    /// Makes an op that is in no block yet.
    pub fn create(
        &mut self,
        kind: OpKind,
        operands: &[Value],
        results: impl IntoIterator<Item = Type>,
        location: Location,
    ) -> Op {
        let op = self.ops.next_key();
        let results = (0..).zip(results).map(|(index, ty)| self.new_value(ty, Definition::Result(op, index))).collect();
        self.ops.push(OpData {
            kind,
            operands: Values::new(),
            results,
            regions: SmallVec::new(),
            location,
            attributes: None,
            use_slots: SmallVec::new(),
            block: None,
            previous: None,
            next: None,
        });
        self.set_operands(op, operands);
        op
    }

    /// Adds an empty region to `op`.
    pub fn add_region(&mut self, op: Op) -> Region {
        let region = self.new_region();
        self.attach_region(op, region);
        region
    }

    /// Makes a region that is in no op yet.
    pub(super) fn new_region(&mut self) -> Region {
        self.regions.push(RegionData { op: Op::reserved_value(), blocks: SmallVec::new() })
    }

    pub(super) fn attach_region(&mut self, op: Op, region: Region) {
        self.regions[region].op = op;
        self.ops[op].regions.push(region);
    }

    /// Puts the blocks of `region` in this order.
    pub(super) fn order_blocks(&mut self, region: Region, blocks: SmallVec<[Block; 1]>) {
        self.regions[region].blocks = blocks;
    }

    /// Adds an empty block to the end of `region`.
    pub fn add_block(&mut self, region: Region, arguments: impl IntoIterator<Item = Type>) -> Block {
        let block = self.blocks.push(BlockData { region: Some(region), ..BlockData::default() });
        self.regions[region].blocks.push(block);
        for ty in arguments {
            self.add_argument(block, ty);
        }
        block
    }

    /// Adds a region of one empty block to `op`.
    pub fn add_body(&mut self, op: Op, arguments: impl IntoIterator<Item = Type>) -> Block {
        let region = self.add_region(op);
        self.add_block(region, arguments)
    }

    /// Adds a last argument to `block`.
    pub fn add_argument(&mut self, block: Block, ty: Type) -> Value {
        let value = self.new_value(ty, Definition::Argument(block, self[block].arguments.len() as u32));
        self.blocks[block].arguments.push(value);
        value
    }

    /// Adds a last result to `op`.
    pub fn add_result(&mut self, op: Op, ty: Type) -> Value {
        let value = self.new_value(ty, Definition::Result(op, self[op].results.len() as u32));
        self.ops[op].results.push(value);
        value
    }

    fn new_value(&mut self, ty: Type, definition: Definition) -> Value {
        self.values.push(ValueData { ty, definition, uses: SmallVec::new() })
    }

    /// The one constant of this type and value in the isolated region around `block`.
    pub fn constant(&mut self, block: Block, ty: Type, constant: Constant) -> Value {
        let key = (self.isolated_entry(block), ty, constant);
        if let Some(&op) = self.constants.get(&key) {
            return self[op].results[0];
        }
        let op = self.create(OpKind::Constant(key.2.clone()), &[], [key.1.clone()], Location::Unknown);
        self.place(op, Position::Start(key.0));
        self.constants.insert(key, op);
        self[op].results[0]
    }

    /// Makes the constant `op` the one of its type and value in its isolated region, or returns the one that is already.
    pub(super) fn share_constant(&mut self, op: Op) -> Value {
        let result = self[op].results[0];
        let (OpKind::Constant(constant), Some(block)) = (&self[op].kind, self[op].block) else { return result };
        let key = (self.isolated_entry(block), self.ty(result).clone(), constant.clone());
        if let Some(&shared) = self.constants.get(&key) {
            return self[shared].results[0];
        }
        let follows_constants =
            self[op].previous.is_none_or(|previous| matches!(self[previous].kind, OpKind::Constant(_)));
        if block != key.0 || !follows_constants {
            self.place(op, Position::Start(key.0));
        }
        self.constants.insert(key, op);
        result
    }

    /// Erases the blocks of `region` that `keep` refuses. Nothing that stays may refer to them.
    pub fn retain_blocks(&mut self, region: Region, keep: impl Fn(Block) -> bool) {
        for block in self[region].blocks.clone().into_iter().filter(|&block| !keep(block)) {
            while let Some(op) = self[block].last {
                self.erase(op);
            }
        }
        self.regions[region].blocks.retain(|block| keep(*block));
    }

    /// Puts `op` at `position`, taking it from where it was.
    pub fn place(&mut self, op: Op, position: Position) {
        if position == Position::Before(op) {
            return;
        }
        self.detach(op);
        let block = self.block_at(position);
        let (previous, next) = match position {
            Position::Start(_) => (None, self[block].first),
            Position::End(_) => (self[block].last, None),
            Position::Before(next) => (self[next].previous, Some(next)),
        };
        self.ops[op].block = Some(block);
        self.link(block, previous, Some(op));
        self.link(block, Some(op), next);
    }

    /// Takes `op` out of its block. It keeps its operands, and can be placed again.
    pub fn detach(&mut self, op: Op) {
        let data = &mut self.ops[op];
        let Some(block) = data.block.take() else { return };
        let (previous, next) = (data.previous.take(), data.next.take());
        self.link(block, previous, next);
        if let OpKind::Constant(constant) = &self[op].kind
            && let Some(&result) = self[op].results.first()
        {
            let key = (block, self.ty(result).clone(), constant.clone());
            if self.constants.get(&key) == Some(&op) {
                self.constants.remove(&key);
            }
        }
    }

    fn link(&mut self, block: Block, first: Option<Op>, second: Option<Op>) {
        match first {
            Some(op) => self.ops[op].next = second,
            None => self.blocks[block].first = second,
        }
        match second {
            Some(op) => self.ops[op].previous = first,
            None => self.blocks[block].last = first,
        }
    }

    /// Removes `op` and all that is nested in it. Its results must be unused, or about to be.
    pub fn erase(&mut self, op: Op) {
        let nested = if self[op].regions.is_empty() { Vec::new() } else { self.walk(op).split_off(1) };
        for op in nested.into_iter().chain([op]) {
            self.set_operands(op, &[]);
            self.detach(op);
        }
    }

    /// Changes what `op` does. It must not be a constant, since those are shared.
    pub fn set_kind(&mut self, op: Op, kind: OpKind) {
        self.ops[op].kind = kind;
    }

    /// Replaces the dictionary of attributes that `op` carries.
    pub fn set_attributes(&mut self, op: Op, dictionary: Option<Attribute>) {
        self.ops[op].attributes = dictionary;
    }

    /// Changes where `op` is said to come from.
    pub fn set_location(&mut self, op: Op, location: Location) {
        self.ops[op].location = location;
    }

    /// Changes the type of a value.
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.values[value].ty = ty;
    }

    /// Replaces all the operands of `op`.
    pub fn set_operands(&mut self, op: Op, operands: &[Value]) {
        for operand in 0..self[op].operands.len() as u32 {
            self.drop_use(Use { op, operand });
        }
        let slots = (0..).zip(operands).map(|(operand, &value)| self.add_use(value, Use { op, operand })).collect();
        self.ops[op].use_slots = slots;
        self.ops[op].operands = operands.into();
    }

    /// Makes one use read `value` instead.
    pub fn set_use(&mut self, used: Use, value: Value) {
        self.drop_use(used);
        self.ops[used.op].use_slots[used.operand as usize] = self.add_use(value, used);
        self.ops[used.op].operands[used.operand as usize] = value;
    }

    /// Makes every use of `old` read `new` instead.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        while let Some(&used) = self.uses(old).last().filter(|_| old != new) {
            self.set_use(used, new);
        }
    }

    /// Makes the users of the results of `op` read `values` instead, and erases it.
    pub fn replace_op(&mut self, op: Op, values: &[Value]) {
        for (old, &new) in self[op].results.clone().into_iter().zip(values) {
            self.replace_uses(old, new);
        }
        self.erase(op);
    }

    fn add_use(&mut self, value: Value, used: Use) -> u32 {
        let uses = &mut self.values[value].uses;
        uses.push(used);
        uses.len() as u32 - 1
    }

    fn drop_use(&mut self, used: Use) {
        let data = &self.ops[used.op];
        let slot = data.use_slots[used.operand as usize];
        let uses = &mut self.values[data.operands[used.operand as usize]].uses;
        uses.swap_remove(slot as usize);
        if let Some(moved) = uses.get(slot as usize) {
            self.ops[moved.op].use_slots[moved.operand as usize] = slot;
        }
    }

    /// Copies `op`, whose regions must be of one block each, to `position`.
    ///
    /// The copy reads `mapping[value]` where there is one, and the values that it defines are added to `mapping`.
    pub fn copy_op(&mut self, op: Op, position: Position, mapping: &mut FxHashMap<Value, Value>) {
        let OpData { kind, operands, results, regions, location, attributes, .. } = self[op].clone();
        if let OpKind::Constant(constant) = kind {
            let shared = self.constant(self.block_at(position), self.ty(results[0]).clone(), constant);
            mapping.insert(results[0], shared);
            return;
        }
        let operands: Values = operands.iter().map(|value| *mapping.get(value).unwrap_or(value)).collect();
        let copy = self.create(kind, &operands, self.types(&results), location);
        self.place(copy, position);
        self.set_attributes(copy, attributes);
        mapping.extend(results.into_iter().zip(self[copy].results.iter().copied()));
        for region in regions {
            let new_region = self.add_region(copy);
            let Some(&block) = self[region].blocks.first() else { continue };
            let new_block = self.add_block(new_region, self.types(&self[block].arguments));
            mapping.extend(self[block].arguments.iter().copied().zip(self[new_block].arguments.iter().copied()));
            for nested in self.ops(block).collect::<Vec<_>>() {
                self.copy_op(nested, Position::End(new_block), mapping);
            }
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
