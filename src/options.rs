//! What a user may choose about the device and about a session.

use std::fmt;
use std::sync::Arc;

use crate::{DType, Tensor};

/// Which device to open, and how to compile for it.
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    /// A part of the adapter's name, in any case. Without it, `WGPU_ADAPTER_NAME` or else the strongest adapter.
    pub adapter: Option<String>,
    /// Which kernels to use on it.
    pub target: TargetChoice,
}

/// Which kernels to use. The adapter's own quirks apply under all three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TargetChoice {
    /// The best for the adapter.
    #[default]
    Auto,
    /// Those for hardware GPUs, even on a software adapter.
    Gpu,
    /// Those for hardware GPUs, on a device with wgpu's default limits and no optional feature.
    Baseline,
}

/// How to compile and run a model.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) dims: Vec<(String, usize)>,
    pub(crate) imports: Vec<Import>,
}

impl Options {
    /// Fixes the size that the model calls `name`. Kernels for known sizes are faster, and run no other size.
    #[must_use]
    pub fn dim(mut self, name: impl Into<String>, size: usize) -> Self {
        let name = name.into();
        self.dims.retain(|(other, _)| *other != name);
        self.dims.push((name, size));
        self
    }

    /// Registers the function that `seq.call_import` calls by `name`, with the element types that it takes and returns.
    ///
    /// A scalar is a tensor of rank 0, and an `index` is an `i64`. An `Err` ends the run with that message.
    #[must_use]
    pub fn import(
        mut self,
        name: impl Into<String>,
        arguments: impl Into<Vec<DType>>,
        results: impl Into<Vec<DType>>,
        function: impl Fn(&[Tensor]) -> ImportResult + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        self.imports.retain(|other| other.name != name);
        self.imports.push(Import {
            name,
            arguments: arguments.into(),
            results: results.into(),
            function: Arc::new(function),
        });
        self
    }
}

/// What a function registered with [`Options::import`] returns.
pub type ImportResult = Result<Vec<Tensor>, Box<dyn std::error::Error + Send + Sync>>;

type ImportFunction = dyn Fn(&[Tensor]) -> ImportResult + Send + Sync;

/// A Rust function that programs may call.
#[derive(Clone)]
pub(crate) struct Import {
    pub name: String,
    pub arguments: Vec<DType>,
    pub results: Vec<DType>,
    pub function: Arc<ImportFunction>,
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?} -> {:?}", self.name, self.arguments, self.results)
    }
}
