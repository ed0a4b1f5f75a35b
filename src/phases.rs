//! The compiler's phases, in order.

use std::time::Instant;

use crate::ir::{self, Module};
use crate::{Result, Target, lower_to_wgsl, passes, sequencer};

/// How far a program has been compiled. Each phase is IR that prints, parses and runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Tensor ops, as the model gives them.
    Import,
    /// Tensor ops, inlined and simplified.
    Optimized,
    /// Tensor ops in fused regions.
    Dispatch,
    /// Kernels, dispatched on tensors.
    Kernels,
    /// Kernels, and a host program on buffers.
    Sequencer,
}

type Step = fn(&mut Module, &Target) -> Result<()>;

/// What leads to each phase. A step leaves alone what is already past it, so any phase can be compiled again.
const STEPS: &[(Phase, Step)] = &[
    (Phase::Optimized, |module, _| passes::optimize(module)),
    (Phase::Dispatch, passes::form_dispatches),
    (Phase::Kernels, lower_to_wgsl::schedule),
    (Phase::Sequencer, bufferize),
];

fn bufferize(module: &mut Module, _: &Target) -> Result<()> {
    sequencer::bufferize(module)?;
    passes::canonicalize(module);
    passes::cse(module);
    Ok(())
}

/// Compiles `module` up to and including `last`.
pub fn lower(module: &mut Module, target: &Target, last: Phase) -> Result<()> {
    for (phase, step) in STEPS.iter().filter(|(phase, _)| *phase <= last) {
        let start = Instant::now();
        step(module, target)?;
        log::debug!("{phase:?} took {:.1?}", start.elapsed());
        if cfg!(debug_assertions) {
            ir::verify(module)?;
        }
    }
    Ok(())
}
