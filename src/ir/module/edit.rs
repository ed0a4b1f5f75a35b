//! Changes to a module. Nothing is checked here: that is the job of the builder and the verifier.

use cranelift_entity::packed_option::ReservedValue;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Block, BlockData, Definition, Module, Op, OpData, Position, Region, RegionData, Use, Value, ValueData, Values,
};
use crate::ir::{Attribute, Constant, Location, OpKind, Type};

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
    pub(in crate::ir) fn new_region(&mut self) -> Region {
        self.regions.push(RegionData { op: Op::reserved_value(), blocks: SmallVec::new() })
    }

    pub(in crate::ir) fn attach_region(&mut self, op: Op, region: Region) {
        self.regions[region].op = op;
        self.ops[op].regions.push(region);
    }

    /// Puts the blocks of `region` in this order.
    pub(in crate::ir) fn order_blocks(&mut self, region: Region, blocks: SmallVec<Block, 1>) {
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
    pub(in crate::ir) fn share_constant(&mut self, op: Op) -> Value {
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
        self.copy_op_of(None, op, position, mapping);
    }

    /// The same, returning the copy. An op of an `other` module needs all that it reads from outside in `mapping`.
    pub(crate) fn copy_op_of(
        &mut self,
        other: Option<&Module>,
        op: Op,
        position: Position,
        mapping: &mut FxHashMap<Value, Value>,
    ) -> Op {
        let source = other.unwrap_or(self);
        let OpData { kind, operands, results, regions, location, attributes, .. } = source[op].clone();
        let types: SmallVec<Type, 1> = results.iter().map(|&result| source.ty(result).clone()).collect();
        if let OpKind::Constant(constant) = kind {
            let shared = self.constant(self.block_at(position), types[0].clone(), constant);
            mapping.insert(results[0], shared);
            return self.producer(shared).unwrap_or(op);
        }
        let operands: Values = operands.iter().map(|value| *mapping.get(value).unwrap_or(value)).collect();
        let copy = self.create(kind, &operands, types, location);
        self.place(copy, position);
        self.set_attributes(copy, attributes);
        mapping.extend(results.into_iter().zip(self[copy].results.iter().copied()));
        for region in regions {
            let new_region = self.add_region(copy);
            let source = other.unwrap_or(self);
            let Some(&block) = source[region].blocks.first() else { continue };
            let (arguments, ops) = (source[block].arguments.clone(), source.ops(block).collect::<Vec<_>>());
            let new_block = self.add_block(new_region, source.types(&arguments));
            mapping.extend(arguments.into_iter().zip(self[new_block].arguments.iter().copied()));
            for nested in ops {
                self.copy_op_of(other, nested, Position::End(new_block), mapping);
            }
        }
        copy
    }

    /// Copies the body of `op` to `position`, as if it were called with `arguments`. Returns what it yields.
    pub(crate) fn inline_body(&mut self, op: Op, arguments: &[Value], position: Position) -> Values {
        let body = self.body(op);
        let mut mapping = self[body].arguments.iter().copied().zip(arguments.iter().copied()).collect();
        for op in self.ops(body).filter(|&op| !self[op].kind.is_terminator()).collect::<Vec<_>>() {
            self.copy_op(op, position, &mut mapping);
        }
        self.yielded(body).iter().map(|value| mapping[value]).collect()
    }
}
