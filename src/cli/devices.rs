//! `tasuki devices`

use std::path::PathBuf;

use super::terminal::{printable, say};
use crate::backend::Gpu;
use crate::camera::{Offer, find_cameras, has_argus};
use crate::config::Config;
use crate::error::Result;
use crate::pipeline::{Alone, Costs, Draft, Loader};
use crate::telemetry::DiscreteGpus;
use crate::vision::rounded;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also show where this configuration's models would run, and why. That builds and measures them
    config: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    say("GPUs")?;
    match Gpu::survey() {
        Ok(gpus) => gpus.iter().try_for_each(|gpu| {
            let reading = gpu.bus_id.as_deref().and_then(DiscreteGpus::read).unwrap_or_default();
            let facts = [
                Some(format!(
                    "{} MiB{}",
                    gpu.total_memory >> 20,
                    if gpu.integrated { " shared with the CPU" } else { "" }
                )),
                reading.memory_free.map(|free| format!("{} free", free >> 20)),
                reading.load_pct.map(|load| format!("{load}% busy")),
                gpu.bus_id.as_ref().map(|bus_id| format!("at {bus_id}")),
            ];
            say(format!(
                "  {}: {}, {}",
                gpu.index,
                gpu.name,
                facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
            ))
        })?,
        Err(error) => say(format!("  none: {error}"))?,
    }
    if let Some(path) = &arguments.config {
        let spec = Config::load(path)?.spec;
        let loader = Loader::open(&spec)?;
        let draft = Draft::measure(&loader, &spec, None, &Alone, Costs::Cached)?;
        say("Models")?;
        for (model, drafted) in spec.models.iter().zip(&draft.models) {
            say(format!("  {} is on {}", model.name, drafted.placement))?;
        }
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
