//! `tasuki init`

use std::io::Write;
use std::path::PathBuf;

use super::terminal::say;
use crate::backend::Gpu;
use crate::camera::{find_cameras, has_argus};
use crate::error::{Context, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write, or - for standard output
    #[arg(default_value = "tasuki.toml")]
    config: PathBuf,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let gpu = Gpu::survey().ok().and_then(|gpus| gpus.into_iter().next()).map(|gpu| gpu.name);
    let text = crate::config::starter(gpu.as_deref(), &find_cameras(), has_argus());
    if arguments.config.as_os_str() == "-" {
        return say(text.trim_end());
    }
    let path = arguments.config.display();
    let written = std::fs::File::create_new(&arguments.config).and_then(|mut file| file.write_all(text.as_bytes()));
    written
        .or_refuse(format!("cannot write {path}"))
        .map_err(|error| error.with_remedy("Name another file; one that exists is never replaced"))?;
    say(format!(
        "Wrote {path}. It has a heavy model beside a light one: try `tasuki plan {path}`, and then `tasuki run {path}`."
    ))
}
