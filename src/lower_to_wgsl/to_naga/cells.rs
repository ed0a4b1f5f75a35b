//! Chooses what each memref is declared as an array of, from how the kernel accesses it.

use naga::{Scalar, TypeInner, VectorSize};
use rustc_hash::FxHashMap;

use crate::ir::{Module, Op, OpKind, ScalarType, Type, Value};
use crate::{DeviceClass, Target};

/// An element of the array that stands for a memref.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// One `u32` or `f32`.
    Word(Scalar),
    /// Two or four of those.
    Vector(VectorSize, Scalar),
    /// One `f16`, in workgroup memory that cooperative matrices are loaded from.
    Half,
    /// Two words as a `u64`.
    Wide,
    /// A word of which stores change only a part, or for which they compete.
    Atomic,
}

impl Cell {
    pub fn words(self) -> u32 {
        match self {
            Self::Word(_) | Self::Atomic | Self::Half => 1,
            Self::Wide => 2,
            Self::Vector(size, _) => size.into(),
        }
    }

    pub fn bytes(self) -> u32 {
        if self == Self::Half { 2 } else { 4 * self.words() }
    }

    pub fn ty(self) -> TypeInner {
        match self {
            Self::Word(scalar) => TypeInner::Scalar(scalar),
            Self::Vector(size, scalar) => TypeInner::Vector { size, scalar },
            Self::Half => TypeInner::Scalar(Scalar::F16),
            Self::Wide => TypeInner::Scalar(Scalar::U64),
            Self::Atomic => TypeInner::Atomic(Scalar::U32),
        }
    }
}

/// A load or a store, of a scalar or a vector.
pub struct Transfer<'m> {
    pub memref: Value,
    pub index: &'m [Value],
    /// What is loaded or stored.
    pub value: Value,
    pub is_store: bool,
    /// Whether a store only ever raises the element, atomically.
    pub raises: bool,
    /// The bits in each of the aligned parts that it consists of: a power of two, and at least one element.
    pub grain: u32,
}

impl<'m> Transfer<'m> {
    /// No buffer is cut into pieces smaller than this many bits.
    const COARSEST_GRAIN: u32 = 256;

    pub fn of(module: &'m Module, op: Op) -> Option<Self> {
        let (is_store, alignment) = match module[op].kind {
            OpKind::Load => (false, 0),
            OpKind::Store | OpKind::AtomicMax => (true, 0),
            OpKind::VectorLoad(alignment) => (false, alignment),
            OpKind::VectorStore(alignment) => (true, alignment),
            _ => return None,
        };
        let (&memref, index) = module[op].operands.get(usize::from(is_store)..)?.split_first()?;
        let value = *if is_store { module[op].operands.first() } else { module[op].results.first() }?;
        let width = module.ty(value).element().storage_bits();
        let bits = lane_count(module.ty(value)).wrapping_mul(width);
        let aligned = if alignment == 0 { width } else { alignment.wrapping_mul(8) };
        let grain = (1 << (bits | aligned | Self::COARSEST_GRAIN).trailing_zeros()).max(width);
        Some(Self {
            memref: underlying(module, memref),
            index,
            value,
            is_store,
            raises: module[op].kind == OpKind::AtomicMax,
            grain,
        })
    }
}

/// The number of scalars in a scalar or a vector.
pub fn lane_count(ty: &Type) -> u32 {
    let size = |size: &crate::ir::Expr| size.as_constant().and_then(|size| size.try_into().ok()).unwrap_or(u32::MAX);
    ty.shape().iter().map(size).fold(1, u32::saturating_mul)
}

/// The memref that `memref` is a cast of, or itself.
pub fn underlying(module: &Module, mut memref: Value) -> Value {
    while let Some(op) = module.producer(memref)
        && module[op].kind == OpKind::MemRefCast
    {
        memref = module[op].operands[0];
    }
    memref
}

/// How a kernel accesses one memref.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The largest grain of any access.
    coarsest: u32,
    /// The smallest grain of any store.
    finest_store: Option<u32>,
    /// Whether anything loads from it.
    pub is_loaded: bool,
    is_raised: bool,
    /// Whether cooperative matrices lie in it. Metal finds those only in an array of their own scalars.
    has_matrices: bool,
}

impl Usage {
    /// The usage of each memref that `ops`, the ops of a kernel in order, access.
    pub fn survey(module: &Module, ops: &[Op]) -> FxHashMap<Value, Self> {
        let mut usages = FxHashMap::<Value, Self>::default();
        for &op in ops {
            if let (OpKind::MatrixLoad(_) | OpKind::MatrixStore(_), [.., memref, _]) =
                (&module[op].kind, &module[op].operands[..])
            {
                usages.entry(underlying(module, *memref)).or_default().has_matrices = true;
            } else if let Some(transfer) = Transfer::of(module, op) {
                let usage = usages.entry(transfer.memref).or_default();
                usage.coarsest = usage.coarsest.max(transfer.grain);
                usage.is_raised |= transfer.raises;
                usage.is_loaded |= !transfer.is_store;
                if transfer.is_store {
                    usage.finest_store = Some(transfer.grain.min(usage.finest_store.unwrap_or(u32::MAX)));
                }
            }
        }
        usages
    }

    /// The widest cell that pays, among those of which every store writes whole ones. WGSL lets a store to one component
    /// of a vector rewrite the others, which would race with other invocations.
    pub fn cell(self, element: ScalarType, target: &Target) -> Cell {
        let widest = self.finest_store.unwrap_or(u32::MAX);
        let scalar = if element == ScalarType::F32 { Scalar::F32 } else { Scalar::U32 };
        // A CPU checks and fetches each scalar on its own, whatever its width, so wider scalars halve the cost.
        let gathers = target.class == DeviceClass::Software && target.has_i64;
        match self.coarsest.min(widest) {
            _ if self.has_matrices && element == ScalarType::F16 => Cell::Half,
            _ if self.has_matrices => Cell::Word(scalar),
            _ if widest < 32 || self.is_raised => Cell::Atomic,
            64.. if gathers => Cell::Wide,
            128.. => Cell::Vector(VectorSize::Quad, scalar),
            64.. => Cell::Vector(VectorSize::Bi, scalar),
            _ => Cell::Word(scalar),
        }
    }
}
