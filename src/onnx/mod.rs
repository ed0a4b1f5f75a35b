//! From ONNX to the IR.
//!
//! [`Graph::load`] decodes a file once, and refuses all that is unsupported in one error (`decode/`). [`import`] then
//! builds IR from it, as often as there are [`Specialization`]s. Each operator is a function from a `Node` to its
//! outputs (`operators/`), written in the NumPy-like arithmetic of `Array` (`emit/`).

mod decode;
mod emit;
mod graph;
mod import;
mod node;
mod operators;

pub use decode::{read_tensor, survey};
pub use graph::Graph;
pub use import::{ImportError, Specialization, import};

type Result<T, E = ImportError> = std::result::Result<T, E>;
