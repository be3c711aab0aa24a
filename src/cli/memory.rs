//! `tasuki memory`

use super::config_source::{CameraUse, ConfigArguments, ConfigSource};
use super::terminal::{say, table};
use crate::error::Result;
use crate::pipeline::{Amount, CameraMemory, Costs, Draft, Loader, MemoryReport};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    arguments.config.run(CameraUse::Optional, |config| weigh(config, arguments))
}

fn weigh(config: &ConfigSource, arguments: &Arguments) -> Result<()> {
    let spec = config.load()?.spec;
    let mut report = Draft::prepare(&Loader::open(&spec)?, &spec, Costs::Cached)?.weigh()?;
    if let Some(cameras) = CameraMemory::measure(&spec) {
        report.add_cameras(cameras);
    }
    if arguments.json { say(serde_json::json!(report)) } else { say(to_text(&report)) }
}

fn figure(mebibytes: f64, is_estimated: bool) -> String {
    format!("{}{mebibytes:.1}", if is_estimated && mebibytes != 0.0 { "~" } else { "" })
}

fn to_text(report: &MemoryReport) -> String {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for model in &report.models {
        let of = |name: &str, value: f64| figure(value, model.estimated.contains(&name));
        let scratch = of("scratch_mb", model.scratch_mb);
        let mut row = vec![model.name.clone(), of("weights_mb", model.weights_mb)];
        row.push(if model.scratch_shared { format!("({scratch})") } else { scratch });
        row.extend([of("io_mb", model.io_mb), of("ram_mb", model.now.ram_mb), of("gpu_mb", model.now.gpu_mb)]);
        row.extend(
            [model.now, model.after_load, model.after_first_inference, model.peak]
                .map(|amount| of("total_mb", amount.total_mb)),
        );
        rows.push(row);
    }
    let mut other = |name: &str, cells: [String; 3]| {
        let blank = || std::iter::repeat_n(String::new(), 3);
        rows.push(std::iter::once(name.to_string()).chain(blank()).chain(cells).chain(blank()).collect());
    };
    let cells = |amount: Amount, [ram, gpu]: [bool; 2]| {
        [
            figure(amount.ram_mb, ram),
            figure(amount.gpu_mb, gpu),
            figure(amount.total_mb, ram && amount.ram_mb > 0.0 || gpu),
        ]
    };
    let process = &report.process;
    let total = process.rss_mb + process.gpu_mb;
    other("shared: context, libraries", cells(report.shared.runtime, [true, true]));
    other("shared: scratch", cells(report.shared.scratch, [true, false]));
    other("unattributed", [String::new(), String::new(), figure(report.unattributed_mb, true)]);
    let is_partial = process.gpu_source == Some("allocations");
    other(
        "the process",
        cells(Amount { ram_mb: process.rss_mb, gpu_mb: process.gpu_mb, total_mb: total }, [false, is_partial]),
    );

    if let Some(cameras) = report.cameras_mb {
        other("cameras, once open", [figure(cameras, true), String::new(), figure(cameras, true)]);
    }

    let headings =
        ["MiB", ">weights", ">scratch", ">in, out", ">RAM", ">GPU", ">total", ">loaded", ">first run", ">peak"];
    let gpu_note = match process.gpu_source {
        None => "",
        Some("allocations") => {
            "\nThe driver does not tell this process's GPU memory (on a Jetson, only to root), so the context's is left out."
        }
        Some("nvmap") => {
            "\nThe process's GPU memory is nvmap's figure. It is the same chips as RAM, and nothing is in both columns."
        }
        Some(_) => "\nThe process's GPU memory is NVML's figure.",
    };
    format!(
        "{}\n\n~ is estimated; the rest is exact. Scratch in brackets is shared, and is not in the model's total.{gpu_note}\n\
         As separate processes, these models would take about {:.0} MiB, not {:.0}.",
        table(&headings, &rows),
        report.separate_processes_mb,
        total + report.cameras_mb.unwrap_or(0.0)
    )
}
