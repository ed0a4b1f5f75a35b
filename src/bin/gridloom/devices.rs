//! `gridloom devices`

use std::io::{Write, stdout};

use anyhow::Result;
use gridloom::Gpu;
use gridloom::wgpu::DeviceType;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { json }: Args) -> Result<()> {
    let mut adapters = Vec::new();
    for info in Gpu::adapters()? {
        let kind = match info.device_type {
            DeviceType::DiscreteGpu => "discrete GPU",
            DeviceType::IntegratedGpu => "integrated GPU",
            DeviceType::VirtualGpu => "virtual GPU",
            DeviceType::Cpu => "software",
            DeviceType::Other => "other",
        };
        let driver = format!("{} {}", info.driver, info.driver_info);
        let (name, backend, driver) = (info.name, format!("{:?}", info.backend), driver.trim());
        match json {
            true => adapters.push(json!({ "name": name, "kind": kind, "backend": backend, "driver": driver })),
            false => writeln!(stdout(), "{name}: {kind}, {backend}, {driver}")?,
        }
    }
    if json {
        writeln!(stdout(), "{}", json!({ "adapters": adapters }))?;
    }
    Ok(())
}
