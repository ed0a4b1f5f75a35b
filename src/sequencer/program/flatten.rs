//! Makes the flat program from bufferized IR.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::kernel::Kernel;
use super::{Action, Edge, ImportCall, Instruction, Program, Registers, Residents, Routine, Site};
use crate::Result;
use crate::ir::{Block, Constant, EntryRef, Location, MemorySpace, Module, Op, OpKind, Type, Value};

impl Program {
    /// Flattens a verified module of the sequencer's phase, and computes and uploads its constants.
    pub fn load(module: Module, residents: &Residents) -> Result<Self> {
        residents.sweep();
        let module = &Arc::new(module);
        let mut flattener = Flattener {
            module,
            residents,
            routines: FxHashMap::default(),
            entries: FxHashMap::default(),
            kernels: FxHashMap::default(),
            constants: Vec::new(),
        };
        let (mut functions, mut main) = (Vec::new(), None);
        for op in module.ops(module.top()) {
            match &module[op].kind {
                OpKind::Func(function) => {
                    main = main.or((*function.name == *"main").then(|| (functions.len(), function.clone())));
                    flattener.routines.insert(&function.name, functions.len());
                    functions.push(op);
                }
                OpKind::Executable(name) => {
                    let named = |entry: Op| Some(((&**name, module[entry].kind.symbol_name()?), entry));
                    flattener.entries.extend(module.ops(module.body(op)).filter_map(named));
                }
                _ => {}
            }
        }
        let main = main.ok_or_else(|| Location::Unknown.invalid("there is no function @main to start at"))?;
        let routines: Vec<_> =
            functions.into_iter().map(|function| flattener.routine(function)).collect::<Result<_>>()?;
        let upload = |&op: &Op| Ok((module.ty(module[op].operands[0]).clone(), residents.constant(module, op)?));
        let constants = flattener.constants.par_iter().with_max_len(1).map(upload).collect::<Result<_>>()?;
        let mut code = routines.iter().flat_map(|routine| &routine.code);
        let has_imports = code.any(|instruction| matches!(instruction.action, Action::CallImport(_)));
        Ok(Self { routines, main, constants, has_imports })
    }
}

struct Flattener<'m> {
    module: &'m Arc<Module>,
    residents: &'m Residents,
    routines: FxHashMap<&'m str, usize>,
    entries: FxHashMap<(&'m str, &'m str), Op>,
    /// The kernel of each entry so far, and where its assertions come from.
    kernels: FxHashMap<Op, (Arc<Kernel>, Vec<Location>)>,
    /// The `seq.constant` ops so far.
    constants: Vec<Op>,
}

/// The register of each value of a function.
#[derive(Default)]
struct Frame(FxHashMap<Value, u32>);

impl Frame {
    fn registers(&mut self, values: &[Value]) -> Registers {
        let register = |&value| {
            let next = self.0.len() as u32;
            *self.0.entry(value).or_insert(next)
        };
        values.iter().map(register).collect()
    }
}

