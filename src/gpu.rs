//! The device that sessions run on.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::hal::{self, Device};
use crate::{DType, DeviceTensor, GpuOptions, Result, Target, Tensor};

/// A device and its queue. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Gpu(pub(crate) Arc<Device>);

impl Gpu {
    /// Opens the strongest adapter. wgpu's `WGPU_BACKEND`, `WGPU_ADAPTER_NAME` and `WGPU_POWER_PREF` apply.
    pub fn new() -> Result<Self> {
        Self::open(&GpuOptions::default())
    }

    /// Opens the adapter that `options` asks for.
    pub fn open(options: &GpuOptions) -> Result<Self> {
        pollster::block_on(Self::open_async(options))
    }

    /// The same as a future.
    pub async fn open_async(options: &GpuOptions) -> Result<Self> {
        let gpu = Self(Arc::new(hal::open(options).await?));
        match gpu.info() {
            info if info.device_type == wgpu::DeviceType::Cpu => log::warn!("using {}, a software adapter", info.name),
            info => log::info!("using {} through {:?}", info.name, info.backend),
        }
        Ok(gpu)
    }

    /// Uses an app's own device, with whatever limits and features it has. Its error handlers are left alone.
    ///
    /// Kernels use cooperative matrices only if the app has enabled `EXPERIMENTAL_COOPERATIVE_MATRIX` itself.
    pub fn from_device(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self(Arc::new(hal::adopt(device, queue)))
    }

    /// The features and limits that an app should ask `adapter` for, to get the fastest kernels.
    pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
        hal::device_descriptor(adapter)
    }

    /// The adapters that could be opened, the preferred one first, or an error that says what to install.
    pub fn adapters() -> Result<Vec<wgpu::AdapterInfo>> {
        Ok(pollster::block_on(hal::adapters())?.iter().map(wgpu::Adapter::get_info).collect())
    }

    /// The same device, compiled for as if it were `target`. Lower limits make small tensors take the paths of large ones.
    pub fn with_target(&self, target: Target) -> Result<Self> {
        Ok(Self(Arc::new(self.0.with_target(target)?)))
    }

    /// The same device, which keeps what it caches on disk in `folder`, or with `None` keeps nothing.
    ///
    /// Otherwise that is the folder in `GRIDLOOM_CACHE`, which may be `off`, or `gridloom` in the user's cache folder.
    /// The driver trusts the pipelines that it finds there, so no other user should be able to write to it.
    #[must_use]
    pub fn with_cache_folder(&self, folder: Option<PathBuf>) -> Self {
        Self(Arc::new(self.0.with_cache_folder(folder)))
    }

    /// A new tensor on the device.
    pub fn zeros(&self, dtype: DType, shape: impl Into<Vec<usize>>) -> Result<DeviceTensor> {
        DeviceTensor::zeros(&self.0, dtype, shape.into())
    }

    /// A copy of `tensor` on the device. To bound staging memory, a large one submits and waits.
    pub fn upload(&self, tensor: &Tensor) -> Result<DeviceTensor> {
        DeviceTensor::upload(&self.0, tensor)
    }

    /// Sees the start of a range of the app's own buffer as a tensor. Its offset and size are in whole 4-byte words.
    ///
    /// A run copies it on the device, so an input needs `COPY_SRC` and an output `COPY_DST`.
    pub fn wrap(
        &self,
        range: wgpu::BufferSlice<'_>,
        dtype: DType,
        shape: impl Into<Vec<usize>>,
    ) -> Result<DeviceTensor> {
        DeviceTensor::wrap(&self.0, range, dtype, shape.into())
    }

    /// What the compiler knows of the device.
    pub fn target(&self) -> &Target {
        &self.0.target
    }

    /// The adapter's name, kind and driver.
    pub fn info(&self) -> wgpu::AdapterInfo {
        self.0.raw.adapter_info()
    }

    /// wgpu's device.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.raw
    }

    /// wgpu's queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.info().name).finish()
    }
}
