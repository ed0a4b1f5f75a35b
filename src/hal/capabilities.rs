//! Describes a device as a [`Target`], with what is known of its driver's quirks.

use wgpu::{Adapter, AdapterInfo, Backend, DeviceType, Features};

use crate::{DeviceClass, MatrixShape, Target, TargetChoice};

/// The first Mesa whose lavapipe is known to run loops to their end.
const FIRST_UNCAPPED_MESA: (u32, u32) = (26, 2);

/// What kernels may assume of `device`.
pub(super) fn target(device: &wgpu::Device, choice: TargetChoice) -> Target {
    let (info, limits, features) = (device.adapter_info(), device.limits(), device.features());
    let baseline = Target { loop_budget: loop_budget(&info.name, &info.driver_info), ..Target::baseline() };
    if choice == TargetChoice::Baseline {
        return baseline;
    }
    let is_software = choice == TargetChoice::Auto && info.device_type == DeviceType::Cpu;
    // Kernels address the bytes of a binding with 32 bits.
    let largest_binding = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).clamp(1, 1 << 31);
    Target {
        class: if is_software { DeviceClass::Software } else { DeviceClass::Hardware },
        binding_bytes: 1 << largest_binding.ilog2(),
        bindings: bindings(&limits),
        workgroup_bytes: limits.max_compute_workgroup_storage_size,
        workgroup_size: limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x),
        grid_size: limits.max_compute_workgroups_per_dimension,
        subgroup_sizes: features.contains(Features::SUBGROUP).then_some(subgroup_sizes(&info)),
        has_f64: features.contains(Features::SHADER_F64),
        has_i64: features.contains(Features::SHADER_INT64),
        // Only lavapipe needs native f16 for it.
        has_f16_packing: !is_lavapipe(&info.name) || features.contains(Features::SHADER_F16),
        ..baseline
    }
}

/// The square cooperative matrices with `f32` sums that a device with `features` has on `adapter`.
pub(super) fn matrix_shapes(adapter: &Adapter, features: Features) -> Vec<MatrixShape> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let info = adapter.get_info();
    // naga cannot write them as HLSL, and wgpu lists them for the Intel and AMD GPUs of older Macs, which lack the units.
    let has_units = info.backend == Backend::Vulkan || is_apple_silicon(&info);
    // So it does for lavapipe on a CPU with vectors of 128 bits, such as Arm's, and panics if they are asked for.
    let is_narrow = is_lavapipe(&info.name) && info.subgroup_min_size < 8;
    if !has_units || is_narrow || !features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SUBGROUP) {
        return Vec::new();
    }
    let is_usable = |shape: &wgpu::CooperativeMatrixProperties| {
        [shape.n_size, shape.k_size] == [shape.m_size; 2]
            && (shape.ab_type == F32 || (shape.ab_type == F16 && features.contains(Features::SHADER_F16)))
            && shape.cr_type == F32
            && !shape.saturating_accumulation
    };
    let usable = adapter.cooperative_matrix_properties().into_iter().filter(is_usable);
    usable.map(|shape| MatrixShape { side: shape.m_size, is_half: shape.ab_type == F16 }).collect()
}

/// Metal counts the parameters' uniform buffer among a kernel's buffers.
fn bindings(limits: &wgpu::Limits) -> u32 {
    let all_kinds =
        limits.max_buffers_and_acceleration_structures_per_shader_stage.min(limits.max_bindings_per_bind_group);
    limits.max_storage_buffers_per_shader_stage.min(all_kinds.saturating_sub(1))
}

/// wgpu gives one wide range for all of Metal, but Apple's own GPUs have 32 lanes.
fn subgroup_sizes(info: &AdapterInfo) -> (u32, u32) {
    if is_apple_silicon(info) { (32, 32) } else { (info.subgroup_min_size, info.subgroup_max_size) }
}

fn is_apple_silicon(info: &AdapterInfo) -> bool {
    info.backend == Backend::Metal && ["Apple M", "Apple A"].iter().any(|family| info.name.starts_with(family))
}

fn is_lavapipe(name: &str) -> bool {
    name.contains("llvmpipe")
}

fn loop_budget(name: &str, driver: &str) -> Option<u32> {
    let version = driver.split_once("Mesa ").and_then(|(_, version)| {
        let mut numbers = version.split(|letter: char| !letter.is_ascii_digit()).map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    (is_lavapipe(name) && version.is_none_or(|version| version < FIRST_UNCAPPED_MESA)).then_some(65_535)
}

#[cfg(test)]
mod tests {
    use super::loop_budget;

    #[test]
    fn lavapipe_keeps_its_loop_budget_unless_its_version_is_known_to_be_safe() {
        let lavapipe = "llvmpipe (LLVM 15.0.6, 256 bits)";
        assert_eq!(loop_budget(lavapipe, "Mesa 22.3.6 (LLVM 15.0.6)"), Some(65_535));
        assert_eq!(loop_budget(lavapipe, "an unknown driver"), Some(65_535));
        assert_eq!(loop_budget(lavapipe, "Mesa 26.2.0-devel (LLVM 21.1.0)"), None);
        assert_eq!(loop_budget("AMD Radeon 780M", "Mesa 22.3.6"), None);
    }
}
