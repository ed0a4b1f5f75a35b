//! A device and its queue, with wgpu's errors turned into ours.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use futures::channel::oneshot;
use wgpu::{ErrorFilter, PollType};

use super::image::ImagePipelines;
use super::pipeline_cache::PipelineCache;
use super::transfer::BytePipelines;
use super::{DiskCache, Verdicts, capabilities};
use crate::{Error, Precision, Result, Target, TargetChoice, Winners};

/// A device, and the target that is compiled for on it.
pub struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub target: Target,
    /// Those of `target`, and those that tuning has found since.
    pub winners: Mutex<Winners>,
    /// Whether its cooperative matrices gave right results, once they have been tried.
    pub has_sound_matrices: OnceLock<bool>,
    pub disk: DiskCache,
    pub(super) pipeline_cache: Arc<PipelineCache>,
    /// The bytes that uploads have left in wgpu's staging memory.
    pub(super) staged_bytes: AtomicU64,
    pub(super) byte_pipelines: BytePipelines,
    pub(super) image_pipelines: ImagePipelines,
}

impl Device {
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue, choice: TargetChoice) -> Self {
        let disk = DiskCache::new(DiskCache::default_folder(), &raw.adapter_info());
        let target = Target { winners: Verdicts::read(&disk).winners(), ..capabilities::target(&raw, choice) };
        Self {
            winners: target.winners.clone().into(),
            has_sound_matrices: OnceLock::new(),
            pipeline_cache: PipelineCache::new(disk.clone()).into(),
            disk,
            raw,
            queue,
            target,
            staged_bytes: AtomicU64::new(0),
            byte_pipelines: BytePipelines::default(),
            image_pipelines: ImagePipelines::default(),
        }
    }

    /// The same device under another target, which must ask no more than the device has.
    pub fn with_target(&self, target: Target) -> Result<Self> {
        let device = Self::new(self.raw.clone(), self.queue.clone(), TargetChoice::Auto);
        let most = &device.target;
        let fits = target.binding_bytes.is_power_of_two()
            && (32..=most.binding_bytes).contains(&target.binding_bytes)
            && (1..=most.grid_size).contains(&target.grid_size)
            && target.matrices.iter().all(|shape| self.target.matrices.contains(shape))
            && target.bindings <= most.bindings
            && target.workgroup_bytes <= most.workgroup_bytes
            && target.workgroup_size <= most.workgroup_size;
        if !fits {
            return Err(Error::Device(format!(
                "{target:?} must be within the device's {most:?}, with a power of two from 32 as `binding_bytes`"
            )));
        }
        let (winners, has_sound_matrices) = (target.winners.clone().into(), self.has_sound_matrices.clone());
        Ok(Self {
            target,
            winners,
            has_sound_matrices,
            disk: self.disk.clone(),
            pipeline_cache: self.pipeline_cache.clone(),
            ..device
        })
    }

    /// The same device with its cache files in another folder, or with none.
    pub fn with_cache_folder(&self, folder: Option<PathBuf>) -> Self {
        let device = Self::new(self.raw.clone(), self.queue.clone(), TargetChoice::Auto);
        let disk = DiskCache::new(folder, &self.raw.adapter_info());
        let target = Target { winners: Verdicts::read(&disk).winners(), ..self.target.clone() };
        let winners = target.winners.clone().into();
        Self { target, winners, pipeline_cache: PipelineCache::new(disk.clone()).into(), disk, ..device }
    }

    /// What a new session compiles for.
    pub fn target_for(&self, precision: Option<Precision>) -> Target {
        let mut target = Target { winners: lock(&self.winners).clone(), ..self.target.with_precision(precision) };
        if self.has_sound_matrices.get() == Some(&false) {
            target.matrices.clear();
        }
        target
    }

    /// Runs `work`, and gives any error that wgpu raises meanwhile on this thread as a failure to do `what`.
    pub fn scoped<T>(&self, what: &str, work: impl FnOnce() -> T) -> Result<T> {
        match self.catch(work) {
            (done, None) => Ok(done),
            _ if self.is_lost() => Err(Error::DeviceLost),
            (_, Some(wgpu::Error::OutOfMemory { .. })) => Err(Error::OutOfMemory(what.into())),
            (_, Some(error)) => Err(Error::Device(format!("cannot {what}: {error}"))),
        }
    }

    fn catch<T>(&self, work: impl FnOnce() -> T) -> (T, Option<wgpu::Error>) {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.raw.push_error_scope(filter));
        let done = work();
        // Running out of memory comes first, since it causes the others.
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        (done, errors.into_iter().next())
    }

    /// wgpu tells only the owner's callback. But a lost device alone does not object to a buffer that has no usage.
    fn is_lost(&self) -> bool {
        let usage = wgpu::BufferUsages::empty();
        let invalid = wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
        self.catch(|| self.raw.create_buffer(&invalid)).1.is_none()
    }

    /// Submits what `record` encodes.
    pub fn submit<T>(&self, record: impl FnOnce(&mut wgpu::CommandEncoder) -> T) -> Result<T> {
        self.scoped("submit work to the device", || {
            let mut encoder = self.raw.create_command_encoder(&Default::default());
            let recorded = record(&mut encoder);
            self.staged_bytes.store(0, Ordering::Relaxed);
            self.queue.submit([encoder.finish()]);
            recorded
        })
    }

    /// Notices what work is done, without waiting.
    pub fn poll(&self) -> Result<()> {
        poll(&self.raw, PollType::Poll)
    }

    /// Waits until all submitted work is done.
    pub fn wait(&self) -> Result<()> {
        poll(&self.raw, PollType::wait_indefinitely())
    }

    /// The same without blocking. wgpu notices nothing unless it is polled, so a thread does that.
    pub async fn finished(&self) -> Result<()> {
        let (device, (sender, receiver)) = (self.raw.clone(), oneshot::channel());
        std::thread::Builder::new()
            .spawn(move || sender.send(poll(&device, PollType::wait_indefinitely())))
            .map_err(|cause| Error::Device(format!("cannot start a thread to wait for the device: {cause}")))?;
        receiver.await.unwrap_or(Err(Error::DeviceLost))
    }
}

fn poll(device: &wgpu::Device, how: PollType) -> Result<()> {
    // wgpu panics if the device is lost, and has no way to ask first.
    let polled = catch_unwind(AssertUnwindSafe(|| device.poll(how))).map_err(|_| Error::DeviceLost)?;
    polled.map(drop).map_err(|cause| Error::Device(format!("cannot wait for the device: {cause}")))
}

/// Locks a cache, whose contents stay sound even if another thread panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
