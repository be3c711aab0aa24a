//! Keeps the totals of zones and lines across restarts, in `totals.json`. The interpreters do the counting: each
//! reads its totals from here once, and afterwards only reports them.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::pipeline::interpreter::{CountsByLabel, PlaceTotals, totals_key};
use crate::util::state_file::{set_aside, write_atomically};
use crate::util::stop::Stop;
use crate::vision::Place;

const VERSION: u32 = 1;
/// The file is on flash, so it is written at most this often, and only when a total has changed.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// The keys are `<model>/zones/<name>` and `<model>/lines/<name>`. Places that the configuration no longer
    /// has are kept, in case they return.
    totals: BTreeMap<String, CountsByLabel>,
    /// The time at which counting began, by the same keys. A file need not have it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    since: BTreeMap<String, String>,
}

pub struct TotalsFile {
    /// Without a path, nothing is written.
    path: Option<PathBuf>,
    latest: Mutex<Stored>,
    /// This is locked while the file is written.
    on_disk: Mutex<Stored>,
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

impl TotalsFile {
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let path = folder.map(|folder| folder.join("totals.json"));
        let stored = path.as_deref().map(read).transpose()?.flatten();
        let stored = stored.unwrap_or(Stored { version: VERSION, totals: BTreeMap::new(), since: BTreeMap::new() });
        Ok(Self { path, latest: Mutex::new(stored.clone()), on_disk: Mutex::new(stored) })
    }

    pub fn stored_for(&self, model: &str) -> PlaceTotals {
        let prefix = format!("{model}/");
        let latest = self.latest.lock();
        latest
            .totals
            .iter()
            .filter_map(|(key, counts)| Some((key.strip_prefix(&prefix)?.into(), counts.clone())))
            .collect()
    }

    pub fn update(&self, model: &str, totals: PlaceTotals) {
        self.latest.lock().totals.extend(totals.into_iter().map(|(key, counts)| (format!("{model}/{key}"), counts)));
    }

    /// Returns when counting began at that place. For a place that has no totals yet, it begins with the first call.
    pub fn since(&self, model: &str, place: &Place) -> Option<String> {
        let key = format!("{model}/{}", totals_key(place));
        let mut latest = self.latest.lock();
        if !latest.totals.contains_key(&key) {
            let now = || humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
            latest.since.entry(key.clone()).or_insert_with(now);
        }
        latest.since.get(&key).cloned()
    }

    /// This is the whole work of the totals' thread. The last save is left to the stop, after the last track has ended.
    pub fn keep_saving(&self, stop: &Stop) {
        let mut was_failing = false;
        while stop.sleep(SAVE_INTERVAL) {
            let saved = self.save();
            if !was_failing && let Err(error) = &saved {
                tracing::warn!("{error}. Counting goes on, and the totals are written when that works");
            }
            was_failing = saved.is_err();
        }
    }

    pub fn save(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let mut on_disk = self.on_disk.lock();
        let latest = self.latest.lock().clone();
        if latest.totals != on_disk.totals {
            let doing = format!("cannot write {}", path.display());
            let json = serde_json::to_vec_pretty(&latest).or_fail(&doing)?;
            write_atomically(path, |file| file.write_all(&json).or_fail(&doing))?;
            *on_disk = latest;
        }
        Ok(())
    }
}
