//! The adapter, under each target that a user can choose and under tiny limits.

use std::sync::LazyLock;

use gridloom::{Gpu, GpuOptions, TargetChoice};

pub struct Device {
    pub name: &'static str,
    pub gpu: Gpu,
}

fn open(target: TargetChoice) -> Gpu {
    crate::validation::watch();
    Gpu::open(&GpuOptions { target, ..GpuOptions::default() }).unwrap_or_else(|error| {
        panic!(
            "{error}\nThese tests need a GPU adapter. Without a GPU, install lavapipe (on Debian and Ubuntu, the \
             packages mesa-vulkan-drivers and libvulkan1), or run scripts/test, which does so."
        )
    })
}

/// The same device with limits so low that small tensors need what only huge ones do otherwise.
fn cramped(gpu: &Gpu) -> Gpu {
    let mut target = gpu.target().clone();
    target.binding_bytes = 64 << 10;
    target.bindings = 8;
    target.grid_size = 3;
    target.loop_budget = Some(2048);
    gpu.with_target(target).unwrap()
}

static DEVICES: LazyLock<[Device; 5]> = LazyLock::new(|| {
    let [auto, gpu, baseline] = [TargetChoice::Auto, TargetChoice::Gpu, TargetChoice::Baseline].map(open);
    let (cramped_auto, cramped_baseline) = (cramped(&auto), cramped(&baseline));
    [
        Device { name: "auto", gpu: auto },
        Device { name: "gpu", gpu },
        Device { name: "baseline", gpu: baseline },
        Device { name: "auto with tiny limits", gpu: cramped_auto },
        Device { name: "baseline with tiny limits", gpu: cramped_baseline },
    ]
});

/// Every target.
pub fn devices() -> &'static [Device] {
    &*DEVICES
}

/// The targets with the adapter's own limits: `auto`, `gpu` and `baseline`.
pub fn roomy_devices() -> [&'static Device; 3] {
    std::array::from_fn(|position| &DEVICES[position])
}
