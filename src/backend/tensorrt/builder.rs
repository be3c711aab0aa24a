//! Gets a plan for each part of a model: from the cache, or from a child process that builds it.
//! A build takes over a gigabyte that the process would never give back.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

use super::build_child::{BuildRequest, ERROR_PREFIX, PROGRESS_PREFIX};
use super::operators;
use super::runtime::{LoadedPlan, Runtime};
use super::version::Version;
use crate::backend::cuda::Gpu;
use crate::backend::{EngineSettings, Precision};
use crate::error::{Context, Error, Result};
use crate::model::{Cache, Onnx, Sliced, digest};

#[derive(Clone)]
pub struct Builder {
    pub gpu: &'static Gpu,
    pub version: Version,
    pub shim: PathBuf,
    pub cache: Cache,
}

impl Builder {
    pub fn load_parts(
        &self,
        runtime: &Arc<Runtime>,
        sliced: &Sliced,
        settings: &EngineSettings,
    ) -> Result<Vec<LoadedPlan>> {
        let load_part = |(index, part): (usize, &Onnx)| {
            let request = self.request(part, sliced, settings)?;
            let load_cached =
                || self.cache.get(&request.plan_entry).map(|plan| runtime.load(&plan, true, &settings.ledger));
            match load_cached() {
                // Out of memory, say: a new plan would do no better.
                Some(Err(error)) if error.exit_status() == 1 => return Err(error),
                Some(Err(error)) => tracing::warn!("{}: the cached engine will be built again: {error}", settings.name),
                Some(loaded) => return loaded,
                None => {}
            }
            let of_parts = if sliced.parts.len() > 1 {
                format!(" for slice {} of {}", index + 1, sliced.parts.len())
            } else {
                String::new()
            };
            self.build(
                part,
                &request,
                &format!(
                    "{}: building an {} engine{of_parts}",
                    settings.name,
                    if request.fp16 { "FP16" } else { "FP32" }
                ),
            )?;
            let mut plan =
                load_cached().ok_or_else(|| Error::failure("the engine that was just built is not in the cache"))??;
            plan.is_newly_built = true;
            Ok(plan)
        };
        sliced.parts.iter().enumerate().map(load_part).collect()
    }

    fn request(&self, part: &Onnx, sliced: &Sliced, settings: &EngineSettings) -> Result<BuildRequest> {
        let fp16 = settings.precision == Precision::Fp16;
        let boundaries = part.inputs().into_iter().chain(part.outputs()).map(|tensor| tensor.name);
        let half_tensors: Vec<String> = boundaries.filter(|name| fp16 && sliced.carried.contains(name)).collect();
        let machine = format!("{} {}", self.version, self.gpu.description());
        let mut key = digest(&[part.digest(), &machine, &format!("{fp16} {half_tensors:?}")].map(str::as_bytes));
        for plugin in &settings.plugins {
            // One that the system's search finds has no path to read, and goes by its name.
            let content = std::fs::read(plugin).unwrap_or_else(|_| plugin.as_os_str().as_encoded_bytes().to_vec());
            key = digest(&[key.as_bytes(), &content]);
        }
        Ok(BuildRequest {
            device: self.gpu.index,
            shim: self.shim.clone(),
            plugins: settings.plugins.clone(),
            cache: self.cache.clone(),
            plan_entry: format!("engines/{key}.plan"),
            timings_entry: format!("timings/{}.bin", digest(&[machine.as_bytes()])),
            fp16,
            half_tensors,
            // Only 8 has the choice; and plugins may count on being handed cuDNN and cuBLAS.
            without_libraries: self.version.major == 8 && settings.plugins.is_empty(),
        })
    }

    fn build(&self, onnx: &Onnx, request: &BuildRequest, title: &str) -> Result<()> {
        if request.plugins.is_empty() {
            operators::check(onnx, self.version)?;
        }
        tracing::info!("{title}. On a Jetson this takes minutes, once");
        let start = Instant::now();
        let bytes = match self.version.major {
            6 => onnx.with_weights_as_inputs().to_bytes(),
            8 => onnx.with_allowzero_stated().to_bytes(),
            _ => onnx.to_bytes(),
        };
        let built = match run_child(request, &bytes, title) {
            Err(error) if error.exit_status() == 1 && request.without_libraries => {
                tracing::warn!(
                    "{title} again, now with cuDNN and cuBLAS, which take more memory. Without them: {error}"
                );
                run_child(&BuildRequest { without_libraries: false, ..request.clone() }, &bytes, title)
            }
            built => built,
        };
        built.map_err(|error| {
            if error.exit_status() == 2 {
                error.with_remedy(operators::export_remedy(onnx, self.version))
            } else {
                error
            }
        })?;
        tracing::info!("{title}: done in {:.0} s", start.elapsed().as_secs_f64());
        Ok(())
    }
}

fn run_child(request: &BuildRequest, onnx: &[u8], title: &str) -> Result<()> {
    let doing = "cannot run the engine builder";
    let header = serde_json::to_string(request).or_fail(doing)? + "\n";
    let mut child = crate::child::command("build-engine")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::inherit())
        .spawn()
        .or_fail(doing)?;
    let spinner = crate::progress::spinner(title.into());
    if let Some(mut input) = child.stdin.take() {
        // If the child ends early, it says why below.
        input.write_all(header.as_bytes()).and_then(|()| input.write_all(onnx)).ok();
    }
    let mut cause = None;
    for line in
        child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).split(b'\n')).map_while(Result::ok)
    {
        let line = String::from_utf8_lossy(&line);
        if let Some(progress) = line.strip_prefix(PROGRESS_PREFIX) {
            if !crate::progress::is_shown() {
                tracing::info!("{title}: {progress}");
            }
            spinner.set_message(format!("{title}: {progress}"));
        } else if let Some(error) = line.strip_prefix(ERROR_PREFIX) {
            cause = Some(error.to_string());
        } else {
            tracing::debug!("TensorRT: {line}");
        }
    }
    match (child.wait().or_fail(doing)?, cause) {
        (status, _) if status.success() => Ok(()),
        (status, Some(cause)) => Err(Error::from_exit_status(status.code(), cause)),
        (status, None) => Err(Error::failure(format!(
            "the engine builder died ({status}). A build needs up to 2 GB: stop other programs, or add swap"
        ))),
    }
}
