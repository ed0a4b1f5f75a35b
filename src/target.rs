//! What the compiler knows of a device.

/// A device's class, limits, features and quirks, as plain data, so that compiling needs no device.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    /// Which family of schedules to use.
    pub class: DeviceClass,
    /// The most bytes in one storage binding: a power of two. A larger tensor spans several.
    pub binding_bytes: u64,
    /// The most storage bindings in one kernel.
    pub bindings: u32,
    /// The most workgroup memory in one kernel.
    pub workgroup_bytes: u32,
    /// The most invocations in one workgroup.
    pub workgroup_size: u32,
    /// The most workgroups along one axis of a dispatch. A larger grid takes several dispatches.
    pub grid_size: u32,
    /// The fewest and the most lanes in a subgroup, if kernels may use subgroup operations.
    pub subgroup_sizes: Option<(u32, u32)>,
    /// Whether kernels may use `f64`.
    pub has_f64: bool,
    /// Whether kernels may use 64-bit integers. `i64` tensors do not depend on it.
    pub has_i64: bool,
    /// Whether kernels may use `pack2x16float` and `unpack2x16float`.
    pub has_f16_packing: bool,
    /// How many loop iterations one invocation may run in all, where the driver silently stops it after that.
    pub loop_budget: Option<u32>,
}

/// The two kinds of device, which want opposite kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceClass {
    /// A real GPU: large workgroups that share tiles through workgroup memory.
    Hardware,
    /// A CPU rasteriser such as lavapipe: one SIMD vector per workgroup, large register tiles and no barriers.
    Software,
}

impl Target {
    /// Hardware schedules within wgpu's default limits, with no optional feature.
    pub fn baseline() -> Self {
        Self {
            class: DeviceClass::Hardware,
            binding_bytes: 128 << 20,
            bindings: 8,
            workgroup_bytes: 16 << 10,
            workgroup_size: 256,
            grid_size: 65_535,
            subgroup_sizes: None,
            has_f64: false,
            has_i64: false,
            has_f16_packing: false,
            loop_budget: None,
        }
    }

    /// How many bindings a tensor of this many bytes takes.
    pub fn bindings_for(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.binding_bytes).max(1)
    }
}
