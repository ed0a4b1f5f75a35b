//! Transformations of the IR, which know nothing of ONNX or of a live device.

mod canonicalize;
mod convolution;
mod cse;
mod dispatch;
mod fusion;
mod split;

pub use canonicalize::canonicalize;
pub use cse::cse;
pub use dispatch::form_dispatches;
pub(crate) use fusion::Loops;

use crate::ir::Module;
use crate::{Result, Target};

/// Turns the `import` phase into the `optimized` phase.
pub fn optimize(module: &mut Module, _target: &Target) -> Result<()> {
    canonicalize(module);
    cse(module);
    Ok(())
}
