//! Chooses an adapter and opens its device.

use wgpu::{Adapter, Backend, DeviceType, Features};

use super::Device;
use super::capabilities::matrix_shapes;
use crate::{Error, GpuOptions, Result, TargetChoice};

const INSTALL_HINT: &str = "Install your GPU's Vulkan, Metal or DX12 driver. On a machine with no GPU install lavapipe \
    (Debian and Ubuntu: `sudo apt-get install mesa-vulkan-drivers libvulkan1`), and check any WGPU_* and VK_* variables.";

/// The adapters that can run compute shaders, the preferred one first. There is at least one.
pub async fn adapters() -> Result<Vec<Adapter>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let mut adapters = instance.enumerate_adapters(wgpu::Backends::all()).await;
    adapters
        .retain(|adapter| adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS));
    // Many machines with no GPU have Mesa's software OpenGL, which is no stand-in for lavapipe: no test runs on it.
    adapters.retain(|adapter| {
        let info = adapter.get_info();
        (info.backend, info.device_type) != (Backend::Gl, DeviceType::Cpu)
    });
    let save_power = wgpu::PowerPreference::from_env() == Some(wgpu::PowerPreference::LowPower);
    adapters.sort_by_cached_key(|adapter| {
        let info = adapter.get_info();
        let rank = match info.device_type {
            DeviceType::IntegratedGpu if save_power => 0,
            DeviceType::DiscreteGpu => 1,
            DeviceType::IntegratedGpu => 2,
            DeviceType::VirtualGpu | DeviceType::Other => 3,
            DeviceType::Cpu => 4,
        };
        (rank, info.backend == Backend::Gl)
    });
    if adapters.is_empty() {
        return Err(Error::NoAdapter(format!("no GPU adapter was found. {INSTALL_HINT}")));
    }
    Ok(adapters)
}

/// Opens a device of our own.
pub async fn open(options: &GpuOptions) -> Result<Device> {
    let adapters = adapters().await?;
    let wanted = options.adapter.clone().or_else(|| std::env::var("WGPU_ADAPTER_NAME").ok()).unwrap_or_default();
    let names: Vec<_> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    let position = names.iter().position(|name| name.to_lowercase().contains(&wanted.to_lowercase()));
    let position = position
        .ok_or_else(|| Error::NoAdapter(format!("no adapter has {wanted:?} in its name; choose one of {names:?}")))?;
    let descriptor = match options.target {
        TargetChoice::Baseline => wgpu::DeviceDescriptor::default(),
        TargetChoice::Auto | TargetChoice::Gpu => {
            with_matrices(&adapters[position], device_descriptor(&adapters[position]))
        }
    };
    let opened = adapters[position].request_device(&descriptor).await;
    let (device, queue) = opened.map_err(|cause| Error::Device(format!("cannot open {}: {cause}", names[position])))?;
    let mut device = Device::new(device, queue, options.target);
    device.target.matrices = matrix_shapes(&adapters[position], device.raw.features());
    Ok(device)
}

/// Takes an app's device. Only an adapter can list the shapes of cooperative matrices, so it is found again for an app
/// that has enabled them.
pub fn adopt(device: wgpu::Device, queue: wgpu::Queue) -> Device {
    let (info, features) = (device.adapter_info(), device.features());
    let mut device = Device::new(device, queue, TargetChoice::Auto);
    if features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX) {
        let adapter = pollster::block_on(adapters()).into_iter().flatten().find(|adapter| adapter.get_info() == info);
        device.target.matrices = adapter.map_or(Vec::new(), |adapter| matrix_shapes(&adapter, features));
    }
    device
}

/// Adds cooperative matrices to `descriptor`, if the adapter has any that kernels can use.
fn with_matrices(
    adapter: &Adapter,
    mut descriptor: wgpu::DeviceDescriptor<'static>,
) -> wgpu::DeviceDescriptor<'static> {
    if !matrix_shapes(adapter, adapter.features()).is_empty() {
        descriptor.required_features |= Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        // SAFETY: this admits only the one feature. Its ops touch nothing but workgroup memory, at offsets that are
        // aligned and in range by construction, and a session tries them before it relies on them.
        descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    }
    descriptor
}

/// The features and limits that give the fastest kernels on `adapter`.
pub fn device_descriptor(adapter: &Adapter) -> wgpu::DeviceDescriptor<'static> {
    let useful = Features::SUBGROUP
        | Features::SHADER_F16
        | Features::SHADER_F64
        | Features::SHADER_INT64
        | Features::PIPELINE_CACHE
        | Features::TIMESTAMP_QUERY;
    wgpu::DeviceDescriptor {
        required_features: adapter.features() & useful,
        required_limits: adapter.limits(),
        ..Default::default()
    }
}
