//! Watches what a thread asks of wgpu, which logs each call.

use std::cell::RefCell;
use std::sync::Once;

/// The calls that make something on the device.
pub const CREATION: &[&str] = &[
    "Device::create_buffer",
    "Device::create_bind_group",
    "Device::create_compute_pipeline",
    "Device::create_render_pipeline",
];
/// The calls that move bytes between the host and the device.
pub const TRANSFER: &[&str] =
    &["Queue::write_buffer", "Buffer::map_async", "Buffer::get_mapped_range", "Buffer::unmap"];
/// The calls that are the app's alone to make in a frame.
pub const SCHEDULING: &[&str] = &["Queue::submit", "Device::poll"];
pub const COPY: &[&str] = &["CommandEncoder::copy_buffer_to_buffer"];

thread_local! {
    static WATCHED: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

fn note(record: &log::Record<'_>) {
    if record.target().starts_with("wgpu_core") {
        // A thread that is ending may have dropped its list already.
        _ = WATCHED
            .try_with(|lines| lines.borrow_mut().iter_mut().for_each(|lines| lines.push(record.args().to_string())));
    }
}

pub struct Calls(Vec<String>);

impl Calls {
    pub fn during(work: impl FnOnce()) -> Self {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(|| crate::validation::observe(log::LevelFilter::Trace, note));
        WATCHED.set(Some(Vec::new()));
        work();
        Self(WATCHED.take().unwrap())
    }

    /// The log's line for each call that has one of these names.
    pub fn of(&self, names: &[&str]) -> Vec<&str> {
        self.0.iter().map(String::as_str).filter(|line| names.iter().any(|name| line.starts_with(name))).collect()
    }

    #[track_caller]
    pub fn assert_none(&self, names: &[&str]) {
        assert_eq!(self.of(names).first(), None);
    }
}
