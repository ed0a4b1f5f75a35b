//! Gives each tensor a buffer, and each op on tensors its form on buffers.

use rustc_hash::FxHashMap;

use super::ownership::{Owner, Owners};
use super::sizes::{self, Sizes};
use crate::Result;
use crate::ir::expr::Symbol;
use crate::ir::{
    Block, Builder, Container, EntryRef, IntPredicate, MemorySpace, Module, Op, OpKind, Position, ScalarType, Type,
    Value, Values,
};

/// The type that stands for `ty` once tensors are buffers.
pub fn buffer_type(ty: &Type) -> Type {
    match ty {
        Type::Unranked(Container::Tensor, element) => Type::Unranked(Container::MemRef(MemorySpace::Device), *element),
        Type::Function(signature) => Type::Function(signature.map_types(buffer_type).into()),
        _ if ty.is_tensor() => Type::memref(ty.shape(), ty.element(), MemorySpace::Device),
        _ => ty.clone(),
    }
}

/// Converts the body of `function`, and says who owns each new buffer.
pub fn body(module: &mut Module, function: Op) -> Result<Owners> {
    let region = module[function].regions[0];
    let order = module.reachable_blocks(region);
    let mut known = FxHashMap::<Block, Sizes>::default();
    let mut converter = Converter {
        zeroed: zeroed_entries(module),
        module,
        function,
        owners: Owners::default(),
        constants: FxHashMap::default(),
    };
    for &block in &order {
        let mut sizes = known.get(&block).cloned().unwrap_or_default();
        converter.block(block, &mut sizes)?;
        for next in converter.module.successors(block) {
            known.entry(next).and_modify(|known| known.intersect(&sizes)).or_insert_with(|| sizes.clone());
        }
    }
    converter.module.retain_blocks(region, |block| block == order[0] || known.contains_key(&block));
    Ok(converter.owners)
}

fn zeroed_entries(module: &Module) -> Vec<EntryRef> {
    let mut entries = Vec::new();
    for op in module.ops(module.top()) {
        let OpKind::Executable(executable) = &module[op].kind else { continue };
        entries.extend(module.ops(module.body(op)).filter_map(|op| match &module[op].kind {
            OpKind::Entry(entry) if entry.zeroed => {
                Some(EntryRef { executable: executable.clone(), entry: entry.name.clone() })
            }
            _ => None,
        }));
    }
    entries
}

struct Converter<'m> {
    module: &'m mut Module,
    function: Op,
    owners: Owners,
    /// The kernels whose results start as zeros.
    zeroed: Vec<EntryRef>,
    /// The buffer of each constant expression. Those are the only values that stay tensors.
    constants: FxHashMap<Value, Value>,
}

