//! What the compiler knows of a device.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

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
    /// The cooperative matrices that kernels may use.
    pub matrices: Vec<MatrixShape>,
    /// How narrow the operands of `f32` contractions may be stored. [`Options::precision`](crate::Options) overrides it.
    pub precision: Precision,
    /// How many loop iterations one invocation may run in all, where the driver silently stops it after that.
    pub loop_budget: Option<u32>,
    /// The kernel parameters that tuning has found to be faster than the defaults.
    pub winners: Winners,
}

/// A kind of square matrix that a subgroup can multiply as a whole, with sums in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixShape {
    /// Its rows and columns: 8 or 16.
    pub side: u32,
    /// Whether the factors are `f16`, and not `f32`.
    pub is_half: bool,
}

/// How exactly an `f32` model is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// As it says.
    #[default]
    F32,
    /// With the weights and other operands of its matrix products and convolutions stored as `f16`, and summed in `f32`.
    F16,
}

/// For each tuned region, by its key, the labels of the candidates that won. A label that no schedule offers is ignored.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Winners(Arc<BTreeMap<u64, Vec<String>>>);

impl Winners {
    /// The labels for the region with this key.
    pub fn get(&self, key: u64) -> &[String] {
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }

    /// Replaces them.
    pub fn set(&mut self, key: u64, labels: Vec<String>) {
        Arc::make_mut(&mut self.0).insert(key, labels);
    }

    /// Each key and its labels.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[String])> {
        self.0.iter().map(|(&key, labels)| (key, labels.as_slice()))
    }
}

impl fmt::Debug for Winners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} regions", self.0.len())
    }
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
            matrices: Vec::new(),
            precision: Precision::F32,
            loop_budget: None,
            winners: Winners::default(),
        }
    }

    /// The same with `precision`, if there is one.
    pub(crate) fn with_precision(&self, precision: Option<Precision>) -> Self {
        Self { precision: precision.unwrap_or(self.precision), ..self.clone() }
    }

    /// How many bindings a tensor of this many bytes takes.
    pub fn bindings_for(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.binding_bytes).max(1)
    }
}
