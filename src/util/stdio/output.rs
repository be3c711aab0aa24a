//! NVIDIA's camera and decoder print to descriptor 1, in the middle of whatever else is there. So
//! we print to a copy of it, and point the descriptor itself somewhere else.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::descriptors::redirect;

#[expect(clippy::disallowed_methods, reason = "this is the one copy")]
static STDOUT: LazyLock<Option<File>> =
    LazyLock::new(|| io::stdout().as_fd().try_clone_to_owned().ok().map(File::from));

/// What libraries print goes to standard error if `is_verbose`, and otherwise nowhere: Argus has
/// thirty lines for every attempt to open a camera, and the log is on flash.
pub fn reserve_stdout(is_verbose: bool) {
    // This is worked out once, from descriptor 1.
    console::colors_enabled();
    let elsewhere = if is_verbose {
        io::stderr().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::options().write(true).open("/dev/null")
    };
    if let (Some(_), Ok(elsewhere)) = (&*STDOUT, elsewhere) {
        redirect(libc::STDOUT_FILENO, &elsewhere);
    }
}

/// Keeps an argument such as `--record /dev/stdout` meaning what the user meant.
pub fn with_real_stdout(argument: OsString) -> OsString {
    let before = argument.to_str().and_then(|text| text.strip_suffix("/dev/stdout"));
    match (before, &*STDOUT) {
        (Some(before), Some(stdout)) if before.is_empty() || before.ends_with('=') => {
            format!("{before}/proc/self/fd/{}", stdout.as_raw_fd()).into()
        }
        _ => argument,
    }
}

pub fn print_line(line: &str) -> io::Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let mut stdout = STDOUT.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
    let _writing = ONE_AT_A_TIME.lock();
    stdout.write_all(format!("{line}\n").as_bytes())
}

pub fn is_terminal() -> bool {
    STDOUT.as_ref().is_some_and(IsTerminal::is_terminal)
}

pub fn terminal_columns() -> Option<usize> {
    let stdout = STDOUT.as_ref()?;
    let terminal = console::Term::read_write_pair(stdout.try_clone().ok()?, stdout.try_clone().ok()?);
    terminal.size_checked().map(|(_, columns)| columns.into())
}
