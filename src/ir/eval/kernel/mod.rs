//! Kernels. All the invocations of a workgroup go through the ops together, and a mask says which are on the path.
//!
//! That is one of the orders that a device may choose. Any other gives the same result unless invocations race, and
//! races on workgroup memory are reported.

mod matrices;
mod memory;

use rustc_hash::FxHashMap;

use self::memory::Memory;
use super::buffer::Buffers;
use crate::ir::op::{Ruling, ensure};
use crate::ir::{Block, Constant, EntryPoint, LaneCombiner, Module, Op, OpKind, ScalarOp, ScalarType, Value};

/// More than any device allows.
const LARGEST_WORKGROUP: u64 = 1 << 16;

/// One value in every invocation: the first invocation's elements, then the second's, and so on.
type Register = Vec<u64>;

/// The invocations that run an op, in rising order.
type Active<'a> = &'a [usize];

pub struct Launch<'m> {
    pub module: &'m Module,
    pub body: Block,
    pub entry_point: &'m EntryPoint,
    pub subgroup_size: u32,
}

impl Launch<'_> {
    pub fn run(&self, buffers: &mut Buffers, workload: &[u64], arguments: &[u64]) -> Ruling<()> {
        let EntryPoint { tile, workgroup_size, access, .. } = self.entry_point;
        let invocations = workgroup_size.iter().fold(1u64, |count, &size| count.saturating_mul(size.into()));
        ensure(invocations <= LARGEST_WORKGROUP, || {
            format!("a workgroup has more than {LARGEST_WORKGROUP} invocations")
        })?;
        ensure(workload.iter().all(|&size| size <= u32::MAX.into()), || {
            "the workload is negative or too large".to_owned()
        })?;
        let parameters = &self.module[self.body].arguments;
        let memory = Memory::bind(self, buffers, parameters.iter().zip(arguments).take(access.len()))?;
        let all: Vec<_> = (0..invocations as usize).collect();
        let mut group =
            Workgroup { launch: self, id: [0; 3], size: all.len(), registers: FxHashMap::default(), memory };
        for (position, (&parameter, &bits)) in parameters.iter().zip(arguments).enumerate() {
            let bits = if position < access.len() { position as u64 } else { group.element(parameter).wrap(bits) };
            group.registers.insert(parameter, vec![bits; all.len()]);
        }
        let grid = [2, 1, 0].map(|axis| workload[axis].div_ceil(tile[axis].into()) as usize);
        ensure(grid.iter().try_fold(1usize, |count, &size| count.checked_mul(size)).is_some(), || {
            "the grid is too large".to_owned()
        })?;
        super::arrays::for_each_index(&grid, |id| {
            group.id = [id[2], id[1], id[0]].map(|digit| digit as u64);
            group.memory.start_workgroup();
            group.block(self.body, &all).map(drop).map_err(|reason| format!("workgroup {:?}: {reason}", group.id))
        })
    }
}

struct Workgroup<'a> {
    launch: &'a Launch<'a>,
    id: [u64; 3],
    /// The number of invocations.
    size: usize,
    registers: FxHashMap<Value, Register>,
    memory: Memory<'a>,
}

