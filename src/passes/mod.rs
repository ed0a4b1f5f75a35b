//! Transformations of the IR, which know nothing of ONNX or of a live device.

mod attention;
mod caches;
mod canonicalize;
mod convolution;
mod cse;
mod decoded_weights;
mod dispatch;
mod fusion;
mod inline;
mod layouts;
mod name_sizes;
mod narrow;
mod split;
mod winograd;

pub(crate) use caches::{Cache, store_caches};
pub use canonicalize::canonicalize;
pub use cse::cse;
pub(crate) use dispatch::form_dispatches;
pub(crate) use fusion::{Loops, binding_budget, bindings_of};
pub use inline::{drop_unreached_functions, inline};
pub use name_sizes::name_sizes;
pub(crate) use split::longest_sort;

use crate::Result;
use crate::ir::Module;

/// Turns the `import` phase into the `optimized` phase.
pub(crate) fn optimize(module: &mut Module) -> Result<()> {
    inline::define_imports(module);
    inline(module);
    drop_unreached_functions(module);
    layouts::drop_layouts(module)?;
    name_sizes(module)?;
    canonicalize(module);
    cse(module);
    Ok(())
}
