//! `--record`: each model's memory and rate at every reading of telemetry, as a row of CSV.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::csv_rows::CsvRows;
use super::line_writer::LineWriter;
use super::outlet::Outlet;
use super::status::TelemetryMessage;
use crate::error::{Context, Result};
use crate::util::supervisor::Supervisor;

pub struct CsvRecord {
    writer: LineWriter,
    rows: Mutex<CsvRows>,
}

impl CsvRecord {
    pub fn create(path: &Path, supervisor: &Supervisor) -> Result<Self> {
        let mut file = File::create(path).or_refuse(format!("cannot write {}", path.display()))?;
        let write = move |row: Option<&str>| row.map_or(Ok(()), |row| file.write_all(format!("{row}\n").as_bytes()));
        Ok(Self { writer: LineWriter::start("the record", supervisor, write)?, rows: Mutex::default() })
    }
}

impl Outlet for CsvRecord {
    fn take_telemetry(&self, message: &TelemetryMessage) {
        self.writer.send(self.rows.lock().row(&recorded_figures(message)).into());
    }

    fn close(&self, deadline: Instant) -> Result<()> {
        self.writer.close(deadline)
    }
}

fn recorded_figures(message: &TelemetryMessage) -> Value {
    let TelemetryMessage { header, reading, status, memory, .. } = message;
    let models = memory.models.iter().map(|memory| {
        let fps = status.models.iter().find(|model| model.name == memory.name).map(|model| model.figures.fps);
        let figures = json!({
            "fps": fps, "weights_mb": memory.weights_mb, "scratch_mb": memory.scratch_mb, "io_mb": memory.io_mb,
            "ram_mb": memory.now.ram_mb, "gpu_mb": memory.now.gpu_mb, "total_mb": memory.now.total_mb,
        });
        (memory.name.clone(), figures)
    });
    json!({
        "time": header.time, "models": models.collect::<Map<_, _>>(), "shared": memory.shared.all,
        "unattributed_mb": memory.unattributed_mb,
        "process": {"rss_mb": memory.process.rss_mb, "gpu_mb": memory.process.gpu_mb},
        "ram_used_mb": reading.ram_used_mb, "swap_used_mb": reading.swap_used_mb, "gpu_load_pct": reading.gpu_load_pct,
        "hottest_c": reading.hottest().map(|(_, degrees)| degrees),
    })
}
