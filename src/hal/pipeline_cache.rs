//! The driver's compiled pipelines, kept on disk where wgpu has a pipeline cache.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::{Device, DiskCache, lock};

const FILE: &str = "pipelines";

/// A driver's cache only grows and cannot be trimmed, so one that is larger than this starts again from nothing.
const LARGEST: usize = 64 << 20;

/// Saving copies the whole cache, so it waits until the driver has worked this long, or else until the device closes.
const WORTH_SAVING: Duration = Duration::from_millis(250);

pub(super) struct PipelineCache {
    disk: DiskCache,
    /// Loaded when the first pipeline is built.
    raw: OnceLock<Option<wgpu::PipelineCache>>,
    /// The time spent on pipelines since the last save.
    unsaved: Mutex<Duration>,
}

impl PipelineCache {
    pub fn new(disk: DiskCache) -> Self {
        Self { disk, raw: OnceLock::new(), unsaved: Mutex::default() }
    }

    /// Calls `build` with the cache, if the device has one.
    pub fn with<T>(&self, device: &Device, build: impl FnOnce(Option<&wgpu::PipelineCache>) -> T) -> T {
        let (raw, start) = (self.raw.get_or_init(|| self.load(device)), Instant::now());
        let built = build(raw.as_ref());
        *lock(&self.unsaved) += start.elapsed();
        built
    }

    fn load(&self, device: &Device) -> Option<wgpu::PipelineCache> {
        self.disk.path(FILE).filter(|_| device.raw.features().contains(wgpu::Features::PIPELINE_CACHE))?;
        let data = self.disk.read(FILE).filter(|data| !data.is_empty());
        let descriptor =
            wgpu::PipelineCacheDescriptor { label: Some("gridloom"), data: data.as_deref(), fallback: true };
        // SAFETY: the data must come from `get_data`. `save` writes nothing else to this file, and its checksum and
        // its first line have shown that it is whole and is this adapter's.
        let create = || unsafe { device.raw.create_pipeline_cache(&descriptor) };
        device.scoped("load the pipeline cache", create).inspect_err(|error| log::warn!("{error}")).ok()
    }

    /// Saves it if the pipelines built since the last time took longer than `least`.
    fn save(&self, least: Duration) {
        let mut unsaved = lock(&self.unsaved);
        let Some(raw) = self.raw.get().and_then(Option::as_ref).filter(|_| *unsaved > least) else { return };
        *unsaved = Duration::ZERO;
        let data = raw.get_data().filter(|data| data.len() <= LARGEST).unwrap_or_default();
        if self.disk.read(FILE).as_ref() != Some(&data)
            && let Err(error) = self.disk.write(FILE, &data)
        {
            log::warn!("the pipeline cache is not saved: {error}");
        }
    }
}

impl Drop for PipelineCache {
    fn drop(&mut self) {
        self.save(Duration::ZERO);
    }
}

impl Device {
    /// Ends a batch of new pipelines.
    pub fn save_pipelines(&self) {
        self.pipeline_cache.save(WORTH_SAVING);
    }
}
