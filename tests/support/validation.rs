//! Fails the tests on any error that Vulkan's validation layer reports. `WGPU_VALIDATION=1` asks for the layer.

use std::io::Write;
use std::sync::{Once, RwLock};

use log::{Level, LevelFilter, Log, Metadata, Record};

/// A process has one logger, which hands each record to all of these.
struct Observers(RwLock<Vec<fn(&Record<'_>)>>);

impl Log for Observers {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("wgpu")
    }

    fn log(&self, record: &Record<'_>) {
        self.0.read().unwrap().iter().for_each(|observer| observer(record));
    }

    fn flush(&self) {}
}

/// Shows `observer` what is logged from now on, down to `level` at least.
pub fn observe(level: LevelFilter, observer: fn(&Record<'_>)) {
    static OBSERVERS: Observers = Observers(RwLock::new(Vec::new()));
    let mut observers = OBSERVERS.0.write().unwrap();
    if observers.is_empty() {
        log::set_logger(&OBSERVERS).unwrap();
    }
    observers.push(observer);
    log::set_max_level(level.max(log::max_level()));
}

fn stop_at_error(record: &Record<'_>) {
    let message = if record.target() == "wgpu_hal::vulkan::instance" { record.args().to_string() } else { return };
    let is_error = record.level() == Level::Error && message.starts_with("VALIDATION");
    if is_error || message.contains("unable to find layer") {
        // wgpu catches a panic here, and the test harness would keep back what `eprintln!` writes.
        _ = writeln!(std::io::stderr(), "\nin {}: {message}", std::thread::current().name().unwrap_or("a thread"));
        std::process::exit(1);
    }
}

/// Call it before opening a device.
pub fn watch() {
    static STARTED: Once = Once::new();
    if std::env::var_os("WGPU_VALIDATION").is_some_and(|value| value != "0") {
        // wgpu says only at this level that the layer is missing.
        STARTED.call_once(|| observe(LevelFilter::Debug, stop_at_error));
    }
}
