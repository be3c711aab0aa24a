//! USB and other V4L2 cameras, by memory-mapped streaming.

mod capture;
mod modes;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use v4l::Device;
use v4l::capability::Flags;

pub use capture::Capture;
pub use modes::Offer;

use crate::error::{Error, Result, fail};

/// A node that can capture video.
pub struct Found {
    pub path: PathBuf,
    pub name: String,
    /// The error says why it cannot be used.
    pub offers: Result<Vec<Offer>>,
}

pub fn find_cameras() -> Vec<Found> {
    let mut paths: Vec<PathBuf> = v4l::context::enum_devices().iter().map(|node| node.path().into()).collect();
    paths.retain(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"video")));
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    let describe = |path: PathBuf| {
        let name = v4l::context::Node::new(&path).name().unwrap_or_default();
        let offers = guarded(|| open(&path)?.map(|device| modes::offers(&device, None)).transpose()).transpose()?;
        Some(Found { path: stable_path(&path).unwrap_or(path), name, offers })
    };
    paths.into_iter().filter_map(describe).collect()
}

/// The name that still means this camera after it has been unplugged, when its number may change.
pub fn stable_path(path: &Path) -> Option<PathBuf> {
    let node = path.canonicalize().ok().filter(|node| node == path)?;
    Path::new("/dev/v4l/by-id")
        .read_dir()
        .ok()?
        .flatten()
        .map(|link| link.path())
        .find(|link| link.canonicalize().is_ok_and(|target| target == node))
}

/// `None` for a node that is no camera, such as the metadata node that a USB camera also has.
fn open(path: &Path) -> Result<Option<Device>> {
    let device = Device::with_path(path).map_err(explain)?;
    let can_capture =
        device.query_caps().map_err(explain)?.capabilities.contains(Flags::VIDEO_CAPTURE | Flags::STREAMING);
    Ok(can_capture.then_some(device))
}

/// The `v4l` crate panics on a value that it does not know, and on most errors while it stops.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| fail!("its driver gave an answer that cannot be handled. Try it as gst://v4l2src"))
}

fn explain(error: io::Error) -> Error {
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
