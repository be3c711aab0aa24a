//! A `ca_file` in the form that GStreamer's network sources take it.

use std::path::Path;

use gstreamer::glib;
use gstreamer::glib::translate::{ToGlibPtr, from_glib_full};

use crate::error::{Result, refuse};

/// The `gio` crate has this as a safe call, but takes longer to build than all of `camera/`.
pub fn load(path: &Path) -> Result<glib::Object> {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    // SAFETY: the path's C string lives until the call has returned, and the place for an error may
    // be null. The result is null, or a GObject whose one reference is ours.
    let database: Option<glib::Object> = unsafe {
        let database = gio_sys::g_tls_file_database_new(absolute.to_glib_none().0, std::ptr::null_mut());
        from_glib_full(database.cast::<glib::gobject_ffi::GObject>())
    };
    let Some(database) = database else {
        refuse!("GLib cannot load {}. Check the file, and run `sudo apt install glib-networking`", path.display())
    };
    Ok(database)
}
