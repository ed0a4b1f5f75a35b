//! The attributes of ops that have more than a field or two.

use std::sync::Arc;

use super::scalar::keywords;
use crate::ir::{Elements, Expr, ScalarType, Signature, Type};

/// The value of `arith.constant`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// The bits of a scalar.
    Scalar(u64),
    /// The elements of a vector or a tensor.
    Elements(Elements),
}

impl Constant {
    /// The bits of a scalar, or of every element of a splat.
    pub fn as_splat(&self) -> Option<u64> {
        match self {
            Self::Scalar(bits) => Some(*bits),
            Self::Elements(elements) => elements.as_splat(),
        }
    }
}

/// A function's name and signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its symbol. A program starts at `main`.
    pub name: Arc<str>,
    /// What it takes.
    pub arguments: Vec<Port>,
    /// What it returns.
    pub results: Vec<Port>,
}

impl Function {
    /// The attribute that holds `private` or the like, which matters only to other tools.
    pub(in crate::ir) const VISIBILITY: &str = "sym_visibility";

    /// Its type.
    pub fn signature(&self) -> Signature {
        let types = |ports: &[Port]| ports.iter().map(|port| port.ty.clone()).collect();
        Signature { arguments: types(&self.arguments), results: types(&self.results) }
    }

    /// The same function, with what `convert` makes of each port's type.
    pub(crate) fn map_types(&self, convert: impl Fn(&Type) -> Type) -> Self {
        let ports = |ports: &[Port]| ports.iter().map(|port| Port { ty: convert(&port.ty), ..port.clone() }).collect();
        Self { name: self.name.clone(), arguments: ports(&self.arguments), results: ports(&self.results) }
    }
}

/// An argument or a result of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    /// Its type.
    pub ty: Type,
    /// The name that a user sees.
    pub name: Option<Arc<str>>,
    /// Whether a user sees its integers as unsigned.
    pub unsigned: bool,
}

impl From<Type> for Port {
    fn from(ty: Type) -> Self {
        Self { ty, name: None, unsigned: false }
    }
}

/// A fact about sizes that the compiler could not prove, and relies on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// One size.
    pub lhs: Expr,
    /// How it compares to the other.
    pub relation: Relation,
    /// The other size.
    pub rhs: Expr,
    /// What is wrong if it does not hold.
    pub message: Arc<str>,
}

keywords! {
    /// How two sizes compare.
    Relation {
        Equal "==" "They are equal.",
        AtMost "<=" "The first is at most the second.",
    }
}

impl Requirement {
    /// Whether it holds always or never, if either can be proved.
    pub fn decide(&self) -> Option<bool> {
        let exceeds = |a: &Expr, b: &Expr| a != b && (b + 1).is_at_most(a);
        match self.relation {
            Relation::Equal if self.lhs == self.rhs => Some(true),
            Relation::Equal => (exceeds(&self.lhs, &self.rhs) || exceeds(&self.rhs, &self.lhs)).then_some(false),
            Relation::AtMost if self.lhs.is_at_most(&self.rhs) => Some(true),
            Relation::AtMost => exceeds(&self.lhs, &self.rhs).then_some(false),
        }
    }
}

/// Which elements `gl.reduce` or `gl.scan` combines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    /// The axes to combine along, in rising order. A reduction keeps them with size 1, and a scan has just one.
    pub axes: Vec<usize>,
    /// For each operand, the bits of the value that changes nothing when combined.
    pub identities: Vec<u64>,
}

/// A sum of products, as in Einstein's notation.
///
/// Loops `0..result_rank` are the result's axes, and the others are summed. Each indexes one operand or both, once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    /// The loop that indexes each axis of the first operand.
    pub lhs: Vec<usize>,
    /// The loop that indexes each axis of the second operand.
    pub rhs: Vec<usize>,
    /// The number of loops that are not summed.
    pub result_rank: usize,
}

impl Contraction {
    /// The size of each loop, given the operands' shapes. `None` if a loop has none, or two.
    pub fn extents(&self, lhs: &[Expr], rhs: &[Expr]) -> Option<Vec<Expr>> {
        let axes: Vec<_> = self.lhs.iter().zip(lhs).chain(self.rhs.iter().zip(rhs)).collect();
        let loops = axes.iter().map(|&(&index, _)| index.saturating_add(1)).fold(self.result_rank, usize::max);
        let extent = |index: usize| {
            let mut sizes = axes.iter().filter(|&&(&other, _)| other == index).map(|&(_, size)| size);
            let first = sizes.next()?;
            sizes.all(|size| size == first).then(|| first.clone())
        };
        (0..loops).map(extent).collect()
    }
}

