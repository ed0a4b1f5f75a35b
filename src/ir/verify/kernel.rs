//! The rules of entry points, of their dispatches, and of the ops that only a kernel has.

use super::{Site, Verifier};
use crate::ir::op::{Ruling, ensure};
use crate::ir::{Access, Container, Definition, EntryPoint, EntryRef, MemorySpace, OpKind, Type, Value};

impl Verifier<'_> {
    pub(super) fn kernel(&self, site: &Site<'_>) -> Option<Ruling<()>> {
        let is_vector = |ty: &Type| ty.container() == Some(&Container::Vector);
        Some(match (site.kind, site.operands, site.results) {
            (OpKind::Entry(entry), ..) => self.entry_point(site, entry),
            (OpKind::Dispatch(entry), ..) => site.after_workload().and_then(|rest| self.on_tensors(site, entry, rest)),
            (OpKind::DynamicDispatch(entry), ..) => {
                site.after_workload().and_then(|rest| self.on_buffers(site, entry, rest))
            }
            (OpKind::StaticDispatch(entry, _), operands, _) => self.on_buffers(site, entry, operands),
            (
                OpKind::WorkgroupId(_)
                | OpKind::LocalId(_)
                | OpKind::SubgroupSize
                | OpKind::SubgroupCount
                | OpKind::SubgroupId
                | OpKind::LaneId,
                ..,
            ) => site.takes(&[]).and(site.gives(&[Type::INDEX])),
            (OpKind::Barrier, ..) => site.takes(&[]).and(site.gives(&[])),
            (OpKind::SubgroupReduce(_), operands @ [Type::Scalar(_)], _) => site.gives(operands),
            (OpKind::SubgroupReduce(_), ..) => site.wrong_operands("one scalar"),
            (OpKind::VectorExtract(position), [vector], _) if is_vector(vector) && vector.rank() == 1 => {
                let is_inside = i64::from(*position) < vector.shape()[0].constant_term();
                ensure(is_inside, || format!("{vector} has no element {position}"))
                    .and(site.gives(&[vector.element().into()]))
            }
            (OpKind::VectorExtract(_), ..) => site.wrong_operands("a vector of one axis"),
            (OpKind::VectorFromElements, operands @ [first @ Type::Scalar(element), ..], _)
                if operands.iter().all(|ty| ty == first) =>
            {
                site.gives(&[Type::vector(operands.len() as u32, *element)])
            }
            (OpKind::VectorFromElements, ..) => site.wrong_operands("scalars of one type"),
            _ => return None,
        })
    }

    fn entry_point(&self, site: &Site<'_>, entry: &EntryPoint) -> Ruling<()> {
        site.takes(&[]).and(site.gives(&[]))?;
        ensure(!entry.tile.contains(&0) && !entry.workgroup_size.contains(&0), || {
            "its tile and its workgroup must be at least 1 along each axis".to_owned()
        })?;
        let arguments = self.argument_types(self.module.body(site.op));
        let is_binding =
            |ty: &Type| ty.memory_space() == Some(MemorySpace::Device) && ty.is_ranked() && ty.layout().is_none();
        let fits = arguments.split_at_checked(entry.access.len()).is_some_and(|(bindings, parameters)| {
            bindings.iter().all(is_binding) && parameters.iter().all(|ty| matches!(ty, Type::Scalar(_)))
        });
        ensure(fits, || {
            format!("it takes row-major device memrefs, each marked read or write, and then scalars, not {arguments:?}")
        })
    }

    /// How an entry point uses its bindings, and the types of those and of its parameters.
    fn interface(&self, entry: &EntryRef) -> Ruling<(&[Access], Vec<Type>)> {
        if let Some(&op) = self.symbols.get(&(Some(&*entry.executable), &*entry.entry))
            && let OpKind::Entry(entry_point) = &self.module[op].kind
        {
            return Ok((&entry_point.access, self.argument_types(self.module.body(op))));
        }
        Err(format!("there is no entry point {entry}"))
    }

    fn on_tensors(&self, site: &Site<'_>, entry: &EntryRef, operands: &[Type]) -> Ruling<()> {
        let (access, declared) = self.interface(entry)?;
        let reads = operands.iter().take_while(|ty| ty.is_tensor()).count();
        let expected = [vec![Access::Read; reads], vec![Access::Write; site.results.len()]].concat();
        ensure(access == expected && site.results.iter().all(Type::is_tensor), || {
            format!("its tensors call for the bindings {expected:?}, but {entry} has {access:?}")
        })?;
        arguments_fit(entry, &declared, &[&operands[..reads], site.results, &operands[reads..]].concat())
    }

    fn on_buffers(&self, site: &Site<'_>, entry: &EntryRef, operands: &[Type]) -> Ruling<()> {
        let (access, declared) = self.interface(entry)?;
        site.gives(&[]).and(arguments_fit(entry, &declared, operands))?;
        let values = &self.module[site.op].operands[site.operands.len() - operands.len()..];
        let buffers: Vec<_> = values.iter().zip(access).map(|(&value, access)| (self.uncast(value), *access)).collect();
        for (position, (ty, &(buffer, access))) in operands.iter().zip(&buffers).enumerate() {
            ensure(ty.memory_space() == Some(MemorySpace::Device), || format!("{ty} is not a buffer on the device"))?;
            if access == Access::Write {
                self.is_writable(buffer, site)?;
                ensure(!buffers.contains(&(buffer, Access::Read)), || {
                    format!("binding {position} is written, so the same buffer cannot also be bound for reading")
                })?;
            }
        }
        Ok(())
    }

    /// The memref that `memref` is a cast of. Only a few casts are looked through, so that time stays linear.
    fn uncast(&self, memref: Value) -> Value {
        let source = |&value: &Value| {
            let producer = &self.module[self.module.producer(value)?];
            producer.operands.first().copied().filter(|_| producer.kind == OpKind::MemRefCast)
        };
        std::iter::successors(Some(memref), source).take(8).last().unwrap_or(memref)
    }

    pub(super) fn is_writable(&self, memref: Value, site: &Site<'_>) -> Ruling<()> {
        let module = self.module;
        match (module.definition(self.uncast(memref)), &module[site.context.callable].kind) {
            (Definition::Result(op, _), _) if module[op].kind == OpKind::BufferConstant => {
                Err("it writes to a constant buffer; copy that to an allocated one first".to_owned())
            }
            (Definition::Argument(block, position), OpKind::Entry(entry))
                if block == module.body(site.context.callable)
                    && entry.access.get(position as usize) == Some(&Access::Read) =>
            {
                Err(format!("it writes to binding {position}, which is marked read"))
            }
            _ => Ok(()),
        }
    }
}

fn arguments_fit(entry: &EntryRef, declared: &[Type], given: &[Type]) -> Ruling<()> {
    let fits = |(declared, given): (&Type, &Type)| {
        let sizes_fit = match declared.shape() {
            [length] => {
                length.as_constant().zip(given.element_count().as_constant()).is_none_or(|(needs, has)| needs <= has)
            }
            shape => shape.len() == given.rank() && declared.sizes_agree(given),
        };
        declared == given
            || (declared.is_ranked() && given.is_ranked() && declared.element() == given.element() && sizes_fit)
    };
    ensure(declared.len() == given.len() && declared.iter().zip(given).all(fits), || {
        format!("{entry} takes {declared:?}, not {given:?}")
    })
}
