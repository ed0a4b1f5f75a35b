//! Turns functions on tensors into functions on buffers.
//!
//! Three steps, each over one function: `convert` changes the ops and the types, `branches` turns `scf` into `cf`, and
//! `ownership` releases each buffer after its last use. Tensor ops that only feed a `seq.constant` stay as they are.

mod branches;
mod convert;
mod ownership;
mod sizes;

use crate::Result;
use crate::ir::{Module, OpKind};

/// Lowers a module whose tensor ops have all become dispatches. What is on buffers already is left alone.
pub fn bufferize(module: &mut Module) -> Result<()> {
    for function in module.ops(module.top()).collect::<Vec<_>>() {
        let OpKind::Func(signature) = &module[function].kind else { continue };
        let signature = signature.map_types(convert::buffer_type);
        if let Some(&region) = module[function].regions.first().filter(|&&region| !module[region].blocks.is_empty()) {
            let mut owners = convert::body(module, function)?;
            branches::flatten(module, region, &mut owners)?;
            ownership::release_dead_buffers(module, region, &owners)?;
        }
        module.set_kind(function, OpKind::Func(signature.into()));
    }
    Ok(())
}
