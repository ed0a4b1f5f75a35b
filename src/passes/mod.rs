//! Transformations of the IR.

mod canonicalize;
mod cse;

pub use canonicalize::canonicalize;
pub use cse::cse;