/// A convolution without padding, of `[batch, channels, spatial..]` by `[filters, channels / groups, window..]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// The step between windows, for each spatial axis.
    pub strides: Vec<i64>,
    /// The step between a window's elements, for each spatial axis.
    pub dilations: Vec<i64>,
    /// Into how many independent parts the channels and the filters are cut.
    pub groups: i64,
}

keywords! {
    /// What `gl.attention` gives for a query whose softmax is not a number, as when all its keys are masked.
    Unweighted {
        NaN "nan" "NaN.",
        Zeros "zeros" "Zeros.",
    }
}

/// What `gl.transform` multiplies by, and where.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    /// The axes, in rising order. Each has an element for every column of the matrix, and gets one for every row.
    pub axes: Vec<usize>,
    /// The bits of the entries, row by row.
    pub matrix: Vec<Vec<u64>>,
}

/// A kernel's interface. The arguments of its body are its bindings, and then its scalar parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntryPoint {
    /// Its symbol within the executable.
    pub name: Arc<str>,
    /// How much of the workload one workgroup does, along x, y and z.
    pub tile: [u32; 3],
    /// The invocations in a workgroup, along x, y and z.
    pub workgroup_size: [u32; 3],
    /// How it uses each binding.
    pub access: Vec<Access>,
    /// Whether the results of a `gl.dispatch` of it start as zeros. If not, it must write all of them.
    pub zeroed: bool,
    /// Whether a schedule built it in this process. Kernels that a model is made from never count so, and keep all
    /// shader checks.
    pub trusted: bool,
    /// What a dispatch of it does, if a schedule built it in this process.
    pub cost: Option<Cost>,
}

/// The work of one dispatch. A variable in it stands for the kernel's argument at that position.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cost {
    /// Its arithmetic operations.
    pub operations: Expr,
    /// The bytes that it must read and write, each counted once.
    pub bytes: Expr,
}

impl Cost {
    /// What stands for the kernel's argument at `position`.
    pub(crate) fn argument(position: u32) -> Expr {
        Expr::var(position, 1i64 << 32)
    }

    /// The operations and the bytes of a dispatch with these arguments.
    pub(crate) fn at(&self, arguments: &[u64]) -> Option<[u64; 2]> {
        let value = |total: &Expr| total.evaluate(bytemuck::cast_slice(arguments), &|_| None);
        Some([value(&self.operations)? as u64, value(&self.bytes)? as u64])
    }
}

keywords! {
    /// How a kernel uses a binding.
    Access {
        Read "read" "It only reads.",
        Write "write" "It writes, and may read.",
    }
}

/// `@executable::@entry`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntryRef {
    /// The executable's symbol.
    pub executable: Arc<str>,
    /// The entry point's symbol.
    pub entry: Arc<str>,
}

/// The bytes that `seq.static_copy` copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CopyRange {
    /// Where they start in the source.
    pub source_offset: u64,
    /// Where they start in the target.
    pub target_offset: u64,
    /// How many there are.
    pub length: u64,
}

/// The bytes that `seq.static_fill` writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FillRange {
    /// The type of the value that repeats, which takes 1, 2, 4 or 8 bytes.
    pub ty: ScalarType,
    /// The bits of that value.
    pub bits: u64,
    /// Where the first copy of it starts.
    pub offset: u64,
    /// How many bytes are written. The last copy may be cut short.
    pub length: u64,
}

/// The part that a cooperative matrix has in `lhs * rhs + sum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixRole {
    /// The left factor.
    Lhs,
    /// The right factor.
    Rhs,
    /// What their product is added to, and the result.
    Sum,
}

/// How a cooperative matrix lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixLayout {
    /// The elements from one row to the next, or from one column to the next.
    pub stride: u32,
    /// Whether it is the columns that are consecutive elements.
    pub is_column_major: bool,
}

keywords! {
    /// An axis of the grid or of a workgroup.
    Axis {
        X "x" "The first.",
        Y "y" "The second.",
        Z "z" "The third.",
    }
}

keywords! {
    /// How `gl.subgroup_reduce` combines lanes.
    LaneCombiner {
        Add "add" "The sum.",
        Min "min" "The minimum. Integers are signed, and a NaN is ignored.",
        Max "max" "The maximum. Integers are signed, and a NaN is ignored.",
    }
}
