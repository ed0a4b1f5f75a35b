//! The weights and the kernels that a model's programs share on one device.

use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;

use super::kernel::Kernel;
use crate::Result;
use crate::hal::{Buffer, Device, lock};
use crate::ir::eval::Evaluator;
use crate::ir::{Fingerprint, Module, Op, Value};

/// What programs have put on a device. Each thing lives for as long as some program uses it.
pub struct Residents {
    pub(super) device: Arc<Device>,
    kernels: Shared<Kernel>,
    constants: Shared<Buffer>,
}

impl Residents {
    pub fn new(device: Arc<Device>) -> Self {
        Self { device, kernels: Shared(Mutex::default()), constants: Shared(Mutex::default()) }
    }

    /// The number of pipelines that have been built.
    pub fn pipelines(&self) -> usize {
        self.kernels.all().filter(|kernel| kernel.is_compiled()).count()
    }

    /// The device memory that constants take.
    pub fn constant_bytes(&self) -> u64 {
        self.constants.all().map(|buffer| buffer.bytes()).sum()
    }

    /// Drops the fingerprints of what no program uses any more.
    pub(super) fn sweep(&self) {
        self.kernels.sweep();
        self.constants.sweep();
    }

    pub(super) fn kernel(&self, module: &Arc<Module>, entry: Op) -> Result<Arc<Kernel>> {
        self.kernels.get_or_make(Fingerprint::of_op(module, entry), || Ok(Kernel::new(module.clone(), entry)))
    }

    /// The buffer of the `seq.constant` `op`.
    pub(super) fn constant(&self, module: &Module, op: Op) -> Result<Arc<Buffer>> {
        let (value, location): (Value, _) = (module[op].operands[0], &module[op].location);
        let ty = module.ty(value);
        if ty.static_shape().is_none() || ty.is_too_large() {
            return Err(location.limit(format!("a constant needs known sizes and at most 2^31 elements, unlike {ty}")));
        }
        self.constants.get_or_make(Fingerprint::of_constant(module, value), || {
            let buffer = self.device.buffer(ty.static_bytes().unwrap_or_default())?;
            Evaluator::new(module)
                .stream_constant(value, |offset, part| self.device.upload_at(&buffer, offset, part))?;
            Ok(buffer)
        })
    }
}

struct Shared<T>(Mutex<FxHashMap<Fingerprint, Weak<T>>>);

impl<T> Shared<T> {
    /// Makes a new thing outside the lock, so that many can be made at once.
    fn get_or_make(&self, key: Fingerprint, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(found) = lock(&self.0).get(&key).and_then(Weak::upgrade) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        let mut table = lock(&self.0);
        let slot = table.entry(key).or_default();
        Ok(slot.upgrade().unwrap_or_else(|| {
            *slot = Arc::downgrade(&made);
            made
        }))
    }

    fn all(&self) -> impl Iterator<Item = Arc<T>> {
        lock(&self.0).values().filter_map(Weak::upgrade).collect::<Vec<_>>().into_iter()
    }

    fn sweep(&self) {
        lock(&self.0).retain(|_, thing| thing.strong_count() > 0);
    }
}
