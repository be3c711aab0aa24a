//! `tasuki devices`

use super::terminal::{printable, say};
use crate::backend::Gpu;
use crate::camera::{Offer, find_cameras, has_argus};
use crate::error::Result;
use crate::pipeline::rounded;

pub fn execute() -> Result<()> {
    say("GPUs")?;
    match Gpu::open_all() {
        Ok(gpus) => gpus.iter().try_for_each(|gpu| {
            say(format!("  {}: {}, {} MiB", gpu.index, gpu.description(), gpu.total_memory >> 20))
        })?,
        Err(error) => say(format!("  none: {error}"))?,
    }
    say("Cameras")?;
    let cameras = find_cameras();
    for camera in &cameras {
        say(format!("  {}: {}", camera.path.display(), printable(&camera.name)))?;
        match &camera.offers {
            Ok(offers) => offers
                .chunk_by(|a, b| a.code == b.code && a.mode.size == b.mode.size)
                .try_for_each(|offers| say(modes_line(offers)))?,
            Err(error) => say(format!("    {error}"))?,
        }
    }
    if cameras.is_empty() {
        say("  none under /dev/video*. Network cameras are not searched for: give their rtsp:// or http:// URL")?;
    }
    if has_argus() {
        say("  Argus is installed, so CSI sensors are csi://0, csi://1 and so on")?;
    }
    Ok(())
}

/// For offers that differ only in their rate.
fn modes_line(offers: &[Offer]) -> String {
    let rates: Vec<String> = offers.iter().map(|offer| rounded(offer.mode.fps).to_string()).collect();
    let [width, height] = offers[0].mode.size;
    format!("    {} {width} × {height} at {} FPS", offers[0].format_name(), rates.join(", "))
}
