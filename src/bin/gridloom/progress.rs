//! Progress on standard error. It shows only on a terminal, and leaves nothing behind.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar of `steps` steps, or a spinner for work that cannot be counted. Dropping it clears it.
pub fn bar(what: &str, steps: Option<usize>) -> ProgressBar {
    // Lines of the log would tear it.
    if log::max_level() != log::LevelFilter::Off {
        return ProgressBar::hidden();
    }
    let (bar, template) = match steps {
        Some(steps) => (ProgressBar::new(steps as u64), "{msg} {wide_bar} {pos}/{len} {elapsed}"),
        None => (ProgressBar::new_spinner(), "{msg} {spinner} {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = bar.with_style(style).with_message(what.to_owned()).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// Does `work` behind a spinner.
pub fn during<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let (_spinner, start) = (bar(what, None), Instant::now());
    let outcome = work();
    log::info!("{what} took {:.1?}", start.elapsed());
    outcome
}
