//! Standard error, shared between log lines and live bars so that neither tears the other.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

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

pub struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        between_bars(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
