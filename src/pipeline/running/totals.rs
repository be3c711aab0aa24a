//! Keeps the totals of zones and lines across restarts, in `totals.json`. The interpreters do the counting: each
//! reads its totals from here once, and afterwards only reports them.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::pipeline::interpreter::{CountsByLabel, PlaceTotals, totals_key};
use crate::util::state_file::{read_if_present, set_aside, write_atomically};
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
    /// These are the totals that the file had when it was opened.
    at_start: BTreeMap<String, CountsByLabel>,
    closing: Stop,
    /// This is `None` until the save after `close` has ended.
    last_save: Mutex<Option<Result<()>>>,
    last_save_ended: Condvar,
}

fn read(path: &Path) -> Result<Option<Stored>> {
    let Some(bytes) = read_if_present(path)? else { return Ok(None) };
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
        Ok(Self {
            path,
            at_start: stored.totals.clone(),
            latest: Mutex::new(stored),
            closing: Stop::default(),
            last_save: Mutex::default(),
            last_save_ended: Condvar::new(),
        })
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

    /// This is the whole work of the totals' thread. It returns after the save that follows `close`.
    pub fn keep_saving(&self) {
        let mut on_disk = self.at_start.clone();
        let mut was_failing = false;
        while self.closing.sleep(SAVE_INTERVAL) {
            let saved = self.save_if_changed(&mut on_disk);
            if !was_failing && let Err(error) = &saved {
                tracing::warn!("{error}. Counting goes on, and the totals are written when that works");
            }
            was_failing = saved.is_err();
        }
        let saved = self.save_if_changed(&mut on_disk);
        *self.last_save.lock() = Some(saved);
        self.last_save_ended.notify_all();
    }

    fn save_if_changed(&self, on_disk: &mut BTreeMap<String, CountsByLabel>) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let latest = self.latest.lock().clone();
        if latest.totals != *on_disk {
            let doing = format!("cannot write {}", path.display());
            let json = serde_json::to_vec_pretty(&latest).or_fail(&doing)?;
            write_atomically(path, |file| file.write_all(&json).or_fail(&doing))?;
            *on_disk = latest.totals;
        }
        Ok(())
    }

    /// Call this once the last track has ended.
    pub fn close(&self) {
        self.closing.request();
    }

    pub fn wait_until_closed(&self, deadline: Instant) -> Result<()> {
        let mut last_save = self.last_save.lock();
        self.last_save_ended.wait_while_until(&mut last_save, |saved| saved.is_none(), deadline);
        let saved = last_save.clone().unwrap_or_else(|| Err(Error::failure("the disk was too slow")));
        saved.map_err(|error| error.about("the latest totals of zones and lines were lost"))
    }
}
