//! Keeps the totals of zones and lines across restarts, in one small file.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::model::Model;
use crate::error::{Context, Result};
use crate::state_file::{set_aside, write_atomically};
use crate::vision::{Counts, Place, Shape};

const VERSION: u32 = 1;
/// The file is on flash, and is written only when a total has changed.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// By `<model>/zones/<name>` or `<model>/lines/<name>`, and then by label. Those that the
    /// configuration no longer has are kept, in case they return.
    totals: BTreeMap<String, BTreeMap<Arc<str>, Counts>>,
}

pub struct Totals {
    path: PathBuf,
    on_disk: Stored,
    last_attempt: Instant,
    is_failing: bool,
}

fn key(model: &Model, place: &Place) -> String {
    format!(
        "{}/{}/{}",
        model.name,
        if matches!(place.shape, Shape::Zone { .. }) { "zones" } else { "lines" },
        place.name
    )
}

impl Totals {
    pub fn restore(state_dir: &Path, models: &[Model]) -> Result<Self> {
        let path = state_dir.join("totals.json");
        let stored = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            bytes => {
                let stored =
                    serde_json::from_slice::<Stored>(&bytes.or_refuse(format!("cannot read {}", path.display()))?);
                let stored = stored.ok().filter(|stored| stored.version == VERSION);
                if stored.is_none() {
                    set_aside(&path, "it is damaged, or from a later release, so totals start from 0")?;
                }
                stored
            }
        };
        let on_disk = stored.unwrap_or(Stored { version: VERSION, totals: BTreeMap::new() });
        for model in models {
            for tally in model.progress.lock().counter.iter_mut().flat_map(|counter| &mut counter.tallies) {
                tally.totals = on_disk.totals.get(&key(model, &tally.place)).cloned().unwrap_or_default();
            }
        }
        Ok(Self { path, on_disk, last_attempt: Instant::now(), is_failing: false })
    }

    pub fn save_if_due(&mut self, models: &[Model]) {
        if self.last_attempt.elapsed() >= INTERVAL {
            self.save(models);
        }
    }

    pub fn save(&mut self, models: &[Model]) {
        self.last_attempt = Instant::now();
        let mut now = self.on_disk.clone();
        for model in models {
            let progress = model.progress.lock();
            let counted =
                progress.counter.iter().flat_map(|counter| &counter.tallies).filter(|tally| !tally.totals.is_empty());
            now.totals.extend(counted.map(|tally| (key(model, &tally.place), tally.totals.clone())));
        }
        if now == self.on_disk {
            return;
        }
        let doing = format!("cannot write {}", self.path.display());
        let json = serde_json::to_vec_pretty(&now).or_fail(&doing);
        match json.and_then(|json| write_atomically(&self.path, |file| file.write_all(&json).or_fail(&doing))) {
            Ok(()) => (self.on_disk, self.is_failing) = (now, false),
            Err(_) if std::mem::replace(&mut self.is_failing, true) => {}
            Err(error) => tracing::warn!("{error}. Counting goes on, and the totals are written when that works"),
        }
    }
}