impl Flattener<'_> {
    fn routine(&mut self, function: Op) -> Result<Routine> {
        let module = self.module;
        let blocks = module[function].regions.first().map_or(&[][..], |&region| &module[region].blocks);
        let Some(&entry) = blocks.first() else { return Ok(import_routine(module, function)) };
        // Tensors are constant expressions, which `seq.constant` has computed.
        let runs = |&op: &Op| !module[op].results.iter().any(|&result| module.ty(result).is_tensor());
        let (mut ops, mut starts) = (Vec::new(), FxHashMap::<Block, usize>::default());
        for &block in blocks {
            starts.insert(block, ops.len());
            ops.extend(module.ops(block).filter(runs));
        }
        let mut frame = Frame::default();
        frame.registers(&module[entry].arguments);
        module[entry]
            .arguments
            .iter()
            .try_for_each(|&argument| check_type(module.ty(argument), &module[function].location))?;
        let mut code = Vec::with_capacity(ops.len());
        for op in ops {
            let data = &module[op];
            data.results.iter().try_for_each(|&result| check_type(module.ty(result), &data.location))?;
            let mut edges = module.jumps(op).map(|(block, passed)| Edge {
                target: starts[&block],
                moves: frame.registers(&module[block].arguments).into_iter().zip(frame.registers(passed)).collect(),
            });
            let action = match (edges.next(), edges.next()) {
                (Some(then), Some(otherwise)) => Action::Branch(then, otherwise),
                (Some(edge), None) => Action::Jump(edge),
                _ => self.action(op)?,
            };
            drop(edges);
            let (operands, results) = (frame.registers(&data.operands), frame.registers(&data.results));
            code.push(Instruction { action, operands, results, location: data.location.clone() });
        }
        Ok(Routine { registers: frame.0.len(), code })
    }

    fn action(&mut self, op: Op) -> Result<Action> {
        let (module, data) = (self.module, &self.module[op]);
        let result_type = || module.ty(data.results[0]);
        let routine = |name: &str| {
            self.routines
                .get(name)
                .copied()
                .ok_or_else(|| data.location.invalid(format!("there is no function @{name}")))
        };
        Ok(match &data.kind {
            OpKind::Constant(Constant::Scalar(bits)) => Action::Constant(*bits),
            OpKind::FuncConstant(name) => Action::Constant(routine(name)? as u64),
            OpKind::BufferConstant => {
                self.constants.push(op);
                Action::Constant(self.constants.len() as u64 - 1)
            }
            OpKind::Scalar(op) => {
                let from = module.ty(data.operands[data.operands.len() - 1]).element();
                Action::Scalar { op: *op, from, to: result_type().element() }
            }
            OpKind::Assert(message) => Action::Assert(message.clone()),
            OpKind::Call(name) => Action::Call(routine(name)?),
            OpKind::CallIndirect => Action::CallIndirect,
            OpKind::CallImport(name) => {
                let (arguments, results) = (module.types(&data.operands), module.types(&data.results));
                Action::CallImport(Box::new(ImportCall { name: name.clone(), arguments, results }))
            }
            OpKind::Return => Action::Return,
            OpKind::Alloc => Action::Allocate(result_type().clone()),
            OpKind::Dealloc => Action::Release,
            OpKind::BufferAppend => Action::Append,
            OpKind::MemRefCast => Action::Cast(result_type().clone()),
            OpKind::MemRefDim => Action::Dim,
            OpKind::Shape => Action::Shape,
            OpKind::Length => Action::Length,
            OpKind::Load => Action::Load,
            OpKind::Store => Action::Store,
            OpKind::ComputeOffset(element_bytes) => Action::Offset(*element_bytes),
            OpKind::ComputeRange(element_bytes) => Action::Range(*element_bytes),
            OpKind::DynamicCopy => Action::Copy(None),
            OpKind::StaticCopy(range) => Action::Copy(Some(*range)),
            OpKind::DynamicFill => Action::DynamicFill(module.ty(data.operands[1]).element()),
            OpKind::StaticFill(range) => Action::StaticFill(*range),
            OpKind::DmaStart => Action::DmaStart,
            OpKind::DmaWait => Action::DmaWait,
            OpKind::DynamicDispatch(entry) => Action::Dispatch(self.site(entry, &data.location)?, None),
            OpKind::StaticDispatch(entry, workload) => {
                Action::Dispatch(self.site(entry, &data.location)?, Some(*workload))
            }
            kind => return Err(data.location.invalid(format!("{} cannot run on the host", kind.name()))),
        })
    }

    fn site(&mut self, name: &EntryRef, location: &Location) -> Result<Arc<Site>> {
        let module = self.module;
        let found = self.entries.get(&(&*name.executable, &*name.entry)).map(|&op| (op, &module[op].kind));
        let Some((op, OpKind::Entry(entry))) = found else {
            return Err(location.invalid(format!("there is no kernel @{}::@{}", name.executable, name.entry)));
        };
        let (kernel, assertions) = match self.kernels.entry(op) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let assertions = module.walk(op).into_iter().filter(|&op| matches!(module[op].kind, OpKind::Assert(_)));
                let locations = assertions.map(|op| module[op].location.clone()).collect();
                new.insert((self.residents.kernel(module, op)?, locations)).clone()
            }
        };
        Ok(Arc::new(Site {
            kernel,
            entry: entry.clone(),
            arguments: module.types(&module[module.body(op)].arguments),
            location: location.clone(),
            assertions,
        }))
    }
}

/// The routine for a function without a body, which calls the import of its name.
fn import_routine(module: &Module, function: Op) -> Routine {
    let OpKind::Func(declared) = &module[function].kind else { return Routine { registers: 0, code: Vec::new() } };
    let signature = declared.signature();
    let [arguments, results] =
        [&signature.arguments, &signature.results].map(|types| (0..types.len() as u32).collect::<Registers>());
    let call = ImportCall { name: declared.name.clone(), arguments: signature.arguments, results: signature.results };
    let instruction = |action, operands, results| Instruction {
        action,
        operands,
        results,
        location: module[function].location.clone(),
    };
    Routine {
        registers: arguments.len().max(results.len()),
        code: vec![
            instruction(Action::CallImport(Box::new(call)), arguments, results.clone()),
            instruction(Action::Return, results, Registers::new()),
        ],
    }
}

fn check_type(ty: &Type, location: &Location) -> Result<()> {
    let fault = match ty.memory_space() {
        None if ty.container().is_none() => return Ok(()),
        None | Some(MemorySpace::Workgroup) => "only kernels have it",
        _ if !ty.is_ranked() => "cast it to a ranked type",
        _ if ty.layout().is_some() => "its buffers are row-major",
        _ => return Ok(()),
    };
    Err(location.limit(format!("the host cannot hold {ty}: {fault}")))
}