impl Workgroup<'_> {
    /// The type of a value's elements, where an `index` is 32 bits.
    fn element(&self, value: Value) -> ScalarType {
        match self.launch.module.ty(value).element() {
            ScalarType::Index => ScalarType::I32,
            other => other,
        }
    }

    /// The elements that one invocation has of a value.
    fn width(&self, value: Value) -> usize {
        let ty = self.launch.module.ty(value);
        if ty.memory_space().is_some() {
            1
        } else {
            ty.shape().iter().map(|size| size.constant_term() as usize).product()
        }
    }

    fn read(&self, values: &[Value]) -> Vec<Register> {
        values.iter().map(|value| self.registers[value].clone()).collect()
    }

    fn write(&mut self, values: &[Value], registers: impl IntoIterator<Item = Register>) {
        self.registers.extend(values.iter().copied().zip(registers));
    }

    /// Copies the parts of `new` that belong to the `active` invocations.
    fn merge(&self, old: &mut [Register], new: &[Register], active: Active<'_>) {
        for (old, new) in old.iter_mut().zip(new) {
            let width = new.len() / self.size;
            active
                .iter()
                .map(|lane| lane * width..(lane + 1) * width)
                .for_each(|own| old[own.clone()].copy_from_slice(&new[own]));
        }
    }

    /// Runs a block, and returns the operands of its terminator.
    fn block(&mut self, block: Block, active: Active<'_>) -> Ruling<Vec<Register>> {
        let module = self.launch.module;
        for op in module.ops(block).take_while(|&op| !module[op].kind.is_terminator()) {
            let results = match module[op].kind {
                OpKind::If => self.conditional(op, active)?,
                OpKind::For => self.counted_loop(op, active)?,
                OpKind::While => self.while_loop(op, active)?,
                _ => {
                    let located = |reason| format!("{reason}, at `{}`", module.op_text(op));
                    self.op(op, active).map_err(located)?.into_iter().collect()
                }
            };
            self.write(&module[op].results, results);
        }
        Ok(self.read(module.yielded(block)))
    }

    fn zeros(&self, values: &[Value]) -> Vec<Register> {
        values.iter().map(|&value| vec![0; self.size * self.width(value)]).collect()
    }

    fn conditional(&mut self, op: Op, active: Active<'_>) -> Ruling<Vec<Register>> {
        let module = self.launch.module;
        let condition = &self.registers[&module[op].operands[0]];
        let (taking, others): (Vec<_>, Vec<_>) = active.iter().partition(|&&lane| condition[lane] != 0);
        let mut results = self.zeros(&module[op].results);
        for (&region, active) in module[op].regions.iter().zip([taking, others]) {
            if let Some(&block) = module[region].blocks.first().filter(|_| !active.is_empty()) {
                let yielded = self.block(block, &active)?;
                self.merge(&mut results, &yielded, &active);
            }
        }
        Ok(results)
    }

    fn counted_loop(&mut self, op: Op, active: Active<'_>) -> Ruling<Vec<Register>> {
        let module = self.launch.module;
        let (body, (bounds, first)) = (module.body(op), module[op].operands.split_at(3));
        let ty = self.element(bounds[0]);
        let signed = |bound: &Value| self.registers[bound].iter().map(|&bits| ty.to_signed(bits)).collect::<Vec<_>>();
        let [mut counter, end, step] = [&bounds[0], &bounds[1], &bounds[2]].map(signed);
        ensure(active.iter().all(|&lane| step[lane] > 0), || "a loop's step must be positive".to_owned())?;
        let (mut carried, mut active) = (self.read(first), active.to_vec());
        loop {
            active.retain(|&lane| counter[lane] < end[lane]);
            if active.is_empty() {
                return Ok(carried);
            }
            let bits = counter.iter().map(|&counter| ty.wrap(counter as u64)).collect();
            self.write(&module[body].arguments, [bits].into_iter().chain(carried.clone()));
            let yielded = self.block(body, &active)?;
            self.merge(&mut carried, &yielded, &active);
            active.iter().for_each(|&lane| counter[lane] = counter[lane].saturating_add(step[lane]));
        }
    }

    fn while_loop(&mut self, op: Op, active: Active<'_>) -> Ruling<Vec<Register>> {
        let module = self.launch.module;
        let [test, body] = [0, 1].map(|position| module[module[op].regions[position]].blocks[0]);
        let (mut carried, mut results, mut active) =
            (self.read(&module[op].operands), self.zeros(&module[op].results), active.to_vec());
        loop {
            self.write(&module[test].arguments, carried);
            let mut passed = self.block(test, &active)?;
            let condition = passed.remove(0);
            self.merge(&mut results, &passed, &active);
            active.retain(|&lane| condition[lane] != 0);
            if active.is_empty() {
                return Ok(results);
            }
            self.write(&module[body].arguments, passed);
            carried = self.block(body, &active)?;
        }
    }

    /// The result of an op that has no region.
    fn op(&mut self, op: Op, active: Active<'_>) -> Ruling<Option<Register>> {
        let data = &self.launch.module[op];
        let operands: Vec<&[u64]> = data.operands.iter().map(|operand| &self.registers[operand][..]).collect();
        let (size, subgroup_size) = (self.size, u64::from(self.launch.subgroup_size));
        let each = |of: &dyn Fn(u64) -> u64| (0..size as u64).map(of).collect();
        let width = data.results.first().map_or(0, |&result| self.width(result));
        Ok(Some(match (&data.kind, &operands[..]) {
            (OpKind::Constant(constant), _) => {
                let ty = self.element(data.results[0]);
                match constant {
                    Constant::Scalar(bits) => vec![ty.wrap(*bits); size],
                    Constant::Elements(elements) => {
                        elements.iter().map(|bits| ty.wrap(bits)).collect::<Vec<_>>().repeat(size)
                    }
                }
            }
            (OpKind::Scalar(scalar), _) => {
                let [from, to] = [data.operands[operands.len() - 1], data.results[0]].map(|value| self.element(value));
                let mut bits = [0; 3];
                let apply = |at: usize| {
                    // Only a select's condition can be narrower than the result.
                    bits.iter_mut()
                        .zip(&operands)
                        .for_each(|(bits, of)| *bits = of[if of.len() == size { at / width } else { at }]);
                    scalar.apply(from, to, &bits)
                };
                (0..size * width).map(apply).collect()
            }
            (OpKind::WorkgroupId(axis), _) => vec![self.id[*axis as usize]; size],
            (OpKind::LocalId(axis), _) => {
                let sizes = self.launch.entry_point.workgroup_size.map(u64::from);
                each(&|lane| lane / sizes[..*axis as usize].iter().product::<u64>() % sizes[*axis as usize])
            }
            (OpKind::SubgroupSize, _) => vec![subgroup_size; size],
            (OpKind::SubgroupCount, _) => vec![(size as u64).div_ceil(subgroup_size); size],
            (OpKind::SubgroupId, _) => each(&|lane| lane / subgroup_size),
            (OpKind::LaneId, _) => each(&|lane| lane % subgroup_size),
            (OpKind::SubgroupReduce(combiner), [values]) => {
                self.over_subgroups(*combiner, self.element(data.results[0]), values, active)
            }
            (OpKind::VectorExtract(position), [vector]) => {
                vector.chunks(vector.len() / size).map(|own| own[*position as usize]).collect()
            }
            (OpKind::VectorFromElements, _) => {
                (0..size).flat_map(|lane| operands.iter().map(move |of| of[lane])).collect()
            }
            (OpKind::Assert(message), [condition]) => {
                return ensure(active.iter().all(|&lane| condition[lane] != 0), || message.to_string()).map(|()| None);
            }
            (OpKind::Barrier, _) => {
                ensure(active.len() == size, || "only some of the workgroup's invocations reach a barrier".to_owned())?;
                self.memory.pass_barrier();
                return Ok(None);
            }
            (OpKind::MatrixLoad(_) | OpKind::MatrixMultiplyAdd | OpKind::MatrixStore(_), _) => {
                return matrices::run(self.launch, &mut self.memory, op, &operands, (size, active));
            }
            _ => return self.memory.op(self.launch.module, op, &operands, size, active),
        }))
    }

    fn over_subgroups(&self, combiner: LaneCombiner, ty: ScalarType, values: &[u64], active: Active<'_>) -> Register {
        let [on_integers, on_floats] = match combiner {
            LaneCombiner::Add => [ScalarOp::AddI, ScalarOp::AddF],
            LaneCombiner::Min => [ScalarOp::MinSI, ScalarOp::MinNumF],
            LaneCombiner::Max => [ScalarOp::MaxSI, ScalarOp::MaxNumF],
        };
        let (scalar, lanes) = (if ty.is_float() { on_floats } else { on_integers }, self.launch.subgroup_size as usize);
        let mut results = vec![0; self.size];
        for subgroup in active.chunk_by(|a, b| a / lanes == b / lanes) {
            let combined = subgroup.iter().map(|&lane| values[lane]).reduce(|a, b| scalar.apply(ty, ty, &[a, b]));
            subgroup.iter().for_each(|&lane| results[lane] = combined.unwrap_or(0));
        }
        results
    }
}
