//! Keeps the totals of zones and lines across restarts, in `totals.json`, and with them the stays that are under way.
//! The interpreters do the counting: each reads its own from here once, and afterwards only reports them.

mod format;
mod pacing;

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};
use crate::pipeline::interpreter::{ModelStays, PlaceTotals, totals_key};
use crate::vision::Place;
use format::{Contents, Opened};
use pacing::{Difference, MIN_INTERVAL, Pacing};

pub struct TotalsFile {
    /// Without a path, nothing is written.
    path: Option<PathBuf>,
    state: Mutex<State>,
    /// This wakes the totals' thread when a total has changed, and on `close`.
    writer_needed: Condvar,
    last_save_ended: Condvar,
}

struct State {
    latest: Contents,
    /// This is `None` if the file must be written whatever `latest` is.
    on_disk: Option<Contents>,
    is_closed: bool,
    /// This is `None` until the save after `close` has ended.
    last_save: Option<Result<()>>,
}

impl State {
    fn difference(&self) -> Option<Difference> {
        match &self.on_disk {
            Some(on_disk) => Difference::between(on_disk, &self.latest),
            None => Some(Difference::Totals),
        }
    }
}

impl TotalsFile {
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let path = folder.map(|folder| folder.join("totals.json"));
        let Opened { contents, has_lost_stays } = path.as_deref().map(format::read).transpose()?.unwrap_or_default();
        let on_disk = if has_lost_stays { None } else { Some(contents.clone()) };
        let state = State { latest: contents, on_disk, is_closed: false, last_save: None };
        Ok(Self { path, state: Mutex::new(state), writer_needed: Condvar::new(), last_save_ended: Condvar::new() })
    }

    /// Returns whether there is a file, in which stays can outlast a stop.
    pub fn is_kept(&self) -> bool {
        self.path.is_some()
    }

    pub fn stored_for(&self, model: &str) -> PlaceTotals {
        let prefix = format!("{model}/");
        let state = self.state.lock();
        let totals = state.latest.totals.iter();
        totals.filter_map(|(key, counts)| Some((key.strip_prefix(&prefix)?.into(), counts.clone()))).collect()
    }

    pub fn stays_of(&self, model: &str) -> ModelStays {
        self.state.lock().latest.stays.get(model).cloned().unwrap_or_default()
    }

    pub fn models_with_stays(&self) -> Vec<String> {
        self.state.lock().latest.stays.keys().cloned().collect()
    }

    /// Both must be of the same moment.
    pub fn update(&self, model: &str, totals: PlaceTotals, stays: ModelStays) {
        let mut state = self.state.lock();
        for (key, counts) in totals {
            let key = format!("{model}/{key}");
            if state.latest.totals.get(&key) != Some(&counts) {
                state.latest.totals.insert(key, counts);
                self.writer_needed.notify_one();
            }
        }
        if stays.is_empty() {
            state.latest.stays.remove(model);
        } else {
            state.latest.stays.insert(model.into(), stays);
        }
    }

    /// Returns when counting began at that place. For a place that has no totals yet, it begins with the first call.
    pub fn since(&self, model: &str, place: &Place) -> Option<String> {
        let key = format!("{model}/{}", totals_key(place));
        let latest = &mut self.state.lock().latest;
        if !latest.totals.contains_key(&key) {
            let now = || humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
            latest.since.entry(key.clone()).or_insert_with(now);
        }
        latest.since.get(&key).cloned()
    }

    /// This is the whole work of the totals' thread. It returns after the save that follows `close`.
    pub fn keep_saving(&self) {
        let mut pacing = Pacing::new(Instant::now());
        let mut was_failing = false;
        while let Some(difference) = self.wait_until_due(&pacing) {
            let saved = self.save();
            pacing.note_attempt(difference, saved.is_ok(), Instant::now());
            if !was_failing && let Err(error) = &saved {
                tracing::warn!("{error}. Counting goes on, and the totals are written when that works");
            }
            was_failing = saved.is_err();
        }
        let is_up_to_date = self.state.lock().difference().is_none();
        let saved = if is_up_to_date { Ok(()) } else { self.save() };
        self.state.lock().last_save = Some(saved);
        self.last_save_ended.notify_all();
    }

    /// Returns `None` once the file has been closed.
    fn wait_until_due(&self, pacing: &Pacing) -> Option<Difference> {
        let mut state = self.state.lock();
        while !state.is_closed {
            let now = Instant::now();
            // Stays wake nobody when they change, so they are looked at this often.
            let mut next_look = now + MIN_INTERVAL;
            if let Some(difference) = state.difference() {
                let due = pacing.due(difference);
                if due <= now {
                    return Some(difference);
                }
                next_look = next_look.min(due);
            }
            self.writer_needed.wait_until(&mut state, next_look);
        }
        None
    }

    fn save(&self) -> Result<()> {
        let latest = self.state.lock().latest.clone();
        if let Some(path) = &self.path {
            format::write(path, &latest)?;
        }
        self.state.lock().on_disk = Some(latest);
        Ok(())
    }

    /// Call this once every interpreter has reported for the last time.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.writer_needed.notify_one();
    }

    pub fn wait_until_closed(&self, deadline: Instant) -> Result<()> {
        let mut state = self.state.lock();
        self.last_save_ended.wait_while_until(&mut state, |state| state.last_save.is_none(), deadline);
        let saved = state.last_save.clone().unwrap_or_else(|| Err(Error::failure("the disk was too slow")));
        saved.map_err(|error| error.about("the latest totals of zones and lines were lost"))
    }
}
