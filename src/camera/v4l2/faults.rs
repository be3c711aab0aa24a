//! What a driver's errors mean to its user.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::io::Errno;

use crate::error::{Error, Result, fail};

/// The `v4l` crate panics on a value that it does not know, and on most errors while it stops.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| fail!("its driver gave an answer that cannot be handled. Try it as gst://v4l2src"))
}

pub fn explain(error: io::Error) -> Error {
    Error::failure(match Errno::from_io_error(&error) {
        Some(Errno::NOENT | Errno::NODEV | Errno::NXIO) => {
            "it is not plugged in. Check the cable; `tasuki devices` lists the cameras".into()
        }
        Some(Errno::BUSY) => "another program is using it. Stop that; `sudo fuser -v /dev/video*` names it".into(),
        Some(Errno::ACCESS | Errno::PERM) => {
            "this user may not open it. Run `sudo usermod -aG video $USER`, and log in again".into()
        }
        Some(Errno::NOSPC) => {
            "the USB bus has no bandwidth left for it. Ask for a smaller size or rate, or move it to another bus".into()
        }
        Some(Errno::NOTTY) => "it is not a video device. `tasuki devices` lists the cameras".into(),
        _ => format!("{error}. See the kernel's log (`dmesg`), and check the cable and the power"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kernel's test driver cannot be made to run out of bandwidth.
    #[test]
    fn no_space_means_usb_bandwidth() {
        assert!(explain(Errno::NOSPC.into()).to_string().contains("USB bus has no bandwidth"));
    }
}
