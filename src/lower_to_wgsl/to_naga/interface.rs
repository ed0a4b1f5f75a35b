//! What a shader declares, in the order that [`Shader`](super::Shader) gives, and the target's limits on that.

use std::num::NonZeroU32;
use std::rc::Rc;

use naga::{
    AddressSpace, ArraySize, BinaryOperator, Binding, BuiltIn, Expression, FunctionArgument, GlobalVariable, Handle,
    ResourceBinding, Scalar, Span, StorageAccess, StructMember, TypeInner, VectorSize,
};

use super::cells::{Cell, Usage};
use super::emitter::Expr;
use super::memory::Array;
use super::registers::{Register, in_kernel};
use super::{Lanes, ShaderBinding, Translator};
use crate::Result;
use crate::ir::{Access, Axis, MemorySpace, Type, Value};

/// What WebGPU and DirectX allow.
const DEEPEST_WORKGROUP: u32 = 64;
/// The words that every uniform buffer starts with.
const HEADER: [&str; 4] = ["first_x", "first_y", "first_z", "code_base"];
const CODE_BASE: u32 = 3;

/// The shader's declarations so far.
#[derive(Default)]
pub struct Interface {
    pub bindings: Vec<ShaderBinding>,
    storage_buffers: u32,
    pub workgroup_bytes: u64,
    /// Pointers to the status word and to the uniform buffer.
    status: Option<Expr>,
    uniforms: Option<Expr>,
    built_ins: Vec<(BuiltIn, Expr)>,
}

