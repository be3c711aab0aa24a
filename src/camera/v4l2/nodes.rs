//! The video nodes in `/dev`, and their lasting names.

use std::path::{Path, PathBuf};

use v4l::Device;
use v4l::capability::Flags;

use super::faults::{explain, guarded};
use super::modes::{Offer, offers as offers_of};
use crate::error::Result;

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
        let offers = guarded(|| open(&path)?.map(|device| offers_of(&device, None)).transpose()).transpose()?;
        Some(Found { path: stable_path(&path).unwrap_or(path), name, offers })
    };
    paths.into_iter().filter_map(describe).collect()
}

/// The name that still means this camera after it has been unplugged, when its number may change.
/// `None` if `path` is a link already, or has no such name.
pub fn stable_path(path: &Path) -> Option<PathBuf> {
    stable_path_under(Path::new("/"), path)
}

fn stable_path_under(root: &Path, path: &Path) -> Option<PathBuf> {
    let node = path.canonicalize().ok().filter(|node| node == path)?;
    let link_in = |folder: &str| {
        let links = root.join("dev/v4l").join(folder).read_dir().ok()?.flatten().map(|link| link.path());
        links.filter(|link| link.canonicalize().is_ok_and(|target| target == node)).min()
    };
    // Twins share one link by id, which leads to whichever came last. Only their ports tell them
    // apart, and the twin of a camera with no serial number may be plugged in later.
    let nodes = root.join("sys/class/video4linux");
    let is_unique = match UsbIdentity::of(&nodes.join(node.file_name()?)) {
        Some(own) => !own.serial.is_empty() && !own.has_twin_in(&nodes),
        None => true,
    };
    if is_unique { link_in("by-id").or_else(|| link_in("by-path")) } else { link_in("by-path") }
}

struct UsbIdentity {
    /// The device's folder in sysfs, which all its nodes share.
    device: PathBuf,
    model: [String; 2],
    serial: String,
}

impl UsbIdentity {
    /// `node` is a folder in `/sys/class/video4linux`.
    fn of(node: &Path) -> Option<Self> {
        let device = node.join("device").canonicalize().ok()?.parent()?.to_path_buf();
        let read = |name: &str| std::fs::read_to_string(device.join(name)).ok();
        Some(Self {
            model: [read("idVendor")?, read("idProduct")?],
            serial: read("serial").unwrap_or_default(),
            device,
        })
    }

    fn has_twin_in(&self, nodes: &Path) -> bool {
        let mut all = nodes.read_dir().into_iter().flatten().flatten().filter_map(|node| Self::of(&node.path()));
        all.any(|other| other.device != self.device && other.model == self.model && other.serial == self.serial)
    }
}

/// `None` for a node that is no camera, such as the metadata node that a USB camera also has.
pub fn open(path: &Path) -> Result<Option<Device>> {
    let device = Device::with_path(path).map_err(explain)?;
    let can_capture =
        device.query_caps().map_err(explain)?.capabilities.contains(Flags::VIDEO_CAPTURE | Flags::STREAMING);
    Ok(can_capture.then_some(device))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// As udev does it: the camera that comes last takes the link by id.
    fn plug_in(root: &Path, number: usize, serial: Option<&str>) -> PathBuf {
        let device = root.join(format!("sys/usb/1-{number}"));
        let class = root.join(format!("sys/class/video4linux/video{number}"));
        for folder in [&device.join("interface"), &class, &root.join("dev/v4l/by-id"), &root.join("dev/v4l/by-path")] {
            std::fs::create_dir_all(folder).unwrap();
        }
        for (name, value) in [("idVendor", Some("046d")), ("idProduct", Some("0825")), ("serial", serial)] {
            if let Some(value) = value {
                std::fs::write(device.join(name), value).unwrap();
            }
        }
        symlink(device.join("interface"), class.join("device")).unwrap();
        let node = root.join(format!("dev/video{number}"));
        std::fs::write(&node, "").unwrap();
        let by_id = root.join(format!("dev/v4l/by-id/cam{}", serial.unwrap_or("")));
        std::fs::remove_file(&by_id).ok();
        symlink(&node, by_id).unwrap();
        symlink(&node, root.join(format!("dev/v4l/by-path/port{number}"))).unwrap();
        node
    }

    #[test]
    fn twin_cameras_are_told_apart_by_their_ports() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let serials = [Some("A"), Some("B"), Some("B"), None];
        let nodes: Vec<PathBuf> = (0..).zip(serials).map(|(number, serial)| plug_in(&root, number, serial)).collect();
        let names: Vec<PathBuf> = nodes.iter().map(|node| stable_path_under(&root, node).unwrap()).collect();
        let expected = ["by-id/camA", "by-path/port1", "by-path/port2", "by-path/port3"];
        assert_eq!(names, expected.map(|name| root.join("dev/v4l").join(name)));
    }
}
