//! Makes every memref row-major, which is how buffers are held.
//!
//! A layout gives each index an element of its own, so loads and stores cannot tell one layout from another. Only a DMA
//! can, since it moves elements in the order of memory.

use crate::Result;
use crate::ir::{Module, OpKind, Type};

fn row_major(ty: &Type) -> Type {
    match (ty, ty.memory_space()) {
        (Type::Function(signature), _) => Type::Function(signature.map_types(row_major).into()),
        (_, Some(space)) if ty.layout().is_some() => Type::memref(ty.shape(), ty.element(), space),
        _ => ty.clone(),
    }
}

pub(super) fn drop_layouts(module: &mut Module) -> Result<()> {
    let ops = module.all_ops();
    let is_reordered = |ty: &Type| !ty.has_row_major_strides();
    let allocates_reordered =
        ops.iter().any(|&op| module[op].kind == OpKind::Alloc && is_reordered(module.ty(module[op].results[0])));
    for &op in ops.iter().filter(|&&op| allocates_reordered && module[op].kind == OpKind::DmaStart) {
        let places = module.dma(op).into_iter().flat_map(|dma| [dma.source, dma.target]);
        if let Some(ty) = places.map(|place| module.ty(place.memref)).find(|ty| is_reordered(ty)) {
            return Err(module[op].location.limit(format!("a DMA runs only on row-major memrefs, not {ty}")));
        }
    }
    for op in ops {
        let data = module[op].clone();
        match &data.kind {
            OpKind::Alloc if let Some(layout) = module.ty(data.results[0]).layout() => {
                module.set_operands(op, &data.operands[..data.operands.len() - layout.symbols()]);
            }
            OpKind::Func(function) => module.set_kind(op, OpKind::Func(function.map_types(row_major).into())),
            _ => {}
        }
        for value in Vec::from_iter(module.defined_by(op)) {
            module.set_type(value, row_major(module.ty(value)));
        }
    }
    Ok(())
}