impl Translator<'_> {
    pub(super) fn check_workgroup_size(&self, size: [u32; 3]) -> Result<()> {
        let most = self.target.workgroup_size;
        if (1..=most).contains(&size.into_iter().fold(1, u32::saturating_mul)) && size[2] <= DEEPEST_WORKGROUP {
            return Ok(());
        }
        Err(self.limit(format!(
            "the workgroup size is {size:?}, but the device runs 1 to {most} invocations in a workgroup, and at most \
             {DEEPEST_WORKGROUP} along z; change the size"
        )))
    }

    /// Declares the bindings, the status word and the uniform buffer, and gives each argument of the kernel its value.
    pub(super) fn declare_arguments(&mut self, arguments: &[Value], asserts: bool) -> Result<()> {
        let (module, entry) = (self.module, self.entry);
        let (memrefs, scalars) = arguments.split_at(entry.access.len().min(arguments.len()));
        let mut names = HEADER.map(str::to_owned).to_vec();
        let (mut declared, pages) = (Vec::new(), self.pages_outputs(memrefs, asserts));
        for (number, (&memref, &access)) in memrefs.iter().zip(&entry.access).enumerate() {
            let name = format!("arg{number}_{}", if access == Access::Read { "in" } else { "out" });
            let dynamic = module.ty(memref).shape().iter().enumerate().filter(|(_, size)| size.as_constant().is_none());
            names.extend(dynamic.map(|(axis, _)| format!("arg{number}_axis{axis}_size")));
            declared.push(self.declare_binding(memref, access, pages, &name)?);
        }
        for (number, &scalar) in (memrefs.len()..).zip(scalars) {
            match *module.ty(scalar) {
                Type::Scalar(ty) if in_kernel(ty).bits() == 64 => {
                    names.extend(["low", "high"].map(|half| format!("arg{number}_{half}")));
                }
                Type::Scalar(_) => names.push(format!("arg{number}_value")),
                ref other => return Err(self.limit(format!("a kernel's parameters must be scalars, not {other}"))),
            }
        }
        if asserts {
            let ty = self.code.ty(Cell::Atomic.ty());
            self.interface.status = Some(self.storage_buffer("status", ty, Access::Write)?);
        }
        let page_word = self.interface.bindings.iter().any(|binding| binding.is_paged).then_some(names.len() as u32);
        names.extend(page_word.map(|_| "page".to_owned()));
        self.declare_uniforms(names);
        let page = page_word.map(|word| self.uniform(word));

        let mut next = HEADER.len() as u32..;
        let mut next_word = |this: &mut Self| this.uniform(next.next().unwrap_or_default());
        for (&memref, (cell, pieces, is_paged)) in memrefs.iter().zip(declared) {
            let sizes = module.ty(memref).shape().iter().map(|size| match size.as_constant() {
                Some(size) => self.code.word(size as u32),
                None => next_word(self),
            });
            let array = Array { cell, sizes: sizes.collect(), pieces, page: page.filter(|_| is_paged) };
            self.arrays.insert(memref, Rc::new(array));
        }
        for &scalar in scalars {
            self.check_type(module.ty(scalar))?;
            let ty = in_kernel(module.ty(scalar).element());
            let words: Lanes = (0..ty.bits().div_ceil(32)).map(|_| next_word(self)).collect();
            let value = self.unpack(ty, &words, 1)?;
            self.values.insert(scalar, value);
        }
        Ok(())
    }

    /// Whether the outputs must be paged, and can be: running the kernel again changes nothing unless it reads them.
    fn pages_outputs(&self, memrefs: &[Value], asserts: bool) -> bool {
        let needed = memrefs.iter().map(|&memref| self.pieces(memref)).sum::<u64>() + u64::from(asserts);
        let mut outputs = memrefs.iter().zip(&self.entry.access).filter(|&(_, &access)| access == Access::Write);
        needed > self.target.bindings.into()
            && !outputs.any(|(memref, _)| self.usages.get(memref).is_some_and(|usage| usage.is_loaded))
    }

    fn pieces(&self, memref: Value) -> u64 {
        self.module.ty(memref).static_bytes().map_or(1, |bytes| self.target.bindings_for(bytes))
    }

    fn cell(&self, memref: Value) -> Result<Cell> {
        let ty = self.module.ty(memref);
        if ty.layout().is_some() || !ty.is_ranked() {
            return Err(self.limit(format!("a kernel's memrefs must be ranked and row-major, which {ty} is not")));
        }
        if ty.is_too_large() {
            return Err(self.limit(format!("{ty} has over 2^31 elements; work on it in smaller parts")));
        }
        Ok(Usage::cell(self.usages.get(&memref).copied().unwrap_or_default(), ty.element(), self.target))
    }

    fn array_of(&mut self, cell: Cell, size: ArraySize) -> Handle<naga::Type> {
        let base = self.code.ty(cell.ty());
        self.code.ty(TypeInner::Array { base, size, stride: cell.bytes() })
    }

    /// Returns its cell, its arrays, and whether it is paged.
    fn declare_binding(
        &mut self,
        memref: Value,
        access: Access,
        pages: bool,
        name: &str,
    ) -> Result<(Cell, Lanes, bool)> {
        let (cell, pieces) = (self.cell(memref)?, self.pieces(memref) as u32);
        let binding = ShaderBinding { access, pieces, is_paged: pages && access == Access::Write && pieces > 1 };
        let (ty, bound) = (self.array_of(cell, ArraySize::Dynamic), binding.bound_pieces(0));
        let name = |piece| if bound.len() == 1 { name.to_owned() } else { format!("{name}_piece{piece}") };
        let arrays =
            bound.clone().map(|piece| self.storage_buffer(&name(piece), ty, access)).collect::<Result<Lanes>>()?;
        self.interface.bindings.push(binding);
        Ok((cell, arrays, binding.is_paged))
    }

    fn storage_buffer(&mut self, name: &str, ty: Handle<naga::Type>, access: Access) -> Result<Expr> {
        let binding = self.interface.storage_buffers;
        if binding >= self.target.bindings {
            return Err(self.limit(format!(
                "the kernel needs more than the device's {binding} storage bindings (a memref takes one for every {} \
                 bytes, and assertions take one); use fewer or smaller tensors, or a device with higher limits",
                self.target.binding_bytes
            )));
        }
        self.interface.storage_buffers += 1;
        let access =
            if access == Access::Read { StorageAccess::LOAD } else { StorageAccess::LOAD | StorageAccess::STORE };
        Ok(self.global(name, ty, AddressSpace::Storage { access }, Some(binding)))
    }

    fn global(&mut self, name: &str, ty: Handle<naga::Type>, space: AddressSpace, binding: Option<u32>) -> Expr {
        let variable = GlobalVariable {
            name: Some(name.to_owned()),
            space,
            binding: binding.map(|binding| ResourceBinding { group: 0, binding }),
            ty,
            init: None,
            memory_decorations: naga::MemoryDecorations::empty(),
        };
        let variable = self.code.shader.global_variables.append(variable, Span::UNDEFINED);
        self.code.declare(Expression::GlobalVariable(variable))
    }

    fn declare_uniforms(&mut self, names: Vec<String>) {
        let (word, span) = (self.code.ty(Register::Word.ty()), 4 * names.len() as u32);
        let member = |(offset, name)| StructMember { name: Some(name), ty: word, binding: None, offset };
        let members = (0..).step_by(4).zip(names).map(member).collect();
        let ty = naga::Type { name: Some("Parameters".to_owned()), inner: TypeInner::Struct { members, span } };
        let ty = self.code.shader.types.insert(ty, Span::UNDEFINED);
        let binding = self.interface.storage_buffers;
        self.interface.uniforms = Some(self.global("parameters", ty, AddressSpace::Uniform, Some(binding)));
    }

    fn uniform(&mut self, word: u32) -> Expr {
        let Some(uniforms) = self.interface.uniforms else { return self.code.word(0) };
        let pointer = self.code.member(uniforms, word);
        self.code.load(pointer)
    }

    /// Declares the workgroup memory that `memref` stands for.
    pub(super) fn declare_shared(&mut self, memref: Value) -> Result<()> {
        let ty = self.module.ty(memref);
        let (Some(MemorySpace::Workgroup), Some(shape), Some(bytes)) =
            (ty.memory_space(), ty.static_shape(), ty.static_bytes())
        else {
            return Err(self.limit(format!("a kernel can allocate only workgroup memory of a static size, not {ty}")));
        };
        let cell = self.cell(memref)?;
        // WebGPU counts each variable in units of 16 bytes.
        self.interface.workgroup_bytes += bytes.max(1).next_multiple_of(16);
        if self.interface.workgroup_bytes > self.target.workgroup_bytes.into() {
            return Err(self.limit(format!(
                "the kernel needs {} bytes of workgroup memory, but the device has {}; use smaller tiles",
                self.interface.workgroup_bytes, self.target.workgroup_bytes
            )));
        }
        let cells = NonZeroU32::new((bytes as u32).div_ceil(cell.bytes())).unwrap_or(NonZeroU32::MIN);
        let array = self.array_of(cell, ArraySize::Constant(cells));
        let pieces = [self.global("tile", array, AddressSpace::WorkGroup, None)].into_iter().collect();
        let sizes = shape.into_iter().map(|size| self.code.word(size as u32)).collect();
        self.arrays.insert(memref, Rc::new(Array { cell, sizes, pieces, page: None }));
        Ok(())
    }

    /// Records that assertion `number` has failed.
    pub(super) fn report_failure(&mut self, number: u32) {
        let Some(pointer) = self.interface.status else { return };
        let base = self.uniform(CODE_BASE);
        let value = self.code.with_word(BinaryOperator::Add, base, number + 1);
        self.code.push(naga::Statement::Atomic { pointer, fun: naga::AtomicFunction::Max, value, result: None });
    }

    pub(super) fn built_in(&mut self, built_in: BuiltIn, name: &str) -> Expr {
        if let Some(&(_, known)) = self.interface.built_ins.iter().find(|&&(other, _)| other == built_in) {
            return known;
        }
        let ty = self.code.ty(match built_in {
            BuiltIn::WorkGroupId | BuiltIn::LocalInvocationId => {
                TypeInner::Vector { size: VectorSize::Tri, scalar: Scalar::U32 }
            }
            _ => Register::Word.ty(),
        });
        let arguments = &mut self.code.function.arguments;
        arguments.push(FunctionArgument { name: Some(name.to_owned()), ty, binding: Some(Binding::BuiltIn(built_in)) });
        let position = arguments.len() as u32 - 1;
        let argument = self.code.declare(Expression::FunctionArgument(position));
        self.interface.built_ins.push((built_in, argument));
        argument
    }

    pub(super) fn workgroup_id(&mut self, axis: Axis) -> Expr {
        let ids = self.built_in(BuiltIn::WorkGroupId, "workgroup_id");
        let (id, first) = (self.code.member(ids, axis as u32), self.uniform(axis as u32));
        let id = self.code.binary(BinaryOperator::Add, id, first);
        self.code.name(id, ["group_x", "group_y", "group_z"][axis as usize]);
        id
    }
}
