//! Fails the tests on any error that Vulkan's validation layer reports. `WGPU_VALIDATION=1` asks for the layer.

use log::{Level, LevelFilter, Log, Metadata, Record};

struct Watcher;

impl Log for Watcher {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "wgpu_hal::vulkan::instance"
    }

    fn log(&self, record: &Record<'_>) {
        let message = if self.enabled(record.metadata()) { record.args().to_string() } else { return };
        let is_error = record.level() == Level::Error && message.starts_with("VALIDATION");
        if is_error || message.contains("unable to find layer") {
            // wgpu catches a panic here, and the test harness would keep back what `eprintln!` writes.
            let test = std::thread::current().name().unwrap_or("a thread").to_owned();
            _ = std::io::Write::write_all(&mut std::io::stderr(), format!("\nin {test}: {message}\n").as_bytes());
            std::process::exit(1);
        }
    }

    fn flush(&self) {}
}

/// Call it before opening a device.
pub fn watch() {
    if std::env::var_os("WGPU_VALIDATION").is_some_and(|value| value != "0") && log::set_logger(&Watcher).is_ok() {
        // wgpu says only at this level that the layer is missing.
        log::set_max_level(LevelFilter::Debug);
    }
}
