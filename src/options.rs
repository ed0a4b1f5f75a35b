//! What a user may choose about the device and about a session.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{DType, Precision, Tensor};

/// The import that gives a random operator a new key each time that it runs: `(i64) -> i64`, from the node's own seed
/// or else 0.
pub(crate) const RANDOM_KEY: &str = "gridloom.random_key";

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
    imports: Vec<Import>,
    seed: Option<u64>,
    pub(crate) feedback: Vec<Feedback>,
    pub(crate) slice: Option<u32>,
    pub(crate) garbage: bool,
    pub(crate) precision: Option<Precision>,
}

/// An output that is an input of the next run.
#[derive(Clone, Debug)]
pub(crate) struct Feedback {
    pub input: String,
    pub output: String,
    /// The axis along which it grows, if it is a cache.
    pub axis: Option<usize>,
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

    /// Makes the random operators repeatable: sessions with the same seed draw the same values in the same series of
    /// runs. Without it, only the nodes that have a seed of their own do.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// With [`Precision::F16`], gives up some accuracy of an `f32` model for half the weights' memory, and for speed.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = Some(precision);
        self
    }

    /// Feeds `output` back to `input` on the next run, on the device. It starts as zeros, and runs mention neither.
    #[must_use]
    pub fn state(mut self, input: impl Into<String>, output: impl Into<String>) -> Self {
        self.feedback.push(Feedback { input: input.into(), output: output.into(), axis: None });
        self
    }

    /// The same for a state that starts empty and grows along `axis`, such as attention's keys and values.
    ///
    /// Where the model concatenates to `input` to make `output`, a run writes only the new part.
    #[must_use]
    pub fn cache(mut self, input: impl Into<String>, output: impl Into<String>, axis: usize) -> Self {
        self.feedback.push(Feedback { input: input.into(), output: output.into(), axis: Some(axis) });
        self
    }

    /// Cuts each dispatch into slices of at most this many workgroups, so that a step can do a part of a heavy layer.
    #[must_use]
    pub fn slice(mut self, workgroups: u32) -> Self {
        self.slice = Some(workgroups);
        self
    }

    /// Fills each buffer with NaNs when the program allocates it, so that a read of what nothing has written shows.
    /// This is for tests, and slows a run.
    #[must_use]
    pub fn garbage(mut self) -> Self {
        self.garbage = true;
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

    /// The functions that a new session's programs may call.
    pub(crate) fn imports(&self) -> Vec<Import> {
        let (seed, entropy, draws) = (self.seed, RandomState::new().hash_one(0), AtomicU64::new(0));
        let key = move |arguments: &[Tensor]| -> ImportResult {
            let own = u64::from_le_bytes(arguments[0].bytes()[..].try_into()?);
            let seed = seed.unwrap_or(if own == 0 { entropy } else { 0 });
            // The generator asks no more of keys than that they differ. The odd factor keeps nearby seeds' series apart.
            let start = (seed ^ own.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let key = start.wrapping_add(draws.fetch_add(1, Ordering::Relaxed));
            Ok(vec![Tensor::from_bytes(DType::I64, Vec::new(), key.to_le_bytes().to_vec())?])
        };
        self.clone().import(RANDOM_KEY, [DType::I64], [DType::I64], key).imports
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
