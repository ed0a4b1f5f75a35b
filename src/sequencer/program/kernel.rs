//! Kernels, which are compiled on first use, and the places that dispatch them.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::Result;
use crate::hal::{Device, Pipeline};
use crate::ir::{Access, EntryPoint, Location, Module, Op, Type};
use crate::lower_to_wgsl::{ShaderBinding, to_naga};

/// A kernel that stands for all that are equal to it.
pub struct Kernel {
    module: Arc<Module>,
    entry: Op,
    compiled: OnceLock<Compiled>,
}

/// A kernel's pipeline, and how to bind it.
pub struct Compiled {
    pub pipeline: Pipeline,
    pub bindings: Vec<ShaderBinding>,
    pub assertions: Vec<String>,
}

impl Kernel {
    pub fn new(module: Arc<Module>, entry: Op) -> Self {
        Self { module, entry, compiled: OnceLock::new() }
    }

    pub fn is_compiled(&self) -> bool {
        self.compiled.get().is_some()
    }

    /// Compiles it unless that is done.
    pub fn compile(&self, device: &Device) -> Result<&Compiled> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let shader = to_naga(&self.module, self.entry, &device.target)?;
        let pieces = |binding: &ShaderBinding| {
            std::iter::repeat_n(binding.access == Access::Write, binding.bound_pieces(0).len())
        };
        let status = (!shader.assertions.is_empty()).then_some(true);
        let written: Vec<_> = shader.bindings.iter().flat_map(pieces).chain(status).collect();
        let source = wgpu::ShaderSource::Naga(Cow::Owned(shader.module));
        let pipeline = device.pipeline(&shader.name, source, &written, shader.trusted, shader.skips_bounds_checks)?;
        Ok(self.compiled.get_or_init(|| Compiled {
            pipeline,
            bindings: shader.bindings,
            assertions: shader.assertions,
        }))
    }
}

/// Builds the pipelines of those `kernels` that have none, in parallel.
pub fn compile_kernels<'k>(device: &Device, kernels: impl Iterator<Item = &'k Arc<Kernel>>) -> Result<()> {
    let mut seen = FxHashSet::default();
    let new: Vec<_> = kernels.filter(|kernel| !kernel.is_compiled() && seen.insert(Arc::as_ptr(kernel))).collect();
    new.par_iter().with_max_len(1).try_for_each(|kernel| kernel.compile(device).map(drop))?;
    device.save_pipelines();
    Ok(())
}

/// A place in the program that dispatches a kernel.
pub struct Site {
    pub kernel: Arc<Kernel>,
    pub entry: Arc<EntryPoint>,
    /// The types of the kernel's bindings, and then of its parameters.
    pub arguments: Vec<Type>,
    pub location: Location,
    /// Where each of its assertions comes from. The kernel that stands for this one may come from elsewhere.
    pub assertions: Vec<Location>,
}
