//! The ops. Each is declared once here, with its name, its traits and what it does.

mod payload;
mod scalar;
mod type_rules;
mod view;

use std::sync::Arc;

pub use payload::*;
pub use scalar::{FloatPredicate, IntPredicate, ScalarClass, ScalarOp};
pub use view::View;

use super::{Block, Expr};

/// What passes need to know of an op without knowing the op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// It has no effect but its results, so it can be moved, shared or dropped.
    Pure,
    /// It ends a block.
    Terminator,
    /// Its regions see no value from outside.
    Isolated,
}

macro_rules! ops {
    ($($(#[doc = $doc:literal])* $variant:ident $(($($payload:ty),*))? = $name:literal [$($trait:ident),*];)*) => {
        /// What an op does, with its attributes.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum OpKind {
            /// An `arith` or `math` op.
            Scalar(ScalarOp),
            $($(#[doc = $doc])* $variant $(($($payload),*))?,)*
        }

        impl OpKind {
            /// Its name in text.
            pub fn name(&self) -> &'static str {
                match self {
                    Self::Scalar(op) => op.name(),
                    $(Self::$variant { .. } => $name,)*
                }
            }

            /// Its traits.
            pub fn traits(&self) -> &'static [Trait] {
                match self {
                    Self::Scalar(_) => &[Trait::Pure],
                    $(Self::$variant { .. } => &[$(Trait::$trait),*],)*
                }
            }
        }
    };
}

ops! {
    /// A scalar, a vector or a tensor that is known at compile time.
    Constant(Constant) = "arith.constant" [Pure];

    /// A function. Its arguments bind the size symbols that their types name.
    Func(Arc<Function>) = "func.func" [Isolated];
    /// Leaves a function with its operands as the results.
    Return = "func.return" [Terminator];
    /// Calls the function of this name.
    Call(Arc<str>) = "func.call" [];
    /// Jumps to a block, whose arguments are the operands.
    Branch(Block) = "cf.br" [Terminator];
    /// Jumps to the first block if the first operand is true, and else to the second. The other operands are the
    /// first block's arguments and then the second's.
    CondBranch(Block, Block) = "cf.cond_br" [Terminator];
    /// Fails the run with a message unless its operand is true. A kernel goes on, and the run fails at its end.
    Assert(Arc<str>) = "cf.assert" [];
    /// A counted loop. The operands are the start, the end, the step and the first carried values. The body takes the
    /// counter and the carried values, and yields the next ones.
    For = "scf.for" [];
    /// Runs the first region if its operand is true, and else the second, which may be empty if there are no results.
    If = "scf.if" [];
    /// Ends a region of an `scf` op.
    ScfYield = "scf.yield" [Terminator];

    /// The value of a size expression, as an `index`.
    Size(Expr) = "gl.size" [Pure];
    /// Checks a fact about sizes before any op that relies on it runs.
    Require(Arc<Requirement>) = "gl.require" [];
    /// The size of a tensor along the axis that the second operand gives.
    TensorDim = "tensor.dim" [Pure];
    /// A tensor's element at one `index` for each axis.
    Extract = "tensor.extract" [Pure];
    /// Rearranges a tensor. The second operand, a tensor of rank 0, is the fill value of a view that has conditions.
    View(Arc<View>) = "gl.view" [Pure];
    /// Computes each element of a tensor of this shape from its index. The body takes the index and then the operands,
    /// which are tensors that it may read anywhere, and yields the element.
    Generate(Vec<Expr>) = "gl.generate" [Pure, Isolated];
    /// Joins tensors along an axis.
    Concat(usize) = "gl.concat" [Pure];
    /// Combines the elements of tensors of one shape along some axes. The body takes one element of each operand and
    /// then another of each, and yields their combination, which must not depend on order or grouping.
    Reduce(Reduction) = "gl.reduce" [Pure, Isolated];
    /// A matrix product, or any other sum of products of two tensors.
    Contract(Contraction) = "gl.contract" [Pure];
    /// Convolves an input with a filter. Padding is a view of the input.
    Convolve(Convolution) = "gl.convolve" [Pure];
    /// Its operand, which depends only on constants, computed once on the host when a session is made.
    Precompute = "gl.precompute" [Pure];
    /// Ends a region of a `gl` op.
    Yield = "gl.yield" [Terminator];

    /// Tensor ops that run together. The operands are the workload (x, y, z) and then the body's arguments.
    DispatchRegion = "gl.dispatch_region" [Pure, Isolated];
    /// A named group of kernels.
    Executable(Arc<str>) = "gl.executable" [Isolated];
    /// A kernel.
    Entry(Arc<EntryPoint>) = "gl.entry" [Isolated];
    /// Runs a kernel on tensors. The operands are the workload (x, y, z), the bindings that it reads and its
    /// parameters. The results are the bindings that it writes, which come after those that it reads.
    Dispatch(EntryRef) = "gl.dispatch" [Pure];

    /// The workgroup's position in the grid.
    WorkgroupId(Axis) = "gl.workgroup_id" [Pure];
    /// The invocation's position in its workgroup.
    LocalId(Axis) = "gl.local_id" [Pure];
    /// Waits for the whole workgroup, and makes its writes to workgroup memory visible.
    Barrier = "gl.barrier" [];
    /// The number of lanes in a subgroup.
    SubgroupSize = "gl.subgroup_size" [Pure];
    /// The subgroup's position in its workgroup.
    SubgroupId = "gl.subgroup_id" [Pure];
    /// The invocation's position in its subgroup.
    LaneId = "gl.lane_id" [Pure];
    /// Combines a scalar over the subgroup, and gives the result to every lane.
    SubgroupReduce(LaneCombiner) = "gl.subgroup_reduce" [];
    /// Reads consecutive elements of a memref. A nonzero attribute promises that the address is a multiple of that many
    /// bytes.
    VectorLoad(u32) = "vector.load" [];
    /// Writes a vector to consecutive elements of a memref, with the same attribute.
    VectorStore(u32) = "vector.store" [];
    /// A vector's element at this position.
    VectorExtract(u32) = "vector.extract" [Pure];
    /// A vector of its operands.
    VectorFromElements = "vector.from_elements" [Pure];

    /// A new buffer whose contents are undefined. It takes one `index` for each dynamic size.
    Alloc = "memref.alloc" [];
    /// Releases a buffer.
    Dealloc = "memref.dealloc" [];
    /// Workgroup memory of a static size, in a kernel.
    Alloca = "memref.alloca" [];
    /// The size of a memref along the axis that the second operand gives.
    MemRefDim = "memref.dim" [Pure];
    /// Reads a memref at one `index` for each axis.
    Load = "memref.load" [];
    /// Writes the first operand to a memref, at one `index` for each axis.
    Store = "memref.store" [];

    /// A read-only device buffer that holds its operand, a tensor that depends only on constants.
    BufferConstant = "seq.constant" [Pure];
    /// Runs a kernel on buffers. The operands are the workload (x, y, z), the bindings and the parameters. A binding of
    /// rank 1 takes a buffer of any rank, and sees it flat.
    DynamicDispatch(EntryRef) = "seq.dynamic_dispatch" [];
    /// The same over a constant workload.
    StaticDispatch(EntryRef, [u64; 3]) = "seq.static_dispatch" [];
}

impl OpKind {
    /// Whether it has no effect but its results.
    pub fn is_pure(&self) -> bool {
        self.traits().contains(&Trait::Pure)
    }

    /// Whether it ends a block.
    pub fn is_terminator(&self) -> bool {
        self.traits().contains(&Trait::Terminator)
    }

    /// Whether its regions see no value from outside.
    pub fn is_isolated(&self) -> bool {
        self.traits().contains(&Trait::Isolated)
    }

    /// The symbol that it defines.
    pub fn symbol_name(&self) -> Option<&str> {
        match self {
            Self::Func(function) => Some(&function.name),
            Self::Executable(name) => Some(name),
            Self::Entry(entry) => Some(&entry.name),
            _ => None,
        }
    }
}

impl From<ScalarOp> for OpKind {
    fn from(op: ScalarOp) -> Self {
        Self::Scalar(op)
    }
}
