//! The flat host program: instructions over numbered registers, with its kernels and its constants on the device.

mod flatten;
mod kernel;
mod residents;

use std::sync::Arc;

use smallvec::SmallVec;

pub use kernel::{Site, compile_kernels};
pub use residents::Residents;

use crate::hal::{Buffer, Device};
use crate::ir::{CopyRange, FillRange, Function, Location, ScalarOp, ScalarType, Type};
use crate::options::Import;
use crate::{DType, Error, Result};

/// Positions in a frame of registers. A register holds the bits of a scalar, or the number of a buffer or a function.
pub type Registers = SmallVec<u32, 4>;

/// A program that is ready to run on one device.
pub struct Program {
    pub(super) routines: Vec<Routine>,
    /// The routine that a run starts in, and its signature.
    pub(super) main: (usize, Arc<Function>),
    pub(super) constants: Vec<(Type, Arc<Buffer>)>,
    pub(super) has_imports: bool,
}

/// A function.
pub struct Routine {
    /// The arguments are the first of them.
    pub registers: usize,
    pub code: Vec<Instruction>,
}

pub struct Instruction {
    pub action: Action,
    pub operands: Registers,
    pub results: Registers,
    pub location: Location,
}

/// What an instruction does. Its operands are those of the op that it comes from.
pub enum Action {
    /// Gives these bits, or this number of a constant buffer or of a routine.
    Constant(u64),
    Scalar {
        op: ScalarOp,
        from: ScalarType,
        to: ScalarType,
    },
    Assert(Arc<str>),
    Jump(Edge),
    Branch(Edge, Edge),
    Call(usize),
    CallIndirect,
    CallImport(Box<ImportCall>),
    Return,
    Allocate(Type),
    Release,
    Append,
    Cast(Type),
    Dim,
    Shape,
    Length,
    Load,
    Store,
    Offset(u32),
    Range(u32),
    /// Without a range, the operands give it.
    Copy(Option<CopyRange>),
    StaticFill(FillRange),
    DynamicFill(ScalarType),
    DmaStart,
    DmaWait,
    /// Without a workload, the operands give it.
    Dispatch(Arc<Site>, Option<[u64; 3]>),
}

/// One way out of a block.
pub struct Edge {
    /// The instruction to go on at.
    pub target: usize,
    /// Each of the target's arguments, and the register that it takes its value from.
    pub moves: Vec<(u32, u32)>,
}

/// A call of a Rust function.
pub struct ImportCall {
    pub name: Arc<str>,
    pub arguments: Vec<Type>,
    pub results: Vec<Type>,
}

impl Program {
    /// The signature of `@main`.
    pub fn signature(&self) -> &Function {
        &self.main.1
    }

    /// Builds every pipeline that a run might need.
    pub fn compile(&self, device: &Device) -> Result<()> {
        let actions = self.routines.iter().flat_map(|routine| &routine.code).map(|instruction| &instruction.action);
        compile_kernels(
            device,
            actions.filter_map(|action| if let Action::Dispatch(site, _) = action { Some(&site.kernel) } else { None }),
        )
    }

    /// Makes sure that `imports` has every function that the program calls, with the right types.
    pub fn check_imports(&self, imports: &[Import]) -> Result<()> {
        for instruction in self.routines.iter().flat_map(|routine| &routine.code) {
            if let Action::CallImport(call) = &instruction.action {
                call.find(imports, &instruction.location)?;
            }
        }
        Ok(())
    }
}

impl ImportCall {
    /// The function to call.
    pub fn find<'a>(&self, imports: &'a [Import], location: &Location) -> Result<&'a Import, Error> {
        let Self { name, arguments, results } = self;
        let fits = |dtypes: &[DType], types: &[Type]| {
            let stored = |ty: &Type| ScalarType::from(ty.element().dtype(false));
            dtypes.iter().map(|&dtype| ScalarType::from(dtype)).eq(types.iter().map(stored))
        };
        let fault = match imports.iter().find(|import| *import.name == **name) {
            Some(import) if fits(&import.arguments, arguments) && fits(&import.results, results) => return Ok(import),
            Some(import) => format!("it is registered as {import:?}"),
            None => "no function of that name is registered; add one with `Options::import`".into(),
        };
        Err(location.invalid(format!("the program calls {name:?}: {arguments:?} -> {results:?}, but {fault}")))
    }
}
