//! The IR: one SSA structure for tensor graphs, host programs and kernels, in the manner of MLIR.

mod builder;
mod elements;
pub mod eval;
pub mod expr;
pub mod fold;
mod module;
mod op;
mod types;

pub use builder::Builder;
pub use elements::{Elements, Resource, Storage};
pub use expr::Expr;
pub use module::{
    Block, BlockData, Definition, Location, Module, Op, OpData, Position, Region, RegionData, Use, Value, Values,
};
pub use op::*;
pub use types::{Container, MemorySpace, ScalarType, Shaped, Type};
