//! Standard output, which holds only what we print, and standard error, which holds nobody up.

#[allow(unsafe_code)]
mod descriptors;
mod log;
mod output;

pub use log::{LogWriter, exit_now, flush_log, queue_the_log};
pub use output::{is_terminal, print_line, reserve_stdout, terminal_columns, with_real_stdout};
