//! The IR: one SSA structure for tensor graphs, host programs and kernels, in the manner of MLIR.

mod attribute;
mod builder;
mod compatible;
mod dominance;
mod elements;
pub mod eval;
pub mod expr;
mod file;
mod fingerprint;
mod float;
mod fold;
mod location;
mod module;
mod op;
mod parse;
mod print;
mod rewrite;
mod scalar_type;
mod symbols;
mod types;
mod verify;

pub use attribute::{AffineMap, Attribute, AttributeData, Constraint, IntegerSet};
pub use builder::Builder;
pub use elements::{Elements, Resource, Storage};
pub use expr::Expr;
pub(crate) use fingerprint::Fingerprint;
pub use location::Location;
pub use module::{Block, BlockData, Definition, Module, Op, OpData, Position, Region, RegionData, Use, Value, Values};
pub use op::*;
pub use parse::COMPOUND_OPS;
pub(crate) use rewrite::{Rewriter, rewrite};
pub use scalar_type::ScalarType;
pub use types::{Container, Layout, MemorySpace, Shaped, Signature, Type};
pub use verify::{DEEPEST_NESTING, verify};
