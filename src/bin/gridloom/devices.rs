//! `gridloom devices`

use std::io::{Write, stdout};

use anyhow::Result;
use gridloom::Gpu;
use gridloom::wgpu::DeviceType;

pub fn run() -> Result<()> {
    for info in Gpu::adapters()? {
        let kind = match info.device_type {
            DeviceType::DiscreteGpu => "discrete GPU",
            DeviceType::IntegratedGpu => "integrated GPU",
            DeviceType::VirtualGpu => "virtual GPU",
            DeviceType::Cpu => "software",
            DeviceType::Other => "other",
        };
        let driver = format!("{} {}", info.driver, info.driver_info);
        writeln!(stdout(), "{}: {kind}, {:?}, {}", info.name, info.backend, driver.trim())?;
    }
    Ok(())
}
