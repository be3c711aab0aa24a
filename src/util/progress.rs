//! Standard error, shared between log lines and live bars so that neither tears the other.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::hidden()));

/// For the command. A program that uses the library keeps its standard error to itself.
pub fn show_on_terminal() {
    BARS.set_draw_target(ProgressDrawTarget::stderr());
}

/// Bars are drawn only on a terminal.
pub fn is_shown() -> bool {
    !BARS.is_hidden()
}

fn bar(length: Option<u64>, template: &str, message: String) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = BARS.add(length.map_or_else(ProgressBar::no_length, ProgressBar::new));
    bar.with_style(style.progress_chars("=> ")).with_message(message).with_finish(ProgressFinish::AndClear)
}

pub fn download(name: String, bytes: Option<u64>) -> ProgressBar {
    bar(bytes, "{msg} [{wide_bar}] {bytes}/{total_bytes}, {eta} left", name)
}

/// Its length and position are the recording's milliseconds.
pub fn playing() -> ProgressBar {
    bar(None, "{msg} [{wide_bar}] {percent}%, {eta} left", String::new())
}

pub fn spinner(doing: String) -> ProgressBar {
    let spinner = bar(None, "{spinner} {elapsed:>4} {wide_msg}", doing);
    if is_shown() {
        spinner.enable_steady_tick(Duration::from_millis(200));
    }
    spinner
}

pub fn line() -> ProgressBar {
    bar(None, "{wide_msg}", String::new())
}

/// Runs `write` with the bars out of its way.
pub fn between_bars<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}
