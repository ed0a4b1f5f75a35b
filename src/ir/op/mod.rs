//! The ops. Each is declared once here, with its name, its traits and what it does.

mod inverse;
mod operands;
mod payload;
mod scalar;
mod type_rules;
mod view;

use std::sync::Arc;

pub use operands::{Dma, Place};
pub(crate) use operands::{byte_offset, byte_range, signed};
pub use payload::*;
pub use scalar::{FloatPredicate, IntPredicate, ScalarClass, ScalarOp};
pub(super) use type_rules::{Ruling, ensure};
pub use view::View;

use super::expr::Symbol;
use super::{Block, Expr};

/// What passes need to know of an op without knowing the op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// It has no effect but its results, so it can be moved, shared or dropped.
    Pure,
    /// It can be dropped if its results are unused, but depends on memory, so it cannot be moved or shared.
    Droppable,
    /// It ends a block.
    Terminator,
    /// Its regions see no value from outside.
    Isolated,
    /// It cannot be in a kernel.
    Host,
    /// It can only be in a kernel.
    Kernel,
}

/// An op other than a [`ScalarOp`], as the parser and the reference page see it.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// Its name in text.
    pub name: &'static str,
    /// Its traits.
    pub traits: &'static [Trait],
    /// What it does.
    pub summary: &'static str,
    /// The op itself, if it has no attribute.
    pub kind: Option<OpKind>,
}

