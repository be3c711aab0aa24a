//! What `plan` says of decoding the cameras' frames, and of the cameras that it leaves out.

use serde_json::{Map, Value, json};

use crate::cli::terminal::{optional, printable, table};
use crate::pipeline::{CameraDecoding, CpuBudget};

const FOR_ANOTHER_MACHINE: &str = "costs from sim_ms may be those of a machine with other cores and decoders";

pub fn to_text(budget: &CpuBudget) -> String {
    let mut lines = Vec::new();
    let left_out: Vec<_> =
        budget.cameras.iter().filter_map(|camera| Some((camera, camera.work.as_ref().err()?))).collect();
    if budget.cameras.iter().any(|camera| camera.work.as_ref().is_ok_and(|work| work.fps > 0.0)) {
        lines.push(summary(budget, left_out.is_empty()));
        let headings = ["camera", "size", ">FPS", ">decoded FPS", ">CPU ms a frame", ">cores"];
        let rows: Vec<_> = budget.cameras.iter().map(row).collect();
        lines.push(format!("\n{}\n", table(&headings, &rows)));
    } else if left_out.is_empty() && !budget.cameras.is_empty() {
        lines.push("Decoding is not counted: a test pattern or a picture needs none, but a real camera does.".into());
    }
    for (camera, reason) in left_out {
        let mut line =
            format!("Decoding is not counted for the camera {}: {}.", camera.name, reason.trim_end_matches('.'));
        if camera.is_mode_assumed {
            line += &format!(" The plan assumes {} at {} FPS.", size(camera), rounded(camera.mode.fps));
        }
        lines.push(printable(&line));
    }
    lines.join("\n").trim_end().into()
}

fn summary(budget: &CpuBudget, is_complete: bool) -> String {
    let cores = budget.available_cores;
    let percent = |needed: f64| needed / cores as f64 * 100.0;
    let mut text = format!(
        "Decoding {} needs {:.1}% of this machine's {cores} CPU {}",
        if is_complete { "the cameras' frames" } else { "the frames of the cameras that are counted" },
        percent(budget.decoding_cores()),
        if cores == 1 { "core" } else { "cores" }
    );
    if budget.inference_cores > 0.0 {
        text += &format!(", and the models need {:.1}%", percent(budget.inference_cores));
    }
    if !budget.is_for_this_machine {
        text += &format!(".\nIt is not counted in the verdict, since {FOR_ANOTHER_MACHINE}");
    }
    text + "."
}

fn size(camera: &CameraDecoding) -> String {
    let [width, height] = camera.mode.size;
    format!("{width} × {height}")
}

fn row(camera: &CameraDecoding) -> Vec<String> {
    let work = camera.work.as_ref().ok();
    let if_known = |text: String| if camera.is_mode_assumed { "-".into() } else { text };
    vec![
        camera.name.clone(),
        if_known(size(camera)),
        if_known(format!("{:.2}", camera.mode.fps)),
        optional(work.map(|work| work.fps), 2),
        optional(work.map(|work| work.frame_seconds * 1e3), 2),
        optional(work.map(|work| work.cores()), 3),
    ]
}

fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

pub fn to_json(budget: &CpuBudget) -> Value {
    let of_camera = |camera: &CameraDecoding| {
        let work = camera.work.as_ref().ok();
        let for_another_machine = (!budget.is_for_this_machine).then_some(FOR_ANOTHER_MACHINE);
        let figures = json!({
            "width": camera.mode.size[0],
            "height": camera.mode.size[1],
            "fps": rounded(camera.mode.fps),
            "assumed": camera.is_mode_assumed,
            "decoded_fps": work.map(|work| rounded(work.fps)),
            "cpu_ms": work.map(|work| rounded(work.frame_seconds * 1e3)),
            "cores": work.map(|work| rounded(work.cores())),
            "not_counted": camera.work.as_ref().err().map(String::as_str).or(for_another_machine),
        });
        (camera.name.clone(), figures)
    };
    json!({
        "cores": rounded(budget.decoding_cores()),
        "inference_cores": rounded(budget.inference_cores),
        "available_cores": budget.available_cores,
        "utilization": rounded(budget.decoding_cores() / budget.available_cores as f64),
        "cameras": budget.cameras.iter().map(of_camera).collect::<Map<_, _>>(),
    })
}
