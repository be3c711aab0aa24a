//! Keeps the totals of zones and lines across restarts and reloads, in one small file.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::util::state_file::{set_aside, write_atomically};
use crate::util::stop::Stop;
use crate::vision::{Counts, Place, Shape, Tally};

const VERSION: u32 = 1;
/// The file is on flash, and is written only when a total has changed.
const INTERVAL: Duration = Duration::from_secs(5);

type ByLabel = BTreeMap<Arc<str>, Counts>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// By `<model>/zones/<name>` or `<model>/lines/<name>`. Those that the configuration no longer
    /// has are kept, in case they return.
    totals: BTreeMap<String, ByLabel>,
    /// By the same keys, when counting began. The first release neither writes nor reads it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    since: BTreeMap<String, String>,
}

pub struct Totals {
    counted: Mutex<Stored>,
    /// `None` if they are not kept.
    file: Option<Mutex<TotalsFile>>,
}

struct TotalsFile {
    path: PathBuf,
    on_disk: Stored,
    is_failing: bool,
}

fn key(model: &str, place: &Place) -> String {
    let kind = if matches!(place.shape, Shape::Zone { .. }) { "zones" } else { "lines" };
    format!("{model}/{kind}/{}", place.name)
}

fn read(path: &Path) -> Result<Option<Stored>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.or_refuse(format!("cannot read {}", path.display()))?,
    };
    let stored = serde_json::from_slice::<Stored>(&bytes).ok().filter(|stored| stored.version == VERSION);
    if stored.is_none() {
        set_aside(path, "it is damaged, or from a later release, so totals start from 0")?;
    }
    Ok(stored)
}

impl Totals {
    /// Goes on from the totals in that folder, if one is given.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let path = folder.map(|folder| folder.join("totals.json"));
        let stored = path.as_deref().map(read).transpose()?.flatten();
        let stored = stored.unwrap_or(Stored { version: VERSION, totals: BTreeMap::new(), since: BTreeMap::new() });
        let file = path.map(|path| Mutex::new(TotalsFile { path, on_disk: stored.clone(), is_failing: false }));
        Ok(Self { counted: Mutex::new(stored), file })
    }

    pub fn of(&self, model: &str, place: &Place) -> ByLabel {
        self.counted.lock().totals.get(&key(model, place)).cloned().unwrap_or_default()
    }

    /// For a place that has no totals yet, counting begins with the first call.
    pub fn since(&self, model: &str, place: &Place) -> Option<String> {
        let (mut counted, key) = (self.counted.lock(), key(model, place));
        if !counted.totals.contains_key(&key) {
            let now = || humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
            counted.since.entry(key.clone()).or_insert_with(now);
        }
        counted.since.get(&key).cloned()
    }

    pub fn record(&self, model: &str, tallies: &[Tally]) {
        let counted = tallies.iter().filter(|tally| !tally.totals.is_empty());
        self.counted.lock().totals.extend(counted.map(|tally| (key(model, &tally.place), tally.totals.clone())));
    }

    pub fn keep_saving(&self, stop: &Stop) {
        while stop.sleep(INTERVAL) {
            self.save();
        }
    }

    pub fn save(&self) {
        let Some(mut file) = self.file.as_ref().map(Mutex::lock) else { return };
        let now = self.counted.lock().clone();
        if now.totals == file.on_disk.totals {
            return;
        }
        let doing = format!("cannot write {}", file.path.display());
        let json = serde_json::to_vec_pretty(&now).or_fail(&doing);
        let written = json.and_then(|json| write_atomically(&file.path, |file| file.write_all(&json).or_fail(&doing)));
        match &written {
            Ok(()) => file.on_disk = now,
            Err(_) if file.is_failing => {}
            Err(error) => tracing::warn!("{error}. Counting goes on, and the totals are written when that works"),
        }
        file.is_failing = written.is_err();
    }
}