macro_rules! without_payload {
    ($variant:ident) => {
        Some(OpKind::$variant)
    };
    ($variant:ident $($payload:ty),*) => {
        None
    };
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
            /// Every op but the scalar ones.
            pub const DECLARATIONS: &[Declaration] = &[$(Declaration {
                name: $name,
                traits: &[$(Trait::$trait),*],
                summary: concat!($($doc),*),
                kind: without_payload!($variant $($($payload),*)?),
            }),*];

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

    /// A function. Its arguments bind the size symbols that their types name. One without a body stands for an
    /// import of its name.
    Func(Arc<Function>) = "func.func" [Isolated];
    /// Leaves a function with its operands as the results.
    Return = "func.return" [Terminator, Host];
    /// Calls the function of this name.
    Call(Arc<str>) = "func.call" [Host];
    /// A reference to the function of this name.
    FuncConstant(Arc<str>) = "func.constant" [Pure, Host];
    /// Calls the function that its first operand refers to.
    CallIndirect = "func.call_indirect" [Host];
    /// Jumps to a block, whose arguments are the operands.
    Branch(Block) = "cf.br" [Terminator, Host];
    /// Jumps to the first block if the first operand is true, and else to the second. The other operands are the
    /// first block's arguments and then the second's.
    CondBranch(Block, Block) = "cf.cond_br" [Terminator, Host];
    /// Fails the run with a message unless its operand is true. A kernel goes on, and the run fails at its end.
    Assert(Arc<str>) = "cf.assert" [];
    /// A counted loop. The operands are the start, the end, the step and the first carried values. The body takes the
    /// counter and the carried values, and yields the next ones.
    For = "scf.for" [];
    /// Runs the first region if its operand is true, and else the second, which may be empty if there are no results.
    If = "scf.if" [];
    /// A loop. The first region takes the operands and ends with `scf.condition`. The second takes what that passes on,
    /// and yields the first one's next arguments.
    While = "scf.while" [];
    /// Passes its other operands to the second region of `scf.while` if the first is true, and else to the results.
    Condition = "scf.condition" [Terminator];
    /// Ends a region of an `scf` op.
    ScfYield = "scf.yield" [Terminator];

    /// The value of a size expression, as an `index`.
    Size(Expr) = "gl.size" [Pure];
    /// Checks a fact about sizes before any op that relies on it runs.
    Require(Arc<Requirement>) = "gl.require" [Host];
    /// Gives a size symbol the value of an `index`, for the rest of its region. A value that the symbol cannot have
    /// fails the run.
    Bind(Symbol) = "gl.bind" [Host];
    /// The size of a tensor along the axis that the second operand gives.
    TensorDim = "tensor.dim" [Pure];
    /// A tensor's element at one `index` for each axis.
    Extract = "tensor.extract" [Pure];
    /// The same tensor, with more or less of its shape in its type.
    TensorCast = "tensor.cast" [Pure];
    /// Rearranges a tensor. The second operand, a tensor of rank 0, is the fill value of a view that has conditions.
    View(Arc<View>) = "gl.view" [Pure];
    /// Computes each element of a tensor of this shape from its index. The body takes the index and then the operands,
    /// which are tensors that it may read anywhere, and yields the element.
    Generate(Vec<Expr>) = "gl.generate" [Pure, Isolated];
    /// Joins tensors along an axis.
    Concat(usize) = "gl.concat" [Pure];
    /// The first tensor with the rows of the second after its own, or with the second as one more row. If the first is
    /// not used again it grows in place, so a loop of these takes linear time.
    Append = "gl.append" [Pure, Host];
    /// Combines the elements of tensors of one shape along some axes. The body takes one element of each operand and
    /// then another of each, and yields their combination, which must not depend on order or grouping.
    Reduce(Reduction) = "gl.reduce" [Pure, Isolated];
    /// Combines each element of tensors of one shape with all that come before it along one axis. The body is that of
    /// `gl.reduce`, but takes the earlier elements first, and may depend on their order.
    Scan(Reduction) = "gl.scan" [Pure, Isolated];
    /// The positions along the last axis, as `i32`, that put signed keys of 32 or 64 bits in rising order. Equal keys
    /// stay in the order that they have.
    Sort = "gl.sort" [Pure];
    /// Inverts a list of `i32` targets. For each of this many places it gives the last target that names it, counting
    /// from 1, or else 0. A target that is no such place is ignored.
    Scatter(Expr) = "gl.scatter" [Pure];
    /// A matrix product, or any other sum of products of two tensors.
    Contract(Contraction) = "gl.contract" [Pure];
    /// Convolves an input with a filter. Padding is a view of the input.
    Convolve(Convolution) = "gl.convolve" [Pure];
    /// For each query, the mean of the values that a softmax of its scores weighs. The operands are the queries
    /// `[.., m, d]`, the keys `[.., n, d]`, the values `[.., n, e]` and any tensors `[.., m, n]`, such as masks. The body
    /// takes the product of a query and a key, and an element of each of those tensors, and yields the score as `f32`.
    Attention(Unweighted) = "gl.attention" [Pure, Isolated];
    /// Multiplies a tensor of floats by a small matrix along each of some axes, as Winograd's convolution does. An entry
    /// of zero adds nothing, even for an element that is not finite.
    Transform(Transform) = "gl.transform" [Pure];
    /// Its operand, which depends only on constants, computed once on the host when a session is made.
    Precompute = "gl.precompute" [Pure];
    /// Ends a region of a `gl` op.
    Yield = "gl.yield" [Terminator];

    /// Tensor ops that run together. The operands are the workload (x, y, z) and then the body's arguments.
    DispatchRegion = "gl.dispatch_region" [Pure, Isolated, Host];
    /// A named group of kernels.
    Executable(Arc<str>) = "gl.executable" [Isolated];
    /// A kernel.
    Entry(Arc<EntryPoint>) = "gl.entry" [Isolated];
    /// Runs a kernel on tensors. The operands are the workload (x, y, z), the bindings that it reads and its
    /// parameters. The results are the bindings that it writes, which come after those that it reads.
    Dispatch(EntryRef) = "gl.dispatch" [Pure, Host];

    /// The workgroup's position in the grid.
    WorkgroupId(Axis) = "gl.workgroup_id" [Pure, Kernel];
    /// The invocation's position in its workgroup.
    LocalId(Axis) = "gl.local_id" [Pure, Kernel];
    /// Waits for the whole workgroup, and makes its writes to workgroup memory visible.
    Barrier = "gl.barrier" [Kernel];
    /// The number of lanes in a subgroup.
    SubgroupSize = "gl.subgroup_size" [Pure, Kernel];
    /// The number of subgroups in the workgroup.
    SubgroupCount = "gl.subgroup_count" [Pure, Kernel];
    /// The subgroup's position in its workgroup.
    SubgroupId = "gl.subgroup_id" [Pure, Kernel];
    /// The invocation's position in its subgroup.
    LaneId = "gl.lane_id" [Pure, Kernel];
    /// Combines a scalar over the subgroup, and gives the result to every lane.
    SubgroupReduce(LaneCombiner) = "gl.subgroup_reduce" [Kernel];
    /// Reads a cooperative matrix from workgroup memory, at an `index` that is a multiple of 16 bytes. Like the other two
    /// matrix ops, all the lanes of a subgroup must reach it together, with equal operands.
    MatrixLoad(MatrixLayout) = "gl.matrix_load" [Droppable, Kernel];
    /// The product of two cooperative matrices of `f16` or `f32`, plus a third of `f32`.
    MatrixMultiplyAdd = "gl.matrix_multiply_add" [Droppable, Kernel];
    /// Writes a cooperative matrix of sums to workgroup memory, at such an `index`.
    MatrixStore(MatrixLayout) = "gl.matrix_store" [Kernel];
    /// Raises an `i32` of a memref to the first operand, comparing without a sign, in one indivisible step. The operands
    /// are those of `memref.store`.
    AtomicMax = "gl.atomic_max" [Kernel];
    /// Reads consecutive elements of a memref. A nonzero attribute promises that the address is a multiple of that many
    /// bytes.
    VectorLoad(u32) = "vector.load" [Droppable, Kernel];
    /// Writes a vector to consecutive elements of a memref, with the same attribute.
    VectorStore(u32) = "vector.store" [Kernel];
    /// A vector's element at this position.
    VectorExtract(u32) = "vector.extract" [Pure];
    /// A vector of its operands.
    VectorFromElements = "vector.from_elements" [Pure];

    /// A new buffer whose contents are undefined. It takes one `index` for each dynamic size, and then for each symbol of
    /// its layout.
    Alloc = "memref.alloc" [Droppable, Host];
    /// Releases a buffer.
    Dealloc = "memref.dealloc" [Host];
    /// Workgroup memory of a static size, in a kernel.
    Alloca = "memref.alloca" [Droppable, Kernel];
    /// The size of a memref along the axis that the second operand gives.
    MemRefDim = "memref.dim" [Pure];
    /// Reads a memref at one `index` for each axis.
    Load = "memref.load" [Droppable];
    /// Writes the first operand to a memref, at one `index` for each axis.
    Store = "memref.store" [];
    /// The same buffer, with more or less of its shape and layout in its type.
    MemRefCast = "memref.cast" [Pure];
    /// Starts to copy elements to another memory space. The operands are the source and its index, the target and its
    /// index, the number of elements, the tag and its index, and perhaps a stride and the elements per stride, which
    /// apply to the side that is on the device.
    DmaStart = "memref.dma_start" [Host];
    /// Waits for the copies that were started with a tag. The operands are the tag, its index and the number of elements.
    DmaWait = "memref.dma_wait" [Host];

    /// A read-only device buffer that holds its operand, a tensor that depends only on constants.
    BufferConstant = "seq.constant" [Pure, Host];
    /// Runs a kernel on buffers. The operands are the workload (x, y, z), the bindings and the parameters. A binding of
    /// rank 1 takes a buffer of any rank, and sees it flat.
    DynamicDispatch(EntryRef) = "seq.dynamic_dispatch" [Host];
    /// The same over a constant workload.
    StaticDispatch(EntryRef, [u64; 3]) = "seq.static_dispatch" [Host];
    /// Calls the Rust function that the app registered under this name.
    CallImport(Arc<str>) = "seq.call_import" [Host];
    /// The sizes of a buffer, as one `index` for each axis.
    Shape = "seq.shape" [Pure, Host];
    /// The number of elements of a buffer.
    Length = "seq.length" [Pure, Host];
    /// The byte offset of an index in a row-major shape, for elements of this many bytes. The operands are the sizes and
    /// then the index.
    ComputeOffset(u32) = "seq.compute_offset" [Pure, Host];
    /// That offset, and the byte length of the block that starts there. The operands are the sizes, the index and the
    /// block's lengths. A block that is not contiguous is an error.
    ComputeRange(u32) = "seq.compute_range" [Pure, Host];
    /// Copies bytes, as if through a temporary. The operands are the source, the offset in it, the target, the offset in
    /// it, and the length.
    DynamicCopy = "seq.dynamic_copy" [Host];
    /// The same over a constant range. The operands are the source and the target.
    StaticCopy(CopyRange) = "seq.static_copy" [Host];
    /// `gl.append` on buffers. The result takes the place of the first, which is released.
    BufferAppend = "seq.append" [Host];
    /// Fills bytes with copies of a scalar of 1, 2, 4 or 8 bytes, the last of which may be cut short. The operands are
    /// the buffer, the scalar, the offset and the length.
    DynamicFill = "seq.dynamic_fill" [Host];
    /// The same with a constant scalar and range. The operand is the buffer.
    StaticFill(FillRange) = "seq.static_fill" [Host];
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

    /// Whether it is a `gl` or a `seq` op, and not one of upstream MLIR.
    pub fn is_own(&self) -> bool {
        Self::is_own_name(self.name())
    }

    pub(super) fn is_own_name(name: &str) -> bool {
        name.starts_with("gl.") || name.starts_with("seq.")
    }

    /// Whether its first three operands are a workload.
    pub fn takes_workload(&self) -> bool {
        matches!(self, Self::DispatchRegion | Self::Dispatch(_) | Self::DynamicDispatch(_))
    }

    /// The number of its regions.
    pub fn region_count(&self) -> usize {
        match self {
            Self::If | Self::While => 2,
            Self::For => 1,
            _ => self.is_isolated().into(),
        }
    }

    /// The op that ends its regions, where text may leave that out if it has no operands.
    pub(super) fn implied_terminator(&self) -> Option<Self> {
        match self {
            Self::For | Self::If => Some(Self::ScfYield),
            Self::Entry(_) => Some(Self::Yield),
            _ => None,
        }
    }

    /// The blocks that it may jump to.
    pub fn successors(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        let targets = match *self {
            Self::Branch(target) => [Some(target), None],
            Self::CondBranch(first, second) => [Some(first), Some(second)],
            _ => [None, None],
        };
        targets.into_iter().flatten()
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