impl Converter<'_> {
    fn block(&mut self, block: Block, sizes: &mut Sizes) -> Result<()> {
        let ops: Vec<_> = self.module.ops(block).collect();
        let (arguments, start) =
            (self.module[block].arguments.clone(), self.after_constants(self.module[block].first, block));
        match block == self.module.body(self.function) {
            true => self.define(&arguments, Owner::Caller, start, sizes, Some(self.function))?,
            false => self.define(&arguments, Owner::Function, start, sizes, None)?,
        }
        ops.into_iter().try_for_each(|op| self.op(op, sizes))
    }

    /// The first place from `op` on that is past the constants, which new ops may read.
    fn after_constants(&self, op: Option<Op>, block: Block) -> Position {
        self.module.past_constants(op).map_or(Position::End(block), Position::Before)
    }

    /// Makes buffers of those `values` that are tensors, and binds the symbols that are new in their types.
    ///
    /// Memref types say less than tensor types. So where nothing proves the sizes, those of the `unproved` op's
    /// arguments or results, they are asserted.
    fn define(
        &mut self,
        values: &[Value],
        owner: Owner,
        position: Position,
        sizes: &mut Sizes,
        unproved: Option<Op>,
    ) -> Result<()> {
        let location = self.module[unproved.unwrap_or(self.function)].location.clone();
        let mut b = Builder { module: self.module, position, location };
        let mut tensors = Vec::new();
        for (number, &value) in values.iter().enumerate() {
            let ty = b.ty(value).clone();
            b.module.set_type(value, buffer_type(&ty));
            if ty.is_tensor() {
                self.owners.insert(value, owner);
                tensors.push((number, value, sizes.bind(&mut b, value, ty.shape()), ty));
            }
        }
        let Some(op) = unproved else { return Ok(()) };
        let noun = if op == self.function { "argument" } else { "result" };
        for (number, buffer, bound, ty) in tensors {
            for (axis, size) in ty.shape().iter().enumerate().filter(|(_, size)| size.as_constant().is_none()) {
                let (predicate, wanted, words) = match size.as_symbol() {
                    Some(Symbol::UNKNOWN) => continue,
                    _ if !bound.contains(&axis) => (IntPredicate::Eq, size, size.to_string()),
                    Some(Symbol { can_be_zero: false, .. }) => (IntPredicate::Sge, &1.into(), "at least 1".into()),
                    _ => continue,
                };
                let operands = [sizes::dim(&mut b, buffer, axis), sizes.compute(&mut b, wanted)?];
                sizes::assert(&mut b, predicate, operands, &format!("axis {axis} of {noun} {number} must be {words}"))?;
            }
        }
        Ok(())
    }

    fn op(&mut self, op: Op, sizes: &mut Sizes) -> Result<()> {
        let (kind, results) = (self.module[op].kind.clone(), self.module[op].results.clone());
        let gives_tensors = results.iter().any(|&result| self.module.ty(result).is_tensor());
        let reads_buffers = self.module[op].operands.iter().any(|operand| self.owners.contains_key(operand));
        let on_buffers = match &kind {
            OpKind::Constant(_) | OpKind::BufferConstant => return Ok(()),
            OpKind::Size(size) => {
                let value = sizes.compute(&mut Builder::before(self.module, op), size)?;
                self.module.replace_op(op, &[value]);
                return Ok(());
            }
            OpKind::Require(fact) => {
                sizes.require(&mut Builder::before(self.module, op), fact)?;
                self.module.erase(op);
                return Ok(());
            }
            &OpKind::Bind(symbol) => {
                let size = self.module[op].operands[0];
                sizes.bind_to(&mut Builder::before(self.module, op), symbol, size)?;
                self.module.erase(op);
                return Ok(());
            }
            OpKind::Dispatch(_) => return self.dispatch(op, sizes),
            OpKind::TensorDim => OpKind::MemRefDim,
            OpKind::Extract => OpKind::Load,
            OpKind::TensorCast => OpKind::MemRefCast,
            OpKind::Append => OpKind::BufferAppend,
            _ if kind.is_pure() && gives_tensors && !reads_buffers => return Ok(()),
            _ if kind.is_pure() && reads_buffers => {
                let reason = format!("{} on tensors must become a dispatch before buffers are assigned", kind.name());
                return Err(self.module[op].location.invalid(reason));
            }
            _ => kind,
        };
        let operands = self.buffers(op);
        let owner = if on_buffers == OpKind::MemRefCast { Owner::Operand } else { Owner::Function };
        self.module.set_operands(op, &operands);
        self.module.set_kind(op, on_buffers);
        for block in Vec::from_iter(self.module.blocks(op)) {
            self.block(block, &mut sizes.clone())?;
        }
        let Some(next) = self.module.next(op) else { return Ok(()) };
        let unproved = self.module[op].regions.is_empty().then_some(op);
        self.define(&results, owner, Position::Before(next), sizes, unproved)
    }

    fn buffers(&mut self, op: Op) -> Values {
        self.module[op].operands.clone().into_iter().map(|operand| self.buffer(operand, op)).collect()
    }

    fn buffer(&mut self, value: Value, user: Op) -> Value {
        let Some(producer) = self.module.producer(value).filter(|_| self.module.ty(value).is_tensor()) else {
            return value;
        };
        if let Some(&buffer) = self.constants.get(&value) {
            return buffer;
        }
        // Right after its definition, it comes before every use.
        let home = self.module.block_at(Position::Before(producer));
        let position = self.after_constants(self.module.next(producer), home);
        let (ty, location) = (buffer_type(self.module.ty(value)), self.module[user].location.clone());
        let buffer =
            Builder { module: self.module, position, location }.push_value(OpKind::BufferConstant, &[value], ty);
        self.owners.insert(buffer, Owner::Caller);
        self.constants.insert(value, buffer);
        buffer
    }

    fn dispatch(&mut self, op: Op, sizes: &Sizes) -> Result<()> {
        let OpKind::Dispatch(entry) = self.module[op].kind.clone() else { return Ok(()) };
        let mut operands = self.buffers(op);
        let mut b = Builder::before(self.module, op);
        let mut written = Values::new();
        for ty in b.module.types(&b.module[op].results) {
            let dynamic = ty.shape().iter().filter(|size| size.as_constant().is_none());
            let dynamic = dynamic.map(|size| sizes.compute(&mut b, size)).collect::<Result<Values>>()?;
            written.push(b.push_value(OpKind::Alloc, &dynamic, buffer_type(&ty)));
        }
        if self.zeroed.contains(&entry) {
            for &buffer in &written {
                let fill = [buffer, b.scalar_bits(ScalarType::I32, 0), b.index(0), sizes::byte_length(&mut b, buffer)?];
                b.push(OpKind::DynamicFill, &fill, []);
            }
        }
        let reads = operands.iter().skip(3).take_while(|&&operand| b.ty(operand).memory_space().is_some()).count();
        operands.insert_from_slice_copy(operands.len().min(3 + reads), &written);
        b.push(OpKind::DynamicDispatch(entry), &operands, []);
        self.owners.extend(written.iter().map(|&buffer| (buffer, Owner::Function)));
        self.module.replace_op(op, &written);
        Ok(())
    }
}
